package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
)

const (
	statusWidth = 120
	indent      = "  "
	// targetsShown keeps a large cluster's output short. The JSON has them all.
	targetsShown = 3
)

var stateStyles = map[serviceState]terminal.Style{
	stateReady: terminal.Green, stateReplacing: terminal.Green, stateDisowned: terminal.Faint,
	stateDegraded: terminal.Red, stateUnserved: terminal.Red, stateUnhealthy: terminal.Red,
}

var firewallStyles = map[firewallState]terminal.Style{
	firewallOutOfSync: terminal.Yellow, firewallFailed: terminal.Red, firewallBlocked: terminal.Red, firewallUnknown: terminal.Faint, firewallUnmanaged: terminal.Faint,
}

var absent = terminal.Faint.Text("-")

// printStatus keeps errors to their reasons in the table, and gives them in full below it.
func printStatus(out *terminal.Printer, result statusResult) {
	if len(result.Services) == 0 {
		out.Line(terminal.Plain.Text("Found no Service that is Fairlead's to serve."))
		return
	}
	out.Reword = nil // The notes are reworded before they are wrapped, or they would outgrow the width.
	header, records := result.table(true)
	if terminal.WidthOf(header, records) > statusWidth {
		header, records = result.table(false)
	}
	out.Records(header, records, statusWidth)
	for _, s := range result.Services {
		for i, note := range s.notes() {
			if i == 0 {
				out.Line()
			}
			printNote(out, s.Namespace+"/"+s.Name+":", note)
		}
	}
}

// table has the names and the address in columns, or else under each row. They are never cut short, since people copy them.
func (r statusResult) table(inColumns bool) (header []string, records []terminal.Record) {
	grouped := slices.ContainsFunc(r.Services, func(s serviceStatus) bool { return s.Group != "" })
	for _, s := range r.Services {
		header = []string{"SERVICE", "STATE"}
		record := terminal.Record{Cells: []terminal.Span{terminal.Plain.Text(s.Namespace + "/" + s.Name), cmp.Or(stateStyles[s.State], terminal.Yellow).Text(string(s.State))}}
		add := func(title, text string) {
			switch {
			case inColumns && text == "":
				header, record.Cells = append(header, title), append(record.Cells, absent)
			case inColumns:
				header, record.Cells = append(header, title), append(record.Cells, terminal.Plain.Text(text))
			case text != "":
				for _, line := range wrapWords(strings.ToLower(title)+": "+text, statusWidth-len(indent)) {
					record.Under = append(record.Under, terminal.Plain.Text(indent+line))
				}
			}
		}
		if grouped {
			add("GROUP", s.Group)
		}
		lb := cmp.Or(s.LoadBalancer, &loadBalancerView{})
		add("LOAD BALANCER", cmp.Or(lb.Name, lb.ID))
		add("ADDRESS", cmp.Or(s.Addresses...))
		header = append(header, "TARGETS", "FIREWALL", "LAST ERROR")
		record.Cells = append(record.Cells, s.targetsCell(), firewallStyles[s.Firewall].Text(string(s.Firewall)), s.errorCell())
		records = append(records, record)
	}
	return header, records
}

func printNote(out *terminal.Printer, name, note string) {
	for i, line := range wrapWords(name+" "+asInvoked(note), statusWidth-len(indent)) {
		if rest, named := strings.CutPrefix(line, name); i == 0 && named {
			out.Line(terminal.Bold.Text(name), terminal.Plain.Text(rest))
		} else {
			out.Line(terminal.Plain.Text(indent + line))
		}
	}
}

func (s *serviceStatus) notes() (notes []string) {
	if s.Replacement != nil {
		notes = append(notes, s.Replacement.String())
	}
	for _, certificate := range s.Certificates {
		notes = append(notes, certificate.String())
	}
	for _, addon := range s.Addons {
		notes = append(notes, addon.Message)
	}
	if s.LastError != nil {
		notes = append(notes, s.LastError.Message)
	}
	if s.Serving != nil && s.Serving.Reason != model.Serving {
		notes = append(notes, s.Serving.Message)
	}
	if notes = append(notes, s.FirewallNotes...); s.Targets == nil {
		return notes
	}
	for _, targets := range [][]targetView{s.Targets.NotHealthy, s.Targets.Draining} {
		for _, target := range targets[:min(len(targets), targetsShown)] {
			notes = append(notes, fmt.Sprintf("Port %d: %s", target.Port, target.text))
		}
		if more := len(targets) - targetsShown; more > 0 {
			notes = append(notes, fmt.Sprintf("-o json lists %d more such targets", more))
		}
	}
	return notes
}

func (s *serviceStatus) targetsCell() terminal.Span {
	t := s.Targets
	if t == nil {
		return absent
	}
	text, style := fmt.Sprintf("%d/%d", t.Registered, t.Wanted), terminal.Plain
	if t.Healthy != nil {
		text += fmt.Sprintf(", %d healthy", *t.Healthy)
	}
	if len(t.Draining) > 0 {
		text += fmt.Sprintf(", %d draining", len(t.Draining))
	}
	if t.Registered != t.Wanted {
		style = terminal.Yellow
	}
	return style.Text(text)
}

func (s *serviceStatus) errorCell() terminal.Span {
	switch e := s.LastError; {
	case e == nil && s.State == stateUnhealthy && s.notServing():
		return terminal.Red.Text(string(s.Serving.Reason))
	case e == nil:
		return absent
	case e.Time.IsZero():
		return terminal.Red.Text(string(e.Reason))
	default:
		return terminal.Red.Textf("%s (%s)", e.Reason, duration.HumanDuration(time.Since(e.Time)))
	}
}
