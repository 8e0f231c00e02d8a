package cli

import (
	"cmp"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/doctor"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// planResult is printed as JSON: add fields, but never rename one.
type planResult struct {
	Cloud     string `json:"cloud,omitempty"`
	ClusterID string `json:"clusterID,omitempty"`
	Offline   bool   `json:"offline,omitempty"`
	// Strict is set if warnings fail the plan.
	Strict bool `json:"strict,omitempty"`
	// EmptyInputs are the values of -f that hold no object. Each counts as a warning.
	EmptyInputs []string `json:"emptyInputs,omitempty"`

	Services            []servicePlan  `json:"services"`
	TargetGroupBindings []resourcePlan `json:"targetGroupBindings"`
	FirewallRules       []resourcePlan `json:"firewallRules"`
	// Shared is what changes in the firewalls for no one Service.
	Shared findings `json:"shared"`
	// Migration is what leaving the AWS Load Balancer Controller would abandon. It does not affect the exit status.
	Migration []doctor.Finding `json:"migration,omitempty"`
}

type servicePlan struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Source is the manifest's file and line.
	Source string `json:"source,omitempty"`
	// Skipped says why the Service is not Fairlead's to serve.
	Skipped      string            `json:"skipped,omitempty"`
	LoadBalancer *loadBalancerView `json:"loadBalancer,omitempty"`
	// Group is the NAMESPACE/GROUP that the Service is in, or asks for.
	Group string `json:"group,omitempty"`
	// GroupChangesUnder is the member whose entry lists the changes that are for the whole group.
	GroupChangesUnder string           `json:"groupChangesUnder,omitempty"`
	Replacement       *replacementView `json:"replacement,omitempty"`
	findings
}

// resourcePlan is that of a TargetGroupBinding or a FirewallRule.
type resourcePlan struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Source     string `json:"source,omitempty"`
	Skipped    string `json:"skipped,omitempty"`
	findings
}

// loadBalancerView is a load balancer that exists.
type loadBalancerView struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// State is active, provisioning or failed.
	State string `json:"state,omitempty"`
}

var stateNames = map[model.State]string{model.StateActive: "active", model.StateProvisioning: "provisioning", model.StateFailed: "failed"}

func viewOf(info *model.Info) *loadBalancerView {
	if info == nil {
		return nil
	}
	return &loadBalancerView{ID: info.ID, Name: info.Name, State: stateNames[info.State]}
}

type findings struct {
	Changes  []plannedChange `json:"changes"`
	Warnings []model.Notice  `json:"warnings"`
	Errors   []model.Notice  `json:"errors"`
}

type plannedChange struct {
	Action plan.Action `json:"action"`
	// In is "cloud" or "cluster".
	In       string         `json:"in"`
	Summary  string         `json:"summary"`
	Settings []plan.Setting `json:"settings,omitempty"`
	// WaitsFor is what must happen before the change can be made.
	WaitsFor string `json:"waitsFor,omitempty"`
	// title is shown above the settings.
	title string
}

const (
	inCloud   = "cloud"
	inCluster = "cluster"
)

func findingsOf(run reconcile.DryRun, m mask) findings {
	f := findings{Changes: []plannedChange{}, Warnings: m.notices(run.Notices), Errors: m.notices(run.Problems)}
	for _, op := range run.Changes {
		change := plannedChange{Action: op.Action, In: inCloud, Summary: m.text(op.Summary), title: m.text(cmp.Or(op.Title, op.Summary))}
		if op.Wait != nil {
			change.WaitsFor = m.text(op.Wait.For)
		}
		if op.InCluster {
			change.In = inCluster
		}
		for _, s := range op.Settings {
			change.Settings = append(change.Settings, plan.Setting{Name: s.Name, From: m.text(s.From), To: m.text(s.To)})
		}
		f.Changes = append(f.Changes, change)
	}
	return f
}

func (f findings) isEmpty() bool { return len(f.Changes)+len(f.Warnings)+len(f.Errors) == 0 }

func (f findings) writesToCloud() bool {
	return slices.ContainsFunc(f.Changes, func(change plannedChange) bool { return change.In == inCloud })
}

// plan puts the entry's dry run in the result's terms.
func (e *serviceEntry) plan(m mask) servicePlan {
	run, skipped := e.run, e.skipped
	if e.refused != nil {
		run.Problems = []model.Notice{{Reason: model.InvalidConfiguration, Message: e.refused.Error()}}
	}
	switch {
	case run.Disowned:
		skipped, run.Notices = "it has disowned its load balancer", nil
	case len(run.Changes)+len(run.Problems) > 0:
		// A NodePort Service has firewall rules.
		skipped = ""
	case skipped != "":
		run.Notices = nil
	}
	result := servicePlan{
		Namespace: e.Service.Namespace, Name: e.Service.Name, Source: e.source, Skipped: skipped,
		LoadBalancer: viewOf(run.LoadBalancer), Group: run.Group, Replacement: replacementOf(run.Replacement), findings: findingsOf(run, m),
	}
	if len(run.Shared) > 0 {
		result.GroupChangesUnder = run.SharedUnder.String()
	}
	return result
}

// all joins the findings of the whole plan.
func (r *planResult) all() (all findings) {
	add := func(f findings) {
		all = findings{append(all.Changes, f.Changes...), append(all.Warnings, f.Warnings...), append(all.Errors, f.Errors...)}
	}
	add(r.Shared)
	for _, plan := range r.Services {
		add(plan.findings)
	}
	for _, plan := range slices.Concat(r.TargetGroupBindings, r.FirewallRules) {
		add(plan.findings)
	}
	return all
}

func (r *planResult) warnings() int { return len(r.all().Warnings) + len(r.EmptyInputs) }

func (r *planResult) exit() error {
	switch all := r.all(); {
	case len(all.Errors) > 0, r.Strict && r.warnings() > 0:
		return exitFailure
	case len(all.Changes) > 0:
		return exitFindings
	default:
		return nil
	}
}
