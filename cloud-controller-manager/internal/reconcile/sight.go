package reconcile

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// progress says how far a plan has got.
type progress struct {
	done    func(plan.ID) bool
	resolve func(string) string
	info    model.Info
}

func progressOf(pl *planned, result *plan.Result) progress {
	return progress{result.Done, result.Resolve, *cmp.Or(result.Created, &pl.evidence.Info)}
}

// unexecuted is the progress of a plan that is only shown.
func unexecuted(pl *planned) progress {
	return progress{func(plan.ID) bool { return false }, new(plan.Outputs).Resolve, pl.evidence.Info}
}

// sight returns what a plan's reads and writes show of the way to a member's targets. It makes no call.
func (p *pass) sight(pl *planned, at progress, member types.NamespacedName, steps plan.Steps) serving.Observed {
	o := serving.Observed{
		ID: at.info.ID, State: at.info.State, ListenersRead: pl.ListenersRead, Firewall: p.firewallOf(pl, at, member, steps[plan.Firewall]),
		Retiring: slices.ContainsFunc(steps[plan.Targets].Waits, func(wait plan.Wait) bool { return wait.Reason == model.Draining }),
	}
	for _, path := range pl.Paths(at.done, at.resolve) {
		if path.Member != member {
			continue
		}
		if path.Found.Err == nil {
			path.Pool.Targets = path.Pool.Count(pl.observedAt, targets.After(&pl.Plan, path, at.done), p.nodes)
		}
		o.Paths = append(o.Paths, path.Path)
	}
	for _, offer := range pl.Offers {
		if served, offered := p.offered(pl, offer, at.done, at.resolve); offered && served.Service == member {
			o.Certificates = append(o.Certificates, serving.Certificate{Port: offer.Port, ID: served.ID, Secret: served.Secret, NotAfter: endOf(pl, offer, served)})
		}
	}
	return o
}

// endOf is zero unless the listener has the very certificate that its Secret holds.
func endOf(pl *planned, offer plan.Offer, served certificates.Served) time.Time {
	secret := types.NamespacedName{Namespace: served.Service.Namespace, Name: served.Secret}
	held := pl.certificates.Secrets[secret].Value
	if offer.Certificate == certificates.PlaceholderFor(secret) || slices.ContainsFunc(pl.certificates.Uploads.Value, func(upload model.Upload) bool {
		return upload.ID == served.ID && upload.UploadMark == model.MarkOf(secret, held)
	}) {
		return held.NotAfter
	}
	return time.Time{}
}

// firewallOf takes a firewall that cannot be read for what it was when last written.
func (p *pass) firewallOf(pl *planned, at progress, member types.NamespacedName, step plan.Step) serving.Firewall {
	state := serving.FirewallOpen
	if last := p.cache.sights[member]; last != nil {
		state = last.Firewall // A poll declares nothing.
	}
	for _, op := range pl.Ops {
		declare, declares := op.Request.(plan.DeclareNeeds)
		switch {
		case !declares:
		case !declare.Needs.HasRules() && !declare.Needs.KeepPrevious:
			state = serving.FirewallUnmanaged
		case step.Complete() || len(p.Firewall.Lacking(resolved(declare.Needs, at.resolve).Rules)) == 0:
			state = serving.FirewallOpen
		default:
			state = serving.FirewallOpening
		}
	}
	switch {
	case state == serving.FirewallUnmanaged:
		return state
	case state == serving.FirewallOpen || step.Complete():
		return serving.FirewallOpen
	case len(step.Errors) > 0:
		return serving.FirewallFailed
	default:
		return serving.FirewallOpening
	}
}

// noteSights keeps what the pass shows for each member, with what earlier passes read and this one did not.
func (p *pass) noteSights(pl *planned, result *plan.Result) {
	if p.seen = nil; p.unserved || p.member.Disowned {
		return
	}
	sights := map[types.NamespacedName]*serving.Observed{}
	for _, m := range p.members() {
		name, steps := nameOf(m.Service), result.StepsOf(types.NamespacedName{})
		for i, step := range result.StepsOf(name) {
			steps[i].Merge(step)
		}
		sights[name] = p.sight(pl, progressOf(pl, result), name, steps).After(p.cache.sights[name])
	}
	p.cache.sights, p.seen = sights, sights[nameOf(p.service)]
}
