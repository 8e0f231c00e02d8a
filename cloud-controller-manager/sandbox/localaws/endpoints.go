package localaws

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// A connection's states, as the API reference spells them. The SDK's constants start with a capital.
const (
	pendingAcceptance ec2types.State = "pendingAcceptance"
	connected         ec2types.State = "available"
	rejected          ec2types.State = "rejected"

	endpointDomain = ".vpce.localhost"
)

var endpointKind = ec2Kind{"vpce-", "VPC endpoint", "InvalidVpcEndpoint.NotFound", "InvalidVpcEndpointId.Malformed", 1000, false}

// endpoint is a consumer's way to an endpoint service, from a VPC of its own.
type endpoint struct {
	resource
	service *endpointService
	owner   string
	ipv6    bool
	state   ec2types.State
}

func (e *endpoint) family() string {
	if e.ipv6 {
		return "ipv6"
	}
	return "ipv4"
}

// EndpointSpec is a consumer's request for an interface endpoint.
type EndpointSpec struct {
	ServiceName string
	// Principal is the ARN of an account's root, a user or a role.
	Principal string
	IPv6      bool
}

// Endpoint is a consumer's interface endpoint. It answers at Address.
type Endpoint struct{ ID, ServiceID, Address string }

// CreateEndpoint acts as a consumer. To one that is not allowed, the service does not exist.
func (c *Cloud) CreateEndpoint(spec EndpointSpec) (Endpoint, error) {
	a := c.account.lock()
	defer a.unlock()
	e := &endpoint{owner: principalARN.FindStringSubmatch(spec.Principal)[1], ipv6: spec.IPv6, state: connected}
	e.service = lists.First(a.endpointServices.rows, func(s *endpointService) bool {
		return s.name() == spec.ServiceName && slices.ContainsFunc(s.principals, func(allowed string) bool {
			return allowed == anyPrincipal || allowed == spec.Principal || allowed == "arn:aws:iam::"+e.owner+":root"
		})
	})
	switch {
	case e.service == nil:
		return Endpoint{}, refuse("InvalidServiceName", "The service '%s' does not exist", spec.ServiceName)
	case !slices.Contains(e.service.families, e.family()) || len(e.service.loadBalancers) == 0:
		return Endpoint{}, refuse("InvalidParameter", "The service '%s' has no load balancer for %s", spec.ServiceName, e.family())
	case e.service.acceptanceRequired:
		e.state = pendingAcceptance
	}
	e.id = a.ids.ec2("vpce")
	a.endpoints.add(e)
	next := e.service.loadBalancers[0].dnsName
	a.network.Attach(e.id+endpointDomain, func(ctx context.Context, flow network.Flow) (net.Conn, error) {
		return a.network.Deliver(ctx, next, flow)
	})
	return Endpoint{e.id, e.service.id, e.id + endpointDomain}, nil
}

// DeleteEndpoint acts as the endpoint's owner.
func (c *Cloud) DeleteEndpoint(id string) {
	a := c.account.lock()
	defer a.unlock()
	a.endpoints.remove(a.endpoints.must(id))
	a.network.Detach(id + endpointDomain)
}

// connectionsOf returns the endpoints that keep a service from being deleted.
func (a *account) connectionsOf(service *endpointService) []*endpoint {
	return lists.Where(a.endpoints.rows, func(e *endpoint) bool { return e.service == service && e.state != rejected })
}

// endpointOf is nil unless the flow comes through PrivateLink.
func (a *account) endpointOf(flow network.Flow) *endpoint {
	return a.endpoints.byID[strings.TrimSuffix(flow.To, endpointDomain)]
}

// checkConsumer is checkClient for a flow through an endpoint. The rules see the consumer's own private address.
func (a *account) checkConsumer(e *endpoint, lb *loadBalancer, flow network.Flow) error {
	switch {
	case e.state != connected:
		return network.Refused("endpoint %s is %s", e.id, e.state)
	case lb.privateLinkRules != "off" && !a.permitsTCP(lb.groups, ingress, peer{address: flow.From}, int32(flow.Port)):
		return network.Refused("the security groups of %s do not admit consumer %s on port %d", lb.name, flow.From, flow.Port)
	}
	return nil
}

var endpointFilters = filterSet[*endpoint]{
	"service-id":      func(e *endpoint) []string { return one(e.service.id) },
	"vpc-endpoint-id": func(e *endpoint) []string { return one(e.id) },
}

func (s *session) describeEndpointConnections(in *ec2.DescribeVpcEndpointConnectionsInput) (*ec2.DescribeVpcEndpointConnectionsOutput, error) {
	found, next, err := describeEC2(s, &s.endpoints, endpointKind, endpointFilters, ec2Query{nil, in.Filters, in.MaxResults, in.NextToken})
	return &ec2.DescribeVpcEndpointConnectionsOutput{NextToken: next, VpcEndpointConnections: lists.Map(found, func(e *endpoint) ec2types.VpcEndpointConnection {
		return ec2types.VpcEndpointConnection{
			ServiceId: new(e.service.id), VpcEndpointId: new(e.id), VpcEndpointOwner: new(e.owner), VpcEndpointState: e.state, IpAddressType: ec2types.IpAddressType(e.family()),
		}
	})}, err
}

func (s *session) acceptEndpointConnections(in *ec2.AcceptVpcEndpointConnectionsInput) (*ec2.AcceptVpcEndpointConnectionsOutput, error) {
	failed, err := s.answerEndpoints(in.ServiceId, in.VpcEndpointIds, connected)
	return &ec2.AcceptVpcEndpointConnectionsOutput{Unsuccessful: failed}, err
}

func (s *session) rejectEndpointConnections(in *ec2.RejectVpcEndpointConnectionsInput) (*ec2.RejectVpcEndpointConnectionsOutput, error) {
	failed, err := s.answerEndpoints(in.ServiceId, in.VpcEndpointIds, rejected)
	return &ec2.RejectVpcEndpointConnectionsOutput{Unsuccessful: failed}, err
}

func (s *session) answerEndpoints(serviceID *string, endpointIDs []string, state ec2types.State) ([]ec2types.UnsuccessfulItem, error) {
	service, err := s.findEndpointService(serviceID)
	if err != nil {
		return nil, err
	}
	return unsuccessful(endpointIDs, func(id string) error {
		e := s.endpoints.byID[id]
		if e == nil || e.service != service {
			return refuse(endpointKind.notFoundCode, "The service has no endpoint '%s'", id)
		}
		e.state = state
		return nil
	}), nil
}

// unsuccessful acts on each ID, and lists the refusals.
func unsuccessful(ids []string, act func(id string) error) (failed []ec2types.UnsuccessfulItem) {
	for _, id := range ids {
		if refusal, ok := errors.AsType[*apiError](act(id)); ok {
			failed = append(failed, ec2types.UnsuccessfulItem{ResourceId: &id, Error: &ec2types.UnsuccessfulItemError{Code: &refusal.Code, Message: &refusal.Message}})
		}
	}
	return failed
}
