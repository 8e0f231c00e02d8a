// Package plan holds operations and their dependencies as data, and the one routine that runs them.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Goal is what is to become of a load balancer.
type Goal int

// The goals. Deleting one that does not exist removes what is left of it.
const (
	Serve Goal = iota
	Delete
	Release
	// Leave is for one that is another's. Only what the cluster shares among its load balancers is let go of.
	Leave
)

// Input is what a plan depends on besides the members and the cloud.
type Input struct {
	Goal   Goal
	Now    time.Time
	Nodes  model.Nodes
	Record model.Record
	// Certificates is for certificates.Choose.
	Certificates model.Certificates
	// TakeOverFrom is the cluster that the Service names, even once no sign of it is left.
	TakeOverFrom string
	// TakenFrom is the cluster whose signs the load balancer still bears.
	TakenFrom string
	// MayAdopt says why the members may not use something that was made elsewhere. It reads, so only Observe may call it.
	MayAdopt func(what string) error
	// Frozen keeps all settings as they are, because the spec cannot be applied.
	// Targets and firewall rules then follow from the load balancer itself.
	Frozen bool
	// Superseded comes with Frozen if the spec is valid, and another load balancer is to serve it.
	// This one then shuts out the clients that the spec no longer admits, and lets no others in.
	Superseded bool
	// TargetsOnly says that only nodes or pods have changed since a pass that left
	// nothing undone, so settings need not be read.
	TargetsOnly bool
	// Proving says that a member publishes the address only once a pass has nothing to wait for.
	// The plan then also waits for whatever else the cloud shows to be in the way of traffic.
	Proving bool
	// Replaced says that the load balancer is to go, and a member goes on with another.
	Replaced bool
	// RetainImplied says that no member states the owner's deletion policy, if that is Retain.
	RetainImplied bool
	// AddonReported says that the Service has the condition of an add-on. That outlasts a lost record.
	AddonReported bool
}

// Subject is one of the things that fail alone. Each has a condition.
type Subject int

// The subjects.
const (
	LoadBalancer Subject = iota
	Targets
	Firewall
	// Addon is for a model.Addon. Its condition exists only while there is something to tell.
	Addon
	subjects
)

// Action is the kind of a change. Its values are in the JSON of fairlead plan.
type Action string

// The actions.
const (
	Add    Action = "add"
	Modify Action = "modify"
	Remove Action = "remove"
)

// Resource is the ID of what a request is about, or a model.Placeholder for it.
type Resource string

// ID implements Request.
func (r Resource) ID() string { return string(r) }

// Request is the data of one write: a struct that embeds Resource.
type Request interface{ ID() string }

// Setting is a value before and after an operation. From is empty if there was none.
type Setting struct {
	Name string `json:"name"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Wait is a state that the observation does not show yet.
type Wait struct {
	// Reason goes on the subject's condition, which is False only for model.Provisioning.
	Reason model.Reason
	// For completes "Waiting for".
	For string
	// Until is zero if only polling can tell when the wait is over.
	Until time.Time
}

// WaitFor returns a wait that keeps a condition False, and is polled.
func WaitFor(format string, args ...any) *Wait {
	return &Wait{Reason: model.Provisioning, For: fmt.Sprintf(format, args...)}
}

// ID is an operation's place in its plan, from one. Zero is no operation.
type ID int

// Op is one operation.
type Op struct {
	Subject Subject
	// Member is the one Service that it is for, and that is told of its failure. If empty, it is for all.
	Member types.NamespacedName
	Action Action
	// Summary is in the imperative: "delete target group x". It is empty for bookkeeping.
	Summary string
	// Title stands above the settings, if the summary would repeat them.
	Title    string
	Settings []Setting
	// DerivedName is a new resource's name, if that comes from the Service's UID or node ports.
	DerivedName string
	// InCluster is set for a write to Kubernetes rather than to the cloud.
	InCluster bool
	// Quiet operations are left out of the event that lists a pass's changes.
	Quiet bool

	// After are the operations that must have taken effect first.
	After []ID
	// AfterAllOf, if set, is one that must have done so without any error.
	AfterAllOf ID
	// Wait, if set, holds the operation back in this pass. Later passes plan it again.
	Wait *Wait
	// Err, if set, is why this piece of work could not be planned. The operation fails with it.
	Err error

	Request Request
	// Puts and Drops change the record's parts once the operation has taken effect.
	Puts  []model.Part
	Drops string
}

// TargetCount counts over some of a load balancer's pools.
type TargetCount struct {
	Wanted, Missing, Registered, Healthy int
	// ColdPools have no healthy target.
	ColdPools int
}

func (c TargetCount) plus(d TargetCount) TargetCount {
	return TargetCount{c.Wanted + d.Wanted, c.Missing + d.Missing, c.Registered + d.Registered, c.Healthy + d.Healthy, c.ColdPools + d.ColdPools}
}

// Plan is the work of one pass. Each operation comes after those that it depends on.
type Plan struct {
	Ops []Op
	// Parts are recorded before the first write to the cloud.
	Parts   model.Parts
	Notices []model.Notice
	Targets TargetCount
	Offers  []Offer
	// Forwardings tell only of the targets, unless ListenersRead is set.
	Forwardings   []Forwarding
	ListenersRead bool
	// Aligned takes effect once the listeners that no member asks for are gone, with all that belonged to them. Where one
	// write sets all listeners, the members' own are in place by then too. It is zero if the plan does not see to that.
	Aligned ID
	// Reprieved is set if the load balancer cannot be removed while others use it, and must go on serving them.
	Reprieved bool

	required ID
	told     Step
	member   types.NamespacedName
	// counts splits Targets by member. Those of all members are under the empty name.
	counts map[types.NamespacedName]TargetCount
}

// For makes the operations, notices and targets that are added next a member's own, until done is called.
func (p *Plan) For(member *v1.Service) (done func()) {
	outer := p.member
	p.member = types.NamespacedName{Namespace: member.Namespace, Name: member.Name}
	return func() { p.member = outer }
}

// Count adds the targets of a pool.
func (p *Plan) Count(pool TargetCount) {
	if p.counts == nil {
		p.counts = map[types.NamespacedName]TargetCount{}
	}
	p.Targets, p.counts[p.member] = p.Targets.plus(pool), p.counts[p.member].plus(pool)
}

// TargetsOf counts the targets that serve a member.
func (p *Plan) TargetsOf(member types.NamespacedName) TargetCount {
	return p.counts[types.NamespacedName{}].plus(p.counts[member])
}

// Add appends an operation that depends on the given ones.
func (p *Plan) Add(op Op, after ...ID) ID {
	op.Action, op.Member = cmp.Or(op.Action, Modify), p.member
	op.After = slices.DeleteFunc(append([]ID{p.required}, after...), func(id ID) bool { return id == 0 })
	p.Ops = append(p.Ops, op)
	return ID(len(p.Ops))
}

// Require makes every later operation depend on this one.
func (p *Plan) Require(id ID) { p.required = id }

// All lists the operations so far.
func (p *Plan) All() []ID {
	ids := make([]ID, len(p.Ops))
	for i := range ids {
		ids[i] = ID(i + 1)
	}
	return ids
}

// Fail adds an operation that fails with err, for others to depend on. It returns zero if err is nil.
func (p *Plan) Fail(subject Subject, err error) ID {
	if err == nil {
		return 0
	}
	return p.Add(Op{Subject: subject, Err: err})
}

// Warn adds a notice, once.
func (p *Plan) Warn(reason model.Reason, format string, args ...any) {
	if notice := (model.Notice{Reason: reason, Message: fmt.Sprintf(format, args...), Member: p.member}); !slices.Contains(p.Notices, notice) {
		p.Notices = append(p.Notices, notice)
	}
}

// DeclareNeeds records an owner's needs, and has the firewalls' writer act on them. It
// has taken effect once they are recorded: AwaitRules is for depending on the rules.
type DeclareNeeds struct {
	Resource
	Needs model.Needs
}

// AwaitRules takes effect only if the rules are in force.
type AwaitRules struct {
	Resource
	Rules model.RulesByGroup
}

// Declare adds a DeclareNeeds.
func (p *Plan) Declare(needs model.Needs, after ...ID) ID {
	return p.Add(Op{Subject: Firewall, Request: DeclareNeeds{Needs: needs}}, after...)
}

// Admitted adds an AwaitRules. It belongs after their Declare.
func (p *Plan) Admitted(rules model.RulesByGroup, after ...ID) ID {
	return p.Add(Op{Request: AwaitRules{Rules: rules}}, after...)
}

// KeepPrevious makes every Declare so far keep the owner's previous needs.
func (p *Plan) KeepPrevious() {
	for i, op := range p.Ops {
		if declared, ok := op.Request.(DeclareNeeds); ok {
			declared.Needs.KeepPrevious = true
			p.Ops[i].Request = declared
		}
	}
}

// KeepPreviousUntil makes a Declare keep the owner's previous needs until the
// operations that end their use have taken effect, and then declares final.
func (p *Plan) KeepPreviousUntil(declared ID, final model.Needs, retiring ...ID) {
	first := p.Ops[declared-1].Request.(DeclareNeeds)
	first.Needs.KeepPrevious = true
	p.Ops[declared-1].Request = first
	p.Declare(final, append(retiring, declared)...)
}
