// Package balancer holds what Network and Classic load balancers have in common: a Service's
// tags, nodes, clients and subnets, and the requests on tags and security groups. It does no I/O.
package balancer

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// Member is a Service that uses a load balancer of either kind.
type Member struct {
	*resource.Cluster
	Service *v1.Service
	Spec    spec.LoadBalancer
	// StandIn owns the load balancer, if that is not the Service's own. The Service then has its UID.
	StandIn *v1.Service
	// ByUIDOnly is set if the Service's name may have passed to another.
	ByUIDOnly bool
}

func (r *Member) Options() model.Options {
	return model.Options{Name: r.Spec.Name, PodTargets: r.Spec.Targets.Kind == spec.IPTarget, TLSSecrets: r.Spec.TLS.Secrets, CloudCertificates: r.Spec.TLS.Certificates}
}

func ServiceName(service *v1.Service) string { return service.Namespace + "/" + service.Name }

// Holder is whom the load balancer and its parts are named and tagged for.
func (r *Member) Holder() *v1.Service { return cmp.Or(r.StandIn, r.Service) }

// OfStandIn reports whether the load balancer is a group's, or is to replace a Service's own.
func (r *Member) OfStandIn() bool { return model.IsStandIn(r.Holder().Name) }

// OwnerTags say which Service holds a resource.
func (r *Member) OwnerTags() resource.Tags {
	return resource.Tags{resource.TagCluster: r.ClusterID, resource.TagService: ServiceName(r.Holder()), resource.TagUID: string(r.Service.UID)}
}

// CommonTags let installers and cost reports find a resource, as they do the previous controllers'.
func (r *Member) CommonTags() resource.Tags {
	return resource.Tags{resource.ClusterTagPrefix + r.ClusterID: "owned", resource.CPAServiceTag: ServiceName(r.Holder())}
}

// CreationTags go in every create call.
func (r *Member) CreationTags() resource.Tags {
	return r.Spec.Tags.With(r.RecordOf(r.Spec.Tags)).With(r.CommonTags()).With(r.OwnerTags())
}

// Holds reports whether the tags show a resource to be this Service's.
func (r *Member) Holds(t resource.Tags) bool {
	m := t.Mark()
	if m.By == resource.Fairlead {
		return t[resource.TagUID] == string(r.Service.UID) && r.IsOurCluster(m)
	}
	return !r.ByUIDOnly && m.Service == ServiceName(r.Holder()) && r.IsOurCluster(m)
}

// Overlooks reports whether a search must pass over a load balancer. A Service may have the name or the address of its
// group's or its successor's, and neither is its own. Any other that has its chosen name is a conflict to be told of.
func (r *Member) Overlooks(name, address string, t resource.Tags) bool {
	m := t.Mark()
	namespace, holder, _ := strings.Cut(m.Service, "/")
	switch {
	case m.By != resource.Fairlead || !r.IsOurCluster(m) || r.Holds(t):
		return false
	case model.DescribeOwner(namespace, holder) == model.DescribeOwner(r.Service.Namespace, r.Service.Name):
		return model.IsStandIn(holder) || r.OfStandIn()
	default:
		return model.IsStandIn(holder) && (model.Publishes(r.Service, address) || !strings.EqualFold(name, r.Spec.Name))
	}
}

// lbcExclusions are labels by which LBC leaves a node out, besides the standard one.
var lbcExclusions = []string{"node-role.kubernetes.io/master", "alpha.service-controller.kubernetes.io/exclude-balancer"}

// Selects reports whether the Service wants the node as a target.
func (r *Member) Selects(node model.Node) bool {
	for key, wanted := range r.Spec.Targets.NodeLabels {
		if value, ok := node.Node.Labels[key]; !ok || wanted != "" && value != wanted {
			return false
		}
	}
	return r.Spec.Defaults != resource.LBC || !ExcludedByLBC(node)
}

// ExcludedByLBC reports whether LBC would leave the node out.
func ExcludedByLBC(node model.Node) bool {
	return slices.ContainsFunc(lbcExclusions, func(key string) bool { _, ok := node.Node.Labels[key]; return ok }) ||
		model.Disrupted(node.Node)
}

func (r *Member) SelectedNodes(nodes model.Nodes) []model.Node {
	return slices.DeleteFunc(nodes.Eligible(), func(node model.Node) bool { return !r.Selects(node) })
}

// OriginFor returns what a load balancer's name and tags prove about how a Service came by it.
func OriginFor(service *v1.Service, name string, tags resource.Tags) model.Origin {
	ours := tags.Mark().By == resource.Fairlead
	switch {
	case ours && tags[resource.TagUID] != string(service.UID):
		return ""
	case ours && tags[resource.TagOrigin] != string(model.Created):
		return model.Adopted
	case ours, name == model.DefaultName(service):
		return model.Created
	default:
		return ""
	}
}

// UncoveredZones lists the zones, other than the covered ones, that have nodes which the Service selects.
func (r *Member) UncoveredZones(nodes model.Nodes, covered []string) []string {
	var zones []string
	for _, node := range r.SelectedNodes(nodes) {
		if zone := node.Node.Labels[v1.LabelTopologyZone]; zone != "" && !slices.Contains(covered, zone) {
			zones = append(zones, zone)
		}
	}
	return model.Unique(zones)
}

// WarnOfUncoveredZones is for those that the plan leaves without a subnet.
func WarnOfUncoveredZones(p *plan.Plan, uncovered []string, subnets []resource.Subnet) {
	uncovered = slices.DeleteFunc(slices.Clone(uncovered), func(zone string) bool {
		return slices.ContainsFunc(subnets, func(n resource.Subnet) bool { return n.Zone == zone })
	})
	if len(uncovered) > 0 {
		p.Warn(model.Caveat, "nodes in %s get no traffic: the load balancer has no subnet there. Name one in %s", strings.Join(uncovered, ", "), spec.KeySubnets.Name())
	}
}

// Ingress implements reconcile.Spec.
func (r *Member) Ingress(lb model.Info) []v1.LoadBalancerIngress { return lb.Ingress }
