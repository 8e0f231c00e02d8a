package aws

import (
	"cmp"
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/classic"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/nlb"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/orphans"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// parsed is a Service, read for the kind of load balancer that it has or is to get.
type parsed struct {
	reconcile.Spec
	// wanted is the same, unless the Service states the other kind.
	wanted  reconcile.Spec
	kind    spec.Kind
	service *v1.Service
	reader  *annotations.Reader
}

func (a *account) Parse(service *v1.Service, reader *annotations.Reader) reconcile.Spec {
	kind := spec.KindFor(service, reader, &a.Settings)
	wantedKind := cmp.Or(spec.StatedKind(service, reader), kind)
	wanted := a.parseFor(wantedKind, service, reader)
	if wantedKind == kind {
		return parsed{wanted, wanted, kind, service, reader}
	}
	// The kind that it has stays as it is, so what only that kind cannot do is no fault.
	return parsed{a.parseFor(kind, service, reader.Again()), wanted, kind, service, reader}
}

func (p parsed) Terms(has model.Immutable) model.Terms { return p.wanted.Terms(has) }

func (a *account) parseFor(kind spec.Kind, service *v1.Service, reader *annotations.Reader) reconcile.Spec {
	if kind == spec.KindClassic {
		return classic.ParseMember(&a.Cluster, service, reader, &a.Settings)
	}
	return nlb.ParseMember(&a.Cluster, service, reader, &a.Settings)
}

// eitherKind implements reconcile.Driver over the drivers of both kinds. A Service does not always show
// which kind it has: the reply to a create can be lost, and its annotations edited before the next pass.
type eitherKind struct {
	service         *v1.Service
	expected, other kindDriver
	// observer is the one whose plan is run.
	observer reconcile.Driver
}

// kindDriver is the driver of one kind.
type kindDriver struct {
	reconcile.Driver
	kind spec.Kind
	// invalid is what is wrong with the Service for this kind, if nobody has been told.
	invalid error
}

// foundBy is a load balancer with the driver of its kind.
type foundBy struct {
	reconcile.LoadBalancer
	driver kindDriver
}

func (f foundBy) Mismatch() error { return cmp.Or(f.LoadBalancer.Mismatch(), f.driver.invalid) }

func (a *account) Driver(owner reconcile.Spec, members ...reconcile.Spec) reconcile.Driver {
	o := owner.(parsed)
	otherKind, reader := spec.KindClassic, o.reader.Again()
	if o.kind == spec.KindClassic {
		otherKind = spec.KindNLB
	}
	d := &eitherKind{service: o.service, expected: a.driverOf(o.Spec, members), other: a.driverOf(a.parseFor(otherKind, o.service, reader), members)}
	err := reader.Err()
	if otherKind == spec.KindClassic && model.IsStandIn(o.service.Name) && spec.Shares(o.service) {
		err = errors.New("a Classic load balancer cannot be shared")
	}
	if err != nil {
		d.other.invalid = model.Refuse(model.InvalidConfiguration, "%w", err)
	}
	return d
}

// driverOf goes by the owner's kind. A Classic load balancer is never shared, so its owner has all that its one member does.
func (a *account) driverOf(owner reconcile.Spec, members []reconcile.Spec) kindDriver {
	if older, is := owner.(*classic.Member); is {
		return kindDriver{Driver: &classicDriver{account: a, member: older}, kind: spec.KindClassic}
	}
	d := &driver{account: a, owner: owner.(*nlb.Member), registries: map[string]*api.Registry{}}
	if !d.owner.OfStandIn() {
		d.members, members = []*nlb.Member{d.owner}, nil
	}
	for _, each := range members {
		p := each.(parsed)
		if p.kind != spec.KindNLB {
			p.Spec = a.parseFor(spec.KindNLB, p.service, p.reader.Again())
		}
		member := *p.Spec.(*nlb.Member)
		member.StandIn, d.members = d.owner.Service, append(d.members, &member)
	}
	return kindDriver{Driver: d, kind: spec.KindNLB}
}

// DriverFor spares what another controller has made for a later Service of that name.
// The driver of Network Load Balancers also finds the groups that a Classic one has left.
func (a *account) DriverFor(owner orphans.Owner) reconcile.Driver {
	network := nlb.ParseMember(&a.Cluster, owner.Service(), annotations.NewReader(nil), &a.Settings)
	older := classic.ParseMember(&a.Cluster, owner.Service(), annotations.NewReader(nil), &a.Settings)
	network.ByUIDOnly, older.ByUIDOnly = true, true
	return orphanDriver{&eitherKind{service: owner.Service(), expected: a.driverOf(network, nil), other: a.driverOf(older, nil)}, a}
}

func (d *eitherKind) Lookup(ctx context.Context, id string, last reconcile.LoadBalancer) (reconcile.LoadBalancer, error) {
	driver := d.expected
	if spec.KindOfID(id) == d.other.kind {
		driver = d.other
	}
	if last != nil {
		last = last.(foundBy).LoadBalancer
	}
	lb, err := driver.Lookup(ctx, id, last)
	if err != nil {
		return nil, err
	}
	return foundBy{lb, driver}, nil
}

// Poll implements reconcile.Poller.
func (d *eitherKind) Poll(ctx context.Context, id string) (reconcile.LoadBalancer, error) {
	poller, polls := d.expected.Driver.(reconcile.Poller)
	if !polls || spec.KindOfID(id) == d.other.kind {
		return d.Lookup(ctx, id, nil)
	}
	lb, err := poller.Poll(ctx, id)
	if err != nil {
		return nil, err
	}
	return foundBy{lb, d.expected}, nil
}

// Search takes one of the other kind only on proof: the kinds do not share their names.
func (d *eitherKind) Search(ctx context.Context, nodes model.Nodes) (all []reconcile.LoadBalancer, _ error) {
	var expected, others []reconcile.LoadBalancer
	var expectedErr, othersErr error
	calls.Together(ctx,
		func() { expected, expectedErr = d.expected.Search(ctx, nodes) },
		func() { others, othersErr = d.other.Search(ctx, nodes) })
	if err := cmp.Or(expectedErr, othersErr); err != nil {
		return nil, err
	}
	for _, lb := range expected {
		if all = append(all, foundBy{lb, d.expected}); model.Publishes(d.service, lb.Info().Addresses...) {
			others = nil // After an edit of its type, cloud-provider-aws used to leave a Service with one of each kind.
		}
	}
	for _, lb := range others {
		if lb.OriginFor(d.service) != "" {
			all = append(all, foundBy{lb, d.other})
		}
	}
	return all, nil
}

func (*eitherKind) ForeignOwner(ctx context.Context, lb reconcile.LoadBalancer, nodes model.Nodes) (model.ForeignOwner, error) {
	found := lb.(foundBy)
	return found.driver.ForeignOwner(ctx, found.LoadBalancer, nodes)
}

func (*eitherKind) Protections(ctx context.Context, lb reconcile.LoadBalancer) ([]model.Annotation, error) {
	found := lb.(foundBy)
	return found.driver.Protections(ctx, found.LoadBalancer)
}

func (d *eitherKind) Observe(ctx context.Context, lb reconcile.LoadBalancer, in plan.Input, pools targets.Client) reconcile.Observation {
	found, exists := lb.(foundBy)
	if d.observer = d.expected; exists {
		d.observer = found.driver
	}
	return d.observer.Observe(ctx, found.LoadBalancer, in, pools)
}

func (d *eitherKind) Execute(ctx context.Context, op plan.Op, outputs *plan.Outputs) plan.Outcome {
	return d.observer.Execute(ctx, op, outputs)
}

func (d *eitherKind) Registry(pool string, outputs *plan.Outputs) targets.Registry {
	return d.observer.Registry(pool, outputs)
}
