package orphans

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
)

const (
	// removalPatience allows for AWS, which holds a deleted load balancer's security groups for minutes.
	removalPatience = 10 * time.Minute
	slowestPoll     = 15 * time.Second
)

var errChanged = errors.New("it is claimed, in use or changed since it was listed")

// Remove deletes orphans that Find did not spare, and tells done about each by
// its index. They take turns, so that their waits for the cloud overlap.
func (f Finder) Remove(ctx context.Context, agreed []Orphan, done func(int, error)) {
	// Their age is settled, and may be unknown once a load balancer has gone.
	f.MinAge = 0
	finished := make([]bool, len(agreed))
	var giveUp time.Time
	for pause := converge.FirstRetry; ; pause = min(2*pause, slowestPoll) {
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
			giveUp = time.Now().Add(removalPatience)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// advance returns a calls.Busy error while parts remain. The claim goes last.
func (f Finder) advance(ctx context.Context, agreed Orphan) error {
	ctx, cancel := context.WithTimeout(ctx, converge.PassTimeout)
	defer cancel()
	step, err := f.removeOnce(ctx, agreed)
	switch err = errors.Join(append(step.Errors, err)...); {
	case converge.ReasonOf(err, "") == converge.DeletionProtected:
		return errors.New("it has deletion protection, which Fairlead never lifts")
	case err != nil:
		return err
	case step.Waiting:
		return &calls.Error{Op: "delete", Kind: calls.Busy, Message: "the cloud still holds part of it; run the command again later"}
	default:
		return f.dropClaim(ctx, agreed.Service)
	}
}

// removeOnce looks at the cloud and the cluster again. It plans first, so that
// nothing comes between that look and the writes.
func (f Finder) removeOnce(ctx context.Context, agreed Orphan) (converge.Step, error) {
	plan, standing, err := f.planRemoval(ctx, agreed)
	if err != nil {
		return converge.Step{}, err
	}
	found, err := f.find(ctx, agreed.Service)
	switch {
	case err != nil:
		return converge.Step{}, err
	case len(found) == 0 && standing:
		return converge.Step{}, errChanged
	case len(found) == 0:
		return converge.Step{}, f.confirmGone(ctx, agreed)
	case found[0].Spared != "", !agreed.includes(found[0].Resources):
		return converge.Step{}, errChanged
	}
	step := converge.Dismantle(ctx, plan)
	// A lost reply can have left a Service two load balancers.
	step.Waiting = step.Waiting || standing && len(found[0].loadBalancerIDs()) > 1
	return step, nil
}

func (f Finder) planRemoval(ctx context.Context, orphan Orphan) (_ converge.Plan, standing bool, _ error) {
	request, nodes := f.Inventory.Request(orphan.Service), f.Cluster.Machines.View(ctx)
	for _, id := range orphan.loadBalancerIDs() {
		if lb, err := request.Lookup(ctx, id); err == nil {
			return lb.PlanRemoval(ctx, converge.Situation{Nodes: nodes}, true), true, nil
		} else if !calls.Is(err, calls.NotFound) {
			return converge.Plan{}, false, err
		}
	}
	return request.PlanLeftovers(ctx, nodes), false, nil
}

// confirmGone tells an orphan that has vanished from one whose parts have found a use.
func (f Finder) confirmGone(ctx context.Context, agreed Orphan) error {
	resources, err := f.Inventory.Resources(ctx, agreed.Service)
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

func (f Finder) dropClaim(ctx context.Context, owner Owner) error {
	claims, err := ledger.LoadClaims(ctx, f.Cluster.Client)
	if err != nil {
		return err
	}
	return claims.Drop(ctx, owner.UID)
}
