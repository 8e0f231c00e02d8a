package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/binding"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/firewallrule"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/manifest"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

// resourceEntry is a TargetGroupBinding or a FirewallRule to plan, from the cluster or from a manifest.
type resourceEntry struct {
	client.Object
	kind   schema.GroupVersionKind
	source string
	// refused is why the manifest could not be applied. Object then only names it.
	refused error
	// skipped is why it is not Fairlead's to serve.
	skipped string
	// draft is nil if it is refused or skipped.
	draft *reconcile.Draft
}

func (e *resourceEntry) name() string { return cache.MetaObjectToName(e).String() }

// isNamed also takes the name of a binding's Service.
func (e *resourceEntry) isNamed(name string) bool {
	names := []string{e.GetName()}
	if b, ok := e.Object.(*v1alpha1.TargetGroupBinding); ok {
		names = append(names, b.Spec.ServiceRef.Name)
	}
	return slices.Contains(names, strings.TrimPrefix(name, e.GetNamespace()+"/"))
}

func liveResources(watched wiring.Resources) (entries []*resourceEntry) {
	for _, rule := range watched.Rules.List("") {
		entries = append(entries, &resourceEntry{Object: rule, kind: manifest.FirewallRule})
	}
	if watched.Bindings == nil {
		return entries
	}
	for _, b := range watched.Bindings.All() {
		entry := &resourceEntry{Object: b, kind: manifest.Binding}
		if b.GroupVersionKind() == manifest.LBCBinding {
			entry.kind = manifest.LBCBinding
		}
		entries = append(entries, entry)
	}
	return entries
}

func applyResources(manifests []manifest.Resource, live []*resourceEntry) (entries []*resourceEntry) {
	type key struct {
		kind            schema.GroupVersionKind
		namespace, name string
	}
	existing := map[key]client.Object{}
	for _, e := range live {
		existing[key{e.kind, e.GetNamespace(), e.GetName()}] = e.Object
	}
	for _, m := range manifests {
		applied, err := m.Apply(existing[key{m.Kind, m.Namespace, m.Name}])
		entries = append(entries, &resourceEntry{Object: applied, kind: m.Kind, source: m.Source, refused: err})
	}
	return entries
}

// resourcesAmong returns the selected entries in order. A FirewallRule has no namespace, so -n leaves it out unless it is asked for.
func (s selection) resourcesAmong(all []*resourceEntry) []*resourceEntry {
	selected := slices.DeleteFunc(all, func(e *resourceEntry) bool {
		askedFor := e.kind == manifest.FirewallRule && (e.source != "" || len(s.names) > 0)
		return s.namespace != "" && s.namespace != e.GetNamespace() && !askedFor || len(s.names) > 0 && !slices.ContainsFunc(s.names, e.isNamed)
	})
	slices.SortFunc(selected, func(a, b *resourceEntry) int {
		return cmp.Or(strings.Compare(a.name(), b.name()), strings.Compare(a.kind.String(), b.kind.String()))
	})
	return selected
}

// resourcePlanner asks the controllers of the custom resources.
type resourcePlanner struct {
	options wiring.Options
	// bindings is nil on a cloud without target groups.
	bindings *binding.Controller
}

func newResourcePlanner(options wiring.Options, bindings *binding.Controller) resourcePlanner {
	if bindings != nil {
		bindings.Choose(binding.Kinds{Own: options.Bindings, LBC: options.LBCBindings})
	}
	return resourcePlanner{options, bindings}
}

func (p resourcePlanner) whyNotServed(e *resourceEntry) string {
	b, isBinding := e.Object.(*v1alpha1.TargetGroupBinding)
	switch {
	case !isBinding && !p.options.FirewallRules:
		return "--controllers leaves out firewall-rule-controller"
	case !isBinding:
		return ""
	case p.bindings == nil:
		return "only AWS has target groups"
	case e.kind == manifest.Binding && !p.options.Bindings:
		return "--controllers leaves out target-group-binding-controller"
	case e.kind == manifest.LBCBinding && !p.options.LBCBindings:
		return "it is the AWS Load Balancer Controller's, and --controllers does not name elbv2-binding-controller"
	case p.bindings.Reconciles(b):
		return ""
	case b.DeletionTimestamp != nil:
		return "it is being deleted, and Fairlead has nothing left to do for it"
	default:
		return "the AWS Load Balancer Controller generated it"
	}
}

// served notes why entries are skipped, and returns those that get a draft.
func (p resourcePlanner) served(entries []*resourceEntry) (served []*resourceEntry) {
	for _, e := range entries {
		if e.skipped = p.whyNotServed(e); e.skipped != "" && e.kind == manifest.LBCBinding {
			e.refused = nil // That is for its own controller to say.
		}
		if e.skipped != "" || e.refused != nil {
			continue
		}
		if b, ok := e.Object.(*v1alpha1.TargetGroupBinding); ok && e.source != "" {
			p.bindings.Assume(b)
		}
		served = append(served, e)
	}
	return served
}

func (p resourcePlanner) validate(cloud firewallrule.Cloud, entries []*resourceEntry) {
	for _, e := range p.served(entries) {
		switch object := e.Object.(type) {
		case *v1alpha1.FirewallRule:
			e.draft = firewallrule.Validate(cloud, object)
		case *v1alpha1.TargetGroupBinding:
			e.draft = p.bindings.Validate(object)
		}
	}
}

// draft returns the entries' drafts, which still lack the firewalls' changes.
func (p resourcePlanner) draft(ctx context.Context, rules *firewallrule.Controller, entries []*resourceEntry) (drafts []*reconcile.Draft) {
	var bound []*resourceEntry
	var bindings []*v1alpha1.TargetGroupBinding
	for _, e := range p.served(entries) {
		switch object := e.Object.(type) {
		case *v1alpha1.FirewallRule:
			if e.source != "" {
				rules.Assume(object)
			}
			e.draft = rules.Draft(ctx, object)
			drafts = append(drafts, e.draft)
		case *v1alpha1.TargetGroupBinding:
			bound, bindings = append(bound, e), append(bindings, object)
		}
	}
	if len(bindings) > 0 {
		for i, draft := range p.bindings.Drafts(ctx, bindings) {
			bound[i].draft, drafts = draft, append(drafts, draft)
		}
	}
	return drafts
}

// unseen tells of the kinds that are served, but that the user may not list.
func (p resourcePlanner) unseen(rules *firewallrule.Controller) (notices []model.Notice) {
	warn := func(kind string) {
		notices = append(notices, model.Notice{Reason: model.Caveat,
			Message: "you may not list the cluster's " + kind + "s, so the plan leaves them out and may miss rules that close; use a role that can"})
	}
	if p.bindings != nil && p.bindings.ListForbidden() {
		warn(manifest.Binding.Kind)
	}
	if p.options.FirewallRules && rules.ListForbidden() {
		warn(manifest.FirewallRule.Kind)
	}
	return notices
}

// addResources leaves out the cluster's bindings that stay with the AWS Load Balancer Controller. The list on migration has those.
func (r *planResult) addResources(entries []*resourceEntry) {
	r.TargetGroupBindings, r.FirewallRules = []resourcePlan{}, []resourcePlan{}
	for _, e := range entries {
		var run reconcile.DryRun
		skipped := e.skipped
		if e.refused != nil {
			run.Problems, skipped = []model.Notice{{Reason: model.InvalidConfiguration, Message: e.refused.Error()}}, ""
		} else if e.draft != nil {
			run = reconcile.DryRun{Changes: e.draft.Changes, Notices: e.draft.Notices, Problems: e.draft.Problems}
		}
		plan := resourcePlan{
			APIVersion: e.kind.GroupVersion().String(), Kind: e.kind.Kind, Namespace: e.GetNamespace(), Name: e.GetName(),
			Source: e.source, Skipped: skipped, findings: findingsOf(run, nil),
		}
		if e.kind == manifest.FirewallRule {
			r.FirewallRules = append(r.FirewallRules, plan)
		} else if e.kind == manifest.Binding || e.source != "" || skipped == "" {
			r.TargetGroupBindings = append(r.TargetGroupBindings, plan)
		}
	}
}
