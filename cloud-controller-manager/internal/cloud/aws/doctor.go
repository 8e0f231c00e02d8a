package aws

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv1 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/nlb"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/securitygroup"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/doctor"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

func (a *account) Examine(ctx context.Context, cluster doctor.Cluster) []doctor.Finding {
	caller, credentials := a.examineCaller(ctx)
	return slices.Concat([]doctor.Finding{credentials}, a.examinePermissions(ctx, caller), a.examineNodes(ctx, cluster),
		a.examineSubnets(ctx, cluster), a.examineQuotas(ctx, cluster.Waiting))
}

// examineCaller names the identity, which away from the cluster is seldom the controller's.
func (a *account) examineCaller(ctx context.Context) (arn.ARN, doctor.Finding) {
	out, err := api.Call(ctx, a.NewSTS(a.Credentials).GetCallerIdentity, &sts.GetCallerIdentityInput{})
	var caller arn.ARN
	if err == nil {
		caller, err = arn.Parse(sdk.ToString(out.Arn))
	} else {
		err = api.Classify("GetCallerIdentity", err)
	}
	if err != nil {
		return arn.ARN{Partition: "aws", AccountID: "000000000000"},
			doctor.Credentials.Skip("EC2 accepts the credentials, but STS does not say whose they are: %v", err).Fix("Check that they are the controller's")
	}
	return caller, doctor.Credentials.Pass("AWS accepts the credentials of %s; the permissions below are that identity's", caller)
}

func (a *account) examineNodes(ctx context.Context, cluster doctor.Cluster) (findings []doctor.Finding) {
	instances, err := a.InstanceReader.Some(ctx, cluster.Nodes.MachineIDs()...)
	if err != nil {
		return nil // The check of the nodes' machines says so.
	}
	var elsewhere, foreign, theirIDs []string
	for _, node := range cluster.Nodes.All {
		instance, ok := instances[node.MachineID]
		if ok && sdk.ToString(instance.VpcId) != a.VPC {
			elsewhere = append(elsewhere, node.Node.Name)
		}
		if ids := resource.EC2Tags(instance.Tags).Clusters(); len(ids) > 0 && !slices.Contains(ids, a.ClusterID) {
			foreign, theirIDs = append(foreign, node.Node.Name), ids
		}
	}
	if len(foreign) > 0 {
		findings = append(findings, doctor.Identity.Fail("The tags of %s name cluster %q, not %q", calls.Summarize(foreign), theirIDs[0], a.ClusterID).
			Fix("Set KubernetesClusterID = %s in the cloud config", theirIDs[0]))
	}
	if len(elsewhere) > 0 {
		findings = append(findings, doctor.Subnets.Fail("Load balancers would be in %s, and could not reach %s", a.VPC, calls.Summarize(elsewhere)).
			Fix("Set VPC in the cloud config to that of the nodes"))
	}
	if len(cluster.Nodes.Eligible()) == 0 && len(cluster.Nodes.Foreign) > 0 {
		findings = append(findings, doctor.Identity.Warn("The default target type cannot work: %s", nlb.NoInstances).Fix("Set %s: ip on each Service", spec.KeyTargetType.Name()))
	}
	if why := model.WhyNoHealthPort(cluster.Nodes.Eligible()); why != "" && a.SharedProbe != nil && a.SharedProbe.Port == model.KubeProxyHealthPort {
		findings = append(findings, doctor.Identity.Warn("No node may pass the shared health probe: %s", why).
			Fix("Set ClusterServiceLoadBalancerHealthProbeMode = ServiceNodePort in the cloud config"))
	}
	if _, err := a.GroupsOfNodes(ctx, cluster.Nodes.Eligible()); err != nil && calls.KindOf(err) == "" && !a.LeaveNodeGroups {
		findings = append(findings, doctor.Identity.Fail("The nodes cannot be opened to load balancers: %v", err).Fix("Put that tag on one security group of each"))
	}
	return findings
}

// examineSubnets runs the discovery that a Service without annotations would get, for each scheme.
func (a *account) examineSubnets(ctx context.Context, cluster doctor.Cluster) (findings []doctor.Finding) {
	all, err := a.Subnets.Get(ctx)
	if err != nil {
		return []doctor.Finding{doctor.Subnets.Unreadable("the subnets", err)}
	}
	nodes, _ := a.Machines(ctx, cluster.Nodes.MachineIDs()) // The check of the nodes' machines reports a failure.
	for _, scheme := range []elbtypes.LoadBalancerSchemeEnum{spec.InternetFacing, spec.Internal} {
		chosen, passedOver, err := balancer.DiscoverSubnets(&a.Cluster, all, spec.LoadBalancer{Defaults: resource.CPA}, scheme)
		because := ""
		if len(passedOver) > 0 {
			because = ": " + calls.Summarize(passedOver)
		}
		if err != nil {
			findings = append(findings, doctor.Subnets.Warn("No subnet of %s suits an %s load balancer%s", a.VPC, scheme, because).
				Fix("Tag one in each zone %s=1, or set %s on each Service", balancer.RoleTag(scheme), spec.KeySubnets.Name()))
			continue
		}
		var names, unreached []string
		for _, n := range chosen {
			names = append(names, n.ID+" ("+n.Zone+")")
		}
		for _, node := range nodes {
			if !slices.ContainsFunc(chosen, func(n resource.Subnet) bool { return n.Zone == node.Zone }) && !slices.Contains(unreached, node.Zone) {
				unreached = append(unreached, node.Zone)
			}
		}
		if len(unreached) > 0 {
			findings = append(findings, doctor.Subnets.Warn("No %s subnet is in %s, so the nodes there would get no traffic%s", scheme, calls.Summarize(unreached), because).
				Fix("Tag a subnet %s=1 in each zone that has nodes", balancer.RoleTag(scheme)))
		} else {
			findings = append(findings, doctor.Subnets.Pass("An %s load balancer gets %s", scheme, strings.Join(names, ", ")))
		}
	}
	return findings
}

func (a *account) examineQuotas(ctx context.Context, waiting int) []doctor.Finding {
	limits, err := api.ListAll(ctx, elb.NewDescribeAccountLimitsPaginator(a.ELB, &elb.DescribeAccountLimitsInput{}),
		func(out *elb.DescribeAccountLimitsOutput) []elbtypes.Limit { return out.Limits })
	if err != nil {
		return []doctor.Finding{doctor.Quotas.Unreadable("the account's limits", err)}
	}
	byName := api.ByID(limits.Items, func(limit elbtypes.Limit) string { return sdk.ToString(limit.Name) })
	judge := func(name, what string, used int, readErr error) doctor.Finding {
		limit, err := strconv.Atoi(sdk.ToString(byName[name].Max))
		switch {
		case readErr != nil:
			return doctor.Quotas.Unreadable("the "+what, readErr)
		case err != nil:
			return doctor.Quotas.Skip("AWS gives no limit for %s", what).Fix("See Service Quotas in the console")
		default:
			return doctor.Quota(what+" in "+a.Region, used, waiting, limit, "Raise the limit in Service Quotas, or see what 'fairlead orphans' could free")
		}
	}
	loadBalancers, loadBalancersErr := a.AllLoadBalancers.Do(ctx)
	groups, groupsErr := a.AllTargetGroups.Do(ctx)
	isNetwork := func(lb elbtypes.LoadBalancer) bool { return lb.Type == elbtypes.LoadBalancerTypeEnumNetwork }
	findings := []doctor.Finding{
		judge("network-load-balancers", "Network Load Balancers", api.Count(loadBalancers.Items, isNetwork), loadBalancersErr),
		judge("target-groups", "target groups", len(groups.Items), groupsErr),
		doctor.Quotas.Skip("The limits on security groups and their rules are not read").Fix("See Service Quotas in the console: each load balancer takes one group"),
	}
	if classics, err := a.AllClassics.Do(ctx); len(classics.Items) > 0 || a.DefaultKind == spec.KindClassic {
		older, limitsErr := api.Call(ctx, a.Classic.DescribeAccountLimits, &elbv1.DescribeAccountLimitsInput{})
		for _, limit := range cmp.Or(older, &elbv1.DescribeAccountLimitsOutput{}).Limits {
			byName[sdk.ToString(limit.Name)] = elbtypes.Limit{Max: limit.Max}
		}
		findings = append(findings, judge("classic-load-balancers", "Classic load balancers", len(classics.Items), cmp.Or(err, limitsErr)))
	}
	return findings
}

// trial is what AWS answered when asked for one action.
type trial struct {
	action string
	// onlyFor names the one feature that needs the action, if the rest do not.
	onlyFor string
	err     error
}

func try[In, Out, Options any](ctx context.Context, send func(context.Context, *In, ...func(*Options)) (*Out, error), input *In) trial {
	service := "elasticloadbalancing:"
	if reflect.TypeFor[Options]() == reflect.TypeFor[ec2.Options]() {
		service = "ec2:"
	} else if reflect.TypeFor[Options]() == reflect.TypeFor[acm.Options]() {
		service = "acm:"
	}
	err := api.Write(ctx, send, input)
	// AWS looks for a resource only for a caller who may read it.
	if api.HasCode(err, "DryRunOperation", "LoadBalancerNotFound", "TargetGroupNotFound", "ListenerNotFound", "ResourceNotFoundException") {
		err = nil
	}
	return trial{action: service + strings.TrimSuffix(reflect.TypeFor[In]().Name(), "Input"), err: err}
}

func (t trial) only(feature string) trial {
	t.onlyFor = feature
	return t
}

// tryActions makes reads, and EC2's dry runs. Those that would change a resource
// name one that does not exist. Only the creation of a group relies on DryRun alone.
func (a *account) tryActions(ctx context.Context, caller arn.ARN) []trial {
	absent := func(resource string) *string {
		return new(arn.ARN{Partition: caller.Partition, Service: "elasticloadbalancing", Region: a.Region, AccountID: caller.AccountID, Resource: resource}.String())
	}
	const id = "0123456789abcdef"
	lb, targets := absent("loadbalancer/net/fairlead-doctor/"+id), absent("targetgroup/fairlead-doctor/"+id)
	listener := absent("listener/net/fairlead-doctor/" + id + "/" + id)
	dry, one, name := new(true), new(int32(1)), new("fairlead-doctor")
	group, eni := new("sg-"+id+"0"), new("eni-"+id+"0")
	rules := securitygroup.PermissionsOf(model.Allow(model.TCP, model.Port(1), model.Peer{Kind: model.PeerRange, ID: "192.0.2.0/32"}), nil)
	own := resource.Tags{resource.TagCluster: a.ClusterID}.ForEC2()
	certificate := arn.ARN{Partition: caller.Partition, Service: "acm", Region: a.Region, AccountID: caller.AccountID, Resource: "certificate/00000000-0000-0000-0000-000000000000"}.String()
	const firewallRules = "FirewallRules"

	return []trial{
		try(ctx, a.ELB.DescribeLoadBalancers, &elb.DescribeLoadBalancersInput{PageSize: one}),
		try(ctx, a.ELB.DescribeLoadBalancerAttributes, &elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: lb}),
		try(ctx, a.ELB.DescribeTags, &elb.DescribeTagsInput{ResourceArns: []string{*lb}}),
		try(ctx, a.ELB.DescribeListeners, &elb.DescribeListenersInput{LoadBalancerArn: lb}),
		try(ctx, a.ELB.DescribeListenerAttributes, &elb.DescribeListenerAttributesInput{ListenerArn: listener}),
		try(ctx, a.ELB.DescribeListenerCertificates, &elb.DescribeListenerCertificatesInput{ListenerArn: listener}),
		try(ctx, a.ELB.DescribeTargetGroups, &elb.DescribeTargetGroupsInput{PageSize: one}),
		try(ctx, a.ELB.DescribeTargetGroupAttributes, &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: targets}),
		try(ctx, a.ELB.DescribeTargetHealth, &elb.DescribeTargetHealthInput{TargetGroupArn: targets}),
		try(ctx, a.ELB.DescribeCapacityReservation, &elb.DescribeCapacityReservationInput{LoadBalancerArn: lb}).only("capacity reservations"),
		try(ctx, a.ACM.ListCertificates, &acm.ListCertificatesInput{MaxItems: one}).only("TLS from Secrets, and the metric of certificates' expiry"),
		try(ctx, a.ACM.ListTagsForCertificate, &acm.ListTagsForCertificateInput{CertificateArn: &certificate}).only("TLS from Secrets"),

		try(ctx, a.Classic.DescribeInstanceHealth, &elbv1.DescribeInstanceHealthInput{LoadBalancerName: name}).only("Classic load balancers"),
		try(ctx, a.EC2.DescribeAvailabilityZones, &ec2.DescribeAvailabilityZonesInput{DryRun: dry}),
		try(ctx, a.EC2.DescribeInstances, &ec2.DescribeInstancesInput{DryRun: dry}),
		try(ctx, a.EC2.DescribeInstanceTopology, &ec2.DescribeInstanceTopologyInput{DryRun: dry}).only("topology labels"),
		try(ctx, a.EC2.DescribeNetworkInterfaces, &ec2.DescribeNetworkInterfacesInput{DryRun: dry}),
		try(ctx, a.EC2.DescribeRouteTables, &ec2.DescribeRouteTablesInput{DryRun: dry}),
		try(ctx, a.EC2.DescribeSecurityGroups, &ec2.DescribeSecurityGroupsInput{DryRun: dry}),
		try(ctx, a.EC2.DescribeSubnets, &ec2.DescribeSubnetsInput{DryRun: dry}),
		try(ctx, a.EC2.DescribeVpcs, &ec2.DescribeVpcsInput{DryRun: dry}),

		// Elastic Load Balancing makes these calls in its caller's name.
		try(ctx, a.EC2.DescribeAccountAttributes, &ec2.DescribeAccountAttributesInput{DryRun: dry}),
		try(ctx, a.EC2.DescribeInternetGateways, &ec2.DescribeInternetGatewaysInput{DryRun: dry}),
		try(ctx, a.EC2.DescribeAddresses, &ec2.DescribeAddressesInput{DryRun: dry}).only("Elastic IPs"),
		try(ctx, a.EC2.DescribeVpcPeeringConnections, &ec2.DescribeVpcPeeringConnectionsInput{DryRun: dry}).only("targets in a peered VPC"),
		try(ctx, a.EC2.GetSecurityGroupsForVpc, &ec2.GetSecurityGroupsForVpcInput{DryRun: dry, VpcId: &a.VPC}).only("every new load balancer, in some accounts"),

		try(ctx, a.EC2.CreateSecurityGroup, &ec2.CreateSecurityGroupInput{DryRun: dry, GroupName: name, Description: name, VpcId: &a.VPC,
			TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeSecurityGroup, Tags: own}}}),
		try(ctx, a.EC2.CreateTags, &ec2.CreateTagsInput{DryRun: dry, Resources: []string{*group}, Tags: own}),
		try(ctx, a.EC2.DeleteTags, &ec2.DeleteTagsInput{DryRun: dry, Resources: []string{*group}, Tags: own}).only("removing additional tags"),
		try(ctx, a.EC2.DeleteSecurityGroup, &ec2.DeleteSecurityGroupInput{DryRun: dry, GroupId: group}),
		try(ctx, a.EC2.AuthorizeSecurityGroupIngress, &ec2.AuthorizeSecurityGroupIngressInput{DryRun: dry, GroupId: group, IpPermissions: rules}),
		try(ctx, a.EC2.RevokeSecurityGroupIngress, &ec2.RevokeSecurityGroupIngressInput{DryRun: dry, GroupId: group, IpPermissions: rules}),
		try(ctx, a.EC2.AuthorizeSecurityGroupEgress, &ec2.AuthorizeSecurityGroupEgressInput{DryRun: dry, GroupId: group, IpPermissions: rules}).only(firewallRules),
		try(ctx, a.EC2.RevokeSecurityGroupEgress, &ec2.RevokeSecurityGroupEgressInput{DryRun: dry, GroupId: group, IpPermissions: rules}).only(firewallRules),
		try(ctx, a.EC2.ModifyNetworkInterfaceAttribute, &ec2.ModifyNetworkInterfaceAttributeInput{DryRun: dry, NetworkInterfaceId: eni, Groups: []string{*group}}).only(firewallRules),
	}
}

func (a *account) examinePermissions(ctx context.Context, caller arn.ARN) (findings []doctor.Finding) {
	const (
		attach   = "Attach manifests/aws/iam-policy.json to the controller's role"
		simulate = "Compare the role with manifests/aws/iam-policy.json, or ask 'aws iam simulate-principal-policy'"
	)
	var denied, optional, unclear []string
	var cause error
	trials := append(a.tryActions(ctx, caller), a.tryEndpointActions(ctx, caller)...)
	for _, t := range trials {
		switch {
		case t.err == nil:
		case !calls.Is(t.err, calls.Denied):
			unclear, cause = append(unclear, t.action), t.err
		case t.onlyFor != "":
			optional = append(optional, fmt.Sprintf("%s (for %s)", t.action, t.onlyFor))
		default:
			denied = append(denied, t.action)
		}
	}
	if allowed := api.Count(trials, func(t trial) bool { return t.err == nil }); allowed > 0 {
		findings = append(findings, doctor.Permissions.Pass("AWS allows %d of the %d actions that can be tried by a read or a dry run", allowed, len(trials)))
	}
	if len(denied) > 0 {
		findings = append(findings, doctor.Permissions.Fail("AWS denies %s", strings.Join(denied, ", ")).Fix(attach))
	}
	if len(optional) > 0 {
		findings = append(findings, doctor.Permissions.Warn("AWS denies %s", strings.Join(optional, ", ")).Fix(attach))
	}
	if len(unclear) > 0 {
		findings = append(findings, doctor.Permissions.Skip("AWS gave no verdict on %s (%v)", strings.Join(unclear, ", "), cause).Fix(simulate))
	}
	return append(findings, doctor.Permissions.Skip("Elastic Load Balancing and Certificate Manager have no dry run, so their writes and iam:CreateServiceLinkedRole cannot be checked without writing").Fix(simulate))
}
