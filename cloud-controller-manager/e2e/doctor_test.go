package e2e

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

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
	manifests "github.com/fairlead-ccm/fairlead/manifests/aws"
)

// diagnose returns the doctor's findings as lines of "check status: message => fix".
func (w *world) diagnose(args ...string) string {
	w.t.Helper()
	run := w.fairlead(append([]string{"doctor", "-o=json"}, args...)...)
	var report struct {
		Findings []struct{ Check, Status, Message, Fix string }
	}
	require.NoError(w.t, json.Unmarshal([]byte(run.stdout), &report), run.stderr)
	var lines strings.Builder
	wantCode := 0
	for _, f := range report.Findings {
		fmt.Fprintf(&lines, "%s %s: %s => %s\n", f.Check, f.Status, f.Message, f.Fix)
		assert.Equal(w.t, f.Status == "ok", f.Fix == "", "only what is ok has no fix: %+v", f)
		if f.Status == "failed" {
			wantCode = 1
		}
	}
	assert.Equal(w.t, wantCode, run.code)
	return lines.String()
}

// diagnoseWith runs the doctor with other variables.
func (w *world) diagnoseWith(variables ...string) string {
	w.t.Helper()
	defer func(before []string) { w.extra.Env = before }(w.extra.Env)
	w.setenv(variables...)
	return w.diagnose()
}

// accountThatMay returns the flag for a ServiceAccount with all rights in the API groups.
func (w *world) accountThatMay(groups ...string) string {
	w.t.Helper()
	name := fmt.Sprint("doctor-", serial.Add(1))
	w.grant(rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: "infra", Name: name},
		rbacv1.PolicyRule{APIGroups: groups, Resources: []string{"*"}, Verbs: []string{"*"}})
	return "--service-account=infra/" + name
}

func (w *world) runSystemPod(image string, args ...string) (stop func()) {
	w.t.Helper()
	pods := w.kube.CoreV1().Pods(metav1.NamespaceSystem)
	pod, err := pods.Create(w.ctx, &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "old-cloud-controller-manager"},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "main", Image: image, Args: args}}},
	}, metav1.CreateOptions{})
	require.NoError(w.t, err)
	return func() { require.NoError(w.t, pods.Delete(context.Background(), pod.Name, *metav1.NewDeleteOptions(0))) }
}

func TestDoctorPassesAWorkingSetUpAndFindsTheClustersFaults(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		admin, partial := w.accountThatMay("*"), w.accountThatMay("", "coordination.k8s.io")
		w.start("--leader-elect=true")
		w.serve("web")
		w.controller.Kill()
		w.extra.Args = nil

		kube := &tap.Tap{}
		kubeconfig, _, err := w.Plane.Proxy(kube, "operator", "system:masters")
		require.NoError(t, err)
		assert.Empty(t, w.callsDuring(func() {
			healthy := w.diagnose(admin, "--kubeconfig="+kubeconfig)
			assert.NotRegexp(t, "(failed|warning):", healthy, "Fairlead's own Lease is no competitor's")
			for _, check := range []string{"credentials", "permissions", "rbac", "identity", "subnets", "competitors"} {
				assert.Contains(t, healthy, check+" ok: ")
			}
			assert.Regexp(t, "permissions unchecked: .*cannot be checked without writing", healthy)
		}).Writes())
		assert.Equal(t, []string{"POST subjectaccessreviews"}, slices.Compact(kube.Calls().Writes().Ops()))

		table := w.fairlead("doctor", "--service-account=infra/nobody").stdout
		assert.Regexp(t, `rbac +failed +ServiceAccount infra/nobody may not list, watch, patch services;.* leases.coordination.k8s.io in kube-system.*\n +Fix: `, table)
		assert.Regexp(t, "rbac warning: For FirewallRules, .* get, list, watch, patch firewallrules.fairlead.dev", w.diagnose(partial))
		assert.Equal(t, 2, w.fairlead("doctor", "--service-account=fairlead").code)

		leases := w.kube.CoordinationV1().Leases(metav1.NamespaceSystem)
		lease, err := leases.Get(w.ctx, "cloud-controller-manager", metav1.GetOptions{})
		require.NoError(t, err)
		renew := func(at time.Time) {
			lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("old-leader"), LeaseDurationSeconds: new(int32(600)), RenewTime: &metav1.MicroTime{Time: at}}
			lease, err = leases.Update(w.ctx, lease, metav1.UpdateOptions{FieldManager: "cloud-controller-manager"})
			require.NoError(t, err)
		}
		renew(time.Now())
		assert.Regexp(t, `competitors failed: .*"old-leader" holds the Lease.* => Stop it`, w.diagnose())
		renew(time.Now().Add(-time.Hour))
		for _, test := range []struct{ image, arg, want string }{
			{"example.com/digitalocean-cloud-controller-manager:v1", "--leader-elect=false", "competitors failed: .*runs in kube-system/old-cloud"},
			{"example.com/fairlead:v1", "--leader-elect=false", "competitors ok"},
			{"example.com/aws-load-balancer-controller:v3", "--v=1", "competitors failed: .*EnableServiceController=false"},
			{"example.com/aws-load-balancer-controller:v3", "--feature-gates=EnableServiceController=false", "competitors ok"},
		} {
			stop := w.runSystemPod(test.image, test.arg)
			assert.Regexp(t, test.want, w.diagnose())
			stop()
		}
		w.editNode("node-1", func(node *v1.Node) { node.Labels["doks.digitalocean.com/node-id"] = "1" })
		assert.Regexp(t, "competitors failed: This is DOKS.*"+classOnly, w.diagnose())
		w.Cloud.DeleteMachine(w.machines["node-2"].ID)
		beside := w.diagnose(classOnly)
		assert.Contains(t, beside, "competitors ok")
		assert.Contains(t, beside, "identity warning: These nodes have no machine in this account: node-2")

		noCluster := w.diagnose("--kubeconfig=" + t.TempDir() + "/missing")
		assert.Regexp(t, "(?s)credentials failed: Cannot use the cluster.*permissions ok.*rbac unchecked", noCluster)
		w.inject(tap.Fault{Refuse: denial})
		assert.Regexp(t, "(?s)credentials failed: The controller would not start: .* refused .*permissions unchecked.*rbac ok", w.diagnose(admin))
	})
}

func TestDigitalOceanDoctor(t *testing.T) {
	const vpc = "00000000-0000-4000-8000-0000000000e1"
	w := doWorld(t)
	w.start()
	w.serve("web")
	w.controller.Kill()

	renamed := w.diagnoseWith("DO_CLUSTER_ID=green", "REGION=ams3", "PUBLIC_ACCESS_FIREWALL_TAGS=workers")
	assert.Regexp(t, `identity failed: .* => Set the cluster ID to "blue"`, renamed)
	assert.Regexp(t, "identity warning: .* => Set DO_CLUSTER_ID=blue", renamed)
	assert.Contains(t, renamed, "identity warning: Firewall public-blue would not apply to node-1, node-2")
	assert.Regexp(t, "subnets failed: .* => Set REGION=nyc3", renamed)
	assert.NotContains(t, w.diagnoseWith("DO_ACCESS_TOKEN=not-the-token"), "not-the-token")

	w.deleteNode("node-1")
	w.deleteNode("node-2")
	w.doAddNode(localdo.DropletSpec{Name: "in-vpc", VPC: vpc})
	assert.Regexp(t, "subnets failed: .* => Set DO_CLUSTER_VPC_ID="+vpc, w.diagnose())
	w.inject(tap.Fault{Match: tap.Op("GET /v2/firewalls", "GET /v2/certificates"), Refuse: denial})
	w.doAPI().Configure(func(o *localdo.Options) { o.RateLimits = []localdo.RateLimit{{Requests: 40, Window: time.Hour}} })
	narrow := w.diagnoseWith("DO_CLUSTER_VPC_ID=" + vpc)
	for _, want := range []string{"subnets ok", "permissions failed: The token lacks firewall:read", "permissions warning: The token lacks certificate:read", "quotas warning"} {
		assert.Contains(t, narrow, want)
	}
}

func TestAWSDoctor(t *testing.T) {
	w := awsWorld(t)
	healthy := w.diagnose()
	assert.Contains(t, healthy, "credentials ok: AWS accepts the credentials of arn:aws:")
	assert.Contains(t, healthy, "subnets ok: An internet-facing load balancer gets "+w.awsCloud().PublicSubnets[0])
	assert.NotContains(t, healthy, "no verdict")

	// Without a policy's reads and EC2 writes, the doctor must miss each of them.
	var kept, withheld []string
	for _, action := range manifests.AllowedActions() {
		indirect := slices.Contains([]string{"ec2:DescribeAccountAttributes", "ec2:DescribeAddresses", "ec2:DescribeInternetGateways"}, action)
		tried := strings.HasPrefix(action, "ec2:") || strings.Contains(action, ":Describe")
		if tried && !indirect && action != "ec2:DescribeVpcs" && action != "elasticloadbalancing:DescribeAccountLimits" {
			withheld = append(withheld, action)
		} else {
			kept = append(kept, action)
		}
	}
	w.awsAPI().Configure(func(o *localaws.Options) { o.AllowedActions = kept })
	denied := w.diagnose()
	for _, action := range withheld {
		assert.Regexp(t, "permissions (failed|warning): AWS denies .*"+action+"[, ]", denied)
	}
	assert.Regexp(t, `permissions warning: .*ec2:ModifyNetworkInterfaceAttribute \(for FirewallRules\)`, denied)
	w.awsAPI().Configure(func(o *localaws.Options) { o.AllowedActions = manifests.AllowedActions() })

	w.foreignLoadBalancer("terraform")
	w.awsQuotas(localaws.Quotas{LoadBalancers: 1})
	w.create("waiting")
	zone := localaws.Region + "c"
	w.awsAddInstance("node-3", localaws.InstanceSpec{
		Subnet:         w.awsAPI().AddSubnet(localaws.SubnetSpec{VPC: w.awsCloud().VPC, Zone: zone, IPv6CIDR: "2001:db8:0:120::/64"}),
		SecurityGroups: []string{w.awsAddGroup("one", nil), w.awsAddGroup("other", nil)},
	})
	require.NoError(t, w.Join(w.ctx, "node-3", w.machines["node-3"]))
	w.editNode("node-3", func(node *v1.Node) { node.Spec.Taints = nil })
	full := w.diagnose()
	assert.Regexp(t, "quotas failed: 1 of 1 Network Load Balancers .* waiting for 1 more => Raise", full)
	assert.Contains(t, full, "subnets warning: No internet-facing subnet is in "+zone)
	assert.Regexp(t, "identity failed: .*node-3 is tagged "+sandbox.ClusterTagKey(w.ID), full)

	elsewhere := w.diagnose(awsConfigFlag(t, "Region = "+localaws.Region, "VPC = "+w.awsAPI().AddVPC(localaws.VPCSpec{}), "KubernetesClusterID = green"))
	assert.Regexp(t, "identity failed: .* => Set KubernetesClusterID = blue", elsewhere)
	assert.Regexp(t, "subnets failed: .*could not reach node-1", elsewhere)
	assert.Regexp(t, "subnets warning: No subnet of .* suits an internet-facing", elsewhere)
}
