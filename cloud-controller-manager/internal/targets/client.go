// Package targets keeps a load balancer's backends in step with nodes or pods,
// for Services and bindings alike.
package targets

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// Registry is where a cloud keeps targets: a load balancer or a target group.
type Registry interface {
	Registered(ctx context.Context) (map[model.Target]model.Health, error)
	Register(ctx context.Context, targets []model.Target) error
	Deregister(ctx context.Context, targets []model.Target) error
}

// Machines says which machines no longer exist.
type Machines interface {
	Gone(ctx context.Context, ids []string) (map[string]bool, error)
}

// Pods finds endpoints, and opens their readiness gates.
type Pods interface {
	// Service returns nil for one that does not exist.
	Service(ctx context.Context, name types.NamespacedName) (*v1.Service, error)
	Resolve(ctx context.Context, source model.PodSource) ([]model.Endpoint, error)
	ReportHealth(ctx context.Context, owner types.UID, healthy map[model.Pod]bool) error
	Release(ctx context.Context, owner types.UID) error
	HandOver(from, to types.UID)
	ReleaseAbandoned(ctx context.Context, service cache.ObjectName) error
}

// Records remembers what each owner put in a shared pool.
type Records interface {
	Keys() []string
	Members(key string) sets.Set[string]
	Record(ctx context.Context, key string, members sets.Set[string]) error
}

// Client reads and writes all that targets depend on, apart from the registries.
type Client struct {
	Machines Machines
	Pods     Pods
	Records  Records
}

// Observe reads what planning a pool needs, apart from its pods.
func (c Client) Observe(ctx context.Context, registry Registry, pool Pool, nodes model.Nodes) (o Observed) {
	if !calls.IsBackground(ctx) {
		ctx = calls.WithPriority(ctx, calls.Urgent)
	}
	o.read(ctx, registry)
	if wanted := pool.wantedNodes(nodes); pool.Nodes != nil && (len(wanted) == 0 || nodes.Partial) {
		if unwanted := missingFrom(wanted, o.Registered.Value); len(unwanted) > 0 {
			o.Gone = model.ReadOf(c.Machines.Gone(ctx, model.TargetIDs(unwanted)))
		}
	}
	if pool.SharedAs != "" {
		own := recordKey(pool.SharedAs, pool.Owner)
		o.Recorded = c.Records.Members(own)
		for _, key := range c.Records.Keys() {
			if key != own && strings.HasPrefix(key, recordKey(pool.SharedAs, "")) {
				o.OthersRecorded = o.OthersRecorded.Union(c.Records.Members(key))
			}
		}
	}
	return o
}

// Forget drops the records of an owner that has no pools left.
func (c Client) Forget(ctx context.Context, owner types.UID) error {
	for _, key := range c.Records.Keys() {
		if strings.HasSuffix(key, recordKey("", owner)) {
			if err := c.Records.Record(ctx, key, nil); err != nil {
				return err
			}
		}
	}
	return c.Pods.Release(ctx, owner)
}

// The requests on targets. Their Resource is a pool's name, a record's key or an owner's UID.
type (
	batch struct {
		plan.Resource
		targets []model.Target
		// names gives the node or pod behind a target's ID.
		names map[string]string
	}
	register struct {
		batch
		// room are the targets that may go early, if the cloud's quota is full.
		room []model.Target
	}
	deregister struct{ batch }
	record     struct {
		plan.Resource
		members sets.Set[string]
	}
	reportHealth struct {
		plan.Resource
		// healthy is nil for an owner without pods as targets.
		healthy map[model.Pod]bool
	}
	releaseGates struct {
		plan.Resource
		service types.NamespacedName
	}
)

func (b batch) name(target model.Target) string {
	if name := b.names[target.ID]; name != "" {
		return fmt.Sprintf("%s (%s)", name, target.ID)
	}
	return target.ID
}

func (b batch) summary(verb, preposition string, targets []model.Target) string {
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = b.name(target)
	}
	if b.Resource == "" {
		return verb + " " + calls.Summarize(names)
	}
	return fmt.Sprint(verb, " ", calls.Summarize(names), " ", preposition, " ", b.Resource)
}

// report adds to the outcome, and returns the targets that did not fail.
func (b batch) report(outcome *plan.Outcome, verb, preposition string, targets []model.Target, failed map[model.Target]error) []model.Target {
	done := slices.DeleteFunc(slices.Clone(targets), func(target model.Target) bool { return failed[target] != nil })
	if len(done) > 0 {
		outcome.Changes = append(outcome.Changes, b.summary(verb, preposition, done))
	}
	for _, err := range calls.Failures(verb, failed, b.name) {
		if b.Resource != "" {
			err = fmt.Errorf("%s: %w", b.Resource, err)
		}
		outcome.Errors = append(outcome.Errors, err)
	}
	return done
}

// Executor carries out one plan's requests on targets.
type Executor struct {
	Client
	// Registry returns a pool's registry by its name.
	Registry func(pool string, outputs *plan.Outputs) Registry
	// Added counts the targets that were registered.
	Added int
	// madeRoom holds, by pool, the targets that were deregistered early.
	madeRoom map[plan.Resource][]model.Target
}

// Apply reports false if the request is not about targets. A target that the cloud refuses holds up no other.
func (e *Executor) Apply(ctx context.Context, op plan.Op, outputs *plan.Outputs) (outcome plan.Outcome, handled bool) {
	ctx = calls.WithPriority(ctx, calls.Urgent)
	switch r := op.Request.(type) {
	case register:
		outcome = e.register(ctx, r, e.Registry(r.ID(), outputs))
	case deregister:
		targets := slices.DeleteFunc(slices.Clone(r.targets), func(target model.Target) bool { return slices.Contains(e.madeRoom[r.Resource], target) })
		r.deregister(ctx, &outcome, e.Registry(r.ID(), outputs), targets)
		outcome.Done = len(outcome.Errors) == 0
	case record:
		outcome = op.Outcome(e.Records.Record(ctx, r.ID(), r.members))
	case reportHealth:
		if r.healthy == nil {
			return op.Outcome(e.Pods.Release(ctx, types.UID(r.ID()))), true
		}
		outcome = op.Outcome(e.Pods.ReportHealth(ctx, types.UID(r.ID()), r.healthy))
	case releaseGates:
		outcome = op.Outcome(e.Pods.ReleaseAbandoned(ctx, cache.NamespacedNameAsObjectName(r.service)))
	default:
		return outcome, false
	}
	return outcome, true
}

func (b batch) deregister(ctx context.Context, outcome *plan.Outcome, registry Registry, targets []model.Target) (gone []model.Target) {
	failed := calls.Isolate(targets, func(some []model.Target) error { return registry.Deregister(ctx, some) })
	return b.report(outcome, "deregister", "from", targets, failed)
}

func (e *Executor) register(ctx context.Context, r register, registry Registry) (outcome plan.Outcome) {
	send := func(some []model.Target) error { return registry.Register(ctx, some) }
	if e.madeRoom == nil {
		e.madeRoom = map[plan.Resource][]model.Target{}
	}
	if first := inTheWay(r.room, r.targets); len(first) > 0 {
		if e.madeRoom[r.Resource] = r.deregister(ctx, &outcome, registry, first); len(outcome.Errors) > 0 {
			return outcome
		}
	}
	failed := calls.Isolate(r.targets, send)
	if overQuota := slices.DeleteFunc(slices.Clone(r.targets), func(target model.Target) bool { return !calls.Is(failed[target], calls.Quota) }); len(overQuota) > 0 {
		if gone := r.deregister(ctx, &outcome, registry, r.room); len(gone) > 0 {
			e.madeRoom[r.Resource] = append(e.madeRoom[r.Resource], gone...)
			maps.DeleteFunc(failed, func(_ model.Target, err error) bool { return calls.Is(err, calls.Quota) })
			maps.Copy(failed, calls.Isolate(overQuota, send))
		}
	}
	added := r.report(&outcome, "register", "with", r.targets, failed)
	e.Added, outcome.Done = e.Added+len(added), len(added) > 0
	return outcome
}
