package converge

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
)

// forecastWorkers is enough to fill the calls that read many resources at once.
const forecastWorkers = 40

// Subject is a Service to forecast.
type Subject struct {
	// Service must be in the Reconciler's lister.
	Service *v1.Service
	// Live is what the cluster has now, which may be another version or nothing.
	Live *v1.Service
}

// Forecast is what a pass over one Service would find and do.
type Forecast struct {
	// LoadBalancer is nil unless one exists that the Service may use.
	LoadBalancer *Facts
	Targets      TargetCount
	Changes      []Outline
	Problems     []Notice
	Notices      []Notice
	// Firewall is nil if the pass did not get as far as the rules.
	Firewall *Step
	Disowned bool

	// needs is nil if the pass declared none.
	needs *firewall.Needs
	// firewallAt is the place of the firewall's changes among the others.
	firewallAt int
	adopts     bool
}

// Forecast runs a dry pass over each subject, on listings that all share, and
// then one over the firewalls. shared is what would change there for no one Service.
// It writes nothing, but leaves the Reconciler unfit for real passes.
func (r *Reconciler) Forecast(ctx context.Context, subjects []Subject, progress func()) (each []Forecast, shared Forecast) {
	ctx = calls.WithSurvey(ctx)
	passes := make([]*pass, len(subjects))
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), forecastWorkers, len(subjects), func(i int) {
		ctx, cancel := context.WithTimeout(ctx, PassTimeout)
		defer cancel()
		defer progress()
		p := r.newPass(ctx, subjects[i].Service.DeepCopy(), FollowUp, &memory{})
		p.dry, p.forecast = true, &Forecast{}
		p.run(ctx)
		passes[i] = p
	})
	refuseSecondAdopters(passes)

	ctx, cancel := context.WithTimeout(ctx, PassTimeout)
	defer cancel()
	reports := r.Firewall.Forecast(ctx, r.intents(subjects, passes))
	for _, p := range passes {
		each = append(each, p.concludeForecast(reports[p.service.UID]))
	}
	cluster := FirewallStep()
	cluster.AddReport(reports[""])
	return each, Forecast{Changes: OutlinesOf(cluster.Changes), Problems: problemsOf(cluster)}
}

// refuseSecondAdopters stands in for the ledger, in which no dry pass makes its claim.
func refuseSecondAdopters(passes []*pass) {
	first := map[string]*v1.Service{}
	for _, p := range passes {
		if !p.forecast.adopts {
			continue
		}
		id := p.forecast.LoadBalancer.ID
		if rival := first[id]; rival != nil {
			p.forecast, p.parts, p.blocked = &Forecast{}, [partCount]Step{}, true
			p.fail(loadBalancerPart, Refuse(OwnershipConflict,
				"Service %s/%s would adopt load balancer %s too, and only one can", rival.Namespace, rival.Name, id))
		} else {
			first[id] = p.service
		}
	}
}

func (r *Reconciler) intents(subjects []Subject, passes []*pass) map[types.UID]firewall.Intent {
	intents := map[types.UID]firewall.Intent{}
	for i, p := range passes {
		intent := firewall.Intent{Changing: slices.ContainsFunc(p.forecast.Changes, func(o Outline) bool { return !o.InCluster })}
		if live := subjects[i].Live; live != nil {
			intent.Before = r.Firewall.Assumed(live)
		}
		if p.forecast.needs != nil {
			intent.Needs = *p.forecast.needs
		} else if p.service.Spec.Type == v1.ServiceTypeLoadBalancer {
			// What it is assumed to need stands.
			continue
		}
		intents[p.service.UID] = intent
	}
	return intents
}

func (p *pass) concludeForecast(rules firewall.Report) Forecast {
	f := *p.forecast
	p.parts[firewallPart].AddReport(rules)
	f.Changes = slices.Insert(f.Changes, f.firewallAt, OutlinesOf(rules.Changes)...)
	if f.needs != nil && !p.blocked {
		f.Firewall = &p.parts[firewallPart]
	}
	if was, is := published(p.service.Status.LoadBalancer), published(p.result.Status); was != is && f.LoadBalancer != nil {
		f.Changes = append(f.Changes, Outline{Summary: "publish the address", InCluster: true,
			Detail: Detail{Settings: []Setting{{Name: "address", From: was, To: is}}}})
	}

	f.Disowned, f.Problems, f.Notices = p.disowned, problemsOf(p.steps()...), slices.Concat(p.notices, f.Notices)
	if merged(p.parts[:]).Waiting {
		f.Notices = append(f.Notices, Notice{reasonProvisioning, "the cloud is still at work, so there may be more to change"})
	}
	return f
}

// published includes the mode, which decides whether pods go through the load balancer.
func published(status v1.LoadBalancerStatus) string {
	text := addresses(status)
	if len(status.Ingress) > 0 && status.Ingress[0].IPMode != nil {
		text += fmt.Sprintf(" (ipMode %s)", *status.Ingress[0].IPMode)
	}
	return text
}

func problemsOf(steps ...Step) []Notice {
	var problems []Notice
	for _, step := range steps {
		for _, err := range step.Errors {
			problems = append(problems, Notice{ReasonOf(err, partNames[step.part].failure), joined([]error{err})})
		}
	}
	return problems
}

// Validate returns what is wrong with a Service, as far as its spec alone tells.
func Validate(cloud Cloud, service *v1.Service) Forecast {
	s := parse(cloud, service, nil)
	var step Step
	step.Fail(s.invalid)
	return Forecast{Problems: problemsOf(step), Notices: s.notices}
}
