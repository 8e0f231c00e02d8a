package install

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestMetricsMoveAndAnswerTheShippedQueries(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		limit, documented := "ELB", 40.0
		if w.Cloud.Name() == sandbox.DigitalOceanName {
			limit, documented = "token", 100_000
			w.DOAPI().Configure(func(o *localdo.Options) {
				o.RateLimits = []localdo.RateLimit{{Requests: int(documented), Window: time.Hour}}
			})
		}
		port := harness.FreePort(t)
		m := &monitor{w: w, url: fmt.Sprintf("https://127.0.0.1:%d/metrics", port)}
		w.Start(harness.QuickDrift, "--orphan-scan-interval=500ms", fmt.Sprint("--secure-port=", port), "--authorization-always-allow-paths=/metrics")
		m.await(0, "fairlead_services")
		m.await(0, "fairlead_drift_repairs_total")
		m.await(0, "fairlead_ownership_conflicts_total")

		// Importing controller-runtime must not take these over.
		page := harness.ParseScrape(w.AwaitPage(m.url, http.StatusOK))
		assert.NotEmpty(t, page.Where("rest_client_requests_total"))
		assert.NotEmpty(t, page.Where("workqueue_depth", "name", "fairlead_firewallrules"))

		creating := w.Hold(w.Cloud.Tap(), w.Words.Create)
		web := w.Create("web")
		m.await(1, "fairlead_services", "state", "provisioning")
		creating.Release()
		web = w.AwaitReady(web)
		m.awaitAbove(0, "fairlead_cloud_rate_limit_remaining_calls")
		m.awaitThat(func(got float64) bool { return got < documented }, "fairlead_cloud_rate_limit_remaining_calls", []string{"limit", limit})
		doomed := w.Serve("doomed")
		m.await(2, "fairlead_services", "state", "ready")
		m.awaitAbove(1, "fairlead_reconcile_duration_seconds_count", "resource", "services", "next", "done")
		m.awaitAbove(0, "fairlead_reconcile_duration_seconds_sum")
		m.await(0, "fairlead_orphaned_resources")

		m.await(2, "fairlead_serving_services", "status", "False", "reason", "NoEndpoints")
		w.SetEndpoints(web, "node-1")
		m.await(1, "fairlead_serving_services", "status", "True", "reason", "Serving")

		m.followExpiries()

		copied := w.Create("copy", harness.Annotated(w.Words.IDAnnotation, w.IDOf(web)))
		m.await(1, "fairlead_degraded_services", "condition", harness.LoadBalancerReady, "reason", "OwnershipConflict")
		m.await(1, "fairlead_services", "state", "degraded")
		m.await(1, "fairlead_serving_services", "status", "False", "reason", "LoadBalancerUnavailable")
		m.awaitAbove(0, "fairlead_ownership_conflicts_total")
		w.Remove(copied)
		m.await(0, "fairlead_services", "state", "degraded")
		_, lingers := m.read("fairlead_degraded_services")
		assert.False(t, lingers)

		// What was released is never counted, so each count below has only the one load balancer.
		w.Remove(w.Serve("released", harness.OnPorts(81), harness.Annotated(harness.PolicyKey, "Retain")))
		require.Len(t, w.Records("released"), 1)

		// A new process has no poll pending that could make the repair first.
		w.Abandon(doomed)
		w.Start()
		w.Change(web)
		w.AwaitSweeps(1)
		m.await(1, "fairlead_orphaned_resources", "kind", "load_balancer")
		m.await(0, "fairlead_orphan_scan_failures_total")
		repairs, _ := m.read("fairlead_drift_repairs_total")
		w.Inject(tap.Fault{Match: w.Words.Register, Times: 1, Refuse: &tap.Refusal{Status: http.StatusTooManyRequests}})
		require.NoError(t, w.Cloud.RemoveTarget(w.Ctx, w.IDOf(web), w.Machines["node-2"].ID))
		m.awaitAbove(repairs, "fairlead_drift_repairs_total")
		m.await(1, "fairlead_cloud_calls_total", "result", "throttled")
		m.awaitAbove(0.5, "fairlead_cloud_rate_limit_wait_seconds_total")
		assert.Len(t, w.LoadBalancers(), 3, "the controller deletes no orphan")

		lift := w.Inject(tap.Fault{Match: w.Words.Register, Refuse: harness.Denial})
		w.JoinNode("node-3")
		m.await(1, "fairlead_degraded_services", "condition", harness.TargetsSynced, "reason", "TargetsFailed")
		m.awaitAbove(0, "fairlead_cloud_calls_total", "result", "denied")
		m.awaitAbove(0, "fairlead_reconcile_duration_seconds_count", "next", "retry")
		lift()
		w.Inject(tap.Fault{Refuse: harness.Outage})
		m.awaitAbove(0, "fairlead_cloud_calls_total", "result", "unavailable")
		m.awaitAbove(0, "fairlead_orphan_scan_failures_total")
		m.await(1, "fairlead_orphaned_resources", "kind", "load_balancer")

		for _, q := range shippedQueries(t) {
			if !strings.Contains(q.expr, `limit="token"`) || limit == "token" {
				assert.Empty(t, q.unmet(t, m.seen), q.expr)
			}
		}
		manual, err := os.ReadFile("../../../docs/monitoring.md")
		require.NoError(t, err)
		for _, s := range m.seen {
			if !strings.HasPrefix(s.Name, "fairlead_reconcile_duration_seconds_") {
				require.Contains(t, string(manual), "`"+s.Name+"`")
			}
			if s.Name != expiryMetric {
				require.NotRegexp(t, `\b(web|doomed|copy|node-\d)\b|arn:|[0-9a-f]{8}`, fmt.Sprint(s.Labels), "%s has a label for each object", s.Name)
			}
		}
	})
}

const expiryMetric = "fairlead_certificate_expiry_timestamp_seconds"

// followExpiries shows that the metric tells what the listener has, and ends with the Service.
func (m *monitor) followExpiries() {
	w := m.w
	expiring := w.Issue("web-tls", authority.Request{NotAfter: time.Now().Add(48 * time.Hour)})
	secure := w.Serve("secure", harness.OnPorts(443), harness.WithTLSSecrets("web-tls"))
	m.await(float64(expiring.Leaf.NotAfter.Unix()), expiryMetric, "service_namespace", "default", "service_name", "secure", "secret", "web-tls")

	lift := w.Inject(tap.Fault{Match: w.Words.Upload, Refuse: harness.Denial})
	renewed := w.Issue("web-tls", authority.Request{})
	w.AwaitWarning(secure, "LoadBalancerFailed", "upload the certificate")
	m.await(float64(expiring.Leaf.NotAfter.Unix()), expiryMetric)
	lift()
	m.await(float64(renewed.Leaf.NotAfter.Unix()), expiryMetric)

	managed := authority.Issue(authority.Request{NotAfter: time.Now().Add(time.Hour)})
	w.Change(secure, harness.Unannotated(harness.TLSSecretKey), w.CloudCertificate(managed))
	m.await(float64(managed.Leaf.NotAfter.Unix()), expiryMetric, "secret", "")
	w.Remove(secure)
	w.Await("the series is gone", func() error { _, exists := m.read(expiryMetric); return harness.Same(false, exists) })
}
