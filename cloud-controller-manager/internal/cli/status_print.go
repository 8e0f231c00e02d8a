package cli

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
)

var stateStyles = map[serviceState]terminal.Style{
	stateReady: terminal.Green, stateDisowned: terminal.Faint,
	stateDegraded: terminal.Red, stateUnserved: terminal.Red, stateUnhealthy: terminal.Red,
}

var firewallStyles = map[firewallState]terminal.Style{firewallOutOfSync: terminal.Yellow, firewallFailed: terminal.Red, firewallUnknown: terminal.Faint}

var absent = terminal.Faint.Text("-")

// printStatus keeps errors to their reasons in the table, and gives them in full below it.
func printStatus(out *terminal.Printer, result statusResult) {
	if len(result.Services) == 0 {
		out.Line(terminal.Plain.Text("Found no Service that is Fairlead's to serve."))
		return
	}
	var rows [][]terminal.Span
	for _, s := range result.Services {
		rows = append(rows, []terminal.Span{
			terminal.Plain.Text(s.Namespace + "/" + s.Name), cmp.Or(stateStyles[s.State], terminal.Yellow).Text(string(s.State)),
			s.loadBalancerCell(), s.addressCell(), s.targetsCell(), firewallStyles[s.Firewall].Text(string(s.Firewall)), s.errorCell(),
		})
	}
	out.Table([]string{"SERVICE", "STATE", "LOAD BALANCER", "ADDRESS", "TARGETS", "FIREWALL", "LAST ERROR"}, rows)
	for _, s := range result.Services {
		if s.LastError != nil {
			out.Line()
			out.Line(terminal.Bold.Text(s.Namespace+"/"+s.Name+": "), terminal.Plain.Text(s.LastError.Message))
		}
	}
}

func (s *serviceStatus) loadBalancerCell() terminal.Span {
	if s.LoadBalancer == nil {
		return absent
	}
	return terminal.Plain.Text(cmp.Or(s.LoadBalancer.Name, s.LoadBalancer.ID))
}

func (s *serviceStatus) addressCell() terminal.Span {
	if len(s.Addresses) == 0 {
		return absent
	}
	return terminal.Plain.Text(s.Addresses[0])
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
	if t.Registered != t.Wanted {
		style = terminal.Yellow
	}
	return style.Text(text)
}

func (s *serviceStatus) errorCell() terminal.Span {
	switch e := s.LastError; {
	case e == nil:
		return absent
	case e.Time.IsZero():
		return terminal.Red.Text(string(e.Reason))
	default:
		return terminal.Red.Textf("%s (%s)", e.Reason, duration.HumanDuration(time.Since(e.Time)))
	}
}
