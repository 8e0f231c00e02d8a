// Package converge brings one Service's load balancer in line with its spec, on
// any cloud: parse, find, claim, plan, apply, report.
package converge

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// Cloud is what a pass needs from a cloud. Nothing behind it writes, except
// Request.Create and the functions inside a Plan.
type Cloud interface {
	Conventions() Conventions
	// Parse reads a Service, and reports what is wrong with it to the reader. Even
	// then the request can find the load balancer, keep its targets and remove it.
	Parse(service *v1.Service, reader *annotations.Reader) Request
}

// Conventions are the names that a cloud's users already rely on.
type Conventions struct {
	// ID is the annotation that holds the load balancer's ID.
	ID          annotations.Key[string]
	Annotations *annotations.Registry
	// Finalizers are those of previous controllers, which come off with our own.
	Finalizers []string
	// TellsHealth is set if the cloud says which targets are healthy.
	TellsHealth bool
}

// Request is one Service's parsed spec.
type Request interface {
	Wishes() Wishes
	// Lookup reads one load balancer, or returns a calls.NotFound error.
	Lookup(ctx context.Context, id string) (LoadBalancer, error)
	// Search returns the load balancers that could be the Service's, by name or
	// address. Finding none must be certain.
	Search(ctx context.Context, nodes machines.View) ([]LoadBalancer, error)
	// Create makes a load balancer that Search finds even if the reply is lost.
	Create(ctx context.Context, nodes machines.View) (LoadBalancer, error)
	// Draft returns what Create would make, fit to be planned for, and outlines it.
	Draft(ctx context.Context, nodes machines.View) (LoadBalancer, []Outline, error)
	// PlanLeftovers plans the removal of what remains when there is no load balancer.
	PlanLeftovers(ctx context.Context, nodes machines.View) Plan
}

// Wishes are the parts of a spec that bear on ownership.
type Wishes struct {
	// Name is the name that the user chose, if any.
	Name string
	// Disowned Services leave their load balancer alone, and do not hold it.
	Disowned bool
	// Keep forbids deletion.
	Keep bool
}

// LoadBalancer is a load balancer as just read, seen from one Request.
type LoadBalancer interface {
	Facts() Facts
	// OriginFor returns what the cloud proves about how a Service, not
	// necessarily the request's, came by this load balancer; "" if nothing.
	OriginFor(service *v1.Service) ledger.Origin
	// Signs looks for other owners outside the cluster.
	Signs(ctx context.Context, nodes machines.View) (Signs, error)
	// Mismatch explains why the request cannot be applied to it, or is nil. Unless
	// made with Refuse, the error is taken to mean that it needs a replacement.
	Mismatch() error
	Plan(ctx context.Context, situation Situation) Plan
	// PlanRemoval plans to delete the load balancer, or else to let go of it.
	PlanRemoval(ctx context.Context, situation Situation, remove bool) Plan
}

// Rechecker is a LoadBalancer whose ownership can be read apart from the rest.
type Rechecker interface {
	LoadBalancer
	// Recheck returns it with only that read again, or a calls.NotFound error.
	Recheck(ctx context.Context) (LoadBalancer, error)
}

// State is a load balancer's stage of life.
type State int

// The states.
const (
	Provisioning State = iota
	Active
	Failed
)

// Facts describe a load balancer.
type Facts struct {
	ID, Name  string
	State     State
	CreatedAt time.Time
	// Addresses are the cloud's own; Ingress is what the Service publishes.
	Addresses []string
	Ingress   []v1.LoadBalancerIngress
	// IgnoredKeys are annotations that the controller which made it did not act on.
	IgnoredKeys []string
}

// Signs are traces of an owner outside this cluster.
type Signs struct {
	// Cluster is the ID of another cluster that uses the load balancer.
	Cluster string
	// ForeignBackends is set if it serves live machines, none of them our nodes.
	ForeignBackends bool
}

// Situation is what a plan depends on besides the spec and the cloud.
type Situation struct {
	Nodes     machines.View
	Endpoints *endpoints.Watcher
	Claim     ledger.Claim
	// JustAdopted is set in the pass that records an adoption.
	JustAdopted bool
	// TakenFrom is the cluster that the load balancer is being taken over from.
	TakenFrom string
	// Frozen keeps all settings as they are, because the spec cannot be applied.
	// Targets and firewall rules then follow from the load balancer itself.
	Frozen bool
	// TargetsOnly says that only nodes or pods have changed since a clean pass, so reads
	// that concern settings alone may be skipped.
	TargetsOnly bool
}

// Plan is the work of one pass, in the order of its fields. Each step runs
// whatever became of those before it.
type Plan struct {
	Changes []Change
	Pools   []targets.Pool
	// Firewall gives the rules to ask for, knowing whether all Changes took effect.
	Firewall func(ctx context.Context, applied bool) (firewall.Needs, error)
	// Finish moves traffic to the new pools, and retires the old.
	Finish []Change
	// FinalFirewall, if set, gives the rules that are left once all of Finish took effect.
	FinalFirewall func(ctx context.Context, applied bool) (firewall.Needs, error)

	// LooseEnds is set if a crash could leave parts that only a search finds. Until
	// a pass completes, the Claim then says so.
	LooseEnds bool
	// Problems are the parts of the spec that could not be planned.
	Problems []error
	Notices  []Notice
}

// RulesChain is the chain that a firewall step breaks unless it puts all rules in place.
const RulesChain = "firewall rules"

// Change is one write.
type Change struct {
	// Summary is in the imperative: "delete target group x".
	Summary string
	// Chain links dependent changes: after one fails, the rest are skipped. A pool
	// left without targets breaks the chain that bears its name.
	Chain string
	// Firewall is set if a failure is the firewall's, not the load balancer's.
	Firewall bool
	Apply    func(ctx context.Context) error

	Detail Detail
	// Pretend, if set, stands in for Apply in a forecast, where later steps depend on its result.
	Pretend func(ctx context.Context) error
}

// Notice is something the user should know that is not a failure.
type Notice struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// NoFirewallNeeds is the Plan.Firewall of a Service that needs no rules.
func NoFirewallNeeds(context.Context, bool) (firewall.Needs, error) { return firewall.Needs{}, nil }
