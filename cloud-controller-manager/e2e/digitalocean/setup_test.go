package digitalocean

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestDigitalOceanEnvironment(t *testing.T) {
	const vpc = "00000000-0000-4000-8000-0000000000e1"
	w := harness.DOWorld(t)
	w.DeleteNode("node-1")
	w.DeleteNode("node-2")
	w.DOAddNode(localdo.DropletSpec{Name: "in-vpc", VPC: vpc})
	debug, metrics := fmt.Sprint("127.0.0.1:", harness.FreePort(t)), fmt.Sprint("127.0.0.1:", harness.FreePort(t))
	w.Setenv("REGION=", "DO_CLUSTER_ID=", "PUBLIC_ACCESS_FIREWALL_NAME=", "PUBLIC_ACCESS_FIREWALL_TAGS=",
		"DEFAULT_LB_TYPE=REGIONAL", "DO_CLUSTER_VPC_ID="+vpc, "DEBUG_ADDR="+debug, "METRICS_ADDR="+metrics)
	w.Start()
	web := w.Serve("web")
	w.AwaitTraffic(web, 80, "in-vpc")

	system, err := w.Kube.CoreV1().Namespaces().Get(w.Ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	require.NoError(t, err)
	state := doState(w, web)
	assert.Equal(t, []string{"k8s:" + string(system.UID)}, state.Tags)
	assert.Equal(t, "REGIONAL", state.Type)
	assert.Equal(t, vpc, state.VPCUUID)
	assert.Equal(t, localdo.Region, state.Region.Slug)
	assert.Len(t, w.Cloud.Tap().Calls().Where(tap.Op("GET /metadata/v1/region")), 1)
	assert.Empty(t, w.Cloud.Tap().Calls().Where(w.Words.Firewall))
	assert.Contains(t, w.AwaitPage("http://"+metrics+"/metrics", http.StatusOK), `fairlead_cloud_calls_total{operation="create load balancer",result="ok"} 1`)

	lift := w.Inject(tap.Fault{Match: tap.Op("GET /v2/account"), Refuse: harness.Outage})
	assert.Contains(t, w.AwaitPage("http://"+debug+"/healthz", http.StatusInternalServerError), harness.Outage.Message)
	lift()
	w.AwaitPage("http://"+debug+"/healthz", http.StatusOK)

	// A bad default falls back, and a new default leaves existing load balancers alone.
	w.Setenv("DEFAULT_LB_TYPE=classic", "DEBUG_ADDR=", "METRICS_ADDR=")
	w.Restart()
	w.RequireSettled(web)
	assert.Equal(t, "REGIONAL_NETWORK", doState(w, w.Serve("later")).Type)
	assert.Contains(t, w.Log(), "Ignoring DEFAULT_LB_TYPE")
}

func TestDigitalOceanCallRateCanBeCapped(t *testing.T) {
	// underWay is a burst of one, and calls that were sent before the count began.
	const perSecond, underWay = 5, 3
	w := harness.DOWorld(t)
	w.Setenv(fmt.Sprint("DO_API_RATE_LIMIT_QPS=", perSecond))
	w.Start()

	began := time.Now()
	calls := w.CallsDuring(func() {
		var services []*v1.Service
		for i := range 20 {
			services = append(services, w.Create(fmt.Sprint("web-", i)))
		}
		for _, service := range services {
			w.AwaitReady(service)
		}
	})
	// A slow machine only raises this ceiling.
	assert.LessOrEqual(t, float64(len(calls)), perSecond*time.Since(began).Seconds()+underWay)
}

func TestDigitalOceanTokenRotatesAndNeverShows(t *testing.T) {
	w := harness.DOWorld(t)
	file := filepath.Join(t.TempDir(), "token")
	first, second := w.DOAPI().Token(), "second-secret"
	require.NoError(t, os.WriteFile(file, []byte(first+"\n"), 0o600))
	w.Setenv("DO_ACCESS_TOKEN=", "DO_ACCESS_TOKEN_FILE="+file)
	w.Start("--v=9")
	web := w.Serve("web")

	w.DOAPI().SetToken(second)
	w.Reconcile(web)
	w.AwaitWarning(web, "LoadBalancerFailed", "401")
	require.NoError(t, os.WriteFile(file, []byte(second), 0o600))
	w.AwaitReady(web)

	lift := w.Inject(tap.Fault{Refuse: &tap.Refusal{Status: http.StatusForbidden, Message: "neither " + first + " nor " + second + " will do"}})
	failing := w.Reconcile(web)
	w.AwaitWarning(web, "LoadBalancerFailed", "neither [token] nor [token] will do")
	lift()

	require.NoError(t, os.Remove(file))
	w.Change(web, harness.WithPort(443, v1.ProtocolTCP))
	shown := fmt.Sprint(w.Log(), w.Events(web), failing)
	assert.False(t, strings.Contains(shown, first) || strings.Contains(shown, second), "a token is in the log, an event or a condition")
}

// The role, the arguments and the variables are those of digitalocean-cloud-controller-manager's release.
func TestDigitalOceanRunsInThePredecessorsDeployment(t *testing.T) {
	w := harness.DOWorld(t)
	name := fmt.Sprint("predecessor-", harness.Serial.Add(1))
	may := func(group, resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
	}
	w.Grant(rbacv1.Subject{Kind: rbacv1.UserKind, Name: name},
		may("coordination.k8s.io", "leases", "create", "delete", "get", "list", "update", "watch"),
		may("", "endpoints", "create", "get", "list", "update", "watch"),
		may("", "events", "create", "patch", "update"),
		may("", "nodes", "*"),
		may("", "nodes/status", "patch"),
		may("", "persistentvolumes", "get", "list", "update", "watch"),
		may("", "serviceaccounts", "create"),
		may("", "services", "list", "patch", "update", "watch"),
		may("", "services/status", "list", "patch", "update", "watch"),
	)
	var kube tap.Tap
	kubeconfig, _, err := w.Plane.Proxy(&kube, name)
	require.NoError(t, err)

	w.Settings.Args = slices.DeleteFunc(w.Settings.Args, func(arg string) bool { return strings.HasPrefix(arg, "--cloud-provider") })
	w.Setenv("DO_CLUSTER_ID=")
	port := harness.FreePort(t)
	// In a pod, all three kubeconfigs default to the ServiceAccount.
	w.Start("--kubeconfig="+kubeconfig, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig, fmt.Sprint("--secure-port=", port))
	w.AwaitPage(fmt.Sprintf("https://127.0.0.1:%d/healthz", port), http.StatusOK)

	web := w.Serve("web")
	w.AwaitEvent(web, "LoadBalancerCreated")
	w.AwaitServing(web, "Unknown", "NotChecked", "may not list and watch endpointslices")
	w.Restart()
	w.JoinNode("node-3")
	w.AwaitTraffic(w.Change(web, harness.OnPorts(443)), 443, "node-1", "node-2", "node-3")
	w.Remove(web)
	w.RequireNothingLeft()
	assert.Empty(t, w.Warnings(web))

	// Fairlead can do without each: the cluster's ID, the CA for client certificates, the endpoints,
	// and FirewallRules, if the borrowed control plane defines them.
	assert.Subset(t, []string{"GET namespaces", "GET configmaps", "GET endpointslices", "GET firewallrules"}, kube.Calls().Where(harness.AnsweredWith(http.StatusForbidden)).Ops())
}
