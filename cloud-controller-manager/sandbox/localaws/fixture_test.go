package localaws_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/sdkhttp"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

const (
	listenerPort = 80
	nodePort     = 30080
	accessKey    = "controller"
)

var (
	ctx      = context.Background()
	visitor  = netip.MustParseAddr("203.0.113.7")
	stranger = netip.MustParseAddr("192.0.2.9")
)

// fixture is an account with one VPC and two public subnets, and a controller's clients.
type fixture struct {
	*localaws.Cloud
	t                     *testing.T
	config                aws.Config
	elb                   *elb.Client
	ec2                   *ec2.Client
	vpc, subnetA, subnetB string
}

func start(t *testing.T, options localaws.Options) *fixture {
	f := &fixture{Cloud: localaws.Start(options), t: t}
	t.Cleanup(f.Close)
	f.config = aws.Config{
		Region:       localaws.Region,
		BaseEndpoint: new(f.URL()),
		Credentials:  credentials.NewStaticCredentialsProvider(accessKey, "secret", ""),
		HTTPClient:   sdkhttp.Wrap(&http.Client{}),
		Retryer:      func() aws.Retryer { return aws.NopRetryer{} },
	}
	f.elb, f.ec2 = elb.NewFromConfig(f.config), ec2.NewFromConfig(f.config)
	f.vpc = f.AddVPC(localaws.VPCSpec{IPv6CIDR: "2001:db8::/56"})
	f.subnetA = f.AddSubnet(localaws.SubnetSpec{VPC: f.vpc, Zone: "us-east-1a", CIDR: "10.0.0.0/20", IPv6CIDR: "2001:db8:0:a::/64", Public: true})
	f.subnetB = f.AddSubnet(localaws.SubnetSpec{VPC: f.vpc, Zone: "us-east-1b", CIDR: "10.0.16.0/20", IPv6CIDR: "2001:db8:0:b::/64", Public: true})
	return f
}

// must unwraps a call that is only a test's set-up.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func (f *fixture) refused(code string, err error) {
	f.t.Helper()
	var refusal smithy.APIError
	require.ErrorAs(f.t, err, &refusal)
	require.Equal(f.t, code, refusal.ErrorCode(), refusal.ErrorMessage())
}

func (f *fixture) nlbInput(name string, groups ...string) *elb.CreateLoadBalancerInput {
	return &elb.CreateLoadBalancerInput{Name: &name, Type: "network", Subnets: []string{f.subnetA}, SecurityGroups: groups}
}

func (f *fixture) nlb(name string, groups ...string) elbtypes.LoadBalancer {
	return must(f.elb.CreateLoadBalancer(ctx, f.nlbInput(name, groups...))).LoadBalancers[0]
}

func (f *fixture) describeNLB(arn *string) (*elb.DescribeLoadBalancersOutput, error) {
	return f.elb.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{LoadBalancerArns: []string{*arn}})
}

func (f *fixture) groupInput(name string) *elb.CreateTargetGroupInput {
	return &elb.CreateTargetGroupInput{Name: &name, Protocol: "TCP", Port: aws.Int32(nodePort), VpcId: &f.vpc}
}

func (f *fixture) targetGroup(name string, changes ...func(*elb.CreateTargetGroupInput)) *string {
	in := f.groupInput(name)
	for _, change := range changes {
		change(in)
	}
	return must(f.elb.CreateTargetGroup(ctx, in)).TargetGroups[0].TargetGroupArn
}

func ofAddresses(in *elb.CreateTargetGroupInput) { in.TargetType = "ip" }

func checkedByHTTP(in *elb.CreateTargetGroupInput) { in.HealthCheckProtocol = "HTTP" }

func listenerInput(lb elbtypes.LoadBalancer, protocol elbtypes.ProtocolEnum, port int32, group *string) *elb.CreateListenerInput {
	return &elb.CreateListenerInput{
		LoadBalancerArn: lb.LoadBalancerArn, Protocol: protocol, Port: &port,
		DefaultActions: []elbtypes.Action{{Type: "forward", TargetGroupArn: group}},
	}
}

func (f *fixture) listen(lb elbtypes.LoadBalancer, group *string) *string {
	return must(f.elb.CreateListener(ctx, listenerInput(lb, "TCP", listenerPort, group))).Listeners[0].ListenerArn
}

func targets(ids ...string) []elbtypes.TargetDescription {
	var descriptions []elbtypes.TargetDescription
	for _, id := range ids {
		descriptions = append(descriptions, elbtypes.TargetDescription{Id: &id})
	}
	return descriptions
}

func (f *fixture) register(group *string, ids ...string) error {
	return errorOf(f.elb.RegisterTargets(ctx, &elb.RegisterTargetsInput{TargetGroupArn: group, Targets: targets(ids...)}))
}

func (f *fixture) deregister(group *string, ids ...string) {
	must(f.elb.DeregisterTargets(ctx, &elb.DeregisterTargetsInput{TargetGroupArn: group, Targets: targets(ids...)}))
}

func (f *fixture) states(group *string) []string {
	var states []string
	for _, d := range must(f.elb.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: group})).TargetHealthDescriptions {
		states = append(states, string(d.TargetHealth.State))
	}
	return states
}

func (f *fixture) setGroupAttribute(group *string, key, value string) error {
	return errorOf(f.elb.ModifyTargetGroupAttributes(ctx, &elb.ModifyTargetGroupAttributesInput{
		TargetGroupArn: group, Attributes: []elbtypes.TargetGroupAttribute{{Key: &key, Value: &value}},
	}))
}

func (f *fixture) setNLBAttribute(lb elbtypes.LoadBalancer, key, value string) error {
	return errorOf(f.elb.ModifyLoadBalancerAttributes(ctx, &elb.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: lb.LoadBalancerArn, Attributes: []elbtypes.LoadBalancerAttribute{{Key: &key, Value: &value}},
	}))
}

func (f *fixture) securityGroupInput(name string) *ec2.CreateSecurityGroupInput {
	return &ec2.CreateSecurityGroupInput{GroupName: &name, Description: new("for a test"), VpcId: &f.vpc}
}

func (f *fixture) securityGroup(name string) string {
	return *must(f.ec2.CreateSecurityGroup(ctx, f.securityGroupInput(name))).GroupId
}

func (f *fixture) describeSecurityGroup(id string) ec2types.SecurityGroup {
	return must(f.ec2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{GroupIds: []string{id}})).SecurityGroups[0]
}

func (f *fixture) deleteSecurityGroup(id string) error {
	return errorOf(f.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &id}))
}

// from admits TCP on a port from a range, a security group or a prefix list.
func from(source string, port int32) ec2types.IpPermission {
	permission := ec2types.IpPermission{IpProtocol: new("tcp"), FromPort: &port, ToPort: &port}
	switch prefix, err := netip.ParsePrefix(source); {
	case source[:3] == "sg-":
		permission.UserIdGroupPairs = []ec2types.UserIdGroupPair{{GroupId: &source}}
	case source[:3] == "pl-":
		permission.PrefixListIds = []ec2types.PrefixListId{{PrefixListId: &source}}
	case err == nil && prefix.Addr().Is6():
		permission.Ipv6Ranges = []ec2types.Ipv6Range{{CidrIpv6: &source}}
	default:
		permission.IpRanges = []ec2types.IpRange{{CidrIp: &source}}
	}
	return permission
}

func (f *fixture) authorize(group string, permissions ...ec2types.IpPermission) error {
	return errorOf(f.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &group, IpPermissions: permissions}))
}

func (f *fixture) revoke(group string, permissions ...ec2types.IpPermission) error {
	return errorOf(f.ec2.RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{GroupId: &group, IpPermissions: permissions}))
}

func (f *fixture) openGroup() string {
	group := f.securityGroup("nodes")
	require.NoError(f.t, f.authorize(group, from("0.0.0.0/0", nodePort), from("::/0", nodePort)))
	return group
}

func (f *fixture) instance(subnet string, host network.Host, groups ...string) string {
	return *f.AddInstance(localaws.InstanceSpec{Subnet: subnet, Host: host, SecurityGroups: groups}).InstanceId
}

// web is a host that answers /name with its name and anything else, such as a health check, with status.
func (f *fixture) web(name string, status int) network.Host {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/name" {
			w.WriteHeader(status)
		}
		fmt.Fprint(w, name)
	}))
	f.t.Cleanup(server.Close)
	return func(ctx context.Context, _ network.Flow) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
}

func (f *fixture) get(lb elbtypes.LoadBalancer, client netip.Addr) (string, error) {
	return f.Network().Get(ctx, network.Flow{From: client, To: *lb.DNSName, Port: listenerPort}, "/name")
}

func filter(name string, values ...string) []ec2types.Filter {
	return []ec2types.Filter{{Name: &name, Values: values}}
}
