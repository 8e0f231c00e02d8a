package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

var awsIPv6Client = netip.MustParseAddr("2001:db8:ffff::7")

func TestAWSEdits(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)

	w.subtest("TLS comes to a live port and goes", func(t *testing.T, w *world) {
		web := w.serve("tls")
		first, second := w.awsAPI().AddCertificate(), w.awsAPI().AddCertificate()
		calls := w.callsDuring(func() {
			for _, certificates := range [][]string{{first}, {first, second}, {first}} {
				w.change(web, awsSet("ssl-cert", strings.Join(certificates, ",")))
				want := w.awsDefaults(web)
				want.Ports[80].endTLS(certificates...)
				assert.Equal(t, want.sorted(), w.awsSettings(web))
			}
			w.change(web, awsUnset("ssl-cert"))
		})
		assert.Equal(t, []string{"ModifyListener", "AddListenerCertificates", "RemoveListenerCertificates", "ModifyListener"}, calls.Writes().Ops())
		assert.Equal(t, w.awsDefaults(web).sorted(), w.awsSettings(web))
		w.awaitTraffic(web, 80, "node-1", "node-2")
	})

	w.subtest("a node port changes", func(t *testing.T, w *world) {
		web := w.serve("moved", onPorts(80, 443))
		old, listener := w.awsTargetGroup(web, 80), *w.awsListener(w.idOf(web), 80).ListenerArn
		writes := w.callsDuring(func() {
			w.change(web, func(s *v1.Service) { s.Spec.Ports[0].NodePort = awsFreeNodePort() })
		}).Writes()
		require.Equal(t, []string{"CreateTargetGroup", "RegisterTargets", "ModifyListener", "DeleteTargetGroup"}, writes.Ops())
		assert.Equal(t, []string{w.awsTargetGroup(web, 80), listener, old}, []string{writes[1].Resource, writes[2].Resource, writes[3].Resource})
		w.awaitTraffic(web, 80, "node-1", "node-2")
	})

	w.subtest("an old node port closes only after its listener has moved", func(t *testing.T, w *world) {
		web := w.serve("ungrouped", awsSet("disable-nlb-sg", "true"))
		old := fmt.Sprint("/", nodePortOf[int32](web, 80), " ")
		require.Contains(t, strings.Join(w.nodeRules(), "\n"), old)
		w.awaitTraffic(web, 80, "node-1", "node-2")
		writes := w.callsDuring(func() {
			w.change(web, func(s *v1.Service) { s.Spec.Ports[0].NodePort = awsFreeNodePort() })
		}).Writes()
		assert.Equal(t, []string{
			"CreateTargetGroup", "RegisterTargets", "AuthorizeSecurityGroupIngress", "ModifyListener", "DeleteTargetGroup", "RevokeSecurityGroupIngress",
		}, writes.Ops())
		assert.NotContains(t, strings.Join(w.nodeRules(), "\n"), old)
	})

	w.subtest("a listener waits for its new targets", func(t *testing.T, w *world) {
		web := w.serve("waiting")
		old := w.awsTargetGroup(web, 80)
		lift := w.inject(tap.Fault{Match: w.words.Register, Refuse: outage})
		w.reconcile(web, awsSet("ssl-cert", w.awsAPI().AddCertificate(), "backend-protocol", "ssl"))
		w.awaitCondition(web, targetsSynced, "TargetsFailed")
		assert.Equal(t, old, w.awsTargetGroup(web, 80))
		w.awaitTraffic(web, 80, "node-1", "node-2")
		lift()
		assert.Equal(t, "TLS", w.awsSettings(w.awaitReady(web)).Ports[80].Backend)
	})

	w.subtest("UDP joins TCP on one port", func(t *testing.T, w *world) {
		dns := w.serve("dns")
		w.change(dns, withPort(80, v1.ProtocolUDP), func(s *v1.Service) { s.Spec.Ports[1].NodePort = s.Spec.Ports[0].NodePort })
		settings := w.awsSettings(dns)
		assert.Equal(t, "TCP_UDP", settings.Ports[80].Protocol)
		assert.Subset(t, settings.Admits, []string{"tcp/80 from 0.0.0.0/0", "udp/80 from 0.0.0.0/0"})
		w.awaitTraffic(dns, 80, "node-1", "node-2")
		w.requireSettled(dns)
	})

	w.subtest("settings change in place and go back", func(t *testing.T, w *world) {
		web := w.serve("settings")
		group := w.awsTargetGroup(web, 80)
		pairs := []string{"healthcheck-unhealthy-threshold", "5", "healthcheck-interval", "15", "cross-zone-load-balancing-enabled", "true",
			"proxy-protocol", "*", "access-log-enabled", "true", "access-log-s3-bucket-name", "logs"}
		w.change(web, awsSet(pairs...))
		want := w.awsDefaults(web)
		want.CrossZone, want.AccessLog = true, "logs/"
		want.Ports[80].Check.Unhealthy, want.Ports[80].Check.Interval, want.Ports[80].Proxy = 5, 15, true
		assert.Equal(t, want.sorted(), w.awsSettings(web))

		w.change(web, awsUnset(pairs...))
		assert.Equal(t, w.awsDefaults(web).sorted(), w.awsSettings(web))
		assert.Equal(t, group, w.awsTargetGroup(web, 80))
	})

	w.subtest("dual-stack comes and goes", func(t *testing.T, w *world) {
		web := w.serve("dual")
		w.change(web, awsSet("ip-address-type", "dualstack"))
		_, err := w.fetch(web, awsIPv6Client, 80)
		require.NoError(t, err)

		w.change(web, awsSet("enable-prefix-for-ipv6-source-nat", "on"))
		assert.True(t, w.awsSettings(web).SourceNAT)
		w.requireSettled(web)

		w.update(web, withPort(53, v1.ProtocolUDP))
		w.awsAwaitFailure(web, "cannot use the IPv4 target group")
		w.awaitTraffic(web, 80, "node-1", "node-2")

		web = w.change(web, awsUnset("ip-address-type", "enable-prefix-for-ipv6-source-nat"))
		assert.Equal(t, w.awsDefaults(web).sorted(), w.awsSettings(web))
	})

	w.subtest("the user's groups replace ours, and give way again", func(t *testing.T, w *world) {
		web := w.serve("regrouped")
		own := w.awsAddGroup("own", nil)
		w.awsAllow(own, awsTCP(80, someonesRange, "office"))
		before := len(w.leftovers())

		w.inject(tap.Fault{Match: tap.Op("DeleteSecurityGroup"), Times: 1, Refuse: &tap.Refusal{Code: "DependencyViolation"}})
		w.change(web, awsSet("security-groups", own))
		w.requireRestricted(web)
		assert.Len(t, w.leftovers(), before-1, "the Service's own group goes")

		requireUnbroken := w.probeAfterEachWrite(web, 80)
		w.change(web, awsUnset("security-groups"))
		requireUnbroken()
		assert.Equal(t, w.awsDefaults(web).sorted(), w.awsSettings(web))
		assert.Equal(t, []string{"tcp/80 from " + someonesRange}, sandbox.InboundRules(w.awsGroup(own)))
	})

	w.subtest("PROXY protocol meets kube-proxy's check", func(_ *testing.T, w *world) {
		web := w.serve("proxied", withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal), awsSet("proxy-protocol", "*"))
		w.awsAwaitHealth(web, "unhealthy")
		w.awaitWarning(web, "Caveat", "PROXY", awsKey("healthcheck-protocol")+": TCP", awsKey("healthcheck-port")+": traffic-port")
		w.change(web, awsSet("healthcheck-protocol", "TCP", "healthcheck-port", "traffic-port"))
		w.awsAwaitHealth(web, "healthy")
	})

	w.subtest("edits that need a replacement are refused while targets follow", func(t *testing.T, w *world) {
		scheme, groups, renumbered := w.serve("scheme"), w.serve("groups"), w.serve("renumbered")
		calls := w.callsDuring(func() {
			w.update(scheme, awsSet("scheme", "internal"))
			w.update(groups, awsSet("disable-nlb-sg", "true"))
			w.update(renumbered, awsSet("internal", "true"), func(s *v1.Service) { s.Spec.Ports[0].Port = 8080 })
			for _, service := range []*v1.Service{scheme, groups, renumbered} {
				w.awaitWarning(service, "ReplacementRefused", "new address")
			}
		})
		assert.Empty(t, calls.Writes())
		w.addNode("node-3")
		for _, service := range []*v1.Service{scheme, groups, renumbered} {
			w.awaitTraffic(service, 80, "node-1", "node-2", "node-3")
		}
		assert.Equal(t, addressOf(scheme), addressOf(w.change(scheme, awsUnset("scheme"))))
	})
}
