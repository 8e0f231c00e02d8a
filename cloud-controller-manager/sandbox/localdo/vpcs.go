package localdo

import (
	"net/http"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// getVPC knows each region's default VPC, and any other that has a droplet.
func (c *Cloud) getVPC(r *request) (reply, *apiError) {
	id := r.target()
	home := lists.First(regions, func(r *region) bool { return r.defaultVPC == id })
	if member := lists.First(c.droplets, func(d *droplet) bool { return d.vpc == id }); home == nil && member != nil {
		home = member.region
	}
	if home == nil {
		return reply{}, notFound()
	}
	return object(http.StatusOK, "vpc", godo.VPC{ID: id, URN: "do:vpc:" + id, RegionSlug: home.slug, Default: home.defaultVPC == id}), nil
}
