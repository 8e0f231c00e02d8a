package e2e

import (
	"fmt"
	"slices"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// awsRequireQuietTakeover starts the controller, which must write nothing to AWS.
func (w *world) awsRequireQuietTakeover(services []*v1.Service, args ...string) {
	w.t.Helper()
	w.start(append(args, noDriftChecks)...)
	for _, service := range services {
		assert.Equal(w.t, addressOf(service), addressOf(w.awaitReady(service)))
		w.awaitTraffic(service, 80, "node-1", "node-2")
	}
	w.restart()
	w.reconcileAll(services)
	require.Empty(w.t, w.Cloud.Tap().Calls().Writes())
}

func TestAWSTakeoverFromCloudProviderAWS(t *testing.T) {
	w := awsWorld(t)
	person := awsTCP(22, someonesRange, "bastion")
	w.awsAllow(w.awsNodeGroup(), person)
	plain := w.awsServeAsCPA("plain", false, onPorts(80, 443))
	restricted := w.awsServeAsCPA("restricted", false, withSourceRanges(someonesRange), withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal))
	managed, vanished := w.awsServeAsCPA("managed", true), w.awsServeAsCPA("vanished", true)
	dormant := w.awsServeAsCPA("dormant", false, awsSet("proxy-protocol", "*", "internal", "true", "scheme", "internal", "nlb-target-type", "ip",
		"ip-address-type", "dualstack", "subnets", "public-us-east-1a", "additional-resource-tags", "team=shop", "healthcheck-timeout", "3",
		"attributes", "deletion_protection.enabled=true", "security-groups", "sg-0123456789abcdef0", "name", "shop"))
	w.awsRequireQuietTakeover([]*v1.Service{plain, restricted, managed, vanished, dormant})
	assert.Empty(t, slices.Concat(w.warnings(plain), w.warnings(restricted), w.warnings(managed)))

	w.subtest("ignored annotations stay dormant until changed", func(t *testing.T, w *world) {
		w.awaitWarning(dormant, "AnnotationIgnored", "previous controller ignored it")
		w.change(dormant, awsSet("healthcheck-timeout", "4"))
		port := w.awsSettings(dormant).Ports[80]
		assert.EqualValues(t, 4, port.Check.Timeout)
		assert.False(t, port.Proxy)

		w.change(dormant, awsUnset("proxy-protocol"))
		w.change(dormant, awsSet("proxy-protocol", "*"))
		assert.True(t, w.awsSettings(dormant).Ports[80].Proxy)
	})

	w.subtest("its rules follow later edits", func(t *testing.T, w *world) {
		w.requireRestricted(restricted)
		for _, service := range []*v1.Service{plain, managed} {
			w.requireRestricted(w.change(service, withSourceRanges(someonesRange)))
		}
		old := nodePortOf[int32](plain, 443)
		w.change(plain, func(s *v1.Service) { s.Spec.Ports = s.Spec.Ports[:1] })
		assert.NotContains(t, fmt.Sprint(w.nodeRules()), fmt.Sprint("tcp/", old))
	})

	w.subtest("deletion cleans up each Service's own", func(t *testing.T, w *world) {
		w.controller.Kill()
		require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, w.idOf(vanished)))
		w.startDeleting(vanished)
		w.start()
		w.awaitGone(vanished)
		w.remove(plain, managed, dormant)
		w.requireRestricted(restricted)
		w.awsAwaitHealth(restricted, "healthy")
		assert.Contains(t, w.nodeRules(), "icmp/3-4 from "+someonesRange)
		w.remove(restricted)
		assert.Equal(t, []string{person.String()}, w.leftovers())
	})
}

func TestAWSTakeoverFromTheLoadBalancerController(t *testing.T) {
	w := awsWorld(t)
	const backendName, strict = "k8s-traffic-prod-6754af9632", "ELBSecurityPolicy-TLS13-1-3-2021-06"
	backend := w.awsAddGroup(backendName, localaws.Tags{"elbv2.k8s.aws/cluster": "prod", "elbv2.k8s.aws/resource": "backend-sg"})
	sharedRule := awsRule{"tcp", 30000, 32767, backend, awsLBCSharedRule}
	w.awsAllow(w.awsNodeGroup(), sharedRule)
	usual, external := awsLBC{clusterName: "prod", backend: backend, sslPolicy: strict}, awsSet("type", "external", "nlb-target-type", "instance")

	classed := w.awsServeAsLBC("classed", usual, ofClass(awsLBCClass), awsSet("ssl-cert", w.awsAPI().AddCertificate()))
	classless := w.awsServeAsLBC("classless", usual, external, withSourceRanges(someonesRange), awsSet("internal", "true"))
	named := w.awsServeAsLBC("named", usual, external, awsSet("name", "shop"))
	ungrouped := w.awsServeAsLBC("ungrouped", awsLBC{clusterName: "prod", noGroups: true}, ofClass(awsLBCClass))
	// Fairlead is not told this cluster name.
	unshared := w.awsServeAsLBC("unshared", awsLBC{clusterName: "production"}, external)
	services := []*v1.Service{classed, classless, named, ungrouped, unshared}
	w.awsRequireQuietTakeover(services, "--cluster-name=prod", "--load-balancer-class="+awsLBCClass)

	w.awaitWarning(classless, "AnnotationIgnored", awsKey("internal"), "previous controller ignored it")
	w.requireRestricted(classless)
	assert.Equal(t, strict, w.awsSettings(classed).Ports[80].Policy)
	assert.Contains(t, w.get(classed).Finalizers, awsLBCFinalizer, "going back needs it")

	w.subtest("later edits", func(t *testing.T, w *world) {
		w.requireRestricted(w.change(named, withSourceRanges(someonesRange)))
		// AWS can take a while to let go of a target group.
		w.inject(tap.Fault{Match: tap.Op("DeleteTargetGroup"), Times: 1, Refuse: &tap.Refusal{Code: "ResourceInUse"}})
		w.change(unshared, func(s *v1.Service) { s.Spec.Ports[0].NodePort = awsFreeNodePort() })
		w.awaitTraffic(unshared, 80, "node-1", "node-2")

		w.reconcile(ungrouped, withSourceRanges(someonesRange))
		w.awsAwaitFailure(ungrouped, "not Fairlead's to remove")
	})

	w.remove(services...)
	assert.ElementsMatch(t, []string{"security group " + backendName, sharedRule.String(), awsTCP(nodePortOf[int32](ungrouped, 80), awsAnywhere, "").String()}, w.leftovers())
}

func TestAWSAdoptionLeavesWhatIsNotTheServices(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	for _, name := range []string{"grouped", "ungrouped"} {
		w.subtest(name, func(t *testing.T, w *world) {
			tags := localaws.Tags{"terraform": "true", sandbox.ClusterTagKey(w.ID): "shared"}
			input := elb.CreateLoadBalancerInput{Name: &name, Tags: awsTags(tags)}
			if name == "grouped" {
				input.SecurityGroups = []string{w.awsAddGroup("terraform", nil)}
				w.awsAllow(input.SecurityGroups[0], awsTCP(22, someonesRange, "ssh"))
			}
			lb := w.awsAddNLB(input)
			arn := *lb.LoadBalancerArn
			awsCall(w, w.awsELB().ModifyLoadBalancerAttributes, elb.ModifyLoadBalancerAttributesInput{LoadBalancerArn: &arn,
				Attributes: []elbtypes.LoadBalancerAttribute{{Key: new("load_balancing.cross_zone.enabled"), Value: new("true")}}})
			listen := func(port int32) string {
				return w.awsListen(elb.CreateListenerInput{LoadBalancerArn: &arn, Port: &port},
					elb.CreateTargetGroupInput{Name: new(fmt.Sprint(name, port)), Port: &port, Tags: awsTags(tags)})
			}
			foreign := []string{listen(22), listen(80), *w.awsListener(arn, 22).ListenerArn}
			foreign = append(foreign, input.SecurityGroups...)
			before := w.leftovers()

			calls := w.callsDuring(func() {
				web := w.serve(name, annotated(awsIDKey, arn), withSourceRanges(someonesRange))
				assert.Equal(t, *lb.DNSName, addressOf(web))
				w.requireRestricted(web)
				w.addNode("node-" + name)
				w.change(web, withPort(443, v1.ProtocolTCP))
				w.awaitTraffic(web, 443, "node-1", "node-2", "node-"+name)
				w.deleteNode("node-" + name)
				w.change(web, onPorts(8080))
				w.awaitTraffic(web, 8080, "node-1", "node-2")
				assert.True(t, w.awsSettings(web).CrossZone)
				w.requireSettled(web)
				w.remove(web)
			})

			assert.Empty(t, calls.Writes().Where(func(call tap.Call) bool { return slices.Contains(foreign, call.Resource) }))
			assert.Equal(t, []int{22}, w.loadBalancer(arn).Ports)
			assert.Equal(t, map[string]string(tags), w.awsTagsOf(arn))
			assert.ElementsMatch(t, input.SecurityGroups, w.awsLoadBalancer(arn).SecurityGroups)
			assert.ElementsMatch(t, before, w.leftovers())
		})
	}
}
