package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
)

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
	for _, plan := range slices.Concat(result.TargetGroupBindings, result.FirewallRules) {
		printResource(out, plan)
	}
	if !result.Shared.isEmpty() {
		out.Line(terminal.Bold.Text("Shared by the cluster"))
		printChanges(out, result.Shared)
	}
	if len(result.Migration) > 0 {
		printMigration(out, result.Migration)
	}
	for _, path := range result.EmptyInputs {
		out.Line(terminal.Yellow.Text("warning: "), terminal.Plain.Textf("-f %s holds no object, so nothing in it was checked. Check the command that wrote it.", path))
	}
	for _, line := range totals(result) {
		out.Line(terminal.Bold.Text(line))
	}
}

func printResource(out *terminal.Printer, plan resourcePlan) {
	if plan.isEmpty() && plan.Skipped == "" {
		return
	}
	heading := []terminal.Span{terminal.Bold.Text(plan.Kind + " " + cache.NewObjectName(plan.Namespace, plan.Name).String())}
	if plan.Source != "" {
		heading = append(heading, terminal.Faint.Text("  "+plan.Source))
	}
	out.Line(heading...)
	if plan.Skipped != "" {
		out.Line(terminal.Faint.Text("  skipped: " + plan.Skipped))
	}
	printChanges(out, plan.findings)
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
	name, to := terminal.Plain.Text("      "+s.Name), cmp.Or(s.To, "none")
	switch {
	case s.From == "":
		return [][]terminal.Span{{name, terminal.Plain.Text(cmp.Or(s.To, `""`))}}
	case len(s.From)+len(to) <= fitsOneLine:
		return [][]terminal.Span{{name, terminal.Plain.Text(s.From + " -> " + to)}}
	default:
		return [][]terminal.Span{{name, terminal.Red.Text("- " + s.From)}, {{}, terminal.Green.Text("+ " + to)}}
	}
}

// tally counts the objects of one kind, each under the gravest thing that is true of it.
type tally struct {
	kind    string
	offline bool
	counts  map[string]int
}

const (
	withErrors       = "with errors"
	withCloudChanges = "with changes in the cloud"
	withWarnings     = "with warnings"
	notServed        = "skipped"
)

func (t tally) recording() string { return "with changes only to the " + t.kind }

func (t tally) fine() string {
	if t.offline {
		return "valid"
	}
	return "unchanged"
}

func (t tally) add(f findings, isSkipped, groupChanges bool) {
	switch {
	case len(f.Errors) > 0:
		t.counts[withErrors]++
	case f.writesToCloud(), groupChanges:
		t.counts[withCloudChanges]++
	case len(f.Changes) > 0:
		t.counts[t.recording()]++
	case isSkipped:
		t.counts[notServed]++
	case t.offline && len(f.Warnings) > 0:
		t.counts[withWarnings]++
	default:
		t.counts[t.fine()]++
	}
}

// sentence is empty if there is nothing of the kind.
func (t tally) sentence() string {
	var parts []string
	total := 0
	for _, label := range []string{withErrors, withCloudChanges, t.recording(), withWarnings, t.fine(), notServed} {
		if total += t.counts[label]; t.counts[label] > 0 {
			parts = append(parts, fmt.Sprint(t.counts[label], " ", label))
		}
	}
	if total == 0 {
		return ""
	}
	return counted(total, t.kind) + ": " + strings.Join(parts, ", ") + "."
}

// totals has a line for each kind.
func totals(result planResult) []string {
	services := tally{"Service", result.Offline, map[string]int{}}
	for _, plan := range result.Services {
		services.add(plan.findings, plan.Skipped != "", plan.GroupChangesUnder != "")
	}
	lines := []string{services.sentence()}
	for _, plans := range [][]resourcePlan{result.TargetGroupBindings, result.FirewallRules} {
		resources := tally{offline: result.Offline, counts: map[string]int{}}
		for _, plan := range plans {
			resources.kind = plan.Kind
			resources.add(plan.findings, plan.Skipped != "", false)
		}
		lines = append(lines, resources.sentence())
	}
	if lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" }); len(lines) == 0 {
		lines = []string{"Found no LoadBalancer Service, TargetGroupBinding or FirewallRule."}
	}
	if warnings := result.warnings(); result.Strict && warnings > 0 {
		lines = append(lines, "With --strict, the plan fails because of "+counted(warnings, "warning")+".")
	}
	return lines
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
