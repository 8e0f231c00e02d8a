package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ownership"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
)

const (
	// Neither cloud says how late a create can take effect. For lateCreateWindow after
	// one was given up, a search each LateCreateInterval looks for its result.
	lateCreateWindow   = 10 * time.Minute
	LateCreateInterval = 15 * time.Second
)

// giveUpCreate comes before the record of a create is replaced or dropped. A load balancer that
// has never been ready may be absent only because the cloud is slow to show it.
func (p *pass) giveUpCreate(ctx context.Context, pl *planned) error {
	bound := pl.evidence.Bound
	unseen := pl.vanished != "" && pl.lb == nil && time.Since(bound.CreatedAt) < lateCreateWindow && !report.WasReady(p.service) && !ownership.Keeps(p.member.Member, bound)
	if creating, _ := p.Records.Creating(p.service.UID); creating.CreatedAt.IsZero() && !unseen {
		return nil // There was none, or the cloud refused it.
	}
	if unseen {
		if err := p.Records.Unspare(ctx, p.service.UID, pl.vanished); err != nil {
			return err
		}
	}
	return p.Records.PutUnanswered(ctx, store.Unanswered{
		Namespace: p.service.Namespace, Name: p.service.Name, UID: p.service.UID, ChosenName: p.member.Name, Until: time.Now().Add(lateCreateWindow),
	})
}

// RemoveLateCreates deletes the load balancers that appeared after their Service had got another, or had gone.
func (r *Reconciler) RemoveLateCreates(ctx context.Context) {
	ctx, cancel := context.WithTimeout(calls.WithSnapshot(ctx), PassTimeout)
	defer cancel()
	began := time.Now()
	for _, create := range r.Records.AllUnanswered() {
		err := r.removeLateCreate(ctx, create)
		if err == nil {
			err = r.Records.DropUnanswered(ctx, create.UID, began)
		}
		if err != nil {
			klog.ErrorS(err, "Could not look for the result of an unanswered create; will retry", "service", klog.KRef(create.Namespace, create.Name))
		}
	}
}

func (r *Reconciler) removeLateCreate(ctx context.Context, create store.Unanswered) error {
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{
		Namespace: create.Namespace, Name: create.Name, UID: create.UID, Annotations: map[string]string{},
	}}
	if create.ChosenName != "" {
		service.Annotations[r.conventions.Name.Name()] = create.ChosenName
	}
	spec := parse(r.Cloud, service, model.Claim{}).spec
	driver, nodes := r.Cloud.Driver(spec, spec), r.Machines.View(ctx)
	found, err := driver.Search(ctx, nodes)
	if _, creating := r.Records.Creating(create.UID); err != nil || creating {
		return err // The Service's own pass may yet take what there is.
	}
	for _, lb := range found {
		id := lb.Info().ID
		if _, claimed := r.Records.On(id); claimed || r.Records.Spares(create.UID, id) || lb.OriginFor(service) != model.Created {
			continue
		}
		if foreign, err := driver.ForeignOwner(ctx, lb, nodes); err != nil {
			return err
		} else if foreign.Cluster != "" || foreign.Backends {
			continue
		}
		// It never got any parts. Those that the plan finds belong to the Service's other load balancer.
		var removal plan.Plan
		driver.Observe(ctx, lb, plan.Input{Goal: plan.Delete, Now: time.Now(), Nodes: nodes}, r.Targets).Plan(&removal)
		slices.Reverse(removal.Ops) // Whatever else is removed from it goes before it does.
		i := slices.IndexFunc(removal.Ops, func(op plan.Op) bool { return op.Action == plan.Remove && op.Request.ID() == id })
		if i < 0 {
			return fmt.Errorf("cannot plan the removal of load balancer %s", id)
		}
		if outcome := driver.Execute(ctx, removal.Ops[i], &plan.Outputs{}); !outcome.Done {
			return errors.Join(outcome.Errors...)
		}
		r.Events.Emit(service, v1.EventTypeNormal, model.DriftRepaired, "Deleted load balancer "+id+", which an unanswered request had created late")
	}
	return nil
}
