package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

const stillInUse = "StillInUse"

// openToConsumers keeps a Service's source ranges from applying to them.
var openToConsumers = harness.AWSSet("inbound-sg-rules-on-private-link-traffic", "off")

func isOffered(s *modelService) bool { return s.Annotations[harness.EndpointServiceKey] == "true" }

// offer is whom an endpoint service lets in.
type offer struct {
	principals sets.Set[string]
	acceptsAll bool
}

func offerOf(s *v1.Service) offer {
	return offer{sets.New(lists.Without(strings.Split(s.Annotations[harness.PrincipalsKey], ","), "")...), s.Annotations[harness.AcceptanceKey] == "false"}
}

func (o offer) with(other offer) offer {
	return offer{o.principals.Union(other.principals), o.acceptsAll || other.acceptsAll}
}

func (o offer) String() string {
	return fmt.Sprintf("principals %v, acceptance required: %t", sets.List(o.principals), !o.acceptsAll)
}

type endpointService struct {
	id, name, loadBalancer string
	offer
}

// endpointServices reads nothing until a spec has asked for one.
func (m *modelRig) endpointServices() (all []endpointService, _ error) {
	if !m.guard.offered {
		return nil, nil
	}
	described, err := m.AWSCloud().EndpointServices(m.Ctx)
	for _, d := range described {
		permissions, err := m.AWSEC2().DescribeVpcEndpointServicePermissions(m.Ctx, &ec2.DescribeVpcEndpointServicePermissionsInput{ServiceId: d.ServiceId})
		if refusal, ok := errors.AsType[smithy.APIError](err); ok && strings.HasSuffix(refusal.ErrorCode(), "NotFound") {
			continue
		} else if err != nil {
			return nil, err
		}
		service := endpointService{*d.ServiceId, *d.ServiceName, strings.Join(d.NetworkLoadBalancerArns, ","), offer{sets.New[string](), !*d.AcceptanceRequired}}
		for _, allowed := range permissions.AllowedPrincipals {
			service.principals.Insert(*allowed.Principal)
		}
		all = append(all, service)
	}
	return all, err
}

// consumer is an accepted endpoint that leads to port 80 of a Service.
type consumer struct {
	localaws.Endpoint
	service string
	// served is set if it got through after the last write.
	served bool
}

func (m *modelRig) consumersOf(s *modelService) []*consumer {
	return lists.Where(m.guard.consumers, func(c *consumer) bool { return c.service == s.Name })
}

// connect is for a Service at rest that allows the principal.
func (m *modelRig) connect(s *modelService, principal string) {
	offered := m.AWSEndpointServiceOn(s.loadBalancer)
	require.NotNil(m.T, offered)
	c := &consumer{Endpoint: m.AWSConnect(*offered, principal), service: s.Name, served: true}
	m.locked(func() {
		m.guard.consumers = append(m.guard.consumers, c)
		m.guard.note("when a consumer has connected", m.checkConsumers(m.account()))
	})
}

// disconnect takes all of a Service's consumers away. It prompts a pass, since the next look at them can be minutes off.
func (m *modelRig) disconnect(s *modelService) {
	for _, c := range m.consumersOf(s) {
		m.locked(func() { m.guard.consumers = slices.DeleteFunc(m.guard.consumers, modelIs(c)) })
		m.AWSAPI().DeleteEndpoint(c.ID)
		require.NoError(m.T, client.IgnoreNotFound(m.resources.Patch(m.Ctx, s.DeepCopy(), client.RawPatch(types.MergePatchType, poke()))))
	}
}

// startLeaving deletes a Service that has consumers. It stays in the specs, and so must serve, until deleteService.
func (m *modelRig) startLeaving(s *modelService) {
	s.leaving = true
	m.StartDeleting(s.Service)
}

// The methods below need the guard locked.

func (m *modelRig) consume(c *consumer) error {
	_, err := m.askHealthy(routeTo("", c.Address, request{harness.ConsumerAddress, 80}))
	return err
}

// checkConsumers is promises 11 and 12 for endpoint services.
func (m *modelRig) checkConsumers(account *modelAccount) error {
	for _, c := range m.guard.consumers {
		err := m.followPath(account, m.guard.traffic[c.service], 80, c.served, func(string) error { return m.consume(c) })
		if c.served = err == nil; !c.served && !errors.Is(err, errNotOwed) {
			return fmt.Errorf("%s has stopped serving consumer %s: %w", c.service, c.ID, err)
		}
	}
	all, err := m.endpointServices()
	for _, service := range all {
		var allowed offer
		for _, t := range m.askersOf(service.loadBalancer) {
			allowed = allowed.with(t.allowed)
		}
		if allowed.with(service.offer).String() != allowed.String() {
			return fmt.Errorf("%s has %s, but the specs allow no more than %s", service.id, service.offer, allowed)
		}
	}
	return err
}

// checkOffers is for a rest. An endpoint service is there only if it is asked for or has consumers.
func (m *modelRig) checkOffers() error {
	all, err := m.endpointServices()
	errs := []error{err}
	for _, s := range m.lodgers() {
		consumers, condition := m.consumersOf(s), meta.FindStatusCondition(s.Status.Conditions, harness.EndpointServiceReady)
		i := slices.IndexFunc(all, func(service endpointService) bool { return service.loadBalancer == s.loadBalancer })
		switch {
		case !isOffered(s) && len(consumers) == 0:
			errs = append(errs, harness.Same(nil, condition))
			continue
		case i < 0:
			return errors.Join(err, errors.New(s.Name+" has no endpoint service"))
		case !isOffered(s) || s.leaving:
			errs = append(errs, checkRefusal(s.Service, harness.EndpointServiceReady, stillInUse, consumers[0].ID))
		case condition == nil || condition.Reason != "Synced" || !strings.Contains(condition.Message, all[i].name):
			errs = append(errs, fmt.Errorf("%s does not tell of %s: %+v", s.Name, all[i].name, condition))
		}
		errs = append(errs, harness.Same(offerOf(s.Service), all[i].offer))
		errs = append(errs, lists.Map(consumers, m.consume)...)
		all = slices.Delete(all, i, i+1)
	}
	for _, service := range all {
		errs = append(errs, errors.New("nobody needs endpoint service "+service.id))
	}
	return errors.Join(errs...)
}
