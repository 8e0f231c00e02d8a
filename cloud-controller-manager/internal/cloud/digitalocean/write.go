package digitalocean

import (
	"context"
	"errors"
	"slices"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// nobody is an allow list that admits no real client. An empty one would admit all.
var nobody = []string{"ip:192.0.2.0"}

// write creates the load balancer, or updates it if current has an ID. Where the
// API refuses the whole over a backend or an allowed range, it goes on without.
// It can therefore return both a new state and an error.
func (a *account) write(ctx context.Context, current *godo.LoadBalancer, wanted *godo.LoadBalancerRequest) (*godo.LoadBalancer, error) {
	state, err := a.send(ctx, current.ID, wanted)
	refused := func() bool { return calls.Is(err, calls.Rejected) || calls.Is(err, calls.Quota) }

	fallback := *wanted
	if refused() && wanted.Tag == "" && !slices.Equal(wanted.DropletIDs, current.DropletIDs) {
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
	invalid := converge.Refuse(converge.InvalidConfiguration, "%w", named)
	isRejected := func(rule string) bool { return rejected[rule] != nil }
	access.Allow = slices.DeleteFunc(slices.Clone(access.Allow), isRejected)
	if slices.ContainsFunc(access.Deny, isRejected) || len(access.Allow) == 0 && current.ID == "" {
		return nil, invalid
	}
	if len(access.Allow) == 0 {
		access.Allow = nobody
	}
	if fallback.Firewall = &access; current.ID != "" && len(differences(current, &fallback)) == 0 {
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
	sources := unique(slices.Concat(request.Firewall.Allow, request.Firewall.Deny))
	request.ValidateOnly = true
	try := func(rules []string) error {
		// An update that only validates still gets an allow list, in case it is applied after all.
		request.Firewall = &godo.LBFirewall{Allow: rules}
		_, err := a.send(ctx, id, &request)
		return err
	}
	if len(sources) == 0 || try(nobody) != nil {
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
