package commands

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// inShell runs a line as a user would who has the real kubectl and the plugin on the PATH.
func inShell(t *testing.T, env []string, line string) harness.CommandRun {
	t.Helper()
	binary, err := sandbox.Binary()
	require.NoError(t, err)
	kubectl, err := process.Tool("kubectl")
	require.NoError(t, err)
	dir := t.TempDir()
	for name, target := range map[string]string{"kubectl": kubectl, "kubectl-fairlead": binary, "fairlead": binary} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
	cmd.Env = sandbox.Confined([]string{"PATH=" + dir, "HOME=" + dir, "KUBECONFIG=" + os.DevNull}, env)
	return harness.RunToEnd(t, cmd)
}

func TestHelpStartsWithTheCommands(t *testing.T) {
	t.Parallel()
	help := inShell(t, nil, "fairlead --help").Stdout
	firstScreen := strings.Join(strings.Split(help, "\n")[:20], "\n")
	for _, command := range []string{"plan", "status", "trace", "orphans", "doctor"} {
		assert.Contains(t, firstScreen, "\n  "+command+" ")
	}
	assert.Contains(t, firstScreen, "fairlead help controller")
	for _, flags := range []string{help, inShell(t, nil, "fairlead help controller").Stdout} {
		assert.Regexp(t, "(?s)--leader-elect .*--drift-interval ", flags)
	}

	for _, line := range []string{"kubectl fairlead", "kubectl fairlead --help", "kubectl fairlead --context=prod", "kubectl fairlead --cloud-provider=aws"} {
		run := inShell(t, nil, line)
		assert.Zero(t, run.Code, line)
		assert.Empty(t, run.Stderr, line)
		assert.Contains(t, run.Stdout, "Usage:\n  kubectl fairlead COMMAND", line)
		assert.NotContains(t, run.Stdout, "--leader-elect", line)
	}
	assert.Regexp(t, "(?s)Usage:\n  kubectl fairlead orphans .*Examples:\n  kubectl fairlead orphans\n", inShell(t, nil, "kubectl fairlead orphans --help").Stdout)
	for line, hint := range map[string]string{"kubectl fairlead xyzzy": "see 'kubectl fairlead --help'", "kubectl fairlead status --xyzzy": "see 'kubectl fairlead status --help'"} {
		run := inShell(t, nil, line)
		assert.Equal(t, 2, run.Code)
		assert.Contains(t, run.Stderr, hint)
	}
}

func TestCommandsNeedNoSetUp(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		onAWS := w.Cloud.Name() == sandbox.AWSName
		if !onAWS {
			w.DOAddBaseFirewall()
		}
		account := accountThatMay(w, "*")

		w.Subtest("before the first install", func(t *testing.T, w *harness.World) {
			assert.Contains(t, w.FromLaptop(nil, "status").Stderr, "Found no installed controller")
			w.InitializeNodes()
			assert.Contains(t, diagnose(w, account, "--installation="), "controller warning: No controller is installed yet")
		})

		w.Start("--load-balancer-class="+harness.EdgeClass, harness.NoDriftChecks)
		web := w.Serve("web", harness.OfClass(harness.EdgeClass))
		w.SetEndpoints(web, "node-1")
		w.AwaitTraffic(web, 80, "node-1", "node-2")
		awaitWell := func(w *harness.World, args ...string) (run harness.CommandRun) {
			w.T.Helper()
			w.Await("status finds it well", func() error {
				run = w.FromLaptop(nil, append([]string{"status"}, args...)...)
				if run.Code != 0 || !strings.Contains(run.Stdout, "default/web") {
					return errors.New(run.Stdout + run.Stderr)
				}
				return nil
			})
			return run
		}

		w.Subtest("status from a laptop", func(t *testing.T, w *harness.World) {
			run := awaitWell(w)
			assert.Equal(t, "Using the settings of the installed controller (cloud "+w.Cloud.Name()+", cluster ID blue).\n", run.Stderr)
			run = w.FromLaptop(nil, "plan", "-v=1")
			assert.Zero(t, run.Code)
			assert.Regexp(t, "(?m)^Taken from .*Lease kube-system/fairlead-controller-.*--cloud-provider="+w.Cloud.Name()+
				" --load-balancer-class="+harness.EdgeClass+" .*(DO_CLUSTER_ID|KubernetesClusterID)=blue", run.Stderr)
			assert.NotRegexp(t, "127.0.0.1|sandbox-secret|TOKEN|cloud.conf", w.Kubectl("", "get", "leases", "-n=kube-system", "-l=fairlead.dev/record=controller", "-o=json"))
		})

		w.Subtest("what is given wins", func(t *testing.T, w *harness.World) {
			other := w.FromLaptop(nil, "status", "-v=1", "--load-balancer-class=example.com/other")
			assert.NotContains(t, other.Stderr, harness.EdgeClass)
			assert.Contains(t, other.Stderr, "=blue")

			env, args := []string{"DO_CLUSTER_ID=green"}, []string{"status"}
			if onAWS {
				env, args = nil, append(args, harness.AWSConfigFlag(t, "KubernetesClusterID = green"))
			}
			wrong := w.FromLaptop(env, args...)
			assert.Equal(t, 2, wrong.Code)
			assert.Regexp(t, `(?s)=green in place of blue.*has the cluster ID "green", but the installed controller has "blue"`, wrong.Stderr)
			assert.NotContains(t, wrong.Stderr, "cluster ID blue")
			assert.Contains(t, wrong.Stdout, harness.AddressOf(web)[:10])
			assert.NotRegexp(t, "unserved|take-over", wrong.Stdout)
			assert.Equal(t, 2, w.FromLaptop(env, slices.Concat([]string{"trace", "web"}, args[1:])...).Code)
			deleting := w.FromLaptop(env, slices.Concat([]string{"orphans", "--delete", "--yes"}, args[1:])...)
			assert.Equal(t, 2, deleting.Code)
			assert.Contains(t, deleting.Stderr, `nothing was changed: this command has the cluster ID "green"`)
		})

		w.Subtest("status without the cluster ID advises no take-over", func(t *testing.T, w *harness.World) {
			args := []string{"status", "--load-balancer-class=" + harness.EdgeClass}
			if w.Extra.Env = []string{"DO_CLUSTER_ID="}; onAWS {
				args = append(args, harness.AWSConfigFlag(t, "Region = us-east-1", "VPC = "+w.AWSCloud().VPC, "KubernetesClusterID = green"))
			}
			run := w.Fairlead(args...)
			assert.Equal(t, 2, run.Code)
			assert.Regexp(t, `were claimed as "blue".* give it (DO_CLUSTER_ID=|KubernetesClusterID = )blue`, run.Stderr)
			assert.NotRegexp(t, "unserved|take-over", run.Stdout)
		})

		w.Subtest("as a kubectl plugin", func(t *testing.T, w *harness.World) {
			context := strings.TrimSpace(w.Kubectl("", "config", "current-context"))
			run := inShell(t, w.LaptopEnv(), "kubectl fairlead --kubeconfig '"+w.Plane.Kubeconfig+"' status --context '"+context+"'")
			assert.Contains(t, run.Stdout, "default/web", run.Stderr)
			run = inShell(t, w.LaptopEnv(), "kubectl fairlead status --kubeconfig '"+w.Plane.Kubeconfig+"' --context elsewhere")
			assert.Equal(t, 2, run.Code)
			assert.Contains(t, run.Stderr, "elsewhere")
		})

		w.Subtest("the manual's command shows the conditions", func(t *testing.T, w *harness.World) {
			page, err := os.ReadFile("../../../docs/troubleshooting.md")
			require.NoError(t, err)
			assert.NotRegexp(t, "kubectl describe service.*conditions", string(page))
			advised := regexp.MustCompile(`(?m)^kubectl get service web .*conditions.*`).Find(page)
			require.NotEmpty(t, advised)
			run := inShell(t, []string{"KUBECONFIG=" + w.Plane.Kubeconfig}, string(advised))
			assert.Regexp(t, `(?m)^LoadBalancerReady\s+True\s+Synced`, run.Stdout, run.Stderr)
		})

		w.Subtest("without permission to look", func(t *testing.T, w *harness.World) {
			user := "blind-" + w.Cloud.Name()
			w.Grant(rbacv1.Subject{Kind: rbacv1.UserKind, Name: user}, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"list"}})
			kubeconfig, _, err := w.Plane.Proxy(&tap.Tap{}, user)
			require.NoError(t, err)
			assert.Regexp(t, "Cannot look for an installed controller, .*forbidden", w.FromLaptop(nil, "status", "--kubeconfig="+kubeconfig).Stderr)
		})

		w.Subtest("orphans lists what was released", testReleased)

		w.Subtest("two installations", func(t *testing.T, w *harness.World) {
			w.Extra.Args = nil
			w.Launch(sandbox.Settings{Args: []string{harness.ClassOnly, harness.NoDriftChecks, "--leader-elect-resource-name=cloud-controller-manager", "--leader-elect-resource-namespace=default"}})
			var both harness.CommandRun
			w.Await("both are found", func() error {
				both = w.FromLaptop(nil, "status", "-v=1")
				return harness.Same(true, strings.Contains(both.Stderr, "The cluster has 2 installations: cloud-controller-manager (Lease"))
			})
			assert.Contains(t, both.Stderr, "default/cloud-controller-manager (Lease")
			assert.Contains(t, both.Stderr, "=blue")
			assert.NotRegexp(t, "--controllers|--load-balancer-class", both.Stderr)
			awaitWell(w, "web", "--installation=cloud-controller-manager")
			assert.Contains(t, w.FromLaptop(nil, "status", "--installation=third").Stderr, `--installation is "third", but the cluster has: `)
		})

		w.Subtest("doctor fails once the controller has stopped", func(t *testing.T, w *harness.World) {
			const first = "--installation=cloud-controller-manager"
			w.Await("it is seen to run", func() error {
				run := w.FromLaptop(nil, "doctor", first, account)
				return cmp.Or(harness.Same(true, regexp.MustCompile("controller +ok").MatchString(run.Stdout)), harness.Same(0, run.Code))
			})
			w.Controller.Kill()
			w.Await("it is seen to have stopped", func() error {
				run := w.FromLaptop(nil, "doctor", first, account)
				return cmp.Or(harness.Same(true, regexp.MustCompile("controller +failed +The controller has stopped").MatchString(run.Stdout)), harness.Same(1, run.Code))
			})
		})
	})
}

func testReleased(t *testing.T, w *harness.World) {
	retain := harness.Annotated(harness.PolicyKey, "Retain")
	services := []*v1.Service{w.Create("adopted", retain, harness.OnPorts(81)), w.Create("deleted", retain, harness.OnPorts(82)), w.Create("retyped", retain, harness.OnPorts(83))}
	var ids []string
	for _, service := range services {
		ids = append(ids, w.IDOf(w.AwaitReady(service)))
	}
	plain := w.Serve("plain", harness.OnPorts(84))
	w.Remove(services[0], services[1])
	w.Update(services[2], harness.OfType(v1.ServiceTypeNodePort))
	w.Await("it has let go", func() error { return harness.Same(nil, w.Get(services[2]).Finalizers) })

	// The stock controller sends its events in order, so any about the releases are there before this one.
	w.Remove(plain)
	w.AwaitEvent(plain, "DeletedLoadBalancer")
	for _, service := range services {
		w.AwaitEvent(service, "LoadBalancerReleased")
		assert.Zero(t, w.CountEvents(service, "DeletedLoadBalancer"))
	}

	all := []string{"adopted Released", "deleted Released", "retyped Released"}
	w.Await("all are listed", func() error { return harness.Same(all, orphans(w, 0, anyAge).states()) })
	assert.Equal(t, all, orphans(w, 0, anyAge, "--delete", "--yes").states())
	assert.Subset(t, w.LoadBalancerIDs(), ids)
	table := w.FromLaptop(nil, "orphans")
	assert.Zero(t, table.Code)
	assert.Regexp(t, `(?s)default/adopted +\w+ +spared: released +load balancer .*still costs money`, table.Stdout)

	if w.Cloud.Name() == sandbox.DigitalOceanName {
		lift := w.Inject(tap.Fault{Match: func(call tap.Call) bool { return call.Resource == ids[1] }, Refuse: harness.Denial})
		partial := w.Fairlead("orphans", "-o=json")
		lift()
		assert.Equal(t, []string{all[0], all[2]}, harness.Decoded[orphanList](t, partial).states())
		assert.Contains(t, partial.Stderr, "read the released load balancer "+ids[1])
	}

	heir := w.Serve("heir", harness.OnPorts(81), harness.Annotated(w.Words.IDAnnotation, ids[0]))
	w.AwaitTraffic(heir, 81, "node-1", "node-2")
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.Ctx, ids[1]))
	// On AWS, the target group and the security group that the deleted one leaves are ordinary orphans.
	after := harness.Decoded[orphanList](t, w.Fairlead("orphans", "-o=json")).states()
	assert.Equal(t, all[2:], slices.DeleteFunc(after, func(state string) bool { return !strings.HasSuffix(state, " Released") }))
}
