package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
)

// A move takes several plans, each of which depends on the records that the one before has left. So a dry
// run is the real pass of a sketch: a Reconciler that has a copy of the records, and a journal in place of its writes.

// journal holds what a sketch's passes would have done.
type journal struct {
	mu sync.Mutex
	// plans holds the last plan over each owner's load balancer, after that which removes its previous one.
	plans map[types.UID][]simulated
	// notes are the changes to Services that are in no plan.
	notes map[types.UID][]plan.Op
}

// sketch returns the one that the dry runs of a snapshot share.
func (r *Reconciler) sketch(ctx context.Context) *Reconciler {
	sketch, _ := calls.Once(ctx, r, func() (*Reconciler, error) {
		config := r.Config
		config.Records, config.Events = r.Records.Scratch(), report.Events{}
		sketch := New(config)
		sketch.journal = &journal{plans: map[types.UID][]simulated{}, notes: map[types.UID][]plan.Op{}}
		return sketch, nil
	})
	return sketch
}

// act makes a write that is in no plan, and that a dry run need not tell of.
func (r *Reconciler) act(write func() error) error {
	if r.journal != nil {
		return nil
	}
	return write()
}

// note announces a step of a move. A dry run lists it under the summary, if there is one.
func (p *pass) note(reason model.Reason, summary, format string, args ...any) {
	if p.announce(reason, format, args...); p.journal != nil && summary != "" {
		p.journal.note(p.service.UID, plan.Op{Action: plan.Modify, Summary: summary, InCluster: true})
	}
}

func (j *journal) note(service types.UID, op plan.Op) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.ContainsFunc(j.notes[service], func(noted plan.Op) bool { return noted.Summary == op.Summary }) {
		j.notes[service] = append(j.notes[service], op)
	}
}

func (j *journal) notesOn(service types.UID) []plan.Op {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.notes[service]
}

// execute takes every request to succeed.
func (j *journal) execute(p *pass, pl *planned) *plan.Result {
	result := pl.Execute(succeed)
	j.mu.Lock()
	defer j.mu.Unlock()
	earlier := slices.DeleteFunc(j.plans[p.service.UID], func(s simulated) bool { return !s.removing || p.removing })
	j.plans[p.service.UID] = append(earlier, simulated{new(*p), pl, result})
	return result
}

func succeed(op plan.Op, _ *plan.Outputs) plan.Outcome { return op.Outcome(nil) }

// concerning returns the plans over the load balancers that a Service has, or asks for.
func (j *journal) concerning(service types.UID) (plans []simulated) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, owner := range slices.Sorted(maps.Keys(j.plans)) {
		for _, s := range j.plans[owner] {
			if s.standIn != nil && s.standIn.roster.SeatOf(service) != nil {
				plans = append(plans, s)
			}
		}
	}
	return append(plans, j.plans[service]...)
}

// moves reports whether a dry run of the Service needs a sketch.
func (r *Reconciler) moves(service *v1.Service) bool {
	return r.Lodges(service) || service.Annotations[model.ReplacementPolicyKey] != ""
}

// sketchOf runs a pass over the Service in a sketch.
func (r *Reconciler) sketchOf(ctx context.Context, service *v1.Service) *pass {
	ctx, cancel := context.WithTimeout(ctx, PassTimeout)
	defer cancel()
	p := r.sketch(ctx).newPass(ctx, service.DeepCopy(), FollowUp, &passCache{})
	if !p.removing {
		p.serve(ctx)
	} else if p.Holds(service) {
		p.remove(ctx)
	}
	return p
}

// describeMove is DryRun for a pass of r's sketch. rules has the firewall's changes by owner. What
// is no one member's is listed only for the first member that is asked about, whom told then holds.
func (r *Reconciler) describeMove(p *pass, before *v1.Service, rules map[types.UID]*firewall.Planned, told map[types.UID]types.NamespacedName) DryRun {
	uid, name := p.service.UID, nameOf(p.service)
	was, wasLodged := r.residence(uid)
	home, lodged := p.residence(uid)
	run := DryRun{Group: p.member.group, Notices: p.cache.notices, Addons: p.steps[plan.Addon].Addons, Disowned: p.member.Disowned && !p.removing}
	if lodged {
		run.Group = cmp.Or(home.Group(), run.Group)
	}
	run.Changes = slices.Clone(p.journal.notesOn(uid))
	listed := map[types.UID]bool{}
	for _, s := range p.journal.concerning(uid) {
		owner, own := s.service.UID, rules[s.service.UID]
		if listed[owner] {
			own = &firewall.Planned{} // The removal of its previous load balancer has them.
		}
		listed[owner] = true
		if told[owner] = cmp.Or(told[owner], name); s.standIn != nil {
			run.Rosters = append(run.Rosters, s.standIn.roster)
			run.Changes = append(run.Changes, r.seating(p, s.standIn.roster)...)
		}
		isShared := func(op plan.Op) bool { return op.Member == types.NamespacedName{} }
		part := s.describePlan(own, func(op plan.Op) bool { return op.Member == name || isShared(op) && told[owner] == name })
		run.Changes, run.Notices = append(run.Changes, part.Changes...), append(run.Notices, s.caveats()...)
		if shared := s.describePlan(own, isShared).Changes; told[owner] != name && len(shared) > 0 {
			run.Shared, run.SharedUnder = append(run.Shared, shared...), told[owner]
		}
		p.steps[plan.Firewall].Add(nil, own.Errors)
		if published := lodged && owner == home.StandIn().UID || !lodged && s.standIn == nil; published || run.Firewall == nil {
			run.LoadBalancer, run.Targets, run.Firewall = part.LoadBalancer, s.TargetsOf(name), part.Firewall
			run.Observed = s.sightNow(name)
			run.Certificates = slices.DeleteFunc(part.Certificates, func(c certificates.Served) bool { return c.Service != name })
		}
	}
	if !listed[uid] {
		run.Changes = append(run.Changes, rules[uid].Ops...) // A NodePort Service has rules, and no plan.
	}
	if run.Problems = report.Problems(p.steps[:]...); !p.removing {
		run.Changes = append(run.Changes, publishing(before.Status.LoadBalancer, p.status)...)
	}

	if run.Replacement = p.overlap; run.Replacement == nil {
		return run
	}
	if lodged != wasLodged || home.Key() != was.Key() {
		run.Replacement.Until = time.Time{} // Only the sketch has published the new address.
	}
	if run.Replacement.Until.IsZero() {
		run.Notices = append(run.Notices, model.Notice{Reason: model.Replacing, Message: fmt.Sprintf(
			"the address changes once the new load balancer serves; the old one then stays for %s", duration.HumanDuration(p.member.overlap))})
	}
	return run
}

// seating tells of a Service that joins or leaves a group. Where one write sets all listeners, no operation is that member's alone.
func (r *Reconciler) seating(p *pass, roster model.Roster) []plan.Op {
	uid, group := p.service.UID, roster.Group()
	stored, _ := r.Records.Roster(group)
	was, is := stored.SeatOf(uid), roster.SeatOf(uid)
	switch founds := roster.Founder == uid && roster.LoadBalancer.ID != ""; {
	case group == "":
		return nil
	case was == nil && is.State == model.Seated && !founds:
		takes := plan.Setting{Name: "takes", To: strings.Join(is.Claims, ", ")}
		return []plan.Op{{Action: plan.Add, Summary: "join group " + group, InCluster: true, Settings: []plan.Setting{takes}}}
	case was != nil && is.State != model.Seated:
		return []plan.Op{{Action: plan.Remove, Summary: "leave group " + group, InCluster: true}}
	default:
		return nil
	}
}
