package install

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const alertsFile = "../../../manifests/monitoring/alerts.yaml"

// recording holds series in promtool's notation, with one sample a minute.
type recording map[string]string

// alertCase has an alert fire at a time, and stay quiet until then on each near miss.
type alertCase struct {
	minutes int
	firing  recording
	quiet   []recording
}

func calls(result, values string) recording {
	return recording{`fairlead_cloud_calls_total{operation="get", result="ok"}`: "0+10x60", `fairlead_cloud_calls_total{operation="get", result="` + result + `"}`: values}
}

func passes(quick, slow string) recording {
	const bucket = `fairlead_reconcile_duration_seconds_bucket{resource="services", le="%s"}`
	return recording{fmt.Sprintf(bucket, "30"): quick, fmt.Sprintf(bucket, "60"): slow, fmt.Sprintf(bucket, "+Inf"): slow}
}

func expiresInHours(hours int) recording {
	return recording{expiryMetric + `{service_namespace="shop", service_name="web", certificate="c"}`: fmt.Sprint(hours*3600, "x120")}
}

const (
	degraded     = `fairlead_degraded_services{condition="TargetsSynced", reason="TargetsFailed"}`
	conflicting  = `fairlead_degraded_services{condition="LoadBalancerReady", reason="OwnershipConflict"}`
	provisioning = `fairlead_services{state="provisioning"}`
	notServing   = `fairlead_serving_services{status="False", reason="NoEndpoints"}`
	unchecked    = `fairlead_serving_services{status="Unknown", reason="NotChecked"}`
	callsLeft    = `fairlead_cloud_rate_limit_remaining_calls{limit="token"}`
	orphaned     = `fairlead_orphaned_resources{kind="load_balancer"}`
)

var alertCases = map[string]alertCase{
	"FairleadHasNoLeader":       {30, recording{provisioning: "0x10 stale"}, []recording{{provisioning: "0x10 stale _x4 0x30"}}},
	"FairleadServicesDegraded":  {20, recording{degraded: "1x20"}, []recording{{degraded: "1x10 stale"}, {conflicting: "1x20"}}},
	"FairleadOwnershipConflict": {20, recording{conflicting: "1x20"}, []recording{{conflicting: "1x10 stale"}, {degraded: "1x20"}}},
	"FairleadServicesNotServing": {20, recording{notServing: "1x20"}, []recording{
		{notServing: "1x10 stale"}, {unchecked: "1x20"}, {`fairlead_serving_services{status="True", reason="Serving"}`: "1x20"},
		{`fairlead_serving_services{status="False", reason="LoadBalancerUnavailable"}`: "1x20"},
	}},
	"FairleadServicesStuckProvisioning": {35, recording{provisioning: "1x35"}, []recording{{provisioning: "1x20 0x15"}, {`fairlead_services{state="ready"}`: "1x35"}}},
	"FairleadCertificateExpiresSoon":    {90, expiresInHours(7*24 + 1), []recording{expiresInHours(7*24 + 2)}},
	"FairleadCloudCallsDenied":          {40, calls("denied", "0+1x60"), []recording{calls("denied", "0 1x60"), calls("not_found", "0+1x60")}},
	"FairleadCloudUnavailable":          {30, calls("unavailable", "0+5x60"), []recording{calls("unavailable", "0+2x60"), calls("unavailable", "0 100x60")}},
	"FairleadRateLimitLow": {30, recording{callsLeft: "50x30"}, []recording{
		{callsLeft: "70x30"}, {callsLeft: "50x5 stale"}, {`fairlead_cloud_rate_limit_remaining_calls{limit="ELB"}`: "0x30"},
	}},
	"FairleadRateLimited":         {40, recording{"fairlead_cloud_rate_limit_wait_seconds_total": "0+60x40"}, []recording{{"fairlead_cloud_rate_limit_wait_seconds_total": "0+20x40"}}},
	"FairleadReconcileSlow":       {40, passes("0+8x40", "0+10x40"), []recording{passes("0+19x40", "0+20x40")}},
	"FairleadDriftKeepsReturning": {70, recording{"fairlead_drift_repairs_total": "0+1x70"}, []recording{{"fairlead_drift_repairs_total": "0+1x10 10x60"}}},
	"FairleadOrphans":             {125, recording{orphaned: "1x125"}, []recording{{orphaned: "1x100 0x25"}}},
	"FairleadOrphanScanFailing": {200, recording{"fairlead_orphan_scan_failures_total": "0x10 1x60 2x60 3x70"},
		[]recording{{"fairlead_orphan_scan_failures_total": "0x10 1x60 2x130"}}},
}

func TestEachAlertFiresAndStaysQuiet(t *testing.T) {
	var alerts struct {
		Spec json.RawMessage
	}
	require.NoError(t, yaml.Unmarshal(contentOf(t, alertsFile), &alerts))
	var spec struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	require.NoError(t, json.Unmarshal(alerts.Spec, &spec))
	var shipped []string
	for _, group := range spec.Groups {
		for _, rule := range group.Rules {
			shipped = append(shipped, rule.Alert)
		}
	}
	require.ElementsMatch(t, shipped, slices.Collect(maps.Keys(alertCases)), "each alert needs a case")
	rules := filepath.Join(t.TempDir(), "rules.json")
	require.NoError(t, os.WriteFile(rules, alerts.Spec, 0o600))

	type object = map[string]any
	var tests []object
	for alert, c := range alertCases {
		require.NotEmpty(t, c.quiet, alert)
		add := func(name string, r recording, expr string, samples ...object) {
			var series []object
			for text, values := range r {
				series = append(series, object{"series": text, "values": values})
			}
			tests = append(tests, object{"name": alert + " " + name, "interval": "1m", "input_series": series,
				"promql_expr_test": []object{{"expr": expr, "eval_time": fmt.Sprint(c.minutes, "m"), "exp_samples": samples}}})
		}
		firing := fmt.Sprintf(`ALERTS{alertname=%q, alertstate="firing"}`, alert)
		add("fires", c.firing, "count("+firing+")", object{"labels": "{}", "value": 1})
		for i, quiet := range c.quiet {
			add(fmt.Sprint("stays quiet ", i), quiet, "count_over_time("+firing+"[1d])")
		}
	}
	report, err := promtool(t, object{"rule_files": []string{rules}, "tests": tests}, "test", "rules")
	require.NoError(t, err, report)
}

func TestTheChartHasTheSameAlerts(t *testing.T) {
	out, err := renderChart(t, "--show-only=templates/alerts.yaml", "--set=metrics.prometheusRule.enabled=true,metrics.prometheusRule.labels.release=prometheus")
	require.NoError(t, err, out)
	var rendered, shipped struct {
		Kind     string
		Metadata struct{ Labels map[string]string }
		Spec     json.RawMessage
	}
	require.NoError(t, yaml.Unmarshal([]byte(out), &rendered))
	require.NoError(t, yaml.Unmarshal(contentOf(t, alertsFile), &shipped))
	assert.Equal(t, shipped.Kind+" prometheus", rendered.Kind+" "+rendered.Metadata.Labels["release"])
	assert.JSONEq(t, string(shipped.Spec), string(rendered.Spec))
}
