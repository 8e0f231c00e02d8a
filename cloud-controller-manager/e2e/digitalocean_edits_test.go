package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
)

func TestDigitalOceanEdits(t *testing.T) {
	w := doWorld(t)
	w.doAPI().AddBYOIP("127.30.0.8")
	w.start(noDriftChecks)
	web := w.serve("web", doRegional)
	plain := w.doPlainSettings(web)

	w.subtest("settings come and go in place", func(t *testing.T, w *world) {
		values := doValues{
			"protocol": "http", "redirect-http-to-https": "true", "enable-proxy-protocol": "true", "enable-backend-keepalive": "true",
			"disable-lets-encrypt-dns-records": "true", "http-idle-timeout-seconds": "90", "allow-rules": "ip:198.51.100.7", "deny-rules": "ip:203.0.113.9",
			"sticky-sessions-type": "cookies", "sticky-sessions-cookie-name": "a", "sticky-sessions-cookie-ttl": "5", "override-health-check": "",
		}
		for _, change := range []edit{values.edit, func(s *v1.Service) {
			for name := range values {
				doUnset(name)(s)
			}
		}} {
			writes := doLoadBalancerWrites(w.callsDuring(func() { w.change(web, change) }))
			assert.Equal(t, []string{"PUT /v2/load_balancers/{id}"}, writes.Ops())
		}
		w.doAssertSettings(plain, web)
	})

	w.subtest("a node port changes, and the other port never notices", func(t *testing.T, w *world) {
		moved := w.serve("moved", doRegional, onPorts(80, 443))
		w.awaitTraffic(moved, 443, "node-1", "node-2")
		old := fmt.Sprint("tcp/", nodePortOf(moved, 80), " from ", w.idOf(moved))
		require.Contains(t, w.nodeRules(), old)

		requireUnbroken := w.probeAfterEachWrite(moved, 443)
		calls := w.callsDuring(func() { moved = w.change(moved, func(s *v1.Service) { s.Spec.Ports[0].NodePort = awsFreeNodePort() }) })
		requireUnbroken()
		assert.Equal(t, []string{"PUT /v2/load_balancers/{id}"}, doLoadBalancerWrites(calls).Ops())
		w.awaitTraffic(moved, 80, "node-1", "node-2")
		assert.NotContains(t, w.nodeRules(), old)
	})

	w.subtest("name and size outlast their annotations", func(t *testing.T, w *world) {
		w.change(web, doSet("name", "renamed"), doSet("size-slug", "lb-medium"))
		assert.Equal(t, addressOf(web), addressOf(w.change(web, doUnset("name"), doUnset("size-slug"))))
		plain.Name, plain.SizeUnit = "renamed", 3
		w.doAssertSettings(plain, web)
	})

	for name, value := range (doValues{
		"type": "REGIONAL_NETWORK", "network": "INTERNAL", "network-stack": "IPV4", "ip": "127.30.0.8", "subnet-uuid": "00000000-0000-4000-8000-0000000000b7",
	}) {
		w.subtest(name+" needs a replacement", func(t *testing.T, w *world) {
			calls := w.callsDuring(func() {
				assert.Equal(t, addressOf(web), addressOf(w.reconcile(web, doSet(name, value))))
				w.awaitWarning(web, "ReplacementRefused", doKey(name)+" is "+value)
				w.change(web, doUnset(name), doRegional)
			})
			assert.Empty(t, calls.Writes())
		})
	}

	w.subtest("targets follow the nodes while an edit is refused", func(_ *testing.T, w *world) {
		w.reconcile(web, doSet("type", "REGIONAL_NETWORK"))
		w.addNode("node-3")
		w.awaitTraffic(web, 80, "node-1", "node-2", "node-3")
	})
}

func TestDigitalOceanCertificates(t *testing.T) {
	w := doWorld(t)
	w.start(noDriftChecks)
	inUse := func(w *world, service *v1.Service) string { return w.doState(service).ForwardingRules[0].CertificateID }
	bought := w.doAPI().AddCertificate("bought", "custom")

	w.subtest("TLS is added to a live port and removed", func(t *testing.T, w *world) {
		web := w.serve("live", doRegional, onPorts(443))
		w.change(web, doSet("certificate-id", bought))
		assert.Equal(t, doRule(web, "https", 443, "http", bought), w.doState(web).ForwardingRules[0])
		assert.Equal(t, addressOf(web), addressOf(w.change(web, doUnset("certificate-id"))))
		w.doAssertSettings(w.doPlainSettings(web), web)
	})

	for _, key := range []string{"certificate-id", "certificate-name"} {
		w.subtest("a renewal stays and a switch applies, by "+key, func(t *testing.T, w *world) {
			first, other := w.doAPI().AddCertificate(key, "lets_encrypt"), w.doAPI().AddCertificate("other-"+key, "lets_encrypt")
			value, otherValue := first, other
			if key == "certificate-name" {
				value, otherValue = key, "other-"+key
			}
			web := w.serve(key, doRegional, onPorts(443), doSet(key, value))

			renewed := w.doAPI().RenewCertificate(first)
			w.requireSettled(web)
			edited := w.change(web, withPort(80, v1.ProtocolTCP))
			assert.Equal(t, renewed, inUse(w, web))
			assert.Equal(t, web.Annotations[doKey("certificate-id")], edited.Annotations[doKey("certificate-id")])

			w.change(web, doSet(key, otherValue))
			assert.Equal(t, other, inUse(w, web))
		})
	}

	w.subtest("a missing certificate holds up only the settings", func(t *testing.T, w *world) {
		web := w.serve("missing", doRegional, onPorts(443), doSet("certificate-name", "bought"))
		w.update(web, doSet("certificate-name", "not-yet"))
		w.awaitWarning(web, "LoadBalancerFailed", `no certificate is named "not-yet"`)
		w.addNode("node-3")
		w.awaitTargets(web, "node-1", "node-2", "node-3")
		assert.Equal(t, bought, inUse(w, web))

		issued := w.doAPI().AddCertificate("not-yet", "custom")
		assert.Equal(t, issued, inUse(w, w.awaitReady(web)))
	})
}
