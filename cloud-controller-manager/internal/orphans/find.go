package orphans

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
)

// DefaultMinAge spares what may still be being set up. It counts from creation,
// not from the loss of the Service.
const DefaultMinAge = time.Hour

// Orphan is all that remains of one Service or group. Its resources go or stay together.
type Orphan struct {
	Service Owner `json:"service"`
	// Group is NAMESPACE/GROUP if it was made for one.
	Group string `json:"group,omitempty"`
	// Secret is the NAMESPACE/NAME, or "unknown", for a certificate. Service is then empty.
	Secret    string     `json:"secret,omitempty"`
	Resources []Resource `json:"resources"`
	// CreatedAt is zero if neither the cloud nor the records tell.
	CreatedAt time.Time `json:"createdAt,omitzero"`
	// Spared is empty if it may be deleted.
	Spared Exemption `json:"spared,omitempty"`

	upload model.Upload
}

// Exemption is why an orphan is spared.
type Exemption string

// The exemptions.
const (
	Retained         Exemption = "Retained"
	Released         Exemption = "Released"
	TooYoung         Exemption = "TooYoung"
	AgeUnknown       Exemption = "AgeUnknown"
	ServesOthers     Exemption = "ServesOthers"
	HasConsumers     Exemption = "HasConsumers"
	CertificateInUse Exemption = "CertificateInUse"
)

func (o Orphan) loadBalancerIDs() []string {
	var ids []string
	for _, resource := range o.Resources {
		if resource.Kind == LoadBalancer {
			ids = append(ids, resource.ID)
		}
	}
	return ids
}

// Finder finds one cluster's orphans.
type Finder struct {
	// Cluster's Services and Records are not used: a cache may lag behind the cloud.
	Cluster   reconcile.Config
	Inventory Cloud
	MinAge    time.Duration

	skipsAddons bool
}

// Find returns the orphans in order of their Services' names, spared ones included.
func (f Finder) Find(ctx context.Context) ([]Orphan, error) { return f.find(ctx, Owner{}) }

func (f Finder) resources(ctx context.Context, only Owner) ([]Resource, error) {
	resources, err := f.Inventory.Resources(ctx, only)
	cloud, hasAddons := f.Inventory.(AddonCloud)
	if err != nil || !hasAddons || f.skipsAddons {
		return resources, err
	}
	addons, err := cloud.Addons(ctx)
	return append(resources, addons...), err
}

// find reads the cloud first. A Service exists before anything is made for it,
// so the later look at the cluster misses no owner of what was listed.
func (f Finder) find(ctx context.Context, only Owner) ([]Orphan, error) {
	resources, err := f.resources(ctx, only)
	if err != nil {
		return nil, fmt.Errorf("list the cloud's resources: %w", err)
	}
	cluster, err := f.readCluster(ctx)
	if err != nil {
		return nil, err
	}

	var orphans []Orphan
	for _, orphan := range cluster.byOwner(resources) {
		if only != (Owner{}) && orphan.Service != only || cluster.accountsFor(orphan) {
			continue
		}
		orphan.CreatedAt = cluster.createdAt(orphan)
		if orphan.Spared, err = f.exemption(ctx, orphan, cluster.claims); calls.Is(err, calls.NotFound) {
			continue // It has just been deleted.
		} else if err != nil {
			return nil, fmt.Errorf("check who uses the load balancer of %s: %w", orphan.Service.Describe(), err)
		}
		orphans = append(orphans, orphan)
	}
	return orphans, nil
}

// byOwner drops the resources that nothing proves to have been made for this cluster.
func (c cluster) byOwner(resources []Resource) []Orphan {
	owned := map[types.UID]Orphan{}
	for _, resource := range resources {
		owner := resource.Owner
		if claim, ok := c.claims.On(resource.ID); ok && owner == (Owner{}) && c.madeHere(claim) {
			owner = ownerOf(claim.Claim)
		}
		if owner != (Owner{}) {
			owned[owner.UID] = Orphan{Service: owner, Group: owner.group(), Resources: append(owned[owner.UID].Resources, resource)}
		}
	}
	for _, orphan := range owned {
		slices.SortFunc(orphan.Resources, func(a, b Resource) int {
			return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), cmp.Compare(a.ID, b.ID))
		})
	}
	return slices.SortedFunc(maps.Values(owned), func(a, b Orphan) int {
		return cmp.Or(cmp.Compare(a.Service.String(), b.Service.String()), cmp.Compare(a.Service.UID, b.Service.UID))
	})
}

// createdAt goes by the claim if no load balancer is left, since AWS dates nothing else.
func (c cluster) createdAt(orphan Orphan) time.Time {
	latest := slices.MaxFunc(orphan.Resources, func(a, b Resource) int { return a.CreatedAt.Compare(b.CreatedAt) }).CreatedAt
	if claim, ok := c.claims.By(orphan.Service.UID); ok && latest.IsZero() {
		return c.claims.Since(claim.ID)
	}
	return latest
}

func (f Finder) exemption(ctx context.Context, orphan Orphan, claims *store.Records) (Exemption, error) {
	claim, _ := claims.By(orphan.Service.UID)
	roster, _ := claims.RosterOf(orphan.Service.UID)
	if claim.Retained || roster.Policy() == model.Retain || slices.ContainsFunc(orphan.Resources, func(resource Resource) bool { return resource.Retained }) {
		return Retained, nil
	}
	if slices.ContainsFunc(orphan.Resources, func(resource Resource) bool { return resource.HasConsumers }) {
		return HasConsumers, nil
	}
	for _, id := range orphan.loadBalancerIDs() {
		_, recorded := claims.On(id)
		if serves, err := f.Inventory.ServesOthers(ctx, id, recorded, f.Cluster.Machines.View(ctx)); serves || err != nil {
			return ServesOthers, err
		}
	}
	switch {
	case f.MinAge == 0:
		return "", nil
	case orphan.CreatedAt.IsZero():
		return AgeUnknown, nil
	case time.Since(orphan.CreatedAt) < f.MinAge:
		return TooYoung, nil
	default:
		return "", nil
	}
}

// cluster is what the records and the Services of every class and type lay claim to.
type cluster struct {
	id     string
	claims *store.Records
	// uids are those of the Services, and of the stand-ins that they use.
	uids sets.Set[types.UID]
	// These are in lower case.
	ids, names, addresses sets.Set[string]
	secrets               []types.NamespacedName
}

// readCluster reads the Services before the records. A release drops its claim
// before its Service goes, so the two are never seen the other way round.
func (f Finder) readCluster(ctx context.Context) (cluster, error) {
	services, err := f.Cluster.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return cluster{}, fmt.Errorf("list the Services: %w", err)
	}
	claims, err := store.LoadRecords(ctx, f.Cluster.Client.CoordinationV1())
	if err != nil {
		return cluster{}, err
	}
	c := cluster{
		id: f.Cluster.ClusterID, claims: claims,
		uids: sets.New[types.UID](), ids: sets.New[string](), names: sets.New[string](), addresses: sets.New[string](),
	}
	if recorded := claims.Clusters(); len(recorded) > 0 && !slices.Contains(recorded, c.id) {
		return cluster{}, fmt.Errorf("the cloud settings are those of cluster %q, but the kubeconfig leads to cluster %q", c.id, recorded[0])
	}
	for i := range services.Items {
		c.add(&services.Items[i], f.Cluster.Cloud)
		c.secrets = append(c.secrets, certificates.SecretsIn(&services.Items[i], annotations.NewReader(services.Items[i].Annotations))...)
	}
	for _, roster := range claims.Rosters() {
		if slices.ContainsFunc(roster.Seats, func(seat model.Seat) bool { return c.uids.Has(seat.UID) }) {
			c.uids.Insert(roster.StandIn().UID)
		}
	}
	return c, nil
}

func (c cluster) add(service *v1.Service, cloud reconcile.Cloud) {
	note := func(in sets.Set[string], text string) {
		if text = strings.TrimSpace(text); text != "" {
			in.Insert(strings.ToLower(text))
		}
	}
	c.uids.Insert(service.UID)
	// One that names a group in its own namespace is about to take a seat.
	group := strings.TrimPrefix(strings.TrimSpace(service.Annotations[model.GroupKey]), service.Namespace+"/")
	if roster, exists := c.claims.Roster(service.Namespace + "/" + group); exists {
		c.uids.Insert(roster.StandIn().UID)
	}
	note(c.ids, service.Annotations[cloud.Conventions().ID.Name()])
	note(c.ids, model.ClaimOn(service).ID)
	note(c.names, cloud.Parse(service, annotations.NewReader(service.Annotations)).Options().Name)
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		note(c.addresses, ingress.IP)
		note(c.addresses, ingress.Hostname)
	}
}

func (c cluster) madeHere(claim model.Record) bool {
	return claim.Cluster == c.id && claim.Origin == model.Created
}

// accountsFor reports whether any part has a reason to exist.
func (c cluster) accountsFor(orphan Orphan) bool {
	own := orphan.loadBalancerIDs()
	return c.uids.Has(orphan.Service.UID) || slices.ContainsFunc(orphan.Resources, func(resource Resource) bool {
		// A released or adopted load balancer keeps the parts that were made for it.
		usedElsewhere := slices.ContainsFunc(resource.UsedBy, func(id string) bool { return !slices.Contains(own, id) })
		return usedElsewhere || resource.Kind == LoadBalancer && c.claimed(resource, orphan.Service)
	})
}

func (c cluster) claimed(lb Resource, madeFor Owner) bool {
	if claim, ok := c.claims.On(lb.ID); ok && (claim.UID != madeFor.UID || !c.madeHere(claim)) {
		return true // It has changed hands.
	}
	return c.ids.Has(strings.ToLower(lb.ID)) || c.names.Has(strings.ToLower(lb.Name)) ||
		slices.ContainsFunc(lb.Addresses, func(address string) bool { return c.addresses.Has(strings.ToLower(address)) })
}
