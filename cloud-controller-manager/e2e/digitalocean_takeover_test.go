package e2e

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
)

func TestDigitalOceanTakeoverChangesNoLoadBalancer(t *testing.T) {
	w := doWorld(t)
	var services []*v1.Service
	for _, c := range w.doCases() {
		services = append(services, w.doInherit(c, w.submit(c.service()), doLegacy{}))
	}
	for i, legacy := range []doLegacy{{noID: true}, {noTag: true}, {noID: true, noTag: true}} {
		for _, name := range []string{"", fmt.Sprint("custom-", i)} {
			// These date from when REGIONAL was the only type, so no annotation says so.
			regional := doCase{want: func(r *godo.LoadBalancerRequest, s *v1.Service) {
				r.Name, r.Type, r.ForwardingRules[0] = cmp.Or(name, r.Name), "REGIONAL", doRule(s, "tcp", 80, "tcp", "")
			}}
			service := w.create(fmt.Sprint("old-", len(services)), func(s *v1.Service) {
				if name != "" {
					doSet("name", name)(s)
				}
			})
			services = append(services, w.doInherit(regional, service, legacy))
		}
	}
	before := w.doAPI().LoadBalancers()

	w.start()
	for i, service := range services {
		served := w.awaitReady(service)
		assert.Equal(t, before[i].ID, served.Annotations[doIDKey], service.Name)
		assert.Equal(t, addressOf(service), addressOf(served), service.Name)
	}
	w.doShowEverything(true)
	w.reconcileAll(services)
	assert.Empty(t, doLoadBalancerWrites(w.Cloud.Tap().Calls()))
	assert.Equal(t, before, w.doAPI().LoadBalancers())

	w.remove(services...)
	w.requireNothingLeft()
}

func TestDigitalOceanTakeoverKeepsWhatItDoesNotGovern(t *testing.T) {
	w := doWorld(t)
	tuned := doCase{want: func(r *godo.LoadBalancerRequest, _ *v1.Service) {
		r.ProjectID, r.TLSCipherPolicy, r.SizeUnit = "00000000-0000-4000-8000-0000000000c7", "STRONG", 5
	}}
	web := w.doInherit(tuned, w.create("web", doRegional), doLegacy{})
	// The predecessor acted on this key only when it created a load balancer.
	late := w.doInherit(tuned, w.create("late", doSet("ip", "127.30.0.9")), doLegacy{})
	existing := w.foreignLoadBalancer("terraform")
	pinned := w.doBindAsPredecessor(w.create("pinned", annotated(doIDKey, existing.ID)), existing.ID, doLegacy{})
	w.start()

	web = w.change(w.awaitReady(web), withPort(443, v1.ProtocolTCP))
	w.doAssertSettings(w.doWanted(tuned, web), web)

	assert.Equal(t, addressOf(late), addressOf(w.awaitReady(late)))
	w.awaitWarning(late, "AnnotationIgnored", doKey("ip"))

	w.remove(web, late, w.awaitReady(pinned))
	w.awaitEvent(pinned, "LoadBalancerReleased", existing.ID)
	require.Len(t, w.loadBalancers(), 1)
	assert.Equal(t, existing.ID, w.loadBalancers()[0].ID)
}

func TestDigitalOceanMoveBetweenClusters(t *testing.T) {
	blue := doWorld(t)
	green := blue.neighbour()
	blue.start()
	green.start()

	for name, show := range map[string]bool{"tags-hidden": false, "tags-shown": true} {
		blue.doShowEverything(show)
		old := blue.serve(name, doRegional)
		id := blue.idOf(old)
		blue.reconcile(old, annotated(doDisownKey, "true"))

		moved := green.create(name, doRegional, annotated(doIDKey, id))
		green.awaitWarning(moved, "OwnershipConflict", `take-over-from: "blue"`)
		blue.awaitTraffic(old, 80, "node-1", "node-2")

		moved = green.change(moved, annotated("fairlead.dev/take-over-from", "blue"))
		assert.Equal(t, addressOf(old), addressOf(moved))
		green.awaitTraffic(moved, 80, "green-1", "green-2")
		assert.Equal(t, []string{"k8s:green"}, green.doState(moved).Tags)

		assert.Empty(t, doLoadBalancerWrites(blue.callsDuring(func() {
			blue.remove(old)
			green.change(moved, unannotated("fairlead.dev/take-over-from"))
		})))
		green.awaitTraffic(moved, 80, "green-1", "green-2")
		green.remove(green.change(moved, annotated("fairlead.dev/deletion-policy", "Delete")))
		green.await("nothing is left", func() error {
			left, err := green.Cloud.Leftovers(green.ctx)
			return cmp.Or(err, same(nil, left))
		})
	}
}
