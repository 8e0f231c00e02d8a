package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// doBehaviours are the cases of the keys that are not a load balancer's settings.
var doBehaviours = map[string]func(*testing.T, *world){
	doIDKey: func(t *testing.T, w *world) {
		existing := w.foreignLoadBalancer("terraform")
		web := w.serve("adopter", annotated(doIDKey, " "+strings.ToUpper(existing.ID)+"\n"))
		assert.Equal(t, existing.Address, addressOf(web))
		assert.Equal(t, []int{80}, w.loadBalancer(existing.ID).Ports)
		w.requireSettled(web)
	},
	doDisownKey: func(t *testing.T, w *world) {
		web := w.serve("disowner")
		before, rules := w.doState(web), w.nodeRules()
		calls := w.callsDuring(func() {
			web = w.reconcile(web, annotated(doDisownKey, " True "), onPorts(8080))
			w.awaitCondition(web, loadBalancerReady, "Disowned")
			assert.Equal(t, before.IP, addressOf(web))
			assert.Equal(t, rules, w.nodeRules())
			w.remove(web)
		})
		assert.Empty(t, doLoadBalancerWrites(calls))
	},
	targetByKey: testTargetByTag,
	doFirewallKey: func(_ *testing.T, w *world) {
		web := w.create("node-port", ofType(v1.ServiceTypeNodePort))
		await := func(open bool) {
			w.await("the node port follows the annotation", func() error {
				return same(open, w.doAdmits(nodePortOf(web, 80), stranger))
			})
		}
		await(true)
		w.update(web, annotated(doFirewallKey, "False\n"))
		await(false)
		w.update(web, annotated(doFirewallKey, "malformed"))
		await(true)
	},
}

// doAsTyped rewrites a clean value the way that people and templates do.
func doAsTyped(name, value string) string {
	if !slices.Contains([]string{"name", "certificate-name", "healthcheck-path", "sticky-sessions-cookie-name"}, name) {
		if upper := strings.ToUpper(value); upper != value {
			value = upper
		} else {
			value = strings.ToLower(value)
		}
	}
	if strings.HasSuffix(name, "-ports") || strings.HasSuffix(name, "-rules") {
		value = strings.ReplaceAll(value, ",", " ,\n") + ","
	}
	return " " + value + " \n"
}

func TestDigitalOceanAnnotations(t *testing.T) {
	w := doWorld(t)
	cases := w.doCases()
	for _, key := range digitalocean.Annotations.Names() {
		covered := slices.ContainsFunc(cases, func(c doCase) bool { _, ok := c.service().Annotations[key]; return ok })
		assert.True(t, covered || doBehaviours[key] != nil, "%s has no case", key)
	}

	w.start(noDriftChecks)
	services := make([]*v1.Service, len(cases))
	for i, c := range cases {
		services[i] = w.submit(c.service())
	}
	for i, c := range cases {
		w.subtest(c.name, func(t *testing.T, w *world) {
			service := w.awaitReady(services[i])
			w.doAssertSettings(w.doWanted(c, services[i]), service)
			assert.Equal(t, []string{"k8s:blue"}, w.doState(service).Tags)
			if c.annotations["hostname"] != "" {
				assert.Equal(t, []v1.LoadBalancerIngress{{Hostname: "shop.example.com"}}, service.Status.LoadBalancer.Ingress)
			}
			if c.warns != "" {
				w.awaitWarning(service, c.warns)
			}
		})
	}

	for name, show := range map[string]bool{"settled with sparse replies": false, "settled with full replies": true} {
		w.subtest(name, func(t *testing.T, w *world) {
			w.doShowEverything(show)
			assert.Empty(t, w.callsDuring(func() { w.reconcileAll(services) }).Writes())
		})
	}
	w.subtest("values as typed mean the same", func(t *testing.T, w *world) {
		calls := w.callsDuring(func() {
			for i, c := range cases {
				w.update(services[i], func(s *v1.Service) {
					for name, value := range c.annotations {
						doSet(name, doAsTyped(name, value))(s)
					}
				})
			}
			w.reconcileAll(services)
		})
		assert.Empty(t, calls.Writes())
	})
	w.subtest("no other warnings", func(t *testing.T, w *world) {
		for i, c := range cases {
			for _, warning := range w.warnings(services[i]) {
				assert.True(t, strings.HasPrefix(warning, c.warns+": "), "%s: %s", c.name, warning)
			}
		}
	})
	for _, key := range slices.Sorted(maps.Keys(doBehaviours)) {
		w.subtest(key, doBehaviours[key])
	}
}

func TestDigitalOceanUntidyManifests(t *testing.T) {
	w := doWorld(t)
	w.start(noDriftChecks)

	// This comes first: any other Service could be polling its load balancer.
	w.subtest("bad values come together and cost no call", func(t *testing.T, w *world) {
		var web *v1.Service
		calls := w.callsDuring(func() {
			web = w.create("bad", doRegional, onPorts(80, 50054), doValues{
				"network": "private", "http-idle-timeout-seconds": "5", "allow-rules": "cidr:10.0.0.0/33", "http-ports": "80;81",
			}.edit)
			w.awaitWarning(web, "InvalidConfiguration",
				doKey("network"), `"private"`, "EXTERNAL or INTERNAL", "from 30 to 600", `"cidr:10.0.0.0/33"`, `"80;81"`, "reserves ports")
		})
		assert.Empty(t, calls.Where(tap.OpContains("/v2/load_balancers")))
		w.remove(web)
	})

	w.subtest("values as typed create the same", func(t *testing.T, w *world) {
		web := w.serve("typed", onPorts(80, 8080), doValues{
			"type": "regional\n", "network": " Internal", "http-ports": "80, 8080,", "enable-backend-keepalive": " True ",
		}.edit)
		state := w.doState(web)
		assert.Equal(t, []string{"REGIONAL", "INTERNAL"}, []string{state.Type, state.Network})
		assert.Equal(t, doRule(web, "http", 8080, "http", ""), state.ForwardingRules[1])
		assert.True(t, state.EnableBackendKeepalive)
		assert.Equal(t, "regional\n", web.Annotations[doKey("type")])
		assert.Empty(t, w.warnings(web))
	})

	w.subtest("a misspelt key gets the right one", func(_ *testing.T, w *world) {
		web := w.serve("misspelt", doSet("size-units", "2"), annotated("service.beta.kubernetes.io/do-loadbalancer-disown", "true"))
		w.awaitWarning(web, "UnknownAnnotation", doKey("size-units"), "nearest is "+doKey("size-unit"))
		w.awaitWarning(web, "UnknownAnnotation", "nearest is "+doDisownKey)
	})

	w.subtest("a bad value leaves a live load balancer as it is", func(t *testing.T, w *world) {
		web := w.serve("live", withSourceRanges(someonesRange))
		before := w.doState(web)
		w.reconcile(web, withSourceRanges(), doSet("allow-rules", "198.51.100.0/24"))
		w.awaitWarning(web, "InvalidConfiguration", "cidr:RANGE")
		assert.Equal(t, before, w.doState(web))
	})

	w.subtest("TLS options on REGIONAL_NETWORK warn by name", func(_ *testing.T, w *world) {
		values := doValues{"protocol": "https", "http2-ports": "80", "http3-port": "80", "certificate-name": "none", "tls-passthrough": "true"}
		web := w.serve("unread", values.edit)
		for name := range values {
			w.awaitWarning(web, "AnnotationIgnored", doKey(name), "REGIONAL_NETWORK")
		}
	})

	w.subtest("an adopted REGIONAL is checked as one, whatever the default", func(_ *testing.T, w *world) {
		web := w.serve("untyped", annotated(doIDKey, w.foreignLoadBalancer("untyped").ID), doSet("http-ports", "81"))
		w.awaitWarning(web, "AnnotationIgnored", "port 81")
		w.update(web, doSet("tls-ports", "80"))
		w.awaitWarning(web, "InvalidConfiguration", "needs either a certificate")
	})
}

func TestDigitalOceanRejectedRanges(t *testing.T) {
	const rejected = "192.0.2.128/25"
	w := doWorld(t)
	w.doAPI().RejectRange(rejected)
	w.start(noDriftChecks)
	requireShutOut := func(w *world, service *v1.Service) {
		w.awaitWarning(service, "InvalidConfiguration", "rejects source cidr:"+rejected)
		_, err := w.fetch(w.get(service), stranger, 80)
		require.Error(w.t, err)
	}

	w.subtest("the other ranges are served", func(t *testing.T, w *world) {
		web := w.create("partly", withSourceRanges(rejected, someonesRange))
		w.awaitCondition(web, loadBalancerReady, "InvalidConfiguration")
		w.awaitTraffic(web, 80, "node-1", "node-2")
		requireShutOut(w, web)
		assert.Equal(t, []string{"cidr:" + someonesRange}, w.doState(web).Firewall.Allow)
	})
	w.subtest("an open load balancer closes", func(_ *testing.T, w *world) {
		web := w.serve("was-open", doRegional)
		requireShutOut(w, w.reconcile(web, withSourceRanges(rejected)))
		w.awaitTraffic(w.change(web, withSourceRanges(someonesRange)), 80, "node-1", "node-2")
	})
	w.subtest("the update that closes it is retried", func(_ *testing.T, w *world) {
		web := w.serve("retried", doRegional)
		w.inject(tap.Fault{Times: 1, Refuse: outage, Match: func(call tap.Call) bool {
			return call.Write && call.Op == "PUT /v2/load_balancers/{id}" && !strings.Contains(call.Body, rejected)
		}})
		w.update(web, withSourceRanges(rejected, someonesRange))
		w.await("only the other range is allowed", func() error { return same([]string{"cidr:" + someonesRange}, w.doState(web).Firewall.Allow) })
		w.awaitWarning(web, "LoadBalancerFailed", outage.Message, rejected)
		requireShutOut(w, web)
	})
	for name, restriction := range map[string]edit{"allow": withSourceRanges(rejected), "deny": doSet("deny-rules", "cidr:"+rejected)} {
		w.subtest("nothing is created without its "+name+" list", func(t *testing.T, w *world) {
			before := len(w.loadBalancers())
			w.awaitWarning(w.create(name, restriction), "InvalidConfiguration", rejected)
			assert.Len(t, w.loadBalancers(), before)
		})
	}
}

// testTargetByTag leaves the nodes as they are, for the world that it shares.
func testTargetByTag(t *testing.T, w *world) {
	web := w.serve("tagged", onPorts(8443), annotated(targetByKey, " Tag\n"))
	assert.Equal(t, "fairlead:blue:public", w.doState(web).Tag)
	w.awaitTraffic(web, 8443, "node-1", "node-2")
	w.requireSettled(web)
}
