package commands

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/acm"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv1 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// ownGroup makes the load balancer's only security group one that admits everyone, and whose rules no other Service shares.
func (s *subject) ownGroup() string {
	group := s.AWSAddGroup(fmt.Sprint("own-", s.port), nil)
	s.AWSAllow(group, harness.AWSTCP(int32(s.port), "0.0.0.0/0", ""))
	harness.AWSCall(s.World, s.AWSELB().SetSecurityGroups, elb.SetSecurityGroupsInput{LoadBalancerArn: &s.id, SecurityGroups: []string{group}})
	return group
}

// revoke takes the rules for a port out of the security groups that have one for exactly that port.
func (s *subject) revoke(port int) {
	groups, err := s.AWSCloud().SecurityGroups(s.Ctx)
	require.NoError(s.T, err)
	for _, group := range groups {
		for _, permission := range group.IpPermissions {
			if from := permission.FromPort; from != nil && int(*from) == port {
				harness.AWSCall(s.World, s.AWSEC2().RevokeSecurityGroupIngress,
					ec2.RevokeSecurityGroupIngressInput{GroupId: group.GroupId, IpPermissions: []ec2types.IpPermission{permission}})
			}
		}
	}
}

func (s *subject) targetGroup() *string { return new(s.AWSTargetGroup(s.service, int32(s.port))) }

func (s *subject) preserveClients(value string) {
	harness.AWSCall(s.World, s.AWSELB().ModifyTargetGroupAttributes, elb.ModifyTargetGroupAttributesInput{
		TargetGroupArn: s.targetGroup(), Attributes: []elbtypes.TargetGroupAttribute{{Key: new("preserve_client_ip.enabled"), Value: &value}},
	})
}

func TestTraceNamesTheBrokenHopOnAWS(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Proxy.FollowEndpoints()
	w.Start(harness.NoDriftChecks)
	public := harness.AWSSet("scheme", "internet-facing")
	nlb, pods, classic := []harness.Edit{public}, []harness.Edit{harness.PodTargets}, []harness.Edit{harness.AWSClassic}
	withoutGroups := []harness.Edit{public, harness.AWSSet("disable-nlb-sg", "true")}
	internal, bothFamilies := harness.AWSSet("scheme", "internal"), harness.AWSSet("ip-address-type", "dualstack")
	certificate := w.CloudCertificate(authority.Issue(authority.Request{Key: authority.P256}))
	checksKubeProxy := harness.AWSSet("healthcheck-protocol", "HTTP", "healthcheck-port", "10256", "healthcheck-path", "/healthz")
	translated := harness.AWSSet("target-group-attributes", "preserve_client_ip.enabled=false")
	instances := harness.AWSCall(w, w.AWSEC2().DescribeInstances, ec2.DescribeInstancesInput{InstanceIds: []string{w.Machines["node-1"].ID}})
	firstNode := netip.MustParseAddr(*instances.Reservations[0].Instances[0].PrivateIpAddress)
	restricted := newSubject(w, public, harness.InGroup("edge"), harness.AllowingNamespaces("*"), harness.WithSourceRanges(harness.SomeonesRange))
	w.AwaitReady(restricted.service)

	runBreakages(w, []breakage{
		common("Classic", "deleted load balancer", classic...),
		common("NLB", "no target", public),
		common("NLB", "changed node port", public),
		common("NLB", "pod on no target", public),
		common("Classic", "unready pod", harness.AWSClassic, localPolicy),
		common("shared", "named targetPort", public, harness.InGroup(restricted.service.Namespace+"/edge"), harness.WithSourceRanges(harness.SomeonesRange)),
		{name: "no rule for clients", edits: nlb, hop: "source ranges", text: "admits any client", do: func(s *subject) { s.revoke(s.port) }},
		{name: "a deleted listener", edits: classic, hop: "listener", text: "does not listen", do: func(s *subject) {
			require.NoError(s.T, s.Cloud.RemovePort(s.Ctx, s.id, s.port))
		}},
		{name: "an expired certificate", edits: []harness.Edit{public, certificate}, hop: "certificate", text: "expired at", do: func(s *subject) {
			s.expire(func(issued authority.Issued) error {
				made, err := s.AWSAPI().ACM().ImportCertificate(s.Ctx, &acm.ImportCertificateInput{
					Certificate: authority.Encode(issued.Leaf), CertificateChain: authority.Encode(issued.Intermediate), PrivateKey: issued.PKCS8(),
				})
				if err == nil {
					_, err = s.AWSELB().ModifyListener(s.Ctx, &elb.ModifyListenerInput{
						ListenerArn: s.AWSListener(s.id, int32(s.port)).ListenerArn, Certificates: []elbtypes.Certificate{{CertificateArn: made.CertificateArn}},
					})
				}
				return err
			})
		}},
		{name: "a Classic check of an unused port", edits: classic, hop: "health check", text: "no Service has that node port", do: func(s *subject) {
			lb := s.AWSClassicOf(s.service)
			lb.HealthCheck.Target = new(fmt.Sprint("TCP:", harness.AWSFreeNodePort()))
			harness.AWSCall(s.World, s.AWSAPI().ClassicELB().ConfigureHealthCheck, elbv1.ConfigureHealthCheckInput{LoadBalancerName: lb.LoadBalancerName, HealthCheck: lb.HealthCheck})
		}},
		{name: "an NLB fails open", edits: nlb, warnedAt: "health check", text: "tries them all", do: func(s *subject) {
			harness.AWSCall(s.World, s.AWSELB().ModifyTargetGroup, elb.ModifyTargetGroupInput{TargetGroupArn: s.targetGroup(), HealthCheckPort: new("9")})
		}},
		{name: "a security group that the nodes do not admit", edits: nlb, hop: "firewall", text: "no rule of security group", do: func(s *subject) { s.ownGroup() }},
		{name: "no egress", edits: pods, hop: "firewall", text: "no outbound rule", do: func(s *subject) {
			group := s.ownGroup()
			s.AWSAllow(s.AWSNodeGroup(), harness.AWSTCP(int32(s.port)+8000, group, ""))
			require.NoError(s.T, s.ask())
			harness.AWSCall(s.World, s.AWSEC2().RevokeSecurityGroupEgress,
				ec2.RevokeSecurityGroupEgressInput{GroupId: &group, IpPermissions: s.AWSGroup(group).IpPermissionsEgress})
		}},
		{name: "a rule for the VPC while client IPs are preserved", edits: withoutGroups, hop: "firewall", text: "each client's own address", do: func(s *subject) {
			s.revoke(s.nodePort())
			s.AWSAllow(s.AWSNodeGroup(), harness.AWSTCP(int32(s.nodePort()), "10.0.0.0/8", ""))
			s.preserveClients("false")
			assert.Equal(s.T, "ok", s.requireFlowing().hop("firewall").Status)
			s.preserveClients("true")
		}},
		{name: "UDP: rules for TCP only", edits: []harness.Edit{public, overUDP, localPolicy}, hop: "source ranges", text: "admits any client to udp/", do: func(s *subject) { s.ownGroup() }},
		{name: "UDP: a closed node port", edits: append([]harness.Edit{overUDP, checksKubeProxy}, withoutGroups...), hop: "firewall", text: "opens udp/", do: func(s *subject) { s.revoke(s.nodePort()) }},
		common("IPv6 targets", "pod without IPv6", public, bothFamilies),
		{name: "dual-stack: only IPv6 clients get through", edits: append([]harness.Edit{bothFamilies}, withoutGroups...), warnedAt: "firewall", text: "IPv4 clients are shut out", do: func(s *subject) {
			s.revoke(s.nodePort())
			s.AWSAllow(s.AWSNodeGroup(), harness.AWSTCP(int32(s.nodePort()), "10.0.0.0/8", ""))
			require.False(s.T, s.answers(), "over IPv4")
			s.client = ipv6Client
		}},
		{name: "internal: only public clients", edits: []harness.Edit{internal}, hop: "source ranges", likely: true, text: "from private addresses",
			first: func(s *subject) { s.client = netip.MustParseAddr("10.200.0.7") },
			do: func(s *subject) {
				group := s.ownGroup()
				s.revoke(s.port)
				s.AWSAllow(group, harness.AWSTCP(int32(s.port), harness.SomeonesRange, ""))
			}},
		{name: "internal: the client is the only target", edits: []harness.Edit{internal, translated}, from: firstNode, hop: "targets", text: "the client is on node-1", do: func(s *subject) {
			s.preserveClients("true")
			require.NoError(s.T, s.Cloud.RemoveTarget(s.Ctx, s.id, s.Machines["node-2"].ID))
		}},
		{name: "a pod that was replaced", edits: pods, hop: "targets", text: "not a pod of the Service", do: func(s *subject) {
			old, err := s.Kube.CoreV1().Pods(s.service.Namespace).Get(s.Ctx, s.pod.Name, metav1.GetOptions{})
			require.NoError(s.T, err)
			s.deletePod()
			s.AWSAPI().RemoveAddress(s.Machines["node-1"].ID, netip.MustParseAddr(old.Status.PodIP))
			s.pod.Spec.NodeName = "node-2"
			s.startPod(s.pod)
			s.sync()
		}},
		{name: "a pod target on a closed port", edits: pods, hop: "endpoints", text: "but the containers declare only", do: func(s *subject) {
			group := s.targetGroup()
			target := *harness.AWSCall(s.World, s.AWSELB().DescribeTargetHealth, elb.DescribeTargetHealthInput{TargetGroupArn: group}).TargetHealthDescriptions[0].Target
			harness.AWSCall(s.World, s.AWSELB().DeregisterTargets, elb.DeregisterTargetsInput{TargetGroupArn: group, Targets: []elbtypes.TargetDescription{{Id: target.Id, Port: target.Port}}})
			s.AWSAllow(s.AWSNodeGroup(), harness.AWSTCP(81, "10.0.0.0/8", ""))
			harness.AWSCall(s.World, s.AWSELB().RegisterTargets, elb.RegisterTargetsInput{TargetGroupArn: group, Targets: []elbtypes.TargetDescription{{Id: target.Id, Port: new(int32(81))}}})
		}},
		{name: "one instance is stopped", edits: classic, warnedAt: "targets", text: "node-2: the instance is stopped", do: func(s *subject) {
			s.Cloud.StopMachine(s.Machines["node-2"].ID)
		}},
	}, func() {
		w.Controller.Kill()
		w.Subtest("source ranges shut out only some", func(t *testing.T, w *harness.World) {
			restricted.World = w
			assert.Contains(t, restricted.requireFlowing().hop("source ranges").Message, "only "+harness.SomeonesRange)
			assert.Contains(t, restricted.trace().Stdout, "Only some clients may connect")
			assert.NotContains(t, restricted.trace("--from="+harness.Someone.String()).Stdout, "Only some clients may connect")
			_, err := w.Fetch(w.Get(restricted.service), harness.Stranger, restricted.port)
			require.Error(t, err)
			run := restricted.trace("--from=" + harness.Stranger.String())
			assert.Equal(t, 1, run.Code)
			assert.Contains(t, run.Stdout, "✗ source ranges   TRAFFIC STOPS HERE")
			assertFits(t, run.Stdout)
		})
		w.Subtest("a missing permission gets no tick", func(t *testing.T, w *harness.World) {
			restricted.World = w
			defer w.Inject(tap.Fault{Match: tap.Op("DescribeSecurityGroups"), Refuse: harness.Denial})()
			out := restricted.requireFlowing()
			assert.Equal(t, []string{"unchecked", "unchecked", "ok"}, []string{out.hop("source ranges").Status, out.hop("firewall").Status, out.hop("health check").Status})
			assert.Contains(t, out.NotChecked, "network ACLs")
		})
	})
}
