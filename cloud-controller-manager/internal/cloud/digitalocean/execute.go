package digitalocean

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

func (d *driver) Execute(ctx context.Context, op plan.Op, outputs *plan.Outputs) plan.Outcome {
	switch r := op.Request.(type) {
	case loadbalancer.PutLoadBalancer:
		return d.putWithServableUploads(ctx, op, r, outputs)
	case loadbalancer.DeleteLoadBalancer:
		return op.Outcome(calls.Ignore(d.do(ctx, "delete load balancer", func(ctx context.Context) (*godo.Response, error) {
			return d.api.LoadBalancers.Delete(ctx, r.ID())
		}), calls.NotFound))
	case loadbalancer.SetClusterTag:
		// An API that does not tag load balancers must not keep a take-over from ending.
		return op.Outcome(calls.Ignore(d.setClusterTag(ctx, r), calls.Rejected))
	case loadbalancer.AwaitFirewall:
		return d.awaitFirewall(ctx, op)
	case loadbalancer.ConfirmForwarding:
		if !loadbalancer.Forwards(d.state, r.Fallback.Apply(r.Settings, outputs.Resolve)) {
			return plan.Outcome{Wait: plan.WaitFor("DigitalOcean to apply the forwarding rules")}
		}
		return op.Outcome(nil)
	case loadbalancer.FillBackendTag:
		return op.Outcome(d.fillTag(ctx, r.ID(), r.Droplets))
	default:
		return op.Outcome(fmt.Errorf("a DigitalOcean load balancer takes no %T", r))
	}
}

func (d *driver) awaitFirewall(ctx context.Context, op plan.Op) plan.Outcome {
	// A shared listing may be older than the write.
	all, err := listAll(ctx, d.client, "list firewalls", d.api.Firewalls.List)
	for _, fw := range all.Items {
		if (fw.Name == d.firewallName || strings.HasPrefix(fw.Name, d.firewallName+spillInfix)) && fw.Status == "waiting" {
			return plan.Outcome{Wait: plan.WaitFor("DigitalOcean to apply firewall %s to the droplets; the present settings stay until then", fw.Name)}
		}
	}
	return op.Outcome(err)
}

func (d *driver) setClusterTag(ctx context.Context, r loadbalancer.SetClusterTag) error {
	resources := []godo.Resource{{ID: r.ID(), Type: godo.LoadBalancerResourceType}}
	if !r.On {
		return d.untag(ctx, "untag load balancer", r.Tag, resources)
	}
	tag, err := d.createTag(ctx, r.Tag)
	if err != nil {
		return err
	}
	return d.do(ctx, "tag load balancer", func(ctx context.Context) (*godo.Response, error) {
		return d.api.Tags.TagResources(ctx, tag, &godo.TagResourcesRequest{Resources: resources})
	})
}

// putWithServableUploads keeps a certificate that uploads, but that the load balancer refuses, from holding up all other changes.
func (d *driver) putWithServableUploads(ctx context.Context, op plan.Op, r loadbalancer.PutLoadBalancer, outputs *plan.Outputs) plan.Outcome {
	untried, refused := r.Fallback.Untried(r.Fallback.Apply(r.Settings, outputs.Resolve)), d.put(ctx, op, r, outputs)
	if refused.Done || len(untried) == 0 || !slices.ContainsFunc(refused.Errors, func(err error) bool {
		failure, ok := errors.AsType[*calls.Error](err)
		return ok && failure.Kind == calls.Rejected && strings.Contains(strings.ToLower(failure.Message), "certificate")
	}) {
		return refused
	}
	// The refusal may not say which it is about, so each is left out alone before all are.
	trials := slices.Collect(slices.Chunk(untried, 1))
	if len(untried) > 1 {
		trials = append(trials, untried)
	}
	known := outputs.IDs
	for _, without := range trials {
		outputs.IDs = maps.Clone(known)
		maps.DeleteFunc(outputs.IDs, func(_, id string) bool { return slices.Contains(without, id) })
		for _, id := range without {
			outputs.IDs[id] = ""
		}
		if outcome := d.put(ctx, op, r, outputs); outcome.Done {
			outcome.Errors = append(outcome.Errors, refused.Errors...)
			return outcome
		}
	}
	outputs.IDs = known
	return refused
}

func (d *driver) put(ctx context.Context, op plan.Op, r loadbalancer.PutLoadBalancer, outputs *plan.Outputs) plan.Outcome {
	creates, planned := d.state == nil, r.Settings
	if r.Settings = r.Fallback.Apply(planned, outputs.Resolve); !creates && !slices.Equal(planned.ForwardingRules, r.Settings.ForwardingRules) {
		// Only now is it known what the uploads have left to change.
		changes := loadbalancer.Differences(d.state, r.Settings)
		if len(changes) == 0 && slices.Equal(model.Unique(d.state.DropletIDs), model.Unique(r.Backends)) {
			return plan.Outcome{Done: true}
		}
		op.Summary = "change " + cmp.Or(strings.Join(changes, ", "), "the targets")
	}
	state, err := d.write(ctx, cmp.Or(d.state, &godo.LoadBalancer{}), r.Settings)
	if state == nil {
		return op.Outcome(err)
	}
	d.state = state
	outcome, left := op.Outcome(err), loadbalancer.Differences(state, r.Settings)
	if creates {
		outputs.IDs[r.ID()], outputs.Created = state.ID, new((&loadbalancer.LoadBalancer{Member: d.owner, State: state}).Info())
		outcome = op.Outcome(nil)
	} else if part := loadbalancer.Unapplied(left); err == nil && len(left) > 0 {
		part.Since = time.Now()
		outputs.Parts.Put(part)
	}
	if outcome.Done = true; creates && len(left) > 0 || !slices.Equal(model.Unique(state.DropletIDs), model.Unique(r.Backends)) {
		// The next pass says what was left out.
		outcome.Errors = append(outcome.Errors, &calls.Error{Op: op.Summary, Kind: calls.Busy, Message: "only part of it took effect"})
	}
	return outcome
}

// write creates the load balancer, or updates it if current has an ID. Where the
// API refuses the whole over a backend or an allowed range, it goes on without.
// It can therefore return both a new state and an error.
func (a *account) write(ctx context.Context, current *godo.LoadBalancer, wanted *godo.LoadBalancerRequest) (*godo.LoadBalancer, error) {
	state, err := a.send(ctx, current.ID, wanted)
	refused := calls.Is(err, calls.Rejected) || calls.Is(err, calls.Quota) && !strings.Contains(strings.ToLower(err.Error()), loadBalancerLimit)

	fallback := *wanted
	if refused && wanted.Tag == "" && !slices.Equal(wanted.DropletIDs, current.DropletIDs) {
		// Registration finds and names the bad backend afterwards.
		fallback.DropletIDs = current.DropletIDs
		state, err = a.send(ctx, current.ID, &fallback)
	}
	if !calls.Is(err, calls.Rejected) {
		return state, err
	}

	access := *wanted.Firewall
	rejected := a.rejectedSources(ctx, current.ID, fallback)
	if len(rejected) == 0 {
		return nil, err
	}
	named := errors.Join(calls.Failures("DigitalOcean rejects source", rejected, func(rule string) string { return rule })...)
	invalid := model.Refuse(model.InvalidConfiguration, "%w", named)
	isRejected := func(rule string) bool { return rejected[rule] != nil }
	access.Allow = slices.DeleteFunc(slices.Clone(access.Allow), isRejected)
	if slices.ContainsFunc(access.Deny, isRejected) || len(access.Allow) == 0 && current.ID == "" {
		return nil, invalid
	}
	invalid = model.Explained(invalid, "A rejected source admits no client, and the other settings apply. Correct or remove it")
	if len(access.Allow) == 0 {
		access.Allow = loadbalancer.Nobody
	}
	if fallback.Firewall = &access; current.ID != "" && len(loadbalancer.Differences(current, &fallback)) == 0 {
		return nil, invalid
	}
	if state, err = a.send(ctx, current.ID, &fallback); err != nil {
		// As a refusal it would not be retried, and the load balancer would stay open.
		return nil, errors.Join(err, named)
	}
	return state, invalid
}

// rejectedSources finds, by dry runs, the allow and deny rules that the API refuses.
func (a *account) rejectedSources(ctx context.Context, id string, request godo.LoadBalancerRequest) map[string]error {
	sources := model.Unique(slices.Concat(request.Firewall.Allow, request.Firewall.Deny))
	request.ValidateOnly = true
	try := func(rules []string) error {
		// An update that only validates still gets an allow list, in case it is applied after all.
		request.Firewall = &godo.LBFirewall{Allow: rules}
		_, err := a.send(ctx, id, &request)
		return err
	}
	if len(sources) == 0 || try(loadbalancer.Nobody) != nil {
		return nil
	}
	rejected := calls.Isolate(sources, try)
	for _, err := range rejected {
		if !calls.Is(err, calls.Rejected) {
			return nil
		}
	}
	return rejected
}

func (a *account) send(ctx context.Context, id string, request *godo.LoadBalancerRequest) (*godo.LoadBalancer, error) {
	op, send := "update load balancer", func(ctx context.Context) (*godo.LoadBalancer, *godo.Response, error) {
		return a.api.LoadBalancers.Update(ctx, id, request)
	}
	if id == "" {
		op, send = "create load balancer", func(ctx context.Context) (*godo.LoadBalancer, *godo.Response, error) {
			return a.api.LoadBalancers.Create(ctx, request)
		}
	}
	if request.ValidateOnly {
		return call(ctx, a.client, "validate load balancer", send)
	}
	return one(ctx, a.client, op, send)
}

// dropletPool implements targets.Registry.
type dropletPool struct{ *driver }

func (p dropletPool) Registered(context.Context) (map[model.Target]model.Health, error) {
	return loadbalancer.TargetsOf(p.state.DropletIDs).Registered.Value, nil
}

func (p dropletPool) Register(ctx context.Context, batch []model.Target) error {
	return p.change(ctx, batch, true, "add droplets", p.api.LoadBalancers.AddDroplets)
}

func (p dropletPool) Deregister(ctx context.Context, batch []model.Target) error {
	return p.change(ctx, batch, false, "remove droplets", p.api.LoadBalancers.RemoveDroplets)
}

func (p dropletPool) change(ctx context.Context, batch []model.Target, on bool, op string, send func(context.Context, string, ...int) (*godo.Response, error)) error {
	droplets := loadbalancer.DropletIDs(model.TargetIDs(batch))
	if tag := p.state.Tag; tag == p.owner.BackendTag(p.state) {
		return p.setTag(ctx, tag, droplets, on, p.began)
	}
	return p.do(ctx, op, func(ctx context.Context) (*godo.Response, error) { return send(ctx, p.state.ID, droplets...) })
}
