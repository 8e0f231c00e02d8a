package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// claim is the record of a load balancer that exists. Its Lease is named for the ID,
// so the API server lets only one Service have it.
type claim struct{ model.Record }

func (c claim) key() string    { return c.ID }
func (c claim) holder() string { return c.Namespace + "/" + c.Name }
func (c claim) owner() string  { return string(c.UID) }

// migrated gives a record of format 1 its phase. An unfinished change needs all that
// a take-over does: a search for detached parts, and the cluster's tags.
func (c claim) migrated() model.Record {
	switch {
	case c.CleanupPending:
		c.Phase, c.CleanupPending = model.TakingOver, false
	case c.Phase == "" && c.ID != "":
		c.Phase = model.Owned
	}
	return c.Record
}

// creation is the record of a load balancer whose ID is not known yet. Its Lease is
// named for the name that the user chose, so only one Service can be creating that.
type creation struct {
	claim
	ChosenName string `json:"chosenName,omitempty"`
}

func (c creation) key() string { return cmp.Or(c.ChosenName, "/"+string(c.UID)) }

// Records holds the record of each of the cluster's load balancers.
type Records struct {
	claims     *table[claim]
	creations  *table[creation]
	unanswered *table[Unanswered]
	rosters    *table[roster]
	released   *table[released]
}

// LoadRecords reads the records.
func LoadRecords(ctx context.Context, client coordinationclient.LeasesGetter) (*Records, error) {
	claims, claimsErr := loadTable[claim](ctx, client, claimKind)
	creations, creationsErr := loadTable[creation](ctx, client, creationKind)
	unanswered, unansweredErr := loadTable[Unanswered](ctx, client, unansweredKind)
	rosters, rostersErr := loadTable[roster](ctx, client, rosterKind)
	releases, releasesErr := loadTable[released](ctx, client, releasedKind)
	return &Records{claims, creations, unanswered, rosters, releases}, cmp.Or(claimsErr, creationsErr, unansweredErr, rostersErr, releasesErr)
}

// Scratch returns a copy whose changes stay in memory.
func (r *Records) Scratch() *Records {
	return &Records{r.claims.scratch(), r.creations.scratch(), r.unanswered.scratch(), r.rosters.scratch(), r.released.scratch()}
}

// On returns the record of a load balancer.
func (r *Records) On(id string) (model.Record, bool) {
	row, ok := r.claims.get(id)
	return row.value.migrated(), ok
}

// By returns the record of the load balancer that a Service holds.
func (r *Records) By(uid types.UID) (model.Record, bool) {
	if held := r.claims.ownedBy(string(uid)); len(held) > 0 {
		return held[0].value.migrated(), true
	}
	return model.Record{}, false
}

// All returns the records of the load balancers that exist.
func (r *Records) All() (records []model.Record) {
	for _, claim := range r.claims.all() {
		records = append(records, claim.migrated())
	}
	return records
}

// Clusters lists the cluster IDs under which claims were made.
func (r *Records) Clusters() []string {
	ids := sets.New[string]()
	for _, claim := range r.claims.all() {
		ids.Insert(claim.Cluster)
	}
	return sets.List(ids)
}

// Since returns when a load balancer was first claimed.
func (r *Records) Since(id string) time.Time {
	row, _ := r.claims.get(id)
	return row.created
}

// Put stores a record in place of the Service's others, provided that the load balancer is
// free, or held by the Service or by previous. Of two Services that race for one, one fails.
func (r *Records) Put(ctx context.Context, record model.Record, previous types.UID) error {
	row, held := r.claims.get(record.ID)
	if held && row.value.UID != previous && row.value.UID != record.UID {
		return fmt.Errorf("load balancer %s has just been claimed by Service %s", record.ID, row.value.holder())
	}
	if err := r.spare(ctx, record.Claim); err != nil {
		return err
	}
	if err := r.claims.removeOwnedBy(ctx, record.UID, record.ID); err != nil {
		return err
	}
	if err := r.claims.put(ctx, claim{record}, row.resourceVersion); err != nil {
		return err
	}
	if err := r.DropReleased(ctx, record.ID); err != nil {
		return err
	}
	return r.creations.removeOwnedBy(ctx, record.UID, "")
}

// Unsaved returns why the record of a Service's load balancer is only in memory, or nil.
func (r *Records) Unsaved(uid types.UID) error {
	return cmp.Or(r.claims.unsaved(uid), r.rosters.unsaved(uid))
}

// Drop removes all of a Service's records.
func (r *Records) Drop(ctx context.Context, uid types.UID) error {
	return cmp.Or(r.creations.removeOwnedBy(ctx, uid, ""), r.claims.removeOwnedBy(ctx, uid, ""))
}

// Creating returns the record of a Service's unfinished create.
func (r *Records) Creating(uid types.UID) (model.Record, bool) {
	if held := r.creations.ownedBy(string(uid)); len(held) > 0 {
		return held[0].value.Record, true
	}
	return model.Record{}, false
}

// Reserver returns the Service that set out to create a load balancer of that name, if any did.
func (r *Records) Reserver(name string) types.UID {
	row, _ := r.creations.get(name)
	return row.value.UID
}

// PutCreating is Put for a load balancer that is about to be created. name may be empty.
func (r *Records) PutCreating(ctx context.Context, record model.Record, name string, previous types.UID) error {
	next := creation{claim{record}, name}
	row, held := r.creations.get(next.key())
	if held && row.value.UID != previous && row.value.UID != record.UID {
		return model.Refuse(model.OwnershipConflict, "the name %q belongs to Service %s; choose another name", name, row.value.holder())
	}
	if err := r.creations.removeOwnedBy(ctx, record.UID, next.key()); err != nil {
		return err
	}
	return r.creations.put(ctx, next, row.resourceVersion)
}

// AllCreating returns the records of the creates that are unfinished.
func (r *Records) AllCreating() (records []model.Record) {
	for _, creation := range r.creations.all() {
		records = append(records, creation.Record)
	}
	return records
}
