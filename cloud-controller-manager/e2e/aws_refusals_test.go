package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

func TestAWSRefusalHarmsNothingInService(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)

	w.subtest("a certificate that does not exist", func(t *testing.T, w *world) {
		const unknown = "arn:aws:acm:us-east-1:123456789012:certificate/unknown"
		web := w.serve("secure", onPorts(80, 443), awsSet("ssl-cert", w.awsAPI().AddCertificate(), "ssl-ports", "443"))
		good := w.awsListener(w.idOf(web), 443)

		w.reconcile(web, awsSet("ssl-cert", unknown))
		w.awaitWarning(web, "LoadBalancerFailed", "CertificateNotFound", unknown, "port 443")
		w.addNode("node-3")
		w.awaitTraffic(web, 80, "node-1", "node-2", "node-3")
		assert.Len(t, w.awsHealth(w.awsTargetGroup(web, 443)), 3)
		w.deleteNode("node-3")
		w.awaitTargets(web, "node-1", "node-2")
		w.awsAwaitHealth(web, "healthy")

		assert.Equal(t, good, w.awsListener(w.idOf(web), 443))
		assert.Len(t, w.warnings(web), 1)
		w.remove(web)
	})

	w.subtest("the rule quota of the nodes' group", func(t *testing.T, w *world) {
		const quota = 6
		ungrouped := awsSet("disable-nlb-sg", "true")
		grouped, plain := w.serve("grouped"), w.serve("plain", ungrouped)
		rules := w.nodeRules()
		w.awsQuotas(localaws.Quotas{RulesPerGroup: quota})
		defer w.awsQuotas(localaws.Quotas{})
		var ranges []string
		for i := range quota {
			ranges = append(ranges, fmt.Sprintf("192.0.2.%d/32", i))
		}

		groupedUnbroken, plainUnbroken := w.probeAfterEachWrite(grouped, 80), w.probeAfterEachWrite(plain, 80)
		greedy := w.create("greedy", ungrouped, withSourceRanges(ranges...))
		w.awsAwaitFailure(greedy, "RulesPerSecurityGroupLimitExceeded")
		assert.Subset(t, w.nodeRules(), rules)
		w.change(grouped, withPort(443, v1.ProtocolTCP))
		w.awaitTraffic(grouped, 443, "node-1", "node-2")
		w.change(plain)
		w.remove(greedy)
		groupedUnbroken()
		plainUnbroken()

		assert.ElementsMatch(t, rules, w.nodeRules())
		assert.Empty(t, slices.Concat(w.warnings(grouped), w.warnings(plain)))
		w.remove(grouped, plain)
	})

	w.subtest("a role without ec2:DeleteTags", func(t *testing.T, w *world) {
		w.awsAPI().Configure(func(o *localaws.Options) {
			require.Contains(t, o.AllowedActions, "ec2:DeleteTags")
			o.AllowedActions = slices.DeleteFunc(slices.Clone(o.AllowedActions), func(action string) bool { return action == "ec2:DeleteTags" })
		})
		web := w.serve("tagged", awsListTags("team=shop,stage=beta"))
		w.reconcile(web, awsListTags("team=shop"))
		w.awaitWarning(web, "FirewallFailed", "ec2:DeleteTags")
		w.addNode("node-4")
		w.awaitTraffic(web, 80, "node-1", "node-2", "node-4")
		w.remove(web)
	})
	w.requireNothingLeft()
}
