package orphans

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
)

// cluster is what the ledger and the Services of every class and type lay claim to.
type cluster struct {
	id     string
	claims *ledger.Claims
	uids   sets.Set[types.UID]
	// These are in lower case.
	ids, names, addresses sets.Set[string]
}

// readCluster reads the Services before the ledger. A release drops its claim
// before its Service goes, so the two are never seen the other way round.
func (f Finder) readCluster(ctx context.Context) (cluster, error) {
	services, err := f.Cluster.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return cluster{}, fmt.Errorf("list the Services: %w", err)
	}
	claims, err := ledger.LoadClaims(ctx, f.Cluster.Client)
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
	}
	return c, nil
}

func (c cluster) add(service *v1.Service, cloud converge.Cloud) {
	note := func(in sets.Set[string], text string) {
		if text = strings.TrimSpace(text); text != "" {
			in.Insert(strings.ToLower(text))
		}
	}
	c.uids.Insert(service.UID)
	note(c.ids, service.Annotations[cloud.Conventions().ID.Name()])
	note(c.ids, converge.StampedID(service))
	note(c.names, cloud.Parse(service, annotations.NewReader(service.Annotations)).Wishes().Name)
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		note(c.addresses, ingress.IP)
		note(c.addresses, ingress.Hostname)
	}
}

func (c cluster) madeHere(claim ledger.Claim) bool {
	return claim.Cluster == c.id && claim.Origin == ledger.Created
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
