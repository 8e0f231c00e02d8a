package cli

import (
	"errors"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/binding"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/manifest"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

type planCommand struct {
	commonFlags
	selection selection
	sources   manifest.Sources
	offline   bool
	strict    bool
}

func newPlanCommand() *cobra.Command {
	var plan planCommand
	command := &cobra.Command{
		Use:   "plan [NAME...]",
		Short: "Show what the controller would change, and write nothing",
		Long: `Plan prints what the controller would change for Services, TargetGroupBindings and
FirewallRules: those in the cluster, or manifests that are not applied yet. It only
reads, so it is safe while another controller is in charge. On AWS, a plan of the
whole cluster also lists what leaving the AWS Load Balancer Controller would abandon.

It exits with 0 if nothing would change, 1 if something would, and 2 on errors,
which include whatever the controller would refuse. With --strict, a warning
gives 2 as well.`,
		Example: `  # Before a migration: what would Fairlead do to this cluster?
  fairlead plan --cloud-provider=aws --cloud-config=cloud.conf

  # What would applying this manifest change?
  fairlead plan -f web.yaml

  # One Service, for a script
  fairlead plan -n shop web -o json

  # In CI, without credentials or a cluster
  helm template ./chart | fairlead plan --cloud-provider=aws --offline --strict -f -`,
		RunE: plan.run,
	}
	flags := command.Flags()
	flags.StringArrayVarP(&plan.sources.Paths, "filename", "f", nil,
		"Plan the manifests in this file or directory, or on standard input for -, as if they were applied. Repeat it for several.")
	flags.BoolVarP(&plan.sources.Recursive, "recursive", "R", false, "Include the subdirectories of -f.")
	flags.BoolVar(&plan.offline, "offline", false, "Only validate the manifests of -f, with no cluster and no cloud.")
	flags.BoolVar(&plan.strict, "strict", false, "Exit with 2 on a warning too, as on an error.")
	plan.selection.register(command)
	plan.register(command)
	return command
}

func (c *planCommand) run(command *cobra.Command, names []string) error {
	if c.offline && len(c.sources.Paths) == 0 {
		return errors.New("--offline validates manifests: name them with -f")
	}
	c.selection.names, c.sources.Stdin = names, command.InOrStdin()
	manifests, err := c.readManifests()
	if err != nil {
		return err
	}
	var result planResult
	if c.offline {
		result, err = c.validate(manifests)
	} else {
		result, err = c.plan(command, manifests)
	}
	if err != nil {
		return err
	}
	result.Strict, result.EmptyInputs = c.strict, manifests.Empty
	if err := printResult(command, c.output, result, printPlan); err != nil {
		return err
	}
	return result.exit()
}

func (c *planCommand) validate(manifests manifest.Objects) (planResult, error) {
	options, err := c.options()
	if err != nil {
		return planResult{}, err
	}
	cloud, err := c.cloud.Offline()
	if err != nil {
		return planResult{}, err
	}
	entries, known := applyManifests(manifests.Services, nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
	assumeApplied(known, entries)
	resources := c.selection.resourcesAmong(applyResources(manifests.Resources, nil))
	entries, err = c.selection.among(entries, resources...)
	if err != nil {
		return planResult{}, err
	}
	var served []*serviceEntry
	var services []*v1.Service
	for _, e := range entries {
		if e.skipped = whyNotServed(options.Scope, e.Service); e.skipped == "" && e.refused == nil {
			served, services = append(served, e), append(services, e.Service)
		}
	}
	for i, run := range reconcile.Validate(cloud, services) {
		served[i].run = run
	}
	var bindings *binding.Controller
	if _, hasTargetGroups := cloud.(binding.Cloud); hasTargetGroups {
		bindings = binding.Offline(options.Scope, corelisters.NewServiceLister(known))
	}
	newResourcePlanner(options, bindings).validate(cloud, resources)
	result := planResult{Offline: true, Services: c.plansOf(entries), Shared: findingsOf(reconcile.DryRun{}, nil)}
	result.addResources(resources)
	return result, nil
}

// assumeApplied lets the plan of one object see the others' manifests: two may ask for one load balancer.
func assumeApplied(services cache.Store, entries []*serviceEntry) {
	for _, e := range entries {
		if e.refused == nil {
			_ = services.Update(e.Service) // It fails only for what is not an API object.
		}
	}
}

func (c *planCommand) plan(command *cobra.Command, manifests manifest.Objects) (planResult, error) {
	s, err := c.open(command.Context(), calls.ReadOnly)
	if err != nil {
		return planResult{}, err
	}
	live := allIn(s.Services)
	entries, resources := liveEntries(live), liveResources(s.resources)
	if len(c.sources.Paths) > 0 {
		entries, resources = applyManifests(manifests.Services, live), applyResources(manifests.Resources, resources)
	}
	resources = c.selection.resourcesAmong(resources)
	if entries, err = c.selection.among(entries, resources...); err != nil {
		return planResult{}, err
	}
	assumeApplied(s.serviceStore, entries)
	planner := newResourcePlanner(s.options, s.resources.Bindings)
	shared := s.dryRun(command, entries, planner.draft(command.Context(), s.resources.Rules, resources)...)
	if len(c.sources.Paths)+len(c.selection.names) == 0 || len(resources) > 0 {
		shared.Notices = append(shared.Notices, planner.unseen(s.resources.Rules)...)
	}
	for _, e := range entries {
		if !s.Holds(e.Service) {
			e.skipped = whyNotServed(s.Scope, e.Service)
		}
	}
	result := planResult{Cloud: c.cloud.Name(), ClusterID: s.ClusterID, Services: c.plansOf(entries), Shared: findingsOf(shared, nil)}
	result.addResources(resources)
	if len(c.sources.Paths)+len(c.selection.names) == 0 && c.selection.namespace == "" {
		result.Migration, _ = c.assessMigration(command.Context(), s.cluster, s.options)
	}
	return result, nil
}

// plansOf leaves out a skipped Service, unless the reader would look for it:
// because it is a LoadBalancer, or because the command names it.
func (c *planCommand) plansOf(entries []*serviceEntry) []servicePlan {
	plans, masks := []servicePlan{}, masksFor(entries)
	for _, e := range entries {
		if plan := e.plan(masks[e]); plan.Skipped == "" || e.Service.Spec.Type == v1.ServiceTypeLoadBalancer || len(c.selection.names) > 0 {
			plans = append(plans, plan)
		}
	}
	return plans
}
