package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const (
	tgbRole = "arn:aws:iam::210987654321:role/targets"

	// tgbOfLBC has every field that instance targets can have in the AWS Load Balancer Controller.
	tgbOfLBC = `apiVersion: elbv2.k8s.aws/v1beta1
kind: TargetGroupBinding
metadata:
  name: web
spec:
  targetGroupARN: %s
  targetGroupName: overruled
  targetType: instance
  targetGroupProtocol: TCP
  ipAddressType: ipv4
  vpcID: %s
  multiClusterTargetGroup: false
  serviceRef: {name: web, port: tcp-80}
  nodeSelector:
    matchExpressions:
      - {key: edge, operator: Exists}
  networking:
    ingress:
      - from:
          - securityGroup: {groupID: %s}
        ports:
          - protocol: TCP
          - {protocol: UDP, port: 53}
`
)

var tgbTrusted = map[string]string{"adopt": "yes"}

func TestBindingSpec(t *testing.T) {
	w := tgbWorld(t)
	w.start(noDriftChecks, "--adoption-namespace-selector=adopt=yes")
	nodes := w.awsNodeGroup()

	w.subtest("a manifest of the AWS Load Balancer Controller", func(t *testing.T, w *world) {
		app, arn, frontend := w.podApp(tgbTrusted), w.tgbGroup("instance"), w.awsAddGroup("frontend", nil)
		w.awsAllow(frontend, awsTCP(80, someonesRange, ""))
		address := w.tgbListen(arn, w.awsCloud().PublicSubnets, func(lb *elb.CreateLoadBalancerInput) { lb.SecurityGroups = []string{frontend} })
		port := nodePortOf[int32](app.service(), 80)
		atEdge := func(n *v1.Node) { metav1.SetMetaDataLabel(&n.ObjectMeta, "edge", "") }
		w.editNode("node-1", atEdge)

		manifest := fmt.Sprintf(tgbOfLBC, arn, w.awsCloud().VPC, frontend)
		app.kubectl(strings.Replace(manifest, "elbv2.k8s.aws/v1beta1", "fairlead.dev/v1alpha1", 1), "apply", "--filename=-")
		b := w.tgbAwaitReady(app.binding("web", arn))
		w.podAwaitTraffic(address, 80, app.Namespace+"/web on node-1\n")
		w.podAwaitRules(nodes, "tcp/0-65535 from "+frontend, "udp/53 from "+frontend)
		for _, kind := range []string{"Ready", targetsSynced, firewallSynced} {
			assert.True(t, meta.IsStatusConditionTrue(b.Status.Conditions, kind), kind)
		}
		assert.Regexp(t, `NAME +SERVICE +PORT +TYPE +WANTED +REGISTERED +READY +REASON +AGE\nweb +web +tcp-80 +instance +1 +1 +True +Synced`,
			app.kubectl("", "get", "targetgroupbindings"))

		w.editNode("node-2", atEdge)
		w.editNode("node-1", func(n *v1.Node) { delete(n.Labels, "edge") })
		app.awaitTargets(arn, fmt.Sprint("node-2:", port))
		assert.Empty(t, w.warnings(tgbSubject(b)))

		w.tgbRemove(b)
		assert.Empty(t, app.targets(arn))
		assert.Empty(t, w.podRules(nodes))
	})

	w.subtest("the example across VPCs", func(t *testing.T, w *world) {
		vpc := w.awsAPI().AddVPC(localaws.VPCSpec{CIDR: "10.1.0.0/16"})
		arn := w.tgbGroup("ip", func(g *elb.CreateTargetGroupInput) { g.VpcId = &vpc })
		address := w.tgbListen(arn, []string{w.awsAPI().AddSubnet(localaws.SubnetSpec{VPC: vpc, Zone: localaws.Region + "a", Public: true})})
		example, err := os.ReadFile("../../manifests/examples/bindings/cross-vpc.yaml")
		require.NoError(t, err)
		page, err := os.ReadFile("../../docs/pod-targets.md")
		require.NoError(t, err)
		assert.Contains(t, string(page), strings.Split(string(example), "---\n")[1], "the docs show the binding as it is")

		app := w.podApp(tgbTrusted)
		app.kubectl(strings.NewReplacer(
			"arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/web/0123456789abcdef", arn, "vpc-0123456789abcdef0", vpc,
		).Replace(string(example)), "apply", "--filename=-")
		app.run("a", podSpec{gated: true})
		app.run("b", podSpec{node: "node-2", http: 9000})
		app.awaitReady("a")
		w.podAwaitTraffic(address, 80, "a:8080", "b:9000")
		w.podAwaitRules(nodes, "tcp/8080 from 10.1.0.0/16", "tcp/9000 from 10.1.0.0/16")
		for _, call := range w.tgbCalls(arn, "RegisterTargets") {
			assert.Contains(t, call.Body, "AvailabilityZone=all")
		}

		app.terminate("b")
		app.awaitTargets(arn, "a:8080")
		w.podAwaitRules(nodes, "tcp/8080 from 10.1.0.0/16")
		w.tgbRemove(app.binding("web", arn))
		assert.Empty(t, app.targets(arn))

		// The VPC is read from the target group, and the one in the spec must agree.
		wrong := app.bind("wrong", arn, func(b *tgb) { b.Spec.VPCID = w.awsCloud().VPC })
		w.tgbAwait(wrong, "InvalidConfiguration", w.awsCloud().VPC, vpc)
		assert.Empty(t, app.targets(arn))
		unset := w.tgbAwaitReady(app.bind("unset", arn))
		assert.Equal(t, vpc, unset.Status.VPCID)
		w.tgbRemove(wrong)
		assert.Equal(t, []string{"a:8080"}, app.targets(arn))
		w.tgbRemove(unset)
	})

	w.subtest("by name, with the rest resolved into the status", func(t *testing.T, w *world) {
		app, arn, next, taken := w.podApp(tgbTrusted), w.tgbGroup("ip"), w.tgbGroup("ip"), w.tgbGroup("ip")
		app.service()
		app.run("a", podSpec{})
		created := app.bind("web", "", tgbByName(arn))
		app.awaitTargets(arn, "a:8080")
		b := w.tgbAwaitReady(created)
		assert.Equal(t, created.Spec, b.Spec)
		b.Status.Conditions = nil
		assert.Equal(t, v1alpha1.TargetGroupBindingStatus{
			ObservedGeneration: 1, TargetGroupARN: arn, TargetType: "ip", IPAddressType: "ipv4", VPCID: w.awsCloud().VPC, WantedTargets: 1, RegisteredTargets: 1,
		}, b.Status)
		assert.NotContains(t, w.tgbCalls(arn, "RegisterTargets")[0].Body, "AvailabilityZone")
		assert.Empty(t, w.podRules(nodes))

		holder := w.tgbAwaitReady(app.bind("holder", taken))
		w.tgbAwait(w.tgbUpdate(b, tgbByName(taken)), "OwnershipConflict")
		assert.Equal(t, []string{"a:8080"}, app.targets(arn), "a refused move loses nothing")
		w.tgbAwaitReady(w.tgbUpdate(b, tgbByName(next)))
		assert.Empty(t, app.targets(arn))
		assert.Equal(t, []string{"a:8080"}, app.targets(next))

		w.tgbAwaitReady(w.tgbUpdate(b, func(b *tgb) {
			b.Spec.TargetGroupARN, b.Spec.TargetType, b.Spec.IPAddressType, b.Spec.VPCID = next, "ip", "ipv4", w.awsCloud().VPC
		}))
		for field, edit := range map[string]tgbEdit{
			"targetGroupARN": func(b *tgb) { b.Spec.TargetGroupARN = arn },
			"targetType":     func(b *tgb) { b.Spec.TargetType = "instance" },
			"ipAddressType":  func(b *tgb) { b.Spec.IPAddressType = "" },
			"vpcID":          func(b *tgb) { b.Spec.VPCID = "vpc-01234567" },
		} {
			require.ErrorContains(t, w.tgbTryUpdate(b, edit), field+" cannot change once set")
		}
		w.tgbRemove(b, holder)
	})

	w.subtest("IPv6, and a rule without ports", func(t *testing.T, w *world) {
		const subnets = "2001:db8:0:100::/56"
		app, arn := w.podApp(tgbTrusted), w.tgbGroup("ip", func(g *elb.CreateTargetGroupInput) { g.IpAddressType = "ipv6" })
		address := w.tgbListen(arn, w.awsCloud().PublicSubnets, func(lb *elb.CreateLoadBalancerInput) { lb.IpAddressType = elbtypes.IpAddressTypeDualstack })
		app.service()
		app.run("four", podSpec{})
		app.run("six", podSpec{ipv6: true})
		b := app.bind("web", arn, tgbAdmit(subnets, 0))
		w.podAwaitTraffic(address, 80, "six:8080")
		w.podAwaitRules(nodes, "tcp/0-65535 from "+subnets)
		assert.Empty(t, w.warnings(tgbSubject(w.tgbAwaitReady(b))))
		w.tgbRemove(b)
	})

	w.subtest("an assumed role, in trusted namespaces alone", func(t *testing.T, w *world) {
		assume := func(b *tgb) { b.Spec.IAMRoleARNToAssume, b.Spec.AssumeRoleExternalID = tgbRole, "shop" }
		vpc := w.awsAPI().AddVPC(localaws.VPCSpec{})
		arn := w.tgbGroup("ip", func(g *elb.CreateTargetGroupInput) { g.VpcId = &vpc })
		w.inject(tap.Fault{Match: tap.Op("DescribeVpcs"), Refuse: &tap.Refusal{Status: 400, Code: "InvalidVpcID.NotFound", Message: "another account's"}})

		tenant := w.podApp(nil)
		tenant.service()
		refused := w.tgbAwait(tenant.bind("web", arn, assume), "AdoptionRefused", "adopt=yes")
		assert.Empty(t, w.awsAPI().RoleSessions())

		app, before := w.podApp(tgbTrusted), len(w.awsAPI().Signatures())
		app.service()
		app.run("a", podSpec{})
		b := app.bind("web", arn, assume, tgbAdmit(someonesRange, "admin"))
		app.awaitTargets(arn, "a:8080")
		w.podAwaitRules(nodes, "tcp/8081 from "+someonesRange)
		w.tgbRemove(refused, b)
		assert.Empty(t, app.targets(arn))
		assert.Equal(t, "shop", w.awsAPI().RoleSessions()[0].ExternalID)
		for _, signature := range w.awsAPI().Signatures()[before:] {
			isELB := strings.Contains(signature.Op, "Target") || signature.Op == "DescribeTags"
			assert.Equal(t, isELB, signature.RoleARN == tgbRole, signature.Op)
		}
	})

	w.subtest("refused when applied", func(t *testing.T, w *world) {
		app := w.podApp(nil)
		for message, edit := range map[string]tgbEdit{
			"set targetGroupARN or targetGroupName": func(b *tgb) { b.Spec.TargetGroupARN = "" },
			"nodeSelector needs instance targets":   func(b *tgb) { b.Spec.TargetType, b.Spec.NodeSelector = "ip", &metav1.LabelSelector{} },
			"iamRoleArnToAssume needs ip targets":   func(b *tgb) { b.Spec.TargetType, b.Spec.IAMRoleARNToAssume = "instance", tgbRole },
			"spec.iamRoleArnToAssume":               func(b *tgb) { b.Spec.IAMRoleARNToAssume = "targets" },
			"spec.assumeRoleExternalId":             func(b *tgb) { b.Spec.AssumeRoleExternalID = "two words" },
			"spec.vpcID":                            func(b *tgb) { b.Spec.VPCID = "vpc-123" },
			"spec.targetType":                       func(b *tgb) { b.Spec.TargetType = "lambda" },
			"want a CIDR range":                     tgbAdmit("10.0.0.1", 80),
			"want a port from 1 to 65535":           tgbAdmit(someonesRange, 65536),
			"set either ipBlock or securityGroup": func(b *tgb) {
				b.Spec.Networking = &v1alpha1.Networking{Ingress: []v1alpha1.IngressRule{{From: []v1alpha1.Source{{}}}}}
			},
		} {
			assert.ErrorContains(t, w.tgbClient().Create(w.ctx, app.binding("web", "arn", edit)), message)
		}
	})
}

func TestSecurityGroupsNeverBlockABinding(t *testing.T) {
	const missing = "sg-0123456789abcdef0"
	w := tgbWorld(t)
	w.start(noDriftChecks)
	nodes := w.awsNodeGroup()

	for _, kind := range []elbtypes.TargetTypeEnum{"instance", "ip"} {
		w.subtest(string(kind), func(t *testing.T, w *world) {
			app := w.podApp(nil)
			port, extra := nodePortOf[int32](app.service(), 80), "extra-"+string(kind)
			app.run("a", podSpec{})
			usual, added := []string{"a:8080"}, "b:8080"
			if kind == "instance" {
				usual, added = []string{fmt.Sprint("node-1:", port), fmt.Sprint("node-2:", port)}, fmt.Sprint(extra, ":", port)
			}
			deleted := w.awsAddGroup("deleted", nil)
			awsCall(w, w.awsEC2().DeleteSecurityGroup, ec2.DeleteSecurityGroupInput{GroupId: &deleted})

			arn, soundARN := w.tgbGroup(kind), w.tgbGroup(kind)
			broken := app.bind("broken", arn, tgbAdmit(missing, 0), tgbAdmit(deleted, 80), tgbAdmit("sg-typo", 80), tgbAdmit("192.0.2.0/24", 80))
			app.awaitTargets(arn, usual...)
			broken = w.tgbAwait(broken, "FirewallFailed", missing, deleted, "sg-typo")
			assert.True(t, meta.IsStatusConditionTrue(broken.Status.Conditions, targetsSynced))
			w.await("one Warning has been repeated", func() error {
				warnings := slices.DeleteFunc(w.events(tgbSubject(broken)), func(e v1.Event) bool { return e.Type != v1.EventTypeWarning })
				return same(true, len(warnings) == 1 && warnings[0].Count > 1)
			})

			sound := w.tgbAwaitReady(app.bind("sound", soundARN, tgbAdmit(someonesRange, 80)))
			w.podAwaitRules(nodes, "tcp/80 from 192.0.2.0/24", "tcp/80 from "+someonesRange)
			w.awsAddNode(extra, localaws.InstanceSpec{})
			app.run("b", podSpec{node: extra})
			app.awaitTargets(arn, append(usual, added)...)
			app.awaitTargets(soundARN, append(usual, added)...)
			app.terminate("b")
			w.deleteNode(extra)
			app.awaitTargets(arn, usual...)
			app.awaitTargets(soundARN, usual...)

			assert.Empty(t, w.warnings(tgbSubject(sound)))
			w.tgbRemove(sound)
			assert.Equal(t, []string{"tcp/80 from 192.0.2.0/24"}, w.podRules(nodes))
			w.tgbRemove(broken)
			assert.Empty(t, w.podRules(nodes))
		})
	}

	w.subtest("a write that hangs", func(t *testing.T, w *world) {
		app, arn := w.podApp(nil), w.tgbGroup("ip")
		app.service()
		app.run("a", podSpec{})
		lift := w.inject(tap.Fault{Match: tap.Op("AuthorizeSecurityGroupIngress"), Hang: true})
		b := w.tgbAwait(app.bind("web", arn, tgbAdmit(someonesRange, 80)), "Provisioning")
		app.run("b", podSpec{})
		app.awaitTargets(arn, "a:8080", "b:8080")
		lift()
		w.tgbAwaitReady(b)
		assert.Equal(t, []string{"tcp/80 from " + someonesRange}, w.podRules(nodes))
	})
}
