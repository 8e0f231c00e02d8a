package harness

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

const (
	EndpointServiceReady = "EndpointServiceReady"

	EndpointServiceKey = "fairlead.dev/endpoint-service"
	PrincipalsKey      = EndpointServiceKey + "-allowed-principals"
	AcceptanceKey      = EndpointServiceKey + "-acceptance-required"
	PrivateDNSKey      = EndpointServiceKey + "-private-dns-name"

	// Partner and Outsider are two other AWS accounts.
	Partner  = "arn:aws:iam::111111111111:root"
	Outsider = "arn:aws:iam::222222222222:root"
)

// ConsumerAddress is a client's address in a consumer's own VPC.
var ConsumerAddress = netip.MustParseAddr("172.20.0.9")

// OfferedTo asks for an endpoint service that allows the principals, which may be none.
func OfferedTo(principals ...string) Edit {
	return AWSSet(EndpointServiceKey, "true", PrincipalsKey, strings.Join(principals, ","))
}

// NotOffered takes all the annotations of an endpoint service off.
var NotOffered = AWSUnset(EndpointServiceKey, PrincipalsKey, AcceptanceKey, PrivateDNSKey)

func (w *World) AWSEndpointServices() []ec2types.ServiceConfiguration {
	w.T.Helper()
	all, err := w.AWSCloud().EndpointServices(w.Ctx)
	require.NoError(w.T, err)
	return all
}

// AWSEndpointServiceOn returns a load balancer's, or nil.
func (w *World) AWSEndpointServiceOn(arn string) *ec2types.ServiceConfiguration {
	w.T.Helper()
	for _, service := range w.AWSEndpointServices() {
		if slices.Contains(service.NetworkLoadBalancerArns, arn) {
			return &service
		}
	}
	return nil
}

// AWSPrincipals lists, in order, those that an endpoint service allows.
func (w *World) AWSPrincipals(id string) (principals []string) {
	w.T.Helper()
	for _, allowed := range AWSCall(w, w.AWSEC2().DescribeVpcEndpointServicePermissions, ec2.DescribeVpcEndpointServicePermissionsInput{ServiceId: &id}).AllowedPrincipals {
		principals = append(principals, *allowed.Principal)
	}
	return slices.Sorted(slices.Values(principals))
}

// AWSAddEndpointService gives a load balancer one that is not Fairlead's.
func (w *World) AWSAddEndpointService(arn string, principals ...string) ec2types.ServiceConfiguration {
	w.T.Helper()
	made := AWSCall(w, w.AWSEC2().CreateVpcEndpointServiceConfiguration, ec2.CreateVpcEndpointServiceConfigurationInput{NetworkLoadBalancerArns: []string{arn}}).ServiceConfiguration
	AWSCall(w, w.AWSEC2().ModifyVpcEndpointServicePermissions, ec2.ModifyVpcEndpointServicePermissionsInput{ServiceId: made.ServiceId, AddAllowedPrincipals: principals})
	return *made
}

func (w *World) AWSDeleteEndpointService(id string) {
	w.T.Helper()
	require.Empty(w.T, AWSCall(w, w.AWSEC2().DeleteVpcEndpointServiceConfigurations, ec2.DeleteVpcEndpointServiceConfigurationsInput{ServiceIds: []string{id}}).Unsuccessful)
}

// AwaitEndpointCondition waits for the condition to have the reason, and a message with all the texts. It returns the message.
func (w *World) AwaitEndpointCondition(service *v1.Service, reason string, texts ...string) (message string) {
	w.T.Helper()
	w.Await(fmt.Sprintf("%s of %s has reason %s, with %q", EndpointServiceReady, service.Name, reason, texts), func() error {
		conditions := w.Get(service).Status.Conditions
		c := meta.FindStatusCondition(conditions, EndpointServiceReady)
		if c == nil || c.Reason != reason || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(c.Message, text) }) {
			return fmt.Errorf("it has %+v", conditions)
		}
		message = c.Message
		return nil
	})
	return message
}

// AwaitOffered waits until the Service shows the name of its load balancer's endpoint service as ready, and returns that service.
func (w *World) AwaitOffered(service *v1.Service) (offered ec2types.ServiceConfiguration) {
	w.T.Helper()
	w.Await(service.Name+" has an endpoint service", func() error {
		found := w.AWSEndpointServiceOn(w.IDOf(service))
		if found != nil {
			offered = *found
		}
		return Same(true, found != nil)
	})
	w.AwaitEndpointCondition(service, "Synced", *offered.ServiceName)
	return offered
}

// AWSConnect makes a consumer's endpoint, and accepts it.
func (w *World) AWSConnect(to ec2types.ServiceConfiguration, principal string) localaws.Endpoint {
	w.T.Helper()
	endpoint, err := w.AWSAPI().CreateEndpoint(localaws.EndpointSpec{ServiceName: *to.ServiceName, Principal: principal})
	require.NoError(w.T, err)
	w.AWSAccept(endpoint)
	return endpoint
}

func (w *World) AWSAccept(endpoint localaws.Endpoint) {
	w.T.Helper()
	input := ec2.AcceptVpcEndpointConnectionsInput{ServiceId: &endpoint.ServiceID, VpcEndpointIds: []string{endpoint.ID}}
	require.Empty(w.T, AWSCall(w, w.AWSEC2().AcceptVpcEndpointConnections, input).Unsuccessful)
}

func (w *World) AWSReject(endpoint localaws.Endpoint) {
	w.T.Helper()
	input := ec2.RejectVpcEndpointConnectionsInput{ServiceId: &endpoint.ServiceID, VpcEndpointIds: []string{endpoint.ID}}
	require.Empty(w.T, AWSCall(w, w.AWSEC2().RejectVpcEndpointConnections, input).Unsuccessful)
}

// RouteThrough leads from a consumer, through its endpoint, to the Service's first port.
func RouteThrough(endpoint localaws.Endpoint, service *v1.Service) Route {
	route := RouteAt(endpoint.Address, service)
	route.From = ConsumerAddress
	return route
}

// KeepConsuming is KeepAsking for a consumer. It first waits for an answer.
func (w *World) KeepConsuming(endpoint localaws.Endpoint, service *v1.Service) (requireUnharmed func() int) {
	w.T.Helper()
	w.AwaitAnswer(RouteThrough(endpoint, service))
	return w.unharmed(w.StartLoad([]Route{RouteThrough(endpoint, service)}, nil))
}
