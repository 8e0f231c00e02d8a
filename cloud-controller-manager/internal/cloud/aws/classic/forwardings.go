package classic

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// noteForwardings tells where the listeners lead, and what the plan does to that.
func (p *planner) noteForwardings() {
	path := plan.Path{Member: types.NamespacedName{Namespace: p.Service.Namespace, Name: p.Service.Name}, Found: p.Instances.Found()}
	path.Protocol, path.Pool, path.Registry = model.TCP, p.servingPool(), p.Label()
	forward := func(l Listener, op plan.ID) {
		path.Port, path.NodePort = l.Port, l.InstancePort
		p.plan.Forward(plan.Forwarding{Port: l.Port, Op: op, Paths: []plan.Path{path}})
	}
	p.plan.ListenersRead = true
	for _, l := range p.listeners() {
		forward(l, 0)
	}
	for i, op := range p.plan.Ops {
		switch r := op.Request.(type) {
		case CreateListener:
			forward(r.Listener, plan.ID(i+1))
		case ReplaceListener:
			forward(r.New, plan.ID(i+1))
		case DeleteListener:
			p.plan.Forward(plan.Forwarding{Port: r.Port, Op: plan.ID(i + 1), Unless: r.Unless})
		}
	}
}

func (p *planner) servingPool() serving.Pool {
	const defaultDrainSeconds = 300
	check, attributes := p.check(), p.Classic.Attributes
	if !p.exists() {
		check = p.Classic.Check
	}
	pool := serving.Pool{ID: p.Name(), Checked: true, CheckedPort: int(check.Port), WarmUp: time.Duration(check.Interval*check.Healthy) * time.Second}
	if ptr.Deref(attributes.Draining, false) {
		pool.Drain = time.Duration(cmp.Or(attributes.DrainTimeout, defaultDrainSeconds)) * time.Second
	}
	return pool
}
