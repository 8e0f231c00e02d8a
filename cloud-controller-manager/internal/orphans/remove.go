package orphans

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
)

const (
	// removalTimeout allows for AWS, which holds a deleted load balancer's security groups for minutes.
	removalTimeout = 10 * time.Minute
	slowestPoll    = 15 * time.Second
)

var errChanged = errors.New("it is claimed, in use or changed since it was listed")

// Remove deletes orphans that Find did not spare, and tells done about each by
// its index. They take turns, so that their waits for the cloud overlap.
func (f Finder) Remove(ctx context.Context, agreed []Orphan, done func(int, error)) {
	// Find has checked their age, which may be unknown once a load balancer has gone.
	f.MinAge = 0
	finished := make([]bool, len(agreed))
	var giveUp time.Time
	for pause := reconcile.FirstRetry; ; pause = min(2*pause, slowestPoll) {
		lastRound := !giveUp.IsZero() && time.Now().After(giveUp) || ctx.Err() != nil
		for i, orphan := range agreed {
			if finished[i] {
				continue
			}
			if err := f.advance(ctx, orphan); !calls.Is(err, calls.Busy) || lastRound {
				finished[i] = true
				done(i, err)
			}
		}
		if !slices.Contains(finished, false) {
			return
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(removalTimeout)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// advance returns a calls.Busy error while parts remain. The records go last.
func (f Finder) advance(ctx context.Context, agreed Orphan) error {
	ctx, cancel := context.WithTimeout(ctx, reconcile.PassTimeout)
	defer cancel()
	if agreed.Secret != "" {
		return f.removeCertificate(ctx, agreed.upload)
	}
	step, err := f.removeOnce(ctx, agreed)
	switch err = errors.Join(append(step.Errors, err)...); {
	case model.ReasonOf(err, "") == model.DeletionProtected:
		return errors.New("it has deletion protection, which Fairlead never lifts")
	case err != nil:
		return err
	case !step.Complete():
		return &calls.Error{Op: "delete", Kind: calls.Busy, Message: "the cloud still holds part of it; run the command again later"}
	default:
		return f.dropRecords(ctx, agreed.Service)
	}
}

// removeOnce looks at the cloud and the cluster again. It plans first, so that
// nothing comes between that look and the writes.
func (f Finder) removeOnce(ctx context.Context, agreed Orphan) (plan.Step, error) {
	driver := f.Inventory.DriverFor(agreed.Service)
	removal, lbExists, err := f.planRemoval(ctx, driver, agreed)
	if err != nil {
		return plan.Step{}, err
	}
	found, err := f.find(ctx, agreed.Service)
	switch {
	case err != nil:
		return plan.Step{}, err
	case len(found) == 0 && lbExists:
		return plan.Step{}, errChanged
	case len(found) == 0:
		return plan.Step{}, f.confirmGone(ctx, agreed)
	case found[0].Spared != "", !agreed.includes(found[0].Resources):
		return plan.Step{}, errChanged
	}
	step := reconcile.Remove(ctx, driver, removal)
	if lbExists && len(found[0].loadBalancerIDs()) > 1 {
		// A lost reply can have left a Service two load balancers.
		step.Waits = append(step.Waits, *plan.WaitFor("the next load balancer"))
	}
	return step, nil
}

func (f Finder) planRemoval(ctx context.Context, driver reconcile.Driver, orphan Orphan) (_ *plan.Plan, lbExists bool, _ error) {
	var lb reconcile.LoadBalancer
	for _, id := range orphan.loadBalancerIDs() {
		if found, err := driver.Lookup(ctx, id, nil); err == nil {
			lb = found
			break
		} else if !calls.Is(err, calls.NotFound) {
			return nil, false, err
		}
	}
	removal := &plan.Plan{}
	driver.Observe(ctx, lb, plan.Input{Goal: plan.Delete, Now: time.Now(), Nodes: f.Cluster.Machines.View(ctx)}, f.Cluster.Targets).Plan(removal)
	return removal, lb != nil, nil
}

// confirmGone tells an orphan that has vanished from one whose parts have found a use.
func (f Finder) confirmGone(ctx context.Context, agreed Orphan) error {
	resources, err := f.resources(ctx, agreed.Service)
	if slices.ContainsFunc(resources, agreed.has) {
		return errChanged
	}
	return err
}

func (o Orphan) has(resource Resource) bool {
	return slices.ContainsFunc(o.Resources, func(own Resource) bool { return own.ID == resource.ID })
}

func (o Orphan) includes(resources []Resource) bool {
	return !slices.ContainsFunc(resources, func(resource Resource) bool { return !o.has(resource) })
}

func (f Finder) dropRecords(ctx context.Context, owner Owner) error {
	claims, err := store.LoadRecords(ctx, f.Cluster.Client.CoordinationV1())
	if err != nil {
		return err
	}
	return errors.Join(claims.DropRoster(ctx, owner.UID), claims.Drop(ctx, owner.UID))
}
