package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// HopName is in the JSON output: never change one.
type HopName string

// The hops, from client to pod.
const (
	HopAddress       HopName = "address"
	HopSourceRanges  HopName = "source ranges"
	HopListener      HopName = "listener"
	HopCertificate   HopName = "certificate"
	HopHealthCheck   HopName = "health check"
	HopTargets       HopName = "targets"
	HopFirewall      HopName = "firewall"
	HopNodePort      HopName = "node port"
	HopTrafficPolicy HopName = "traffic policy"
	HopEndpoints     HopName = "endpoints"
)

// Status is the verdict on a hop.
type Status string

// The verdicts.
const (
	// OK rests on what was read.
	OK Status = "ok"
	// Unchecked hops could not be read, or what was read does not decide.
	Unchecked Status = "unchecked"
	// Warning hops let some traffic through, and have a fault.
	Warning Status = "warning"
	// Broken hops let no traffic through.
	Broken Status = "broken"
	// Skipped hops cannot be judged until another is mended.
	Skipped Status = "skipped"
)

// Hop is one step of a port's path.
type Hop struct {
	Name    HopName `json:"name"`
	Status  Status  `json:"status"`
	Message string  `json:"message"`
	Fix     string  `json:"fix,omitempty"`
	// Suspect marks a warning that is either harmless or stops the traffic. What was read does not tell which.
	Suspect bool `json:"suspect,omitempty"`
	// Restricts marks source ranges that admit only some clients, if no client was named.
	Restricts bool `json:"-"`
}

// finding is what a hop has to say of a target. The zero value says nothing.
type finding struct {
	// status is Broken if traffic to that target stops here.
	status       Status
	message, fix string
	suspect      bool
	restricts    bool
}

func stops(fix, format string, args ...any) finding {
	return finding{status: Broken, message: fmt.Sprintf(format, args...), fix: fix}
}

func warns(fix, format string, args ...any) finding {
	return finding{status: Warning, message: fmt.Sprintf(format, args...), fix: fix}
}

func doubts(format string, args ...any) finding {
	return finding{status: Unchecked, message: fmt.Sprintf(format, args...)}
}

func passes(format string, args ...any) finding {
	return finding{status: OK, message: fmt.Sprintf(format, args...)}
}

func skips(message string) finding { return finding{status: Skipped, message: message} }

func unread(what string, err error) finding { return doubts("could not read %s: %v", what, err) }

func (f finding) at(name HopName) Hop {
	return Hop{name, f.status, f.message, f.fix, f.suspect, f.restricts}
}

// unproven turns a stop for which there is no evidence into a warning.
func (f finding) unproven() finding {
	if f.status == Broken {
		f.status, f.suspect = Warning, true
	}
	return f
}

func (f finding) severity() int {
	return slices.Index([]Status{OK, Unchecked, Warning, Broken}, f.status)
}

// worst returns the first of the gravest.
func worst(findings ...finding) finding {
	return slices.MaxFunc(findings, func(a, b finding) int { return cmp.Compare(a.severity(), b.severity()) })
}

// and adds a second finding, unless that is zero.
func (f finding) and(other finding) finding {
	if other.status == "" {
		return f
	}
	gravest := worst(f, other)
	return finding{gravest.status, f.message + "; " + other.message, cmp.Or(gravest.fix, f.fix, other.fix), gravest.status == Warning && (f.suspect || other.suspect), f.restricts || other.restricts}
}

// findingsAtMost keeps a hop short in a large cluster.
const findingsAtMost = 3

// sieve judges each target, and returns those that traffic gets past. The hop is broken if there is none.
// They then all stay, so that the next hops are judged as if this one were mended.
func sieve(targets []*target, judge func(*target) finding) (finding, []*target) {
	var distinct []finding
	var past []*target
	names := map[finding][]string{}
	for _, t := range targets {
		f := judge(t)
		if names[f] = append(names[f], t.name); len(names[f]) == 1 {
			distinct = append(distinct, f)
		}
		if f.status != Broken {
			past = append(past, t)
		}
	}
	slices.SortStableFunc(distinct, func(a, b finding) int { return cmp.Compare(b.severity(), a.severity()) })
	all := distinct[0]
	if len(distinct) > 1 {
		var parts []string
		for _, f := range distinct[:min(len(distinct), findingsAtMost)] {
			parts = append(parts, list(names[f])+": "+f.message)
		}
		if more := len(distinct) - findingsAtMost; more > 0 {
			parts = append(parts, fmt.Sprintf("and %d more", more))
		}
		all.message = strings.Join(parts, "; ")
	}
	if len(past) == 0 {
		return all, targets
	}
	if all.status == Broken {
		all.status = Warning
	}
	return all, past
}

func list(names []string) string { return calls.Summarize(model.Unique(names)) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
