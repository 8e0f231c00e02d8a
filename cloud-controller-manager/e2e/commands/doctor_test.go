package commands

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
	manifests "github.com/fairlead-ccm/fairlead/manifests/aws"
)

// diagnose returns the doctor's findings as lines of "check status: message => fix".
func diagnose(w *harness.World, args ...string) string {
	w.T.Helper()
	run := w.Fairlead(append([]string{"doctor", "-o=json"}, args...)...)
	var report struct {
		Findings []struct{ Check, Status, Message, Fix string }
	}
	require.NoError(w.T, json.Unmarshal([]byte(run.Stdout), &report), run.Stderr)
	var lines strings.Builder
	wantCode := 0
	for _, f := range report.Findings {
		fmt.Fprintf(&lines, "%s %s: %s => %s\n", f.Check, f.Status, f.Message, f.Fix)
		assert.Equal(w.T, f.Status == "ok", f.Fix == "", "only what is ok has no fix: %+v", f)
		if f.Status == "failed" {
			wantCode = 1
		}
	}
	assert.Equal(w.T, wantCode, run.Code)
	return lines.String()
}

// diagnoseWith runs the doctor with other variables.
func diagnoseWith(w *harness.World, variables ...string) string {
	w.T.Helper()
	defer func(before []string) { w.Extra.Env = before }(w.Extra.Env)
	w.Setenv(variables...)
	return diagnose(w)
}

// accountThatMay returns the flag for a ServiceAccount with all rights in the API groups.
func accountThatMay(w *harness.World, groups ...string) string {
	w.T.Helper()
	name := fmt.Sprint("doctor-", harness.Serial.Add(1))
	w.Grant(rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: "infra", Name: name},
		rbacv1.PolicyRule{APIGroups: groups, Resources: []string{"*"}, Verbs: []string{"*"}})
	return "--service-account=infra/" + name
}

func runSystemPod(w *harness.World, image string, args ...string) (stop func()) {
	w.T.Helper()
	pods := w.Kube.CoreV1().Pods(metav1.NamespaceSystem)
	pod, err := pods.Create(w.Ctx, &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "old-cloud-controller-manager"},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "main", Image: image, Args: args}}},
	}, metav1.CreateOptions{})
	require.NoError(w.T, err)
	return func() { require.NoError(w.T, pods.Delete(context.Background(), pod.Name, *metav1.NewDeleteOptions(0))) }
}

func TestDoctorPassesAWorkingSetUpAndFindsTheClustersFaults(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		admin, partial := accountThatMay(w, "*"), accountThatMay(w, "", "coordination.k8s.io")
		if w.Cloud.Name() == sandbox.DigitalOceanName {
			w.DOAddBaseFirewall()
		}
		w.Start("--leader-elect=true")
		w.Serve("web")
		w.Controller.Kill()
		w.Extra.Args = nil

		kube := &tap.Tap{}
		kubeconfig, _, err := w.Plane.Proxy(kube, "operator", "system:masters")
		require.NoError(t, err)
		assert.Empty(t, w.CallsDuring(func() {
			healthy := diagnose(w, admin, "--kubeconfig="+kubeconfig)
			assert.NotRegexp(t, "(failed|warning):", healthy, "Fairlead's own Lease is no competitor's")
			for _, check := range []string{"credentials", "permissions", "rbac", "identity", "subnets", "competitors"} {
				assert.Contains(t, healthy, check+" ok: ")
			}
			assert.Equal(t, w.Cloud.Name() == sandbox.AWSName, strings.Contains(healthy, "permissions unchecked"), "only ELB's writes cannot be checked")
		}).Writes())
		assert.Equal(t, []string{"POST subjectaccessreviews"}, slices.Compact(kube.Calls().Writes().Ops()))

		table := w.Fairlead("doctor", "--service-account=infra/nobody").Stdout
		assert.Regexp(t, `rbac +failed +ServiceAccount infra/nobody may not list, watch, patch services;.* leases.coordination.k8s.io in kube-system.*\n +Fix: `, table)
		assert.Regexp(t, "rbac warning: For FirewallRules, .* get, list, watch, patch firewallrules.fairlead.dev", diagnose(w, partial))
		assert.Equal(t, 2, w.Fairlead("doctor", "--service-account=fairlead").Code)

		leases := w.Kube.CoordinationV1().Leases(metav1.NamespaceSystem)
		lease, err := leases.Get(w.Ctx, "cloud-controller-manager", metav1.GetOptions{})
		require.NoError(t, err)
		renew := func(at time.Time) {
			lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("old-leader"), LeaseDurationSeconds: new(int32(600)), RenewTime: &metav1.MicroTime{Time: at}}
			lease, err = leases.Update(w.Ctx, lease, metav1.UpdateOptions{FieldManager: "cloud-controller-manager"})
			require.NoError(t, err)
		}
		renew(time.Now())
		assert.Regexp(t, `competitors failed: .*"old-leader" holds the Lease.* => Stop it`, diagnose(w))
		renew(time.Now().Add(-time.Hour))
		for _, test := range []struct{ image, arg, want string }{
			{"example.com/digitalocean-cloud-controller-manager:v1", "--leader-elect=false", "competitors failed: .*runs in kube-system/old-cloud"},
			{"example.com/fairlead:v1", "--leader-elect=false", "competitors ok"},
			{"example.com/aws-load-balancer-controller:v3", "--v=1", "competitors failed: .*EnableServiceController=false"},
			{"example.com/aws-load-balancer-controller:v3", "--feature-gates=EnableServiceController=false", "competitors ok"},
		} {
			stop := runSystemPod(w, test.image, test.arg)
			assert.Regexp(t, test.want, diagnose(w))
			stop()
		}
		w.EditNode("node-1", func(node *v1.Node) { node.Labels["doks.digitalocean.com/node-id"] = "1" })
		assert.Regexp(t, "competitors failed: This is DOKS.*"+harness.ClassOnly, diagnose(w))
		w.Cloud.DeleteMachine(w.Machines["node-2"].ID)
		beside := diagnose(w, harness.ClassOnly)
		assert.Contains(t, beside, "competitors ok")
		assert.Contains(t, beside, "identity warning: These nodes have no machine in this account: node-2")

		noCluster := diagnose(w, "--kubeconfig="+t.TempDir()+"/missing")
		assert.Regexp(t, "(?s)credentials failed: Cannot use the cluster.*permissions ok.*rbac unchecked", noCluster)
		w.Inject(tap.Fault{Refuse: harness.Denial})
		assert.Regexp(t, "(?s)credentials failed: The controller would not start: .* refused .*permissions unchecked.*rbac ok", diagnose(w, admin))
	})
}

func TestDigitalOceanDoctor(t *testing.T) {
	const vpc = "00000000-0000-4000-8000-0000000000e1"
	w := harness.DOWorld(t)
	w.Start()
	w.Serve("web")
	w.Controller.Kill()

	renamed := diagnoseWith(w, "DO_CLUSTER_ID=green", "REGION=ams3", "PUBLIC_ACCESS_FIREWALL_TAGS=workers")
	assert.Regexp(t, `identity failed: .* => Set the cluster ID to "blue"`, renamed)
	assert.Regexp(t, "identity warning: .* => Set DO_CLUSTER_ID=blue", renamed)
	assert.Contains(t, renamed, "identity warning: Firewall public-blue would not apply to node-1, node-2")
	assert.Regexp(t, "subnets failed: .* => Set REGION=nyc3", renamed)
	assert.NotContains(t, diagnoseWith(w, "DO_ACCESS_TOKEN=not-the-token"), "not-the-token")

	w.DeleteNode("node-1")
	w.DeleteNode("node-2")
	w.DOAddNode(localdo.DropletSpec{Name: "in-vpc", VPC: vpc})
	assert.Contains(t, diagnose(w), "subnets ok: Load balancers and all nodes share VPC "+vpc)
	w.InitializeNodes()
	assert.Regexp(t, "subnets failed: .* => .*set DO_CLUSTER_VPC_ID .*"+vpc, diagnoseWith(w, "DO_CLUSTER_VPC_ID="+localdo.DefaultVPC))

	w.DOWithoutScopes("droplet:update", "load_balancer:delete")
	assert.Regexp(t, "(?s)failed: The token lacks load_balancer:delete.*warning: The token lacks droplet:update, which .*target-by", diagnose(w))
	lift := w.Inject(tap.Fault{Match: tap.OpContains("/oauth/"), Refuse: harness.Outage})
	assert.Regexp(t, "permissions unchecked: .*cannot be checked without writing => .*droplet:update", diagnose(w))
	lift()
	w.Inject(tap.Fault{Match: tap.Op("GET /v2/firewalls", "GET /v2/certificates"), Refuse: harness.Denial})
	w.DOAPI().Configure(func(o *localdo.Options) { o.RateLimits = []localdo.RateLimit{{Requests: 40, Window: time.Hour}} })
	narrow := diagnoseWith(w, "DO_CLUSTER_VPC_ID="+vpc)
	for _, want := range []string{"subnets ok", "permissions failed: The token lacks firewall:read", "permissions warning: The token lacks certificate:read", "quotas warning"} {
		assert.Contains(t, narrow, want)
	}
}

func TestAWSDoctor(t *testing.T) {
	w := harness.AWSWorld(t)
	healthy := diagnose(w)
	assert.Contains(t, healthy, "credentials ok: AWS accepts the credentials of arn:aws:")
	assert.Contains(t, healthy, "subnets ok: An internet-facing load balancer gets "+w.AWSCloud().PublicSubnets[0])
	assert.NotContains(t, healthy, "no verdict")

	// Without a policy's reads and EC2 writes, the doctor must miss each of them.
	var kept, withheld []string
	for _, action := range manifests.AllowedActions() {
		tried := strings.HasPrefix(action, "ec2:") || strings.Contains(action, ":Describe") || strings.Contains(action, ":List")
		if tried && action != "ec2:DescribeVpcs" && action != "elasticloadbalancing:DescribeAccountLimits" {
			withheld = append(withheld, action)
		} else {
			kept = append(kept, action)
		}
	}
	w.AWSAPI().Configure(func(o *localaws.Options) { o.AllowedActions = kept })
	denied := diagnose(w)
	for _, action := range withheld {
		assert.Regexp(t, "permissions (failed|warning): AWS denies .*"+action+"[, ]", denied)
	}
	assert.Regexp(t, `permissions warning: .*acm:ListTagsForCertificate \(for TLS from Secrets\)`, denied)
	assert.Regexp(t, `permissions warning: .*ec2:ModifyNetworkInterfaceAttribute \(for FirewallRules\)`, denied)
	w.AWSAPI().Configure(func(o *localaws.Options) { o.AllowedActions = manifests.AllowedActions() })

	w.ForeignLoadBalancer("terraform")
	w.AWSQuotas(localaws.Quotas{LoadBalancers: 1})
	w.Create("waiting")
	zone := localaws.Region + "c"
	w.AWSAddInstance("node-3", localaws.InstanceSpec{
		Subnet:         w.AWSAPI().AddSubnet(localaws.SubnetSpec{VPC: w.AWSCloud().VPC, Zone: zone, IPv6CIDR: "2001:db8:0:120::/64"}),
		SecurityGroups: []string{w.AWSAddGroup("one", nil), w.AWSAddGroup("other", nil)},
	})
	require.NoError(t, w.Join(w.Ctx, "node-3", w.Machines["node-3"]))
	w.EditNode("node-3", func(node *v1.Node) { node.Spec.Taints = nil })
	full := diagnose(w)
	assert.Regexp(t, "quotas failed: 1 of 1 Network Load Balancers .* waiting for 1 more => Raise", full)
	assert.Contains(t, full, "subnets warning: No internet-facing subnet is in "+zone)
	assert.Regexp(t, "identity failed: .*node-3 \\(sg-.*, sg-.*\\) is tagged "+sandbox.ClusterTagKey(w.ID), full)

	elsewhere := diagnose(w, harness.AWSConfigFlag(t, "Region = "+localaws.Region, "VPC = "+w.AWSAPI().AddVPC(localaws.VPCSpec{}), "KubernetesClusterID = green"))
	assert.Regexp(t, "identity failed: .* => Set KubernetesClusterID = blue", elsewhere)
	assert.Regexp(t, "subnets failed: .*could not reach node-1", elsewhere)
	assert.Regexp(t, "subnets warning: No subnet of .* suits an internet-facing", elsewhere)
}
