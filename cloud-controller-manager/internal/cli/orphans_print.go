package cli

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/orphans"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
)

func (f *orphansFlags) print(out *terminal.Printer, report orphansReport) {
	if len(report.Orphans) == 0 {
		out.Line(terminal.Plain.Textf("Cluster %q has no orphans.", report.Cluster))
		return
	}
	printOrphanTable(out, report)
	out.Line()
	deleted, remaining := 0, report.remaining()
	for _, entry := range report.Orphans {
		if entry.Deleted {
			deleted++
		} else if entry.Error != "" {
			out.Line(terminal.Red.Textf("%s: ", entry.Service), terminal.Plain.Text(entry.Error))
		}
	}
	spared := len(report.Orphans) - deleted - len(remaining)
	switch {
	case f.delete:
		out.Line(terminal.Plain.Textf("Deleted %s; %d failed, %d spared.", countOrphans(deleted), len(remaining), spared))
	case len(remaining) > 0:
		out.Line(terminal.Plain.Textf("Found %s; %d more spared. To delete, add --delete.", countOrphans(len(remaining)), spared))
	default:
		out.Line(terminal.Plain.Textf("Nothing to delete; %d spared.", spared))
	}
}

func printOrphanTable(out *terminal.Printer, report orphansReport) {
	var rows [][]terminal.Span
	for _, entry := range report.Orphans {
		age := "unknown"
		if !entry.CreatedAt.IsZero() {
			age = duration.HumanDuration(max(0, time.Since(entry.CreatedAt)))
		}
		first := []terminal.Span{terminal.Plain.Text(entry.Service.String()), terminal.Plain.Text(age), orphanState(entry)}
		for _, resource := range entry.Resources {
			rows = append(rows, append(first, terminal.Plain.Text(strings.ReplaceAll(string(resource.Kind), "_", " ")),
				terminal.Plain.Text(resource.Name), terminal.Plain.Text(strings.Join(resource.Addresses, ","))))
			first = make([]terminal.Span, len(first))
		}
	}
	out.Table([]string{"MADE FOR", "AGE", "STATE", "KIND", "NAME", "ADDRESS"}, rows)
}

func orphanState(entry orphanEntry) terminal.Span {
	switch {
	case entry.Deleted:
		return terminal.Green.Text("deleted")
	case entry.Error != "":
		return terminal.Red.Text("failed")
	case entry.Spared == orphans.Retained:
		return terminal.Faint.Text("spared: retained")
	case entry.Spared == orphans.ServesOthers:
		return terminal.Faint.Text("spared: serves another cluster")
	case entry.Spared == orphans.TooYoung:
		return terminal.Faint.Text("spared: under --min-age")
	case entry.Spared == orphans.AgeUnknown:
		return terminal.Faint.Text("spared: needs --min-age=0")
	default:
		return terminal.Yellow.Text("orphaned")
	}
}

func countOrphans(n int) string {
	if n == 1 {
		return "1 orphan"
	}
	return fmt.Sprint(n, " orphans")
}
