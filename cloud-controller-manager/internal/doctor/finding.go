// Package doctor checks a cluster and its cloud account for whatever would keep
// Fairlead from working. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Check is a topic. Its values are in JSON.
type Check string

// The checks.
const (
	Controller  Check = "controller"
	Credentials Check = "credentials"
	Permissions Check = "permissions"
	RBAC        Check = "rbac"
	Identity    Check = "identity"
	Subnets     Check = "subnets"
	Quotas      Check = "quotas"
	Competitors Check = "competitors"
	// Migration is only for a cluster with a trace of the AWS Load Balancer Controller.
	Migration Check = "migration"
)

// Checks are those of every report, in its order.
var Checks = []Check{Credentials, Permissions, RBAC, Identity, Subnets, Quotas, Competitors, Controller}

// Status is a finding's verdict. Its values are in JSON.
type Status string

// The statuses.
const (
	OK Status = "ok"
	// Warning is for what breaks only some Services, or will later.
	Warning Status = "warning"
	Failed  Status = "failed"
	// Unchecked is for what could not be found out, or not without writing.
	Unchecked Status = "unchecked"
)

// Finding is one result. All but those that are OK have a fix.
type Finding struct {
	Check   Check  `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// Topic and Objects are set in Migration's findings. Message may name only the first few objects.
	Topic   Topic    `json:"topic,omitempty"`
	Objects []string `json:"objects,omitempty"`
}

// Topic is a part of a Check.
type Topic string

// Pass reports that all is well.
func (c Check) Pass(format string, args ...any) Finding { return c.finding(OK, format, args) }

// Warn reports a Warning.
func (c Check) Warn(format string, args ...any) Problem {
	return Problem{c.finding(Warning, format, args)}
}

// Fail reports a failure.
func (c Check) Fail(format string, args ...any) Problem {
	return Problem{c.finding(Failed, format, args)}
}

// Skip reports what was not checked.
func (c Check) Skip(format string, args ...any) Problem {
	return Problem{c.finding(Unchecked, format, args)}
}

// Unreadable reports a check that a failed read has cut short.
func (c Check) Unreadable(what string, err error) Finding {
	return c.Skip("Cannot read %s: %v", what, err).Fix("Give your own credentials that access, and run this again")
}

func (c Check) finding(status Status, format string, args []any) Finding {
	return Finding{Check: c, Status: status, Message: fmt.Sprintf(format, args...)}
}

// Problem becomes a Finding only together with its fix.
type Problem struct{ finding Finding }

// Fix completes the finding.
func (p Problem) Fix(format string, args ...any) Finding {
	p.finding.Fix = fmt.Sprintf(format, args...)
	return p.finding
}

// Sort puts findings in the order of their checks.
func Sort(findings []Finding) {
	order := append(slices.Clone(Checks), Migration)
	slices.SortStableFunc(findings, func(a, b Finding) int { return slices.Index(order, a.Check) - slices.Index(order, b.Check) })
}

// Cloud is an account that can check itself.
type Cloud interface {
	// Examine covers credentials, permissions, subnets, quotas, and what the machines
	// say of the cluster's identity.
	Examine(ctx context.Context, cluster Cluster) []Finding
}

// Cluster is what a cloud needs to know of the cluster. It is zero if that is unreadable.
type Cluster struct {
	ID    string
	Nodes model.Nodes
	// Waiting counts the Services that have yet to get a load balancer.
	Waiting int
}

// nearlyFull is the share of a quota from which it gets a Warning.
const nearlyFull = 0.8

// Quota judges the use of a quota, of which waiting more are about to be needed.
func Quota(what string, used, waiting, limit int, fix string) Finding {
	state := fmt.Sprintf("%d of %d %s are in use", used, limit, what)
	switch {
	case waiting > 0 && used+waiting > limit:
		return Quotas.Fail("%s, and Services are waiting for %d more", state, waiting).Fix("%s", fix)
	case float64(used+waiting) >= nearlyFull*float64(limit):
		return Quotas.Warn("%s", state).Fix("%s", fix)
	default:
		return Quotas.Pass("%s", state)
	}
}
