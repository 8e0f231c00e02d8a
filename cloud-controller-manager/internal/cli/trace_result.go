package cli

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/trace"
)

// traceResult is printed as JSON: add fields, but never rename one.
type traceResult struct {
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	From      netip.Addr `json:"from,omitzero"`
	// Broken is set if a path that clients use has a broken hop.
	Broken bool `json:"broken"`
	// Paths has one for each port of each load balancer.
	Paths []tracedPath `json:"paths"`
	// Reported are the failures in the Service's conditions.
	Reported   []string `json:"reported,omitempty"`
	NotChecked []string `json:"notChecked"`
}

type tracedPath struct {
	// LoadBalancer is left out if there is none.
	LoadBalancer *tracedLoadBalancer `json:"loadBalancer,omitempty"`
	trace.Path
}

type tracedLoadBalancer struct {
	ID    string   `json:"id"`
	Name  string   `json:"name,omitempty"`
	Kind  string   `json:"kind,omitempty"`
	Group string   `json:"group,omitempty"`
	Role  homeRole `json:"role"`
}

// add takes the paths through one load balancer, which is nil if absent or unknown.
func (r *traceResult) add(h home, lb *trace.LoadBalancer, paths []trace.Path) {
	var traced *tracedLoadBalancer
	if h.id != "" {
		traced = &tracedLoadBalancer{ID: h.id, Group: h.group, Role: h.role}
		if lb != nil {
			traced.Name, traced.Kind = lb.Name, lb.Kind
		}
	}
	for _, path := range paths {
		unheard := slices.ContainsFunc(path.Hops, func(hop trace.Hop) bool { return hop.Name == trace.HopListener && hop.Status == trace.Broken })
		if h.role == rolePrevious && unheard {
			continue // It keeps the ports that the Service had before the move.
		}
		r.Paths = append(r.Paths, tracedPath{traced, path})
		r.Broken = r.Broken || path.BrokenAt != "" && h.role != roleNext
	}
	for _, unseen := range trace.Unseen(lb) {
		if !slices.Contains(r.NotChecked, unseen) {
			r.NotChecked = append(r.NotChecked, unseen)
		}
	}
}

const (
	traceWidth = 120
	// hopIndent is where a hop's text starts.
	hopIndent = len("  x traffic policy  ")
)

var hopMarks = map[trace.Status]terminal.Span{
	trace.OK: terminal.Green.Text("✓"), trace.Warning: terminal.Yellow.Text("!"), trace.Broken: terminal.Red.Text("✗"),
	trace.Unchecked: terminal.Faint.Text("?"), trace.Skipped: terminal.Faint.Text("-"),
}

func printTrace(out *terminal.Printer, result traceResult) {
	paragraph := func(style terminal.Style, text string) {
		for _, line := range wrapWords(text, traceWidth) {
			out.Line(style.Text(line))
		}
	}
	client := "client"
	if result.From.IsValid() {
		client += " " + result.From.String()
	}
	for _, path := range result.Paths {
		paragraph(terminal.Bold, fmt.Sprintf("%s/%s %d/%s%s", result.Namespace, result.Name, path.Port, path.Protocol, path.LoadBalancer.heading()))
		out.Line(terminal.Plain.Text("  ○ " + client))
		for _, hop := range path.Hops {
			printHop(out, hop, hop.Name == path.BrokenAt)
		}
		out.Line(terminal.Plain.Text("  ○ pod"))
		out.Line()
	}
	for _, fault := range result.Reported {
		paragraph(terminal.Yellow, "The controller reports "+fault)
	}
	paragraph(terminal.Faint, "Not checked: "+strings.Join(result.NotChecked, ", ")+".")
	if result.Broken {
		paragraph(terminal.Red, result.verdict())
	} else {
		paragraph(terminal.Plain, result.verdict())
	}
}

func (lb *tracedLoadBalancer) heading() string {
	if lb == nil {
		return ""
	}
	text := ", through " + cmp.Or(lb.Name, lb.ID)
	if lb.Kind != "" {
		text += " (" + lb.Kind + ")"
	}
	if lb.Group != "" {
		text += " of group " + lb.Group
	}
	return text + map[homeRole]string{rolePrevious: ", which is being replaced", roleNext: ", whose address is not published yet"}[lb.Role]
}

func printHop(out *terminal.Printer, hop trace.Hop, first bool) {
	style, name := terminal.Plain, terminal.Plain
	if first {
		style, name, hop.Message = terminal.Red, terminal.Red, "TRAFFIC STOPS HERE: "+hop.Message
	}
	rail := terminal.Plain.Textf("%-*s", hopIndent, "  │")
	for i, line := range wrapWords(hop.Message, traceWidth-hopIndent) {
		if i == 0 {
			out.Line(terminal.Plain.Text("  "), hopMarks[hop.Status], name.Textf(" %-*s", hopIndent-len("  x "), hop.Name), style.Text(line))
		} else {
			out.Line(rail, style.Text(line))
		}
	}
	if hop.Fix != "" {
		for _, line := range wrapWords("Fix: "+hop.Fix+".", traceWidth-hopIndent) {
			out.Line(rail, terminal.Bold.Text(line))
		}
	}
}

func (r traceResult) verdict() string {
	var stops, suspects []string
	var restricted bool
	hops := map[trace.Status]int{}
	for _, path := range r.Paths {
		role := cmp.Or(path.LoadBalancer, &tracedLoadBalancer{}).Role
		if role == roleNext {
			continue
		}
		var alsoBroken []string
		for _, hop := range path.Hops {
			if restricted = restricted || hop.Restricts; hop.Status == trace.Broken && hop.Name != path.BrokenAt {
				alsoBroken = append(alsoBroken, string(hop.Name))
			}
			if hops[hop.Status]++; hop.Suspect && path.BrokenAt == "" {
				suspects = append(suspects, fmt.Sprintf("If nothing answers on %d/%s, the likely cause is at the %s: %s.", path.Port, path.Protocol, hop.Name, hop.Message))
			}
		}
		if path.BrokenAt != "" {
			where := map[homeRole]string{rolePrevious: " of the old address"}[role]
			stops = append(stops, fmt.Sprintf("Traffic to %d/%s%s stops at the %s.", path.Port, path.Protocol, where, path.BrokenAt))
		}
		if len(alsoBroken) > 0 {
			stops = append(stops, "Also broken: "+strings.Join(alsoBroken, ", ")+".")
		}
	}
	if len(stops) > 0 {
		return strings.Join(append(stops, suspects...), " ")
	}
	text := "Found no broken hop."
	if restricted {
		text += " Only some clients may connect: check yours with --from."
	}
	if n := hops[trace.Warning]; n > 0 {
		text += fmt.Sprintf(" Hops with a warning (!): %d.", n)
	}
	if n := hops[trace.Unchecked]; n > 0 {
		text += fmt.Sprintf(" Hops that could not be checked (?): %d.", n)
	}
	return strings.Join(append([]string{text}, suspects...), " ")
}

// wrapWords breaks text into lines as they will be shown. It splits a word only if that is longer than a line.
func wrapWords(text string, width int) (lines []string) {
	var line []rune
	for field := range strings.FieldsSeq(terminal.Escape(text)) {
		for piece := range slices.Chunk([]rune(field), width) {
			if len(line) > 0 && len(line)+1+len(piece) > width {
				lines, line = append(lines, string(line)), nil
			} else if len(line) > 0 {
				line = append(line, ' ')
			}
			line = append(line, piece...)
		}
	}
	return append(lines, string(line))
}
