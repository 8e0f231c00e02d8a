// Package reconcile brings a load balancer in line with its Services, on any
// cloud: observe, decide, plan, execute, report.
package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ownership"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// Cloud is one cluster's view of a cloud's load balancers.
type Cloud interface {
	Conventions() Conventions
	// Parse reads a Service, and reports what is wrong with it to the reader. Even
	// then its driver can find the load balancer, keep its targets and remove it.
	Parse(service *v1.Service, reader *annotations.Reader) Spec
	// Driver returns the driver for one pass. The owner gives the load balancer its kind, its name and its settings
	// as a whole, and the members their listeners. An ordinary Service is both. Members have the owner's UID.
	Driver(owner Spec, members ...Spec) Driver
}

// Conventions are what the core must know of a cloud.
type Conventions struct {
	// ID is the annotation that holds the load balancer's ID.
	ID annotations.Key[string]
	// Name is the one that chooses its name.
	Name        annotations.Named
	Protections []model.Protection
	Annotations *annotations.Registry
	// Finalizers are those of previous controllers, which come off with our own.
	Finalizers []string
	// AddonCondition is the type of the condition that tells of add-ons, if the cloud has any.
	AddonCondition string
	// TellsHealth is set if the cloud says which targets are healthy.
	TellsHealth bool
	// VisibleWithin is how long after a create the cloud may still deny having the result.
	VisibleWithin time.Duration
}

// Spec is what a Service asks of its cloud.
type Spec interface {
	Options() model.Options
	// Terms takes what the Service leaves open from the load balancer that it has, if any.
	Terms(has model.Immutable) model.Terms
	// Ingress is what the Service publishes for a load balancer that has its address.
	Ingress(lb model.Info) []v1.LoadBalancerIngress
}

// Forecaster is a Spec with faults that show only once the load balancer's type is known.
type Forecaster interface {
	// Forecast returns those for the type that the Service asks for, or would get.
	Forecast() ([]model.Notice, error)
}

// Driver observes, plans and executes for one kind of load balancer. Only Execute
// and the registries write.
type Driver interface {
	// Lookup reads one load balancer, or returns a calls.NotFound error. If last is
	// not nil, only what shows its owner needs reading again.
	Lookup(ctx context.Context, id string, last LoadBalancer) (LoadBalancer, error)
	// Search returns the load balancers that could be the members', by name or
	// address. Finding none must be certain.
	Search(ctx context.Context, nodes model.Nodes) ([]LoadBalancer, error)
	// ForeignOwner looks for other owners outside the cluster.
	ForeignOwner(ctx context.Context, lb LoadBalancer, nodes model.Nodes) (model.ForeignOwner, error)
	// Protections describes, as annotations, the restrictions and TLS settings that a load balancer has and
	// the members do not state. It refuses those that no annotations can describe.
	Protections(ctx context.Context, lb LoadBalancer) ([]model.Annotation, error)
	// Observe makes all the reads that a plan needs. lb is nil if there is none.
	Observe(ctx context.Context, lb LoadBalancer, in plan.Input, pools targets.Client) Observation
	// Execute carries out a request of the driver's own planner.
	Execute(ctx context.Context, op plan.Op, outputs *plan.Outputs) plan.Outcome
	// Registry returns one of the planner's pools.
	Registry(pool string, outputs *plan.Outputs) targets.Registry
}

// Poller is a Driver for which a load balancer's state costs less than all that Lookup reads.
type Poller interface {
	// Poll is Lookup for a pass that writes nothing to the load balancer.
	Poll(ctx context.Context, id string) (LoadBalancer, error)
}

// LoadBalancer is a load balancer as just read. Its methods are pure.
type LoadBalancer interface {
	Info() model.Info
	// OriginFor returns what the cloud proves about how a Service, not
	// necessarily a member, came by this load balancer; "" if nothing.
	OriginFor(service *v1.Service) model.Origin
	// Mismatch explains why the spec cannot be applied to it, or is nil. Unless
	// made with model.Refuse, the error is taken to mean that it needs a replacement.
	Mismatch() error
}

// Observation is all that was read. Its methods are pure.
type Observation interface {
	// PlanCreation adds the operations that make a load balancer which Search finds
	// even if the reply is lost. It returns the last, and what that will make.
	PlanCreation(p *plan.Plan) (plan.ID, model.Info, error)
	// Plan adds the operations that reach the input's goal.
	Plan(p *plan.Plan)
}

var (
	keyDeletionPolicy = annotations.Declare(annotations.EveryCloud, model.DeletionPolicyKey, annotations.OneOf(model.Delete, model.Retain),
		annotations.Unset("delete only what was created for this Service"),
		"What becomes of the load balancer when the Service goes. An invalid value acts as `Retain`.")
	keyTakeOverFrom = annotations.Declare(annotations.EveryCloud, model.TakeOverFromKey, annotations.Text("a cluster ID"), annotations.None,
		"Allows the Service to take its load balancer from that cluster. Remove it after the move.")
	_ = annotations.Declare(annotations.EveryCloud, model.ClaimKey, annotations.Text("JSON"), annotations.Unset("written by Fairlead"),
		"Which Service in which cluster holds the load balancer, and whether it was created or adopted. Tells a copy or a restored backup from the original.")
)

// member is a Service, parsed.
type member struct {
	model.Member
	spec Spec
	// ignored and kept are those of the claim that are in force.
	ignored, kept []model.Annotation
	// inForce are the Service's annotations, with those applied.
	inForce map[string]string
	lodging
	// invalidAnywhere is the part of Invalid that holds on any kind of load balancer. badAllows is set if the allowed namespaces are among it.
	invalidAnywhere error
	badAllows       bool
	notices         []model.Notice
	// ownNotices are those that do not come from the cloud's reading of it.
	ownNotices []model.Notice
	// badValues and doubts do not keep it from being served. They are among the notices.
	badValues []annotations.BadValue
	doubts    []annotations.Doubt
}

// parse reads the Service without the annotations that the claim ignores, and with those that it keeps.
func parse(cloud Cloud, service *v1.Service, claim model.Claim) member {
	conventions := cloud.Conventions()
	m := member{Member: model.Member{Service: service, Protections: conventions.Protections}, ignored: ownership.StillIgnored(service, claim.Ignored)}
	warn := func(reason model.Reason, messages ...string) {
		for _, message := range messages {
			m.notices = append(m.notices, model.Notice{Reason: reason, Message: message})
		}
	}
	m.kept = m.Unstated(claim)
	if len(m.kept) > 0 {
		service = service.DeepCopy()
	}
	for _, annotation := range m.kept {
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, annotation.Key, annotation.Value)
		warn(model.Caveat, fmt.Sprintf("the load balancer keeps what it had before its adoption, until the Service states its own: %s: %q", annotation.Key, annotation.Value))
	}
	values := maps.Clone(service.Annotations)
	for _, annotation := range m.ignored {
		delete(values, annotation.Key)
		warn(model.AnnotationIgnored, annotation.Key+" has no effect: the previous controller ignored it. To apply it, change its value, or remove it and add it again")
	}
	common := annotations.NewReader(values)
	m.inForce, m.lodging = values, readLodging(service, common)
	m.badAllows = common.Bad(keyAllowedNamespaces)
	m.Policy, m.TakeOverFrom = keyDeletionPolicy.Get(common), keyTakeOverFrom.Get(common)
	if common.Bad(keyDeletionPolicy) {
		m.Policy = model.Retain
	}
	for _, unknown := range common.Unknown(conventions.Annotations, annotations.EveryCloud) {
		warn(model.UnknownAnnotation, unknown+". Fairlead ignores it, so traffic is served as if it were not set. Correct or remove it")
	}
	warn(model.AnnotationIgnored, common.Ignored()...)
	m.ownNotices, m.invalidAnywhere = slices.Clone(m.notices), invalid(common)

	reader := common.Continued()
	m.spec = cloud.Parse(service, reader)
	m.Options, m.ID, m.IDKey = m.spec.Options(), conventions.ID.Get(reader), conventions.ID.Name()
	m.Invalid = invalid(reader)
	warn(model.AnnotationIgnored, reader.Ignored()...)
	m.badValues, m.doubts = reader.BadValues(conventions.Annotations, annotations.EveryCloud), reader.Doubts()
	for _, bad := range m.badValues {
		if !bad.Lenient { // Reading one of those has warned of it.
			warn(model.AnnotationIgnored, bad.Message+". Fairlead cannot apply this value; correct or remove it")
		}
	}
	for _, doubt := range m.doubts {
		warn(model.Caveat, doubt.Message)
	}
	return m
}

func invalid(reader *annotations.Reader) error {
	if err := reader.Err(); err != nil {
		return model.Refuse(model.InvalidConfiguration, "%w", err)
	}
	return nil
}

// OptionsOf is for Services other than the one being reconciled.
func (c *Config) OptionsOf(service *v1.Service) model.Options {
	return c.Cloud.Parse(service, annotations.NewReader(service.Annotations)).Options()
}
