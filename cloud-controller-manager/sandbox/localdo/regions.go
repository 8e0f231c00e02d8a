package localdo

import (
	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

const (
	// Region is where droplets are unless they say otherwise.
	Region = "nyc3"
	// DefaultVPC is the VPC of whatever is created in Region without one.
	DefaultVPC = "00000000-0000-4000-8000-0000000000a1"
	// DefaultSubnet is the subnet of a load balancer that asks for none.
	DefaultSubnet = "00000000-0000-4000-8000-0000000000b1"
	// DefaultProject is the project of a load balancer that asks for none.
	DefaultProject = "00000000-0000-4000-8000-0000000000c1"
)

type region struct {
	slug, name, defaultVPC string
	available              bool
}

var regions = []*region{
	{"ams3", "Amsterdam 3", "00000000-0000-4000-8000-0000000000a2", true},
	{"fra1", "Frankfurt 1", "00000000-0000-4000-8000-0000000000a3", true},
	{Region, "New York 3", DefaultVPC, true},
	{"sfo1", "San Francisco 1", "00000000-0000-4000-8000-0000000000a4", false},
	{"sfo3", "San Francisco 3", "00000000-0000-4000-8000-0000000000a5", true},
}

func findRegion(slug string) *region {
	return lists.First(regions, func(r *region) bool { return r.slug == slug })
}

func (r *region) view() *godo.Region {
	return &godo.Region{
		Slug:      r.slug,
		Name:      r.name,
		Available: r.available,
		Sizes:     []string{standardSize, gpuSize},
		Features:  []string{"ipv6", "metadata", "private_networking"},
	}
}

func (*Cloud) listRegions(r *request) (reply, *apiError) {
	return page(r, "regions", regions, (*region).view), nil
}
