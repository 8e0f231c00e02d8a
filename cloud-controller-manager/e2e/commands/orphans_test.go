package commands

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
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

func orphans(w *harness.World, wantCode int, args ...string) (list orphanList) {
	w.T.Helper()
	run := w.Fairlead(append([]string{"orphans", "-o=json"}, args...)...)
	require.Equal(w.T, wantCode, run.Code, run.Stdout+run.Stderr)
	require.NoError(w.T, json.Unmarshal([]byte(run.Stdout), &list))
	return list
}

func TestOrphansAreOnlyWhatNobodyClaims(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		adoptable := w.ForeignLoadBalancer("terraform")
		w.ForeignLoadBalancer("someone-elses")
		w.Start(harness.NoDriftChecks)
		assert.Equal(t, "Cluster \"blue\" has no orphans.\n", w.Fairlead("orphans").Stdout)
		retain := harness.Annotated(harness.PolicyKey, "Retain")
		made := map[string]*v1.Service{}
		for name, edits := range map[string][]harness.Edit{
			"live": nil, "lost": {harness.OnPorts(80, 443)}, "by-id": nil, "by-address": nil, "by-name": {harness.Annotated(w.Words.NameAnnotation, "shop")},
			"released": {retain}, "retained": nil, "pinned": nil, "adopter": {harness.Annotated(w.Words.IDAnnotation, adoptable.ID)},
		} {
			made[name] = w.Create(name, edits...)
		}
		for name, service := range made {
			made[name] = w.AwaitReady(service)
		}
		w.Await("it has its name", func() error { return harness.Same("shop", w.LoadBalancerOf(made["by-name"]).Name) })
		w.Change(made["retained"], retain)
		w.Change(made["lost"], retain)
		w.Change(made["lost"], harness.Unannotated(harness.PolicyKey))
		w.Change(made["pinned"], harness.Annotated(v1.LastAppliedConfigAnnotation, `{"metadata":{"annotations":{"`+w.Words.IDAnnotation+`":"`+w.IDOf(made["pinned"])+`"}}}`))
		spared := []string{"pinned Retained", "retained Retained"}
		var disowned []*v1.Service
		if w.Cloud.Name() == sandbox.DigitalOceanName {
			disowned, spared = append(disowned, w.Reconcile(w.Serve("unwanted"), harness.Annotated(harness.DODisownKey, "true"))), append(spared, "unwanted Retained")
		}
		spared = append(spared, "released Released")
		lost, wanted := w.IDOf(made["lost"]), w.IDOf(made["by-id"])
		w.Remove(made["released"])
		w.Abandon(append(disowned, made["lost"], made["by-id"], made["by-address"], made["by-name"], made["retained"], made["pinned"], made["adopter"])...)
		other := harness.OfClass("example.com/other")
		w.Create("heir-by-id", other, harness.Annotated(w.Words.IDAnnotation, wanted))
		w.Create("heir-by-name", other, harness.Annotated(w.Words.NameAnnotation, "shop"))
		w.PublishAddress(w.Create("heir-by-address", other), harness.AddressOf(made["by-address"]))
		w.Create("lost", other)

		before := w.LoadBalancerIDs()
		assert.Empty(t, w.CallsDuring(func() {
			assert.Equal(t, append([]string{"lost TooYoung"}, spared...), orphans(w, 0, "--delete", "--yes").states())
			list := orphans(w, 1, anyAge)
			assert.Equal(t, append([]string{"lost"}, spared...), list.states())
			assert.Equal(t, lost, list.Orphans[0].Resources[0].ID)
			if w.Cloud.Name() == sandbox.AWSName {
				assert.Equal(t, []string{"load_balancer", "target_group", "target_group", "security_group"}, list.kinds(0))
			}
			table := w.Fairlead("orphans", "--min-age=1ms").Stdout
			assert.Regexp(t, `default/lost +\w+ +orphaned +load balancer .* `+harness.AddressOf(made["lost"]), table)

			for args, want := range map[string]string{"--delete": "no terminal", "--yes": "without --delete", "--min-age=-1s": "--min-age is -1s"} {
				run := w.Fairlead("orphans", anyAge, args)
				assert.Equal(t, 2, run.Code)
				assert.Contains(t, run.Stderr, want)
			}
			lift := w.Inject(tap.Fault{Match: tap.OpContains(map[string]string{sandbox.AWSName: "DescribeTags", sandbox.DigitalOceanName: "load_balancers"}[w.Cloud.Name()]), Refuse: harness.Outage})
			run := w.Fairlead("orphans", anyAge, "--delete", "--yes")
			lift()
			assert.Equal(t, 2, run.Code)
			assert.Contains(t, run.Stderr, harness.Outage.Message)
		}).Writes())

		w.Start()
		assert.Equal(t, append([]string{"lost deleted"}, spared...), orphans(w, 0, anyAge, "--delete", "--yes").states())
		assert.ElementsMatch(t, slices.DeleteFunc(before, func(id string) bool { return id == lost }), w.LoadBalancerIDs())
		assert.NotContains(t, w.ClaimHolders(), "default/lost")
		assert.Equal(t, spared, orphans(w, 0, anyAge).states())
		w.AwaitTraffic(made["live"], 80, "node-1", "node-2")

		// As in a cluster that was rebuilt under the same ID.
		w.Controller.Kill()
		w.LoseRecords("claim", "released")
		assert.Equal(t, map[string][]string{sandbox.AWSName: spared[:len(spared)-1]}[w.Cloud.Name()], orphans(w, 0, anyAge).states())
	})
}

func TestRetentionIsRecordedWhileTheCloudIsDown(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		live, terminating := w.Serve("live"), w.Serve("terminating")
		lift := w.Inject(tap.Fault{Refuse: harness.Denial})
		w.StartDeleting(terminating)
		for _, service := range []*v1.Service{live, terminating} {
			w.Reconcile(service, harness.Annotated(harness.PolicyKey, "Retain"))
		}
		w.Controller.Kill()
		w.ForceOut(live)
		w.AwaitGone(w.Update(terminating, harness.WithFinalizers()))
		lift()

		assert.Equal(t, []string{"live Retained", "terminating Retained"}, orphans(w, 0, anyAge, "--delete", "--yes").states())
		assert.Len(t, w.LoadBalancers(), 2)
	})
}

func TestOrphansSpareAnotherClustersLoadBalancers(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, blue *harness.World) {
		green := blue.Neighbour()
		blue.Start()
		green.Start()
		web := blue.Serve("web")
		id := blue.IDOf(web)
		// On AWS, this one has no targets that could show whose it is.
		blue.Serve("live", harness.Annotated(harness.AWSKey("type"), "nlb-ip"), harness.Annotated(harness.AWSKey("scheme"), "internet-facing"))
		blue.Abandon(web)

		withGreensCluster := []string{anyAge, "--delete", "--yes", "--kubeconfig=" + green.Plane.Kubeconfig}
		// Green has no claim, which on DigitalOcean is the only proof.
		mistaken := map[string][]string{sandbox.AWSName: {"live ServesOthers", "web ServesOthers"}}[blue.Cloud.Name()]
		assert.Equal(t, mistaken, orphans(blue, 0, withGreensCluster...).states())

		moved := green.Serve("moved", harness.Annotated(green.Words.IDAnnotation, id), harness.Annotated(harness.TakeOverKey, "blue"))
		green.AwaitTargets(moved, "green-1", "green-2")
		run := blue.Fairlead(append([]string{"orphans"}, withGreensCluster...)...)
		assert.Equal(t, 2, run.Code)
		assert.Contains(t, run.Stderr, `of cluster "blue", but the kubeconfig leads to cluster "green"`)

		// AWS's tags now name the new cluster. On DigitalOcean only its droplets do.
		want := map[string][]string{sandbox.DigitalOceanName: {"web ServesOthers"}}[blue.Cloud.Name()]
		assert.Equal(t, want, orphans(blue, 0, anyAge, "--delete", "--yes").states())
		assert.Empty(t, orphans(green, 0, anyAge).states())
		assert.Len(t, blue.LoadBalancers(), 2)

		t.Log("a released load balancer leaves the list once another cluster has adopted it")
		green.Controller.Kill()
		green.Start("--orphan-scan-interval=200ms")
		kept := green.Serve("kept", harness.OnPorts(81), harness.Annotated(harness.PolicyKey, "Retain"))
		adopt := []harness.Edit{harness.OnPorts(81), harness.Annotated(blue.Words.IDAnnotation, green.IDOf(kept)), harness.Annotated(harness.TakeOverKey, "green")}
		green.Remove(kept)
		assert.Equal(t, []string{"kept Released"}, orphans(green, 0, anyAge).states())
		blue.Start()
		blue.AwaitTraffic(blue.Serve("heir", adopt...), 81, "node-1", "node-2")
		assert.Empty(t, orphans(green, 0, anyAge).states())
		green.Await("its record is gone", func() error { return harness.Same(0, len(green.Records("released"))) })
	})
}
