package converge

import (
	"errors"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
)

// Result is the outcome of a pass.
type Result struct {
	Status v1.LoadBalancerStatus
	// Changes lists what was done or, on a dry run, would be.
	Changes []string
	// Err joins all failures.
	Err error
	// Unserved is set if the pass did not get as far as a load balancer.
	Unserved bool
	Next     Next
}

// Next says whether the Service needs another pass without any new event.
type Next int

// The follow-ups.
const (
	Done Next = iota
	// Poll means that the cloud is still at work.
	Poll
	// Retry means that something failed which may work later.
	Retry
	// Unchanged means that there was no pass, so an earlier follow-up stands.
	Unchanged
)

// pass is one run over one Service, under its lock.
type pass struct {
	*Reconciler
	trigger Trigger
	depth   depth
	// dry passes write nothing, to the cloud or the cluster.
	dry bool
	// forecast is set on a dry pass whose findings are for a person.
	forecast *Forecast
	memory   *memory

	service *v1.Service
	nodes   machines.View
	dormant []ledger.Dormant
	spec    spec

	// vanished is the ID of a load balancer that the Service had and the cloud has lost.
	vanished string
	// searched is set if the load balancer was found other than by its ID.
	searched bool
	// drafted is set if the load balancer is one that a forecast has only imagined.
	drafted bool

	disowned, blocked, provisioning, removing bool
	// gated is set while pods wait for their targets to be healthy.
	gated bool
	// awaitedRules is set if the firewall's writer is still at work on all that the plan left.
	awaitedRules *firewall.Needs

	parts   [partCount]Step
	notices []Notice
	result  Result
}

func (p *pass) parse(dormant []ledger.Dormant) {
	p.dormant, p.spec = dormant, parse(p.Cloud, p.service, dormant)
	p.notices = p.spec.notices
}

func (p *pass) fail(in part, err error) { p.parts[in].Fail(err) }

// steps returns the parts, with what holds for the pass as a whole filled in.
func (p *pass) steps() []Step {
	steps := slices.Clone(p.parts[:])
	for in := range partCount {
		steps[in].part, steps[in].Skipped = in, p.blocked && in != loadBalancerPart
	}
	steps[loadBalancerPart].Waiting = steps[loadBalancerPart].Waiting || p.provisioning
	return steps
}

func (p *pass) errs() []error { return merged(p.steps()).Errors }

func (p *pass) complete() bool {
	all := merged(p.steps())
	return all.Complete()
}

// applied reports whether all that is left is to wait for the cloud's own work.
func (p *pass) applied() bool {
	parts := p.parts
	parts[firewallPart].Waiting = parts[firewallPart].Waiting && p.awaitedRules == nil
	all := merged(parts[:])
	return all.Complete()
}

func (p *pass) conclude() Result {
	all := merged(p.steps())
	if len(all.Errors) > 0 {
		p.result.Err = errors.New(joined(all.Errors))
	}
	p.result.Changes, p.result.Unserved, p.result.Next = all.Changes, p.blocked, all.next()
	if p.gated {
		p.result.Next = max(p.result.Next, Poll)
	}
	return p.result
}

// note records a change that was made or, on a dry run, would be.
func (p *pass) note(in part, change string) {
	p.parts[in].Changes = append(p.parts[in].Changes, change)
}

// joined fits errors on one line, as events and conditions want them.
func joined(errs []error) string {
	texts := make([]string, len(errs))
	for i, err := range errs {
		texts[i] = strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	return strings.Join(texts, "; ")
}
