package digitalocean

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
)

func TestDigitalOceanEdits(t *testing.T) {
	w := harness.DOWorld(t)
	w.DOAPI().AddBYOIP("127.30.0.8")
	w.Start(harness.NoDriftChecks)
	web := w.Serve("web", harness.DORegional)
	plain := w.DOPlainSettings(web)

	w.Subtest("settings come and go in place", func(t *testing.T, w *harness.World) {
		values := harness.DOValues{
			"protocol": "http", "enable-proxy-protocol": "true", "enable-backend-keepalive": "true",
			"disable-lets-encrypt-dns-records": "true", "http-idle-timeout-seconds": "90", "allow-rules": "ip:198.51.100.7", "deny-rules": "ip:203.0.113.9",
			"sticky-sessions-type": "cookies", "sticky-sessions-cookie-name": "a", "sticky-sessions-cookie-ttl": "5", "override-health-check": "",
		}
		for _, change := range []harness.Edit{values.Edit, func(s *v1.Service) {
			for name := range values {
				harness.DOUnset(name)(s)
			}
		}} {
			writes := doLoadBalancerWrites(w.CallsDuring(func() { w.Change(web, change) }))
			assert.Equal(t, []string{"PUT /v2/load_balancers/{id}"}, writes.Ops())
		}
		doAssertSettings(w, plain, web)
	})

	w.Subtest("a node port changes, and the other port never notices", func(t *testing.T, w *harness.World) {
		moved := w.Serve("moved", harness.DORegional, harness.OnPorts(80, 443))
		w.AwaitTraffic(moved, 443, "node-1", "node-2")
		old := fmt.Sprint("tcp/", harness.NodePortOf(moved, 80), " from ", w.IDOf(moved))
		require.Contains(t, w.NodeRules(), old)

		requireUnbroken := w.ProbeAfterEachWrite(moved, 443)
		calls := w.CallsDuring(func() {
			moved = w.Change(moved, func(s *v1.Service) { s.Spec.Ports[0].NodePort = harness.AWSFreeNodePort() })
		})
		requireUnbroken()
		assert.Equal(t, []string{"PUT /v2/load_balancers/{id}"}, doLoadBalancerWrites(calls).Ops())
		w.AwaitTraffic(moved, 80, "node-1", "node-2")
		assert.NotContains(t, w.NodeRules(), old)
	})

	w.Subtest("name and size outlast their annotations", func(t *testing.T, w *harness.World) {
		w.Change(web, harness.DOSet("name", "renamed"), harness.DOSet("size-slug", "lb-medium"))
		assert.Equal(t, harness.AddressOf(web), harness.AddressOf(w.Change(web, harness.DOUnset("name"), harness.DOUnset("size-slug"))))
		plain.Name, plain.SizeUnit = "renamed", 3
		doAssertSettings(w, plain, web)
	})

	for name, value := range (harness.DOValues{
		"type": "REGIONAL_NETWORK", "network": "INTERNAL", "network-stack": "IPV4", "ip": "127.30.0.8", "subnet-uuid": "00000000-0000-4000-8000-0000000000b7",
	}) {
		w.Subtest(name+" needs a replacement", func(t *testing.T, w *harness.World) {
			calls := w.CallsDuring(func() {
				assert.Equal(t, harness.AddressOf(web), harness.AddressOf(w.Reconcile(web, harness.DOSet(name, value))))
				w.AwaitWarning(web, "ReplacementRefused", harness.DOKey(name)+" is "+value)
				w.Change(web, harness.DOUnset(name), harness.DORegional)
			})
			assert.Empty(t, calls.Writes())
		})
	}

	w.Subtest("targets follow the nodes while an edit is refused", func(_ *testing.T, w *harness.World) {
		w.Reconcile(web, harness.DOSet("type", "REGIONAL_NETWORK"))
		w.JoinNode("node-3")
		w.AwaitTraffic(web, 80, "node-1", "node-2", "node-3")
	})
}

func TestDigitalOceanCertificates(t *testing.T) {
	w := harness.DOWorld(t)
	w.Start(harness.NoDriftChecks)
	inUse := func(w *harness.World, service *v1.Service) string {
		return doState(w, service).ForwardingRules[0].CertificateID
	}
	bought := w.DOAPI().AddCertificate("bought", "custom")

	w.Subtest("TLS is added to a live port and removed", func(t *testing.T, w *harness.World) {
		web := w.Serve("live", harness.DORegional, harness.OnPorts(443))
		w.Change(web, harness.DOSet("certificate-id", bought))
		assert.Equal(t, harness.DORule(web, "https", 443, "http", bought), doState(w, web).ForwardingRules[0])
		assert.Equal(t, harness.AddressOf(web), harness.AddressOf(w.Change(web, harness.DOUnset("certificate-id"))))
		doAssertSettings(w, w.DOPlainSettings(web), web)
	})

	for _, key := range []string{"certificate-id", "certificate-name"} {
		w.Subtest("a renewal stays and a switch applies, by "+key, func(t *testing.T, w *harness.World) {
			first, other := w.DOAPI().AddCertificate(key, "lets_encrypt"), w.DOAPI().AddCertificate("other-"+key, "lets_encrypt")
			value, otherValue := first, other
			if key == "certificate-name" {
				value, otherValue = key, "other-"+key
			}
			web := w.Serve(key, harness.DORegional, harness.OnPorts(443), harness.DOSet(key, value))

			renewed := w.DOAPI().RenewCertificate(first)
			w.RequireSettled(web)
			edited := w.Change(web, harness.WithPort(80, v1.ProtocolTCP))
			assert.Equal(t, renewed, inUse(w, web))
			assert.Equal(t, web.Annotations[harness.DOKey("certificate-id")], edited.Annotations[harness.DOKey("certificate-id")])

			w.Change(web, harness.DOSet(key, otherValue))
			assert.Equal(t, other, inUse(w, web))
		})
	}

	w.Subtest("a missing certificate holds up only the settings", func(t *testing.T, w *harness.World) {
		web := w.Serve("missing", harness.DORegional, harness.OnPorts(443), harness.DOSet("certificate-name", "bought"))
		w.Update(web, harness.DOSet("certificate-name", "not-yet"))
		w.AwaitWarning(web, "LoadBalancerFailed", `no certificate is named "not-yet"`)
		w.JoinNode("node-3")
		w.AwaitTargets(web, "node-1", "node-2", "node-3")
		assert.Equal(t, bought, inUse(w, web))

		issued := w.DOAPI().AddCertificate("not-yet", "custom")
		assert.Equal(t, issued, inUse(w, w.AwaitReady(web)))
	})
}
