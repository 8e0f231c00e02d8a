package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/manifest"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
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
reads, so it is safe while another controller is in charge. On AWS, a plan of the
whole cluster also lists what leaving the AWS Load Balancer Controller would abandon.

It exits with 0 if nothing would change, 1 if something would, and 2 on errors,
which include whatever the controller would refuse.`,
		Example: `  # Before a migration: what would Fairlead do to this cluster?
  fairlead plan --cloud-provider=aws --cloud-config=cloud.conf

  # What would applying this manifest change?
  fairlead plan -f web.yaml

  # One Service, for a script
  fairlead plan -n shop web -o json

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
	entries, err := c.selection.among(applyManifests(manifests, nil))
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
	return planResult{Offline: true, Services: c.plansOf(entries), Shared: findingsOf(reconcile.DryRun{}, nil)}, nil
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
	if entries, err = c.selection.among(entries); err != nil {
		return planResult{}, err
	}
	shared := s.dryRun(command, entries)
	for _, e := range entries {
		if !s.Holds(e.Service) {
			e.skipped = whyNotServed(s.Scope, e.Service)
		}
	}
	result := planResult{Cloud: c.cloud.Name(), ClusterID: s.ClusterID, Services: c.plansOf(entries), Shared: findingsOf(shared, nil)}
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

var signs = map[plan.Action]struct {
	mark  string
	style terminal.Style
}{
	plan.Add:    {"+", terminal.Green},
	plan.Modify: {"~", terminal.Yellow},
	plan.Remove: {"-", terminal.Red},
}

func printPlan(out *terminal.Printer, result planResult) {
	for _, plan := range result.Services {
		if plan.isEmpty() && plan.Skipped == "" && plan.Replacement == nil && plan.GroupChangesUnder == "" {
			continue
		}
		heading := []terminal.Span{terminal.Bold.Text(plan.Namespace + "/" + plan.Name)}
		if plan.Source != "" {
			heading = append(heading, terminal.Faint.Text("  "+plan.Source))
		}
		if plan.Group != "" {
			heading = append(heading, terminal.Faint.Text("  group "+plan.Group))
		}
		if lb := plan.LoadBalancer; lb != nil {
			heading = append(heading, terminal.Faint.Text("  load balancer "+lb.Name))
		}
		out.Line(heading...)
		if plan.Skipped != "" {
			out.Line(terminal.Faint.Text("  skipped: " + plan.Skipped))
		}
		if plan.Replacement != nil {
			out.Line(terminal.Plain.Text("  " + plan.Replacement.String()))
		}
		if plan.GroupChangesUnder != "" {
			out.Line(terminal.Faint.Text("  the changes for the whole group are listed under " + plan.GroupChangesUnder))
		}
		printChanges(out, plan.findings)
	}
	if !result.Shared.isEmpty() {
		out.Line(terminal.Bold.Text("Shared by the cluster"))
		printChanges(out, result.Shared)
	}
	if len(result.Migration) > 0 {
		printMigration(out, result.Migration)
	}
	out.Line(terminal.Bold.Text(totals(result)))
}

func printChanges(out *terminal.Printer, f findings) {
	for _, change := range f.Changes {
		sign := signs[change.Action]
		out.Line(sign.style.Text("  " + sign.mark + " " + change.title))
		var rows [][]terminal.Span
		for _, setting := range change.Settings {
			rows = append(rows, settingRows(setting)...)
		}
		out.Table(nil, rows)
		if change.WaitsFor != "" {
			out.Line(terminal.Faint.Text("      after waiting for " + change.WaitsFor))
		}
	}
	for _, warning := range f.Warnings {
		out.Line(terminal.Yellow.Textf("  warning (%s): ", warning.Reason), terminal.Plain.Text(warning.Message))
	}
	for _, problem := range f.Errors {
		out.Line(terminal.Red.Textf("  error (%s): ", problem.Reason), terminal.Plain.Text(problem.Message))
	}
	out.Line()
}

// settingRows puts a long old value above the new one, where the eye can compare them.
func settingRows(s plan.Setting) [][]terminal.Span {
	const fitsOneLine = 60
	name, to := terminal.Plain.Text("      "+s.Name), cmp.Or(s.To, `""`)
	switch {
	case s.From == "":
		return [][]terminal.Span{{name, terminal.Plain.Text(to)}}
	case len(s.From)+len(to) <= fitsOneLine:
		return [][]terminal.Span{{name, terminal.Plain.Text(s.From + " -> " + to)}}
	default:
		return [][]terminal.Span{{name, terminal.Red.Text("- " + s.From)}, {{}, terminal.Green.Text("+ " + to)}}
	}
}

// totals counts each Service once, under the gravest thing that is true of it.
func totals(result planResult) string {
	fine := "unchanged"
	if result.Offline {
		fine = "valid"
	}
	const failing, changing, recording, skipped = "with errors", "with changes in the cloud", "with changes only to the Service", "skipped"
	counts := map[string]int{}
	for _, plan := range result.Services {
		switch {
		case len(plan.Errors) > 0:
			counts[failing]++
		case plan.writesToCloud(), plan.GroupChangesUnder != "":
			counts[changing]++
		case len(plan.Changes) > 0:
			counts[recording]++
		case plan.Skipped != "":
			counts[skipped]++
		default:
			counts[fine]++
		}
	}
	var parts []string
	for _, label := range []string{failing, changing, recording, fine, skipped} {
		if counts[label] > 0 {
			parts = append(parts, fmt.Sprint(counts[label], " ", label))
		}
	}
	if len(parts) == 0 {
		return "Found no LoadBalancer Service."
	}
	return counted(len(result.Services), "Service") + ": " + strings.Join(parts, ", ") + "."
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
