package loadbalancer

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const ClusterTagPrefix = "k8s:"

// roleTags share the prefix of cluster tags, but name no cluster.
var roleTags = []string{"worker", "node", "master", "control-plane", "controlplane"}

// Cluster is what names, tags and rules depend on in the environment.
type Cluster struct {
	ID string
	// Place is as far as it is configured. The nodes give the rest.
	Place    Place
	Defaults Defaults
	// FirewallName is empty if no firewall is managed.
	FirewallName string
}

func (c *Cluster) Tag() string { return ClusterTagPrefix + c.ID }

// BackendTag is the tag on the nodes that can serve such a load balancer. It is stored: never change it.
func (c *Cluster) BackendTag(lb *godo.LoadBalancer) string {
	kind := "proxied"
	if networkOf(lb) == internal {
		kind = "internal"
	} else if typeOf(lb) == RegionalNetwork {
		kind = "public"
	}
	return "fairlead:" + c.ID + ":" + kind
}

// OtherClusters returns the clusters that the tags name, unless ours is among them.
func (c *Cluster) OtherClusters(tags []string) []string {
	if HasTag(tags, c.Tag()) {
		return nil
	}
	var clusters []string
	for _, tag := range tags {
		if id, ok := strings.CutPrefix(tag, ClusterTagPrefix); ok && !slices.Contains(roleTags, id) && !strings.Contains(id, ":") {
			clusters = append(clusters, id)
		}
	}
	return clusters
}

func HasTag(tags []string, wanted string) bool {
	return slices.ContainsFunc(tags, func(tag string) bool { return strings.EqualFold(tag, wanted) })
}

func ServesAny(lb *godo.LoadBalancer, nodes model.Nodes) bool {
	return slices.ContainsFunc(lb.DropletIDs, func(id int) bool { return nodes.Has(strconv.Itoa(id)) })
}

// canServe reports whether the load balancer can reach the node. One that passes
// packets through relies on the node to answer the client directly.
func canServe(lb *godo.LoadBalancer, node model.Node) bool {
	if networkOf(lb) == internal || node.HasPublic(netip.Addr.Is4) {
		return true
	}
	return typeOf(lb) == Regional && !node.HasPublic(netip.Addr.Is6)
}

func eligible(lb *godo.LoadBalancer, nodes model.Nodes) []model.Node {
	return slices.DeleteFunc(nodes.Eligible(), func(node model.Node) bool { return !canServe(lb, node) })
}

func MemberIDs(members []model.Node) []int {
	ids := make([]string, len(members))
	for i, member := range members {
		ids[i] = member.MachineID
	}
	return model.Unique(DropletIDs(ids))
}

// DropletIDs converts machine IDs, which all come from droplets.
func DropletIDs(machineIDs []string) []int {
	ids := make([]int, len(machineIDs))
	for i, text := range machineIDs {
		ids[i], _ = strconv.Atoi(text)
	}
	return ids
}

// creationLag is how soon after its Service a load balancer must have
// appeared to count as made for it, when its name does not tell.
const creationLag = 15 * time.Minute

// Member is a Service that uses a load balancer, or the stand-in that owns one.
type Member struct {
	*Cluster
	Service *v1.Service
	spec    spec
}

// ParseMember reports what is wrong with the Service to the reader.
func ParseMember(c *Cluster, service *v1.Service, reader *annotations.Reader) *Member {
	return &Member{Cluster: c, Service: service, spec: parseSpec(service, reader, c.Defaults)}
}

func (r *Member) Options() model.Options { return r.spec.options }

func (r *Member) standsIn() bool { return model.IsStandIn(r.Service.Name) }

// LoadBalancer implements reconcile.LoadBalancer.
type LoadBalancer struct {
	// Member is its owner.
	*Member
	// State may be shared with other passes: replace it, never change it.
	State *godo.LoadBalancer
}

// The API leaves defaults out of its replies.
func typeOf(lb *godo.LoadBalancer) Type       { return cmp.Or(Type(lb.Type), Regional) }
func networkOf(lb *godo.LoadBalancer) network { return cmp.Or(network(lb.Network), external) }
func stackOf(lb *godo.LoadBalancer) networkStack {
	return cmp.Or(networkStack(lb.NetworkStack), ipv4Only)
}

func (l *LoadBalancer) Info() model.Info {
	info := model.Info{ID: l.State.ID, Name: l.State.Name, State: StateOf(l.State), CreatedAt: CreatedAt(l.State), Addresses: []string{l.State.IP, l.State.IPv6},
		Immutable: model.Immutable{Type: string(typeOf(l.State)), Exposure: string(networkOf(l.State)), Families: string(stackOf(l.State))}}
	if info.Ingress = l.Ingress(info); l.State.IP != "" {
		// The API does not tell whether the address was brought in. No other load balancer can have it either way.
		info.Reserved = []string{l.State.IP}
	}
	for _, m := range l.mismatches() {
		// Going on in spite of "network" could expose what was meant to be internal.
		if m.key != keyNetwork.Name() {
			info.IgnoredKeys = append(info.IgnoredKeys, m.key)
		}
	}
	return info
}

// StateOf returns the load balancer's stage of life.
func StateOf(lb *godo.LoadBalancer) model.State {
	switch {
	case lb.Status == "active" && lb.IP != "":
		return model.StateActive
	case lb.Status == "errored":
		return model.StateFailed
	default:
		return model.StateProvisioning
	}
}

func CreatedAt(lb *godo.LoadBalancer) time.Time {
	created, _ := time.Parse(time.RFC3339, lb.Created) // The zero time proves nothing, as it should.
	return created
}

// Ingress gives a load balancer that passes packets through its addresses even beside a host name:
// kube-proxy accepts such packets only for an IP in the status, and only in the Service's own families.
func (r *Member) Ingress(lb model.Info) (ingress []v1.LoadBalancerIngress) {
	if lb.State == model.StateProvisioning || len(lb.Addresses) == 0 || lb.Addresses[0] == "" {
		return nil
	}
	passesThrough := Type(lb.Immutable.Type) == RegionalNetwork
	if r.spec.hostname != "" {
		if ingress = append(ingress, v1.LoadBalancerIngress{Hostname: r.spec.hostname}); !passesThrough {
			return ingress
		}
	}
	// With Proxy, kube-proxy does not short-circuit pods' traffic to the address,
	// which would bypass TLS and PROXY headers.
	mode := v1.LoadBalancerIPModeProxy
	if passesThrough {
		mode = v1.LoadBalancerIPModeVIP
	}
	for _, text := range lb.Addresses {
		address, err := netip.ParseAddr(text)
		family := v1.IPv4Protocol
		if address.Is6() {
			family = v1.IPv6Protocol
		}
		if err == nil && (!passesThrough || r.hasFamily(family)) {
			ingress = append(ingress, v1.LoadBalancerIngress{IP: address.String(), IPMode: &mode})
		}
	}
	return ingress
}

// hasFamily takes a manifest that names no family for IPv4.
func (r *Member) hasFamily(family v1.IPFamily) bool {
	return slices.Contains(r.Service.Spec.IPFamilies, family) || len(r.Service.Spec.IPFamilies) == 0 && family == v1.IPv4Protocol
}

type mismatch struct{ key, wanted, actual string }

// mismatches lists the settings that are fixed at creation and differ from the spec.
func (l *LoadBalancer) mismatches() []mismatch {
	var ip string
	if l.spec.ip.IsValid() {
		ip = l.spec.ip.String()
	}
	var found []mismatch
	for _, m := range []mismatch{
		{keyType.Name(), string(l.spec.kind), string(typeOf(l.State))},
		{keyNetwork.Name(), string(l.spec.network), string(networkOf(l.State))},
		{keyStack.Name(), string(l.spec.stack), string(stackOf(l.State))},
		{keyIP.Name(), ip, l.State.IP},
		{keySubnet.Name(), l.spec.subnet, l.State.VPCSubnetUUID},
	} {
		if m.wanted != "" && m.actual != "" && m.wanted != m.actual {
			found = append(found, m)
		}
	}
	return found
}

func (l *LoadBalancer) Mismatch() error {
	var differences []string
	for _, m := range l.mismatches() {
		differences = append(differences, fmt.Sprintf("%s is %s, but the load balancer has %s", m.key, m.wanted, m.actual))
	}
	if l.spec.kind == "" && l.spec.proxied.namesSecret() && typeOf(l.State) == RegionalNetwork {
		differences = append(differences, fmt.Sprintf("%s is set, but the load balancer is %s, and %s", certificates.KeySecrets.Name(), RegionalNetwork, needsRegional))
	}
	switch kind := typeOf(l.State); {
	case kind != Regional && kind != RegionalNetwork:
		return model.Refuse(model.InvalidConfiguration, "load balancer %s is of type %s, which cannot serve a Service", l.State.ID, kind)
	case !(Place{Region: l.Place.Region}).Admits(placeOf(l.State)):
		return model.Refuse(model.InvalidConfiguration, "load balancer %s is in %s, but the cluster is in %s", l.State.ID, placeOf(l.State).Region, l.Place.Region)
	case len(differences) > 0:
		return errors.New(strings.Join(differences, "; "))
	case kind == Regional && l.spec.proxied.invalid != nil && !l.standsIn():
		return model.Refuse(model.InvalidConfiguration, "%w", l.spec.proxied.invalid)
	default:
		return nil
	}
}

// OriginFor never goes by the cluster tag: the previous controller put it on
// whatever it touched.
func (l *LoadBalancer) OriginFor(service *v1.Service) model.Origin {
	if l.State.Name == model.DefaultName(service) {
		return model.Created
	}
	// The previous controller created under the custom name, but also adopted by
	// it. Only the time tells the two apart.
	lag := CreatedAt(l.State).Sub(service.CreationTimestamp.Time)
	if lag < 0 || lag > creationLag || len(service.Status.LoadBalancer.Ingress) == 0 {
		return ""
	}
	authors := model.AuthorsOf(service, KeyID.Name())
	id, hasID := service.Annotations[KeyID.Name()]
	switch written := id == l.State.ID && authors.Predecessor && !authors.User; {
	case (written || !hasID && service.Annotations[KeyName.Name()] == l.State.Name) && model.Publishes(service, l.State.IP):
		return model.Created
	case written:
		return model.SeemsCreated
	default:
		return ""
	}
}
