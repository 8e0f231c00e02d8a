package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/nlb"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/orphans"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

const endpointServiceCondition = "EndpointServiceReady"

// readEndpointService costs nothing without a sign of one. For a foreign one, that is AWS's refusal to delete the load balancer.
func (o observer) readEndpointService(ctx context.Context) {
	refused := false
	if o.LB != nil {
		_, refused = o.api.Caches.InUse.Get(o.LB.ARN)
	}
	if !o.NeedsEndpointService(refused) {
		return
	}
	all, err := o.api.EndpointServices(ctx)
	if calls.Is(err, calls.Denied) && !o.ExpectsEndpointService() {
		err = nil // Under this policy Fairlead has made none, and AWS itself guards those of others.
	}
	link := o.PickEndpointService(all)
	link.Err = endpointServiceError(err)
	if o.Link = link; !link.Ours || link.State == resource.EndpointServiceDeleting {
		return
	}
	connections, err := o.api.Connections(ctx, link.ID)
	if link.Connections = model.ReadOf(connections, endpointServiceError(err)); o.Goal == plan.Serve || len(connections) > 0 {
		principals, err := o.api.Principals(ctx, link.ID)
		link.Principals = model.ReadOf(principals, endpointServiceError(err))
	}
}

func endpointServiceError(err error) error {
	if calls.Is(err, calls.Denied) {
		return fmt.Errorf("an endpoint service needs the current manifests/aws/iam-policy.json: %w", err)
	}
	return err
}

func (e execution) sendToEndpointService(ctx context.Context, request plan.Request) error {
	return endpointServiceError(e.OnceVisible(ctx, func() error {
		switch r := request.(type) {
		case nlb.CreateEndpointService:
			return e.createEndpointService(ctx, r)
		case nlb.ModifyEndpointService:
			return api.Write(ctx, e.EC2.ModifyVpcEndpointServiceConfiguration, e.modification(r))
		case nlb.SetPrincipals:
			return api.Write(ctx, e.EC2.ModifyVpcEndpointServicePermissions,
				&ec2.ModifyVpcEndpointServicePermissionsInput{ServiceId: &e.id, AddAllowedPrincipals: r.Add, RemoveAllowedPrincipals: r.Remove})
		case nlb.VerifyDNSName:
			return api.Write(ctx, e.EC2.StartVpcEndpointServicePrivateDnsVerification, &ec2.StartVpcEndpointServicePrivateDnsVerificationInput{ServiceId: &e.id})
		case nlb.DeleteEndpointService:
			return e.deleteEndpointService(ctx)
		case balancer.AddTags:
			return api.Write(ctx, e.EC2.CreateTags, &ec2.CreateTagsInput{Resources: []string{e.id}, Tags: r.Tags.ForEC2()})
		case balancer.RemoveTags:
			return api.Write(ctx, e.EC2.DeleteTags, &ec2.DeleteTagsInput{Resources: []string{e.id}, Tags: r.Tags.ForEC2()})
		default:
			return fmt.Errorf("an endpoint service takes no %T", request)
		}
	}, e.id))
}

func (e execution) createEndpointService(ctx context.Context, r nlb.CreateEndpointService) error {
	input := &ec2.CreateVpcEndpointServiceConfigurationInput{
		ClientToken: &r.Token, NetworkLoadBalancerArns: []string{r.LoadBalancer}, AcceptanceRequired: new(!r.AcceptsAll), SupportedIpAddressTypes: []string{"ipv4"},
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeVpcEndpointService, Tags: r.Tags.ForEC2()}},
	}
	if r.DNSName != "" {
		input.PrivateDnsName = &r.DNSName
	}
	out, err := api.Call(ctx, e.EC2.CreateVpcEndpointServiceConfiguration, input)
	if err != nil {
		return err
	}
	if out.ServiceConfiguration == nil {
		return calls.NoReply("CreateVpcEndpointServiceConfiguration", errEmptyReply)
	}
	e.made(r.ID(), sdk.ToString(out.ServiceConfiguration.ServiceId))
	return nil
}

func (e execution) modification(r nlb.ModifyEndpointService) *ec2.ModifyVpcEndpointServiceConfigurationInput {
	input := &ec2.ModifyVpcEndpointServiceConfigurationInput{ServiceId: &e.id, AcceptanceRequired: r.AcceptanceRequired, PrivateDnsName: r.DNSName}
	if r.DNSName != nil && *r.DNSName == "" {
		input.PrivateDnsName, input.RemovePrivateDnsName = nil, new(true)
	}
	if r.LoadBalancer != "" {
		input.AddNetworkLoadBalancerArns = []string{r.LoadBalancer}
	}
	if sdk.ToBool(r.IPv6) {
		input.AddSupportedIpAddressTypes = []string{"ipv6"}
	} else if r.IPv6 != nil {
		input.RemoveSupportedIpAddressTypes = []string{"ipv6"}
	}
	return input
}

// deleteEndpointService finds its refusal in a reply that reports success.
func (e execution) deleteEndpointService(ctx context.Context) error {
	out, err := api.Call(ctx, e.EC2.DeleteVpcEndpointServiceConfigurations, &ec2.DeleteVpcEndpointServiceConfigurationsInput{ServiceIds: []string{e.id}})
	if err == nil && len(out.Unsuccessful) > 0 {
		refusal := cmp.Or(out.Unsuccessful[0].Error, &ec2types.UnsuccessfulItemError{})
		err = api.Classify("DeleteVpcEndpointServiceConfigurations", &smithy.GenericAPIError{Code: sdk.ToString(refusal.Code), Message: sdk.ToString(refusal.Message)})
	}
	return calls.Ignore(err, calls.NotFound)
}

// heldByAWS explains why AWS keeps a load balancer, and has the next pass look for the endpoint service that is the usual cause.
func (e execution) heldByAWS(r nlb.DeleteLoadBalancer, err error) error {
	if r.HadEndpointService {
		return &calls.Error{Op: "DeleteLoadBalancer", Kind: calls.Busy, Message: err.Error()} // AWS takes a moment to notice.
	}
	e.Caches.InUse.Set(e.id, struct{}{})
	return model.Lasting(model.Refuse(model.StillInUse, "something that is not Fairlead's uses it, such as an endpoint service. "+
		"Delete that, or set %s: Retain to keep the load balancer (%w)", model.DeletionPolicyKey, err))
}

var _ orphans.AddonCloud = (*account)(nil)

// Addons finds none under a policy that could not have made one.
func (a *account) Addons(ctx context.Context) (resources []orphans.Resource, _ error) {
	all, err := a.EndpointServices(ctx)
	if err != nil {
		return nil, calls.Ignore(err, calls.Denied)
	}
	var ids []string
	for _, service := range all {
		if owner, ours := a.madeFor(service.Tags); ours {
			ids = append(ids, service.ID)
			resources = append(resources, orphans.Resource{Kind: orphans.EndpointService, ID: service.ID, Name: service.Name, Owner: owner, UsedBy: service.LoadBalancers})
		}
	}
	connections, err := a.Connections(ctx, ids...)
	for i, found := range resources {
		resources[i].HasConsumers = slices.ContainsFunc(connections, func(c resource.Connection) bool { return c.Service == found.ID })
	}
	return resources, err
}

// tryEndpointActions is tryActions for endpoint services.
func (a *account) tryEndpointActions(ctx context.Context, caller arn.ARN) []trial {
	lb := arn.ARN{Partition: caller.Partition, Service: "elasticloadbalancing", Region: a.Region, AccountID: caller.AccountID, Resource: "loadbalancer/net/fairlead-doctor/0123456789abcdef"}.String()
	dry, id := new(true), new("vpce-svc-0123456789abcdef0")
	root := arn.ARN{Partition: caller.Partition, Service: "iam", AccountID: caller.AccountID, Resource: "root"}.String()
	trials := []trial{
		try(ctx, a.EC2.DescribeVpcEndpointServiceConfigurations, &ec2.DescribeVpcEndpointServiceConfigurationsInput{DryRun: dry}),
		try(ctx, a.EC2.DescribeVpcEndpointConnections, &ec2.DescribeVpcEndpointConnectionsInput{DryRun: dry}),
		try(ctx, a.EC2.DescribeVpcEndpointServicePermissions, &ec2.DescribeVpcEndpointServicePermissionsInput{DryRun: dry, ServiceId: id}),
		try(ctx, a.EC2.CreateVpcEndpointServiceConfiguration, &ec2.CreateVpcEndpointServiceConfigurationInput{DryRun: dry, NetworkLoadBalancerArns: []string{lb}}),
		try(ctx, a.EC2.ModifyVpcEndpointServiceConfiguration, &ec2.ModifyVpcEndpointServiceConfigurationInput{DryRun: dry, ServiceId: id, AcceptanceRequired: new(true)}),
		try(ctx, a.EC2.ModifyVpcEndpointServicePermissions, &ec2.ModifyVpcEndpointServicePermissionsInput{DryRun: dry, ServiceId: id, RemoveAllowedPrincipals: []string{root}}),
		try(ctx, a.EC2.StartVpcEndpointServicePrivateDnsVerification, &ec2.StartVpcEndpointServicePrivateDnsVerificationInput{DryRun: dry, ServiceId: id}),
		try(ctx, a.EC2.DeleteVpcEndpointServiceConfigurations, &ec2.DeleteVpcEndpointServiceConfigurationsInput{DryRun: dry, ServiceIds: []string{*id}}),
	}
	for i, t := range trials {
		trials[i] = t.only("endpoint services")
	}
	return trials
}
