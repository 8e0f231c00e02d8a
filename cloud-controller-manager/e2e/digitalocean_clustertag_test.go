package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestDigitalOceanClusterTagOutlastsAFailureOrACrash(t *testing.T) {
	blue := doWorld(t)
	green := blue.neighbour()
	tagging, untagging := tap.Op("POST /v2/tags/{name}/resources"), tap.Op("DELETE /v2/tags/{name}/resources")
	blue.start(noDriftChecks)
	old := blue.serve("web", doRegional)
	blue.controller.Kill()
	kube := green.tapKubernetes()
	green.start(noDriftChecks)

	green.subtest("both calls of a move fail once", func(t *testing.T, w *world) {
		w.inject(tap.Fault{Match: tagging, Times: 1, Refuse: outage})
		w.inject(tap.Fault{Match: untagging, Times: 1, Refuse: outage})
		moved := w.serve("web", doRegional, annotated(doIDKey, blue.idOf(old)), annotated(takeOverKey, "blue"))
		assert.Equal(t, []string{"k8s:green"}, w.doState(moved).Tags)
		assert.Empty(t, w.callsDuring(func() {
			green.restart()
			w.change(moved)
		}).Writes())
	})

	green.subtest("a crash right after the claim", func(t *testing.T, w *world) {
		id, controller := w.foreignLoadBalancer("terraform").ID, w.controller
		kube.Observe(func(call tap.Call) {
			if call.Op == "POST leases" {
				controller.Kill()
			}
		})
		adopter := w.create("adopter", annotated(doIDKey, id))
		w.awaitExit(controller)
		green.start()
		assert.Equal(t, []string{"k8s:green"}, w.doState(w.awaitReady(adopter)).Tags)
	})

	green.subtest("a failure elsewhere does not repeat it", func(t *testing.T, w *world) {
		w.inject(tap.Fault{Match: w.words.Firewall, Refuse: denial})
		adopter := w.create("unfirewalled", annotated(doIDKey, w.foreignLoadBalancer("unfirewalled").ID))
		w.awaitCondition(adopter, firewallSynced, "FirewallFailed")
		assert.Equal(t, []string{"k8s:green"}, w.doState(adopter).Tags)
		assert.Empty(t, w.callsDuring(func() { w.reconcile(adopter) }).Where(tagging))
	})

	green.subtest("an API that tags no load balancers holds nothing up", func(_ *testing.T, w *world) {
		w.inject(tap.Fault{Match: tagging, Refuse: &tap.Refusal{Status: http.StatusUnprocessableEntity, Message: "unsupported resource type"}})
		w.requireSettled(w.serve("untagged", annotated(doIDKey, w.foreignLoadBalancer("untagged").ID)))
	})
}
