package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const anyAge = "--min-age=0"

type orphanList struct {
	Orphans []struct {
		Service       struct{ Name string }
		Resources     []struct{ Kind, ID string }
		Spared, Error string
		Deleted       bool
	}
}

// states has one line for each orphan.
func (l orphanList) states() (states []string) {
	for _, orphan := range l.Orphans {
		state := orphan.Spared + orphan.Error
		if orphan.Deleted {
			state += "deleted"
		}
		states = append(states, strings.TrimSpace(orphan.Service.Name+" "+state))
	}
	return states
}

func (l orphanList) kinds(i int) (kinds []string) {
	for _, resource := range l.Orphans[i].Resources {
		kinds = append(kinds, resource.Kind)
	}
	return kinds
}

func (w *world) orphans(wantCode int, args ...string) (list orphanList) {
	w.t.Helper()
	run := w.fairlead(append([]string{"orphans", "-o=json"}, args...)...)
	require.Equal(w.t, wantCode, run.code, run.stdout+run.stderr)
	require.NoError(w.t, json.Unmarshal([]byte(run.stdout), &list))
	return list
}

func TestOrphansAreOnlyWhatNobodyClaims(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		adoptable := w.foreignLoadBalancer("terraform")
		w.foreignLoadBalancer("someone-elses")
		w.start(noDriftChecks)
		assert.Equal(t, "Cluster \"blue\" has no orphans.\n", w.fairlead("orphans").stdout)
		retain := annotated(policyKey, "Retain")
		made := map[string]*v1.Service{}
		for name, edits := range map[string][]edit{
			"live": nil, "lost": {onPorts(80, 443)}, "by-id": nil, "by-address": nil, "by-name": {annotated(w.words.NameAnnotation, "shop")},
			"released": {retain}, "retained": nil, "pinned": nil, "adopter": {annotated(w.words.IDAnnotation, adoptable.ID)},
		} {
			made[name] = w.create(name, edits...)
		}
		for name, service := range made {
			made[name] = w.awaitReady(service)
		}
		w.await("it has its name", func() error { return same("shop", w.loadBalancerOf(made["by-name"]).Name) })
		w.change(made["retained"], retain)
		w.change(made["lost"], retain)
		w.change(made["lost"], unannotated(policyKey))
		w.change(made["pinned"], annotated(v1.LastAppliedConfigAnnotation, `{"metadata":{"annotations":{"`+w.words.IDAnnotation+`":"`+w.idOf(made["pinned"])+`"}}}`))
		spared := []string{"pinned Retained", "retained Retained"}
		var disowned []*v1.Service
		if w.Cloud.Name() == sandbox.DigitalOceanName {
			disowned, spared = append(disowned, w.reconcile(w.serve("unwanted"), annotated(doDisownKey, "true"))), append(spared, "unwanted Retained")
		}
		lost, wanted := w.idOf(made["lost"]), w.idOf(made["by-id"])
		w.remove(made["released"])
		w.abandon(append(disowned, made["lost"], made["by-id"], made["by-address"], made["by-name"], made["retained"], made["pinned"], made["adopter"])...)
		other := ofClass("example.com/other")
		w.create("heir-by-id", other, annotated(w.words.IDAnnotation, wanted))
		w.create("heir-by-name", other, annotated(w.words.NameAnnotation, "shop"))
		w.publishAddress(w.create("heir-by-address", other), addressOf(made["by-address"]))
		w.create("lost", other)

		before := w.loadBalancerIDs()
		assert.Empty(t, w.callsDuring(func() {
			assert.Equal(t, append([]string{"lost TooYoung"}, spared...), w.orphans(0, "--delete", "--yes").states())
			list := w.orphans(1, anyAge)
			assert.Equal(t, append([]string{"lost"}, spared...), list.states())
			assert.Equal(t, lost, list.Orphans[0].Resources[0].ID)
			if w.Cloud.Name() == sandbox.AWSName {
				assert.Equal(t, []string{"load_balancer", "target_group", "target_group", "security_group"}, list.kinds(0))
			}
			table := w.fairlead("orphans", "--min-age=1ms").stdout
			assert.Regexp(t, `default/lost +\w+ +orphaned +load balancer .* `+addressOf(made["lost"]), table)

			for args, want := range map[string]string{"--delete": "no terminal", "--yes": "without --delete", "--min-age=-1s": "--min-age is -1s"} {
				run := w.fairlead("orphans", anyAge, args)
				assert.Equal(t, 2, run.code)
				assert.Contains(t, run.stderr, want)
			}
			lift := w.inject(tap.Fault{Match: tap.OpContains(map[string]string{sandbox.AWSName: "DescribeTags", sandbox.DigitalOceanName: "load_balancers"}[w.Cloud.Name()]), Refuse: outage})
			run := w.fairlead("orphans", anyAge, "--delete", "--yes")
			lift()
			assert.Equal(t, 2, run.code)
			assert.Contains(t, run.stderr, outage.Message)
		}).Writes())

		w.start()
		assert.Equal(t, append([]string{"lost deleted"}, spared...), w.orphans(0, anyAge, "--delete", "--yes").states())
		assert.ElementsMatch(t, slices.DeleteFunc(before, func(id string) bool { return id == lost }), w.loadBalancerIDs())
		assert.NotContains(t, w.claimHolders(), "default/lost")
		assert.Equal(t, spared, w.orphans(0, anyAge).states())
		w.awaitTraffic(made["live"], 80, "node-1", "node-2")

		// As in a cluster that was rebuilt under the same ID.
		w.controller.Kill()
		w.deleteClaims()
		assert.Equal(t, map[string][]string{sandbox.AWSName: spared}[w.Cloud.Name()], w.orphans(0, anyAge).states())
	})
}

func TestRetentionIsRecordedWhileTheCloudIsDown(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start(noDriftChecks)
		live, terminating := w.serve("live"), w.serve("terminating")
		lift := w.inject(tap.Fault{Refuse: denial})
		w.startDeleting(terminating)
		for _, service := range []*v1.Service{live, terminating} {
			w.reconcile(service, annotated(policyKey, "Retain"))
		}
		w.controller.Kill()
		w.forceOut(live)
		w.awaitGone(w.update(terminating, withFinalizers()))
		lift()

		assert.Equal(t, []string{"live Retained", "terminating Retained"}, w.orphans(0, anyAge, "--delete", "--yes").states())
		assert.Len(t, w.loadBalancers(), 2)
	})
}

func TestOrphansSpareAnotherClustersLoadBalancers(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, blue *world) {
		green := blue.neighbour()
		blue.start()
		green.start()
		web := blue.serve("web")
		id := blue.idOf(web)
		// On AWS, this one has no targets that could show whose it is.
		blue.serve("live", annotated(awsKey("type"), "nlb-ip"), annotated(awsKey("scheme"), "internet-facing"))
		blue.abandon(web)

		withGreensCluster := []string{anyAge, "--delete", "--yes", "--kubeconfig=" + green.Plane.Kubeconfig}
		// Green's ledger has no claim, which on DigitalOcean is the only proof.
		mistaken := map[string][]string{sandbox.AWSName: {"live ServesOthers", "web ServesOthers"}}[blue.Cloud.Name()]
		assert.Equal(t, mistaken, blue.orphans(0, withGreensCluster...).states())

		moved := green.serve("moved", annotated(green.words.IDAnnotation, id), annotated(takeOverKey, "blue"))
		green.awaitTargets(moved, "green-1", "green-2")
		run := blue.fairlead(append([]string{"orphans"}, withGreensCluster...)...)
		assert.Equal(t, 2, run.code)
		assert.Contains(t, run.stderr, `of cluster "blue", but the kubeconfig leads to cluster "green"`)

		// AWS's tags now name the new cluster. On DigitalOcean only its droplets do.
		want := map[string][]string{sandbox.DigitalOceanName: {"web ServesOthers"}}[blue.Cloud.Name()]
		assert.Equal(t, want, blue.orphans(0, anyAge, "--delete", "--yes").states())
		assert.Empty(t, green.orphans(0, anyAge).states())
		assert.Len(t, blue.loadBalancers(), 2)
	})
}
