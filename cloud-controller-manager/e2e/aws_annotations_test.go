package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	provider "github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws"
)

// awsKeysOfPodTargets need pods, and have their cases in TestPodTargets.
var awsKeysOfPodTargets = []string{awsKey("multi-cluster-target-group")}

func TestAWSAnnotations(t *testing.T) {
	w := awsWorld(t)
	cases := w.awsCases()
	for _, key := range provider.Annotations.Names() {
		covered := slices.ContainsFunc(cases, func(c awsCase) bool {
			for name := range c.service().Annotations {
				if name == key || strings.HasPrefix(name, key+".") {
					return true
				}
			}
			return false
		})
		assert.True(t, covered || slices.Contains(awsKeysOfPodTargets, key), "%s has no case", key)
	}

	w.start(noDriftChecks)
	services := make([]*v1.Service, len(cases))
	for i, c := range cases {
		services[i] = w.submit(c.service())
	}
	for i, c := range cases {
		w.subtest(c.name, func(t *testing.T, w *world) {
			service := w.awaitReady(services[i])
			want := w.awsDefaults(service)
			if c.want != nil {
				c.want(&want, service)
			}
			assert.Equal(t, want.sorted(), w.awsSettings(service))
			assert.Subset(t, w.awsAddresses(service), c.addresses)
			for _, key := range c.ignored {
				w.awaitWarning(service, "AnnotationIgnored", key+" has no effect")
			}
			assert.Len(t, w.warnings(service), len(c.ignored))
		})
	}
	w.subtest("another pass writes nothing", func(t *testing.T, w *world) {
		assert.Empty(t, w.callsDuring(func() { w.reconcileAll(services) }).Writes())
	})
	w.subtest("nor does a restart", func(t *testing.T, w *world) {
		assert.Empty(t, w.callsDuring(func() { w.restart(); w.reconcileAll(services) }).Writes())
	})
}

func TestAWSBadManifestsCreateNothing(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	const invalid, failed = "InvalidConfiguration", "LoadBalancerFailed"
	type list = []string
	for name, c := range map[string]struct {
		edit   edit
		reason string
		want   list
	}{
		"two-schemes":     {awsSet("scheme", "internet-facing", "internal", "true"), invalid, list{"contradicts"}},
		"misspelt-scheme": {awsSet("scheme", "interal"), invalid, list{`"interal"`, "internal or internet-facing"}},
		"several":         {awsSet("healthcheck-interval", "1", "type", "alb"), invalid, list{"5 to 300", `"alb"`}},
		"bad-allow-list":  {awsSet("security-group-prefix-lists", "pl-1 pl-2"), invalid, list{`"pl-1 pl-2"`}},
		"private-eip":     {awsSet("type", "external", "eip-allocations", "eipalloc-1,eipalloc-2"), invalid, list{"do not suit an internal"}},
		"reserved-tag":    {awsSet("additional-resource-tags", "fairlead.dev/cluster=green"), invalid, list{"reserved"}},
		"sctp":            {withPort(9, v1.ProtocolSCTP), invalid, list{"not SCTP"}},
		"unknown-subnet":  {awsSet("subnets", "dmz"), failed, list{`"dmz"`}},
		"one-zone-twice":  {awsSet("subnets", "public-us-east-1a,private-us-east-1a"), failed, list{"both in us-east-1a"}},
		"too-few-eips":    {awsSet("eip-allocations", "eipalloc-1"), failed, list{"1 entries for 2 subnets"}},
		"unknown-group":   {awsSet("security-groups", "edge"), failed, list{`"edge"`}},
	} {
		w.subtest(name, func(_ *testing.T, w *world) {
			w.awaitWarning(w.create(name, c.edit), c.reason, c.want...)
		})
	}
	assert.Empty(t, w.Cloud.Tap().Calls().Writes())
}

func TestAWSClassicLoadBalancerIsLeftUntouched(t *testing.T) {
	w := awsWorld(t)
	const hostname = "a1b2-123456789.us-east-1.elb.localhost"
	classic := w.create("classic", withFinalizers(stockFinalizer), awsSet("backend-protocol", "http", "connection-idle-timeout", "60"))
	w.publishAddress(classic, hostname)
	rule := awsRule{"tcp", 0, 65535, w.awsAddGroup("k8s-elb-a1b2", nil), ""}
	w.awsAllow(w.awsNodeGroup(), rule)

	w.start(quickDrift)
	w.awaitWarning(classic, "Unsupported", "Classic", "no longer follows the nodes", "Create a second Service")
	w.addNode("node-3")
	require.Equal(t, hostname, addressOf(w.reconcile(classic)))
	w.remove(classic)

	assert.Empty(t, w.Cloud.Tap().Calls().Writes())
	assert.Equal(t, []string{rule.String()}, w.nodeRules())
}
