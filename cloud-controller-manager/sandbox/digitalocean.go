package sandbox

import (
	"context"
	"strconv"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// DigitalOcean is the Cloud of a local DigitalOcean.
type DigitalOcean struct{ API *localdo.Cloud }

// StartDigitalOcean starts an empty account. Its token has the documented scopes and no more.
func StartDigitalOcean() *DigitalOcean {
	return &DigitalOcean{API: localdo.Start(localdo.Options{Scopes: digitalocean.Scopes()})}
}

// ClusterTag is the tag on a cluster's droplets.
func ClusterTag(clusterID string) string { return "k8s:" + clusterID }

// FirewallName is the name of a cluster's public-access firewall.
func FirewallName(clusterID string) string { return "public-" + clusterID }

func (*DigitalOcean) Name() string                { return DigitalOceanName }
func (d *DigitalOcean) Network() *network.Network { return d.API.Network() }
func (d *DigitalOcean) Tap() *tap.Tap             { return d.API.Tap() }
func (d *DigitalOcean) Close()                    { d.API.Close() }

func (*DigitalOcean) Vocabulary() Vocabulary {
	return Vocabulary{
		IDAnnotation:   "kubernetes.digitalocean.com/load-balancer-id",
		NameAnnotation: "service.beta.kubernetes.io/do-loadbalancer-name",
		Create:         func(call tap.Call) bool { return call.Op == "POST /v2/load_balancers" && call.Write },
		Register:       tap.Op("POST /v2/load_balancers/{id}/droplets"),
		Upload:         tap.Op("POST /v2/certificates"),
		Firewall:       tap.OpContains("/v2/firewalls"),
	}
}

func (d *DigitalOcean) Configure(clusterID, _ string) (Settings, error) {
	return Settings{
		Args: []string{"--cloud-provider=" + DigitalOceanName},
		Env: []string{
			"DO_OVERRIDE_URL=" + d.API.URL(),
			"DO_METADATA_URL=" + d.API.URL(),
			"DO_ACCESS_TOKEN=" + d.API.Token(),
			"REGION=" + localdo.Region,
			"DO_CLUSTER_ID=" + clusterID,
			"PUBLIC_ACCESS_FIREWALL_NAME=" + FirewallName(clusterID),
			"PUBLIC_ACCESS_FIREWALL_TAGS=" + ClusterTag(clusterID),
		},
	}, nil
}

func (d *DigitalOcean) AddMachine(_ context.Context, clusterID, name string, host network.Host) (Machine, error) {
	return DropletMachine(d.API.AddDroplet(localdo.DropletSpec{Name: name, Tags: []string{ClusterTag(clusterID)}, Host: host})), nil
}

// DropletMachine describes a droplet as a Machine.
func DropletMachine(droplet godo.Droplet) Machine {
	id := strconv.Itoa(droplet.ID)
	return Machine{ID: id, ProviderID: "digitalocean://" + id, FoundByName: true}
}

// DropletID converts the ID of a Machine of this cloud.
func DropletID(machineID string) int {
	id, _ := strconv.Atoi(machineID) // Zero is no droplet, which the API then says.
	return id
}

func (d *DigitalOcean) StopMachine(id string)   { d.API.SetDropletStatus(DropletID(id), "off") }
func (d *DigitalOcean) DeleteMachine(id string) { d.API.DeleteDroplet(DropletID(id)) }
