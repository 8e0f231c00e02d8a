package cli

import (
	"errors"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/manifest"
)

type planCommand struct {
	commonFlags
	selection selection
	sources   manifest.Sources
	offline   bool
}

func newPlanCommand() *cobra.Command {
	var plan planCommand
	command := &cobra.Command{
		Use:   "plan [SERVICE...]",
		Short: "Show what the controller would change, and write nothing",
		Long: `Plan runs the controller's own planner over the cluster's Services, or over
manifests that are not applied yet, and prints what it would change. It only
reads, so it is safe while another controller is in charge.

It exits with 0 if nothing would change, 1 if something would, and 2 on errors,
which include whatever the controller would refuse.`,
		Example: `  # Before a migration: what would Fairlead do to this cluster?
  fairlead plan --cloud-provider=aws --cloud-config=cloud.conf

  # What would applying this manifest change?
  fairlead plan --cloud-provider=digitalocean -f web.yaml

  # One Service, for a script
  fairlead plan --cloud-provider=digitalocean -n shop web -o json

  # In CI, without credentials or a cluster
  helm template ./chart | fairlead plan --cloud-provider=aws --offline -f -`,
		RunE: plan.run,
	}
	flags := command.Flags()
	flags.StringArrayVarP(&plan.sources.Paths, "filename", "f", nil,
		"Plan the Services in this file or directory, or on standard input for -, as if they were applied. Repeat it for several.")
	flags.BoolVarP(&plan.sources.Recursive, "recursive", "R", false, "Include the subdirectories of -f.")
	flags.BoolVar(&plan.offline, "offline", false, "Only validate the manifests of -f, with no cluster and no cloud.")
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
	if err := printResult(command, c.output, result, printPlan); err != nil {
		return err
	}
	return result.exit()
}

func (c *planCommand) validate(manifests []manifest.Service) (planResult, error) {
	options, err := c.options()
	if err != nil {
		return planResult{}, err
	}
	cloud, err := c.cloud.Offline()
	if err != nil {
		return planResult{}, err
	}
	entries, err := selectEntries(c.selection, applyManifests(manifests, nil))
	if err != nil {
		return planResult{}, err
	}
	result := planResult{Offline: true, Services: []servicePlan{}, Shared: findingsOf(converge.Forecast{}, nil)}
	for _, e := range entries {
		var found converge.Forecast
		skipped := whyNotServed(options.Scope, e.Service)
		if skipped == "" && e.refused == nil {
			found = converge.Validate(cloud, e.Service)
		}
		result.add(e.plan(found, skipped), c.mentions(e))
	}
	return result, nil
}

func (c *planCommand) plan(command *cobra.Command, manifests []manifest.Service) (planResult, error) {
	s, err := c.open(command.Context(), calls.ReadOnly)
	if err != nil {
		return planResult{}, err
	}
	live := allIn(s.Services)
	entries := liveEntries(live)
	if len(c.sources.Paths) > 0 {
		entries = applyManifests(manifests, live)
	}
	if entries, err = selectEntries(c.selection, entries); err != nil {
		return planResult{}, err
	}

	var subjects []converge.Subject
	for _, e := range entries {
		if e.refused != nil {
			continue
		}
		// The planner must meet each manifest as the others' rival, too.
		if err := s.serviceStore.Update(e.Service); err != nil {
			return planResult{}, err
		}
		subjects = append(subjects, e.Subject)
	}
	forecasts, shared := s.forecast(command, subjects)

	result := planResult{Cloud: c.cloud.Name(), ClusterID: s.ClusterID, Services: []servicePlan{}, Shared: findingsOf(shared, nil)}
	for _, e := range entries {
		var found converge.Forecast
		if e.refused == nil {
			found, forecasts = forecasts[0], forecasts[1:]
		}
		skipped := whyNotServed(s.Scope, e.Service)
		if s.Holds(e.Service) {
			skipped = ""
		}
		result.add(e.plan(found, skipped), c.mentions(e))
	}
	return result, nil
}

// mentions reports whether a reader would miss the Service, were it skipped in silence.
func (c *planCommand) mentions(e planEntry) bool {
	return e.Service.Spec.Type == v1.ServiceTypeLoadBalancer || len(c.selection.names) > 0
}
