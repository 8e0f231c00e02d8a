package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestAWSSecurityGroupRules(t *testing.T) {
	w := awsWorld(t)
	persons := []awsRule{awsTCP(22, someonesRange, "bastion"), {"tcp", 30000, 32767, "10.9.0.0/16", ""}}
	w.awsAllow(w.awsNodeGroup(), persons...)
	w.start(noDriftChecks)
	kinds := map[string]edit{"grouped": awsSet(), "ungrouped": awsSet("disable-nlb-sg", "true")}

	for kind, groups := range kinds {
		w.subtest("a rejected range never leaves it open/"+kind, func(_ *testing.T, w *world) {
			const rejected = "192.0.2.0/24"
			w.awsAPI().RejectRange(rejected)
			opened, born := w.serve("opened", groups), w.create("born", groups, withSourceRanges(rejected, someonesRange))
			w.reconcile(opened, withSourceRanges(rejected, someonesRange))
			for _, service := range []*v1.Service{opened, born} {
				w.awsAwaitFailure(service, rejected)
				w.requireRestricted(service)
			}
			w.remove(opened, born)
		})

		w.subtest("a failed wider grant keeps the old rule/"+kind, func(t *testing.T, w *world) {
			web := w.serve("web", groups, withSourceRanges(someonesRange))
			lift := w.inject(tap.Fault{Match: tap.Op("AuthorizeSecurityGroupIngress"), Refuse: outage})
			w.reconcile(web, withSourceRanges("198.51.0.0/16"))
			w.awaitCondition(web, firewallSynced, "FirewallFailed")
			w.requireRestricted(web)
			lift()
			w.awaitReady(web)
			assert.NotContains(t, slices.Concat(w.awsSettings(web).Admits, w.nodeRules()), "icmp/3-4 from "+someonesRange)
			w.requireRestricted(web)
			w.remove(web)
		})
	}

	w.subtest("trouble elsewhere does not keep a load balancer open", func(_ *testing.T, w *world) {
		web, frozen := w.serve("web"), w.serve("frozen")
		w.reconcile(frozen, awsSet("healthcheck-interval", "soon"))
		w.requireRestricted(w.change(web, withSourceRanges(someonesRange)))
		w.awaitTraffic(frozen, 80, "node-1", "node-2")

		w.change(web, withSourceRanges())
		w.reconcile(web, withSourceRanges(someonesRange), awsSet("attributes", "no.such.attribute=1"))
		w.awsAwaitFailure(web, "no.such.attribute")
		w.awaitCondition(web, firewallSynced, "Synced")
		w.requireRestricted(web)
		w.remove(web, frozen)
	})

	w.subtest("a person's open rule that defeats the ranges is named", func(_ *testing.T, w *world) {
		web := w.serve("web", kinds["ungrouped"], withSourceRanges(someonesRange))
		open := awsTCP(nodePortOf[int32](web, 80), "0.0.0.0/0", "debugging")
		persons = append(persons, open)
		w.awsAllow(w.awsNodeGroup(), open)
		w.restart()
		w.awsAwaitFailure(web, "the source ranges do not hold")
		w.remove(web)
	})

	var want []string
	for _, rule := range persons {
		want = append(want, rule.String())
	}
	assert.ElementsMatch(t, want, w.leftovers(), "a person's rules stay, and nothing else")
}

func TestAWSSecurityGroupOutageAcrossARestart(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	services := []*v1.Service{w.serve("grouped"), w.serve("ungrouped", awsSet("disable-nlb-sg", "true"))}
	rules := w.nodeRules()

	lift := w.inject(tap.Fault{Match: func(call tap.Call) bool { return strings.Contains(call.Op, "SecurityGroup") }, Refuse: outage})
	w.restart()
	w.addNode("node-3")
	w.deleteNode("node-1")
	for _, service := range services {
		w.awaitTraffic(service, 80, "node-2", "node-3")
		w.awaitCondition(service, firewallSynced, "FirewallFailed")
		w.awaitCondition(service, targetsSynced, "Synced")
	}

	lift()
	for _, service := range services {
		w.awaitReady(service)
	}
	assert.Equal(t, rules, w.nodeRules())
}

func TestAWSNodeSecurityGroupIsReplacedAndDeleted(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	web := w.serve("web")
	old, replacement := w.awsNodeGroup(), w.awsAddGroup("nodes.replacement", localaws.Tags{sandbox.ClusterTagKey(w.ID): "owned"})
	for _, reservation := range awsCall(w, w.awsEC2().DescribeInstances, ec2.DescribeInstancesInput{}).Reservations {
		for _, instance := range reservation.Instances {
			awsCall(w, w.awsEC2().ModifyNetworkInterfaceAttribute,
				ec2.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: instance.NetworkInterfaces[0].NetworkInterfaceId, Groups: []string{replacement}})
		}
	}
	awsCall(w, w.awsEC2().DeleteSecurityGroup, ec2.DeleteSecurityGroupInput{GroupId: &old})

	w.update(web, withPort(53, v1.ProtocolUDP))
	w.awaitWarning(web, "FirewallFailed", old+" does not exist")
	w.awaitReady(web)
	w.awaitTraffic(web, 80, "node-1", "node-2")

	// A node whose group is unclear is registered all the same.
	w.awsAddNode("unclear", localaws.InstanceSpec{SecurityGroups: []string{w.awsAddGroup("nodes.a", nil), w.awsAddGroup("nodes.b", nil)}})
	w.awaitTargets(web, "node-1", "node-2", "unclear")
	w.awaitWarning(web, "FirewallFailed", "node unclear", sandbox.ClusterTagKey(w.ID))
	w.remove(web)
	w.requireNothingLeft()
}
