package cli

import (
	"cmp"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// planResult is printed as JSON: add fields, but never rename one.
type planResult struct {
	Cloud     string `json:"cloud,omitempty"`
	ClusterID string `json:"clusterID,omitempty"`
	Offline   bool   `json:"offline,omitempty"`

	Services []servicePlan `json:"services"`
	// Shared is what changes in the firewalls for no one Service.
	Shared findings `json:"shared"`
}

type servicePlan struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Source is the manifest's file and line.
	Source string `json:"source,omitempty"`
	// Skipped says why the Service is not Fairlead's to serve.
	Skipped      string            `json:"skipped,omitempty"`
	LoadBalancer *loadBalancerView `json:"loadBalancer,omitempty"`
	findings
}

type findings struct {
	Changes  []plannedChange   `json:"changes"`
	Warnings []converge.Notice `json:"warnings"`
	Errors   []converge.Notice `json:"errors"`
}

type plannedChange struct {
	Action converge.Action `json:"action"`
	// In is "cloud" or "cluster".
	In       string             `json:"in"`
	Summary  string             `json:"summary"`
	Settings []converge.Setting `json:"settings,omitempty"`
	// title is shown above the settings.
	title string
}

const (
	inCloud   = "cloud"
	inCluster = "cluster"
)

func findingsOf(forecast converge.Forecast, m mask) findings {
	f := findings{Changes: []plannedChange{}, Warnings: m.notices(forecast.Notices), Errors: m.notices(forecast.Problems)}
	for _, outline := range forecast.Changes {
		change := plannedChange{Action: outline.Action(), In: inCloud, Summary: m.text(outline.Summary), title: m.text(cmp.Or(outline.Title, outline.Summary))}
		if outline.InCluster {
			change.In = inCluster
		}
		for _, s := range outline.Settings {
			change.Settings = append(change.Settings, converge.Setting{Name: s.Name, From: m.text(s.From), To: m.text(s.To)})
		}
		f.Changes = append(f.Changes, change)
	}
	return f
}

func (f findings) isEmpty() bool { return len(f.Changes)+len(f.Warnings)+len(f.Errors) == 0 }

func (f findings) writesToCloud() bool {
	return slices.ContainsFunc(f.Changes, func(change plannedChange) bool { return change.In == inCloud })
}

// plan puts a forecast in the result's terms.
func (e planEntry) plan(forecast converge.Forecast, skipped string) servicePlan {
	if e.refused != nil {
		forecast.Problems = []converge.Notice{{Reason: converge.InvalidConfiguration, Message: e.refused.Error()}}
	}
	switch {
	case forecast.Disowned:
		skipped, forecast.Notices = "it has disowned its load balancer", nil
	case len(forecast.Changes)+len(forecast.Problems) > 0:
		// A NodePort Service has firewall rules.
		skipped = ""
	case skipped != "":
		forecast.Notices = nil
	}
	return servicePlan{
		Namespace: e.Service.Namespace, Name: e.Service.Name, Source: e.source, Skipped: skipped,
		LoadBalancer: viewOf(forecast.LoadBalancer), findings: findingsOf(forecast, maskFor(e, forecast)),
	}
}

func (r *planResult) add(plan servicePlan, evenIfSkipped bool) {
	if plan.Skipped == "" || evenIfSkipped {
		r.Services = append(r.Services, plan)
	}
}

func (r *planResult) exit() error {
	var status error
	for _, plan := range append(slices.Clone(r.Services), servicePlan{findings: r.Shared}) {
		if len(plan.Errors) > 0 {
			return exitFailure
		}
		if len(plan.Changes) > 0 {
			status = exitFindings
		}
	}
	return status
}
