package services

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
)

func TestAnUnreadableRecordIsRebuilt(t *testing.T) {
	harness.OnEveryCloud(t, func(_ *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		web := w.Serve("web")
		w.Controller.Kill()
		w.DamageRecords()
		w.Start()
		w.JoinNode("node-3")
		w.AwaitTraffic(web, 80, "node-1", "node-2", "node-3")
		w.Remove(web)
		w.RequireNoTrace()
	})
}

func TestPortsCloseAfterTheFirewallsRecordIsLost(t *testing.T) {
	harness.OnEveryCloud(t, func(_ *testing.T, w *harness.World) {
		rules := harness.RuleWorldOf(w)
		rules.Start(harness.NoDriftChecks)
		for name, lost := range map[string][]string{"firewall": {"firewall"}, "all": nil} {
			w.Subtest(name, func(_ *testing.T, w *harness.World) {
				deleted, retyped := w.Serve("deleted", harness.WithSourceRanges(harness.SomeonesRange)), w.Serve("retyped", harness.OnPorts(81))
				rule := rules.Open("ssh", harness.RuleFor("node-1", 22))
				w.Controller.Kill()
				w.LoseRecords(lost...)
				w.StartDeleting(deleted)
				require.NoError(t, rules.Client.Delete(w.Ctx, rule))
				if lost != nil {
					w.Update(retyped, harness.OfType(v1.ServiceTypeClusterIP))
				}
				rules.Start()
				w.AwaitGone(deleted)
				w.Remove(retyped)
				rules.RequireNoTrace()
				w.AwaitNoTrace() // Without any record, the rules close a moment after their Service has gone.
			})
		}
	})
}

func TestAQuotaOnLeasesFreezesNothing(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		web, doomed := w.Serve("web"), w.Serve("doomed", harness.OnPorts(81))
		w.Controller.Kill()
		w.LoseRecords()
		lift := w.RefuseNewLeases()
		w.StartDeleting(doomed)
		w.Start()
		w.AwaitGone(doomed)
		assert.Equal(t, []string{w.IDOf(web)}, w.LoadBalancerIDs())

		w.JoinNode("node-3")
		w.AwaitTraffic(web, 80, "node-1", "node-2", "node-3")
		w.AwaitWarning(web, "QuotaExceeded", "ResourceQuota")
		lift()
		w.AwaitReady(web)
		assert.Equal(t, []string{"default/web"}, w.ClaimHolders())
		w.Remove(web)
		w.RequireNoTrace()
	})
}

func TestAFieldManagersNameGetsPastNoSelector(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		tenant := w.Namespace(nil)
		var forgers []*v1.Service
		for _, manager := range []string{"fairlead", "digitalocean-cloud-controller-manager"} {
			forger := w.Create(manager, harness.InNamespace(tenant), harness.Annotated(harness.PolicyKey, "Delete"), harness.WithFinalizers(harness.StockFinalizer))
			w.PublishAddress(forger, "shop.example.com")
			_, err := w.Kube.CoreV1().Services(tenant).Patch(w.Ctx, forger.Name, types.MergePatchType,
				fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, w.Words.IDAnnotation, w.ForeignLoadBalancer(fmt.Sprint("terraform-", len(forgers))).ID),
				metav1.PatchOptions{FieldManager: manager})
			require.NoError(t, err)
			forgers = append(forgers, forger)
		}
		before := w.LoadBalancers()
		w.Start("--adoption-namespace-selector=adopt=yes")
		for _, forger := range forgers {
			w.AwaitRefusal(forger, "AdoptionRefused", `"adopt=yes"`)
		}
		w.Remove(forgers...)
		assert.Equal(t, before, w.LoadBalancers())
	})
}

func TestALeaderWhoseLeaseMayHaveExpiredWritesNothing(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		var web, doomed *v1.Service
		leader := w.PauseLeader(func() { web, doomed = w.Serve("web"), w.Serve("doomed") })
		w.Update(web, harness.OnPorts(8080))
		w.StartDeleting(doomed)
		w.Create("late")
		assert.Empty(t, leader.Resume().Writes())
		assert.NotEmpty(t, w.Get(doomed).Finalizers)
		w.AwaitTraffic(doomed, 80, "node-1", "node-2")
	})
}
