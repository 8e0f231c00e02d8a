package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
)

var signs = map[converge.Action]struct {
	mark  string
	style terminal.Style
}{
	converge.Add:    {"+", terminal.Green},
	converge.Modify: {"~", terminal.Yellow},
	converge.Remove: {"-", terminal.Red},
}

func printPlan(out *terminal.Printer, result planResult) {
	for _, plan := range result.Services {
		if plan.isEmpty() && plan.Skipped == "" {
			continue
		}
		heading := []terminal.Span{terminal.Bold.Text(plan.Namespace + "/" + plan.Name)}
		if plan.Source != "" {
			heading = append(heading, terminal.Faint.Text("  "+plan.Source))
		}
		if lb := plan.LoadBalancer; lb != nil {
			heading = append(heading, terminal.Faint.Text("  load balancer "+lb.Name))
		}
		out.Line(heading...)
		if plan.Skipped != "" {
			out.Line(terminal.Faint.Text("  skipped: " + plan.Skipped))
		}
		printChanges(out, plan.findings)
	}
	if !result.Shared.isEmpty() {
		out.Line(terminal.Bold.Text("Shared by the cluster"))
		printChanges(out, result.Shared)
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
func settingRows(s converge.Setting) [][]terminal.Span {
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
		case plan.writesToCloud():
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
