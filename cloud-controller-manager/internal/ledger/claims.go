package ledger

import (
	"context"
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
)

// Origin says how a Service came by its load balancer.
type Origin string

// Only a load balancer that was Created for a Service is deleted with it by default.
const (
	Created Origin = "Created"
	Adopted Origin = "Adopted"
)

// Claim records that one Service holds one load balancer. It is stored as
// JSON: add fields, but never rename or reinterpret one.
type Claim struct {
	ID        string    `json:"id"`
	Cluster   string    `json:"cluster"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Origin    Origin    `json:"origin"`
	// Dormant lists annotations that the previous controller ignored. Each stays
	// without effect for as long as it keeps that value.
	Dormant []Dormant `json:"dormant,omitempty"`
	// LooseEnds is set during a change that, if cut short, leaves parts which
	// nothing on the load balancer leads to.
	LooseEnds bool `json:"looseEnds,omitempty"`
	// DropsPods is set with LooseEnds if the change ends pods' time as targets.
	DropsPods bool `json:"dropsPods,omitempty"`
	// Retained is set while the Service asks for the load balancer to outlive it.
	Retained bool `json:"retained,omitempty"`
}

// Dormant is an annotation and the value that it had at takeover.
type Dormant struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (c Claim) key() string    { return c.ID }
func (c Claim) holder() string { return c.Namespace + "/" + c.Name }
func (c Claim) owner() string  { return string(c.UID) }

// Claims is the record of all claims in the cluster.
type Claims struct{ table *table[Claim] }

// LoadClaims reads the claims.
func LoadClaims(ctx context.Context, client kubernetes.Interface) (*Claims, error) {
	t, err := loadTable[Claim](ctx, client.CoordinationV1().Leases(metav1.NamespaceSystem), claimKind)
	return &Claims{t}, err
}

// On returns the claim on a load balancer.
func (c *Claims) On(id string) (Claim, bool) {
	row, ok := c.table.get(id)
	return row.value, ok
}

// By returns the claim that a Service holds.
func (c *Claims) By(uid types.UID) (Claim, bool) {
	if held := c.table.ownedBy(string(uid)); len(held) > 0 {
		return held[0].value, true
	}
	return Claim{}, false
}

// Clusters lists the cluster IDs under which claims were made.
func (c *Claims) Clusters() []string {
	ids := sets.New[string]()
	for _, claim := range c.table.where(func(Claim) bool { return true }) {
		ids.Insert(claim.Cluster)
	}
	return sets.List(ids)
}

// Since returns when a load balancer was first claimed.
func (c *Claims) Since(id string) time.Time {
	row, _ := c.table.get(id)
	return row.created
}

// Record stores claim, provided that the load balancer is free or still held
// by previous. Of two Services that race for one load balancer, one fails.
func (c *Claims) Record(ctx context.Context, claim Claim, previous types.UID) error {
	row, held := c.table.get(claim.ID)
	if held && reflect.DeepEqual(row.value, claim) {
		return nil
	}
	if held && row.value.UID != previous {
		return fmt.Errorf("load balancer %s has just been claimed by Service %s", claim.ID, row.value.holder())
	}
	return c.table.put(ctx, claim, row.resourceVersion)
}

// Drop removes whatever a Service holds.
func (c *Claims) Drop(ctx context.Context, uid types.UID) error {
	for _, row := range c.table.ownedBy(string(uid)) {
		if err := c.table.remove(ctx, row); err != nil {
			return err
		}
	}
	return nil
}
