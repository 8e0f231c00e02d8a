package targets

import (
	"context"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// HealthReporter is a Registry that also tells why a target is not healthy, and which ones are draining.
type HealthReporter interface {
	Health(ctx context.Context) ([]model.TargetHealth, error)
}

func (o *Observed) read(ctx context.Context, registry Registry) {
	if reporter, reports := registry.(HealthReporter); reports {
		o.Reported, o.Registered.Err = reporter.Health(ctx)
		o.Registered.Value = model.RegisteredAmong(o.Reported)
	} else {
		o.Registered = model.ReadOf(registry.Registered(ctx))
	}
}

// Found returns the targets with all that the registry says of them.
func (o Observed) Found() model.Read[[]model.TargetHealth] {
	found := o.Reported
	if found == nil {
		for target, health := range o.Registered.Value {
			found = append(found, model.TargetHealth{Target: target, Health: health})
		}
	}
	return model.ReadOf(found, o.Registered.Err)
}

// After returns a path's targets once the operations that done selects have taken effect. That saves a second read.
func After(p *plan.Plan, path plan.Path, done func(plan.ID) bool) []model.TargetHealth {
	all := slices.Clone(path.Found.Value)
	replace := func(b batch, with model.TargetHealth, stays bool) {
		if b.ID() != path.Registry {
			return
		}
		all = slices.DeleteFunc(all, func(t model.TargetHealth) bool { return slices.Contains(b.targets, t.Target) })
		for _, target := range b.targets {
			if with.Target = target; stays {
				all = append(all, with)
			}
		}
	}
	for i, op := range p.Ops {
		if !done(plan.ID(i + 1)) {
			continue
		}
		switch r := op.Request.(type) {
		case register:
			replace(r.batch, model.TargetHealth{Health: model.Initial, State: "initial"}, true)
		case deregister:
			replace(r.batch, model.TargetHealth{Draining: true, State: "draining"}, path.Pool.Drain > 0)
		}
	}
	return all
}
