package commands

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// lodged is what plan and status say of a Service's group and replacement.
type lodged struct {
	Name, State, Group string
	LoadBalancer       struct{ ID string }
	Replacement        *struct {
		OldAddress, NewAddress string
		Until                  time.Time
	}
}

// lodgings runs plan or status, and returns its entries by name.
func lodgings(w *harness.World, args ...string) map[string]lodged {
	w.T.Helper()
	run := w.ReadOnlyCommand(append(args, "-o=json")...)
	require.Zero(w.T, run.Code, run.Stdout+run.Stderr)
	byName := map[string]lodged{}
	for _, service := range harness.Decoded[struct{ Services []lodged }](w.T, run).Services {
		byName[service.Name] = service
	}
	return byName
}

// stopWhenSettled lets the controller finish what comes after readiness, such as retagging, and stops it.
func stopWhenSettled(w *harness.World) {
	w.T.Helper()
	w.Await("nothing is left to plan", func() error {
		if run := w.Fairlead("plan"); run.Code != 0 {
			return fmt.Errorf("%s%s", run.Stdout, run.Stderr)
		}
		return nil
	})
	w.Controller.Kill()
}

// proxied makes DigitalOcean's rules name node ports, as AWS's target groups do.
func proxied(w *harness.World) harness.Edit {
	if w.Cloud.Name() == sandbox.AWSName {
		return func(*v1.Service) {}
	}
	return harness.DORegional
}

// outgrowing returns the edits for a load balancer, and for one that has to replace it.
func outgrowing(w *harness.World) (before, after harness.Edit) {
	if w.Cloud.Name() == sandbox.AWSName {
		return harness.AWSSet("type", "elb"), harness.AWSSet("type", "nlb")
	}
	return harness.DOSet("type", "REGIONAL_NETWORK"), harness.DORegional
}

func TestPlanAndStatusOfAGroup(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		member := func(name string, ports ...int32) *v1.Service {
			return harness.NewService(name, harness.InGroup("edge"), harness.OnPorts(ports...), proxied(w))
		}
		a, b, c := member("a", 80), member("b", 81, 82), member("c", 83)
		w.InitializeNodes()

		t.Log("new manifests, of which one conflicts")
		run := w.ReadOnlyCommand("plan", "-f", manifestFile(t, a, b, member("late", 81)))
		assert.Equal(t, 2, run.Code)
		assert.Equal(t, 1, strings.Count(run.Stdout, "+ create load balancer"))
		assert.Equal(t, 2, strings.Count(run.Stdout, "+ join group default/edge"))
		for _, want := range []string{"  group default/edge", "create load balancer a<uid>", "takes  port 81, port 82", "<node port of 80>", "<node port of 82>", "listed under default/a",
			"error (SharingConflict)", "port 81 belongs to Service default/b", "3 Services: 1 with errors, 2 with changes in the cloud."} {
			assert.Contains(t, run.Stdout, want)
		}
		assert.NotRegexp(t, `\b327[0-6][0-6]\b|\ba[0-9a-f]{31}\b|edgeshar-[0-9a-f]|[0-9a-f]{8}-[0-9a-f]{4}-8`, run.Stdout, "a made-up node port or UID, or a name that comes from one")

		t.Log("settled")
		file := manifestFile(t, a, b)
		kubectlApply(w, file)
		w.Start(harness.NoDriftChecks)
		own := w.Serve("own", harness.OnPorts(84))
		a, b = w.AwaitAnswering(a), w.AwaitAnswering(b)
		w.SetEndpoints(a, "node-1")
		w.SetEndpoints(b, "node-1")
		stopWhenSettled(w)
		assert.Equal(t, "default/edge", lodgings(w, "plan", "-f", file)["b"].Group)
		for _, status := range lodgings(w, "status", "a", "b") {
			assert.Equal(t, "ready default/edge "+w.IDOf(a), status.State+" "+status.Group+" "+status.LoadBalancer.ID)
		}

		t.Log("a newcomer")
		joining := w.Plan(1, "-f", manifestFile(t, c)).Of("c").String()
		assert.Contains(t, joining, "<node port of 83>")
		assert.Contains(t, joining, "address:  -> "+harness.AddressOf(a))
		assert.NotContains(t, joining, "create load balancer")

		t.Log("one moves in, and one out")
		overlap := harness.Overlapping(time.Hour)
		moves := w.Plan(1, "-f", manifestFile(t, harness.NewService("own", harness.OnPorts(84), harness.InGroup("edge"), overlap),
			harness.NewService("b", harness.OnPorts(81, 82), proxied(w), harness.InGroup(""), overlap)))
		assert.Regexp(t, `(?s)join group default/edge.*the address changes`, moves.Of(own.Name).String())
		assert.Regexp(t, `(?s)create load balancer.*the address changes`, moves.Of("b").String())
		assert.NotRegexp(t, "leave group|delete |stop listening|close |publish the address", fmt.Sprint(moves))

		t.Log("a port is lost, and a member is refused")
		require.NoError(t, w.Cloud.RemovePort(w.Ctx, w.IDOf(b), 82))
		late := w.Submit(member("late", 80))
		table := w.ReadOnlyCommand("status").Stdout
		// The names and the address are under each row if the table is too wide for them.
		assert.NotRegexp(t, `default/own[^/]*default/edge`, table)
		assert.Regexp(t, `default/b +out-of-sync [^\n]*\s+(group: )?default/edge\s+(load balancer: )?a[0-9a-f]{31}\s+(address: )?`+harness.AddressOf(a), table)
		assert.Regexp(t, `default/late +unserved .* SharingConflict`, table)
		w.Remove(late)

		t.Log("one leaves, and then the last")
		w.StartDeleting(b)
		plan := w.Plan(1)
		assert.Contains(t, plan.Of("b").String(), "leave group default/edge")
		assert.NotContains(t, fmt.Sprint(plan), "delete load balancer")
		w.StartDeleting(a)
		assert.Equal(t, 1, strings.Count(fmt.Sprint(w.Plan(1)), "delete load balancer"))
	})
}

func TestPlanShowsAFounding(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		web := w.Serve("web")
		stopWhenSettled(w)

		file := manifestFile(t, harness.NewService("api", harness.InGroup("edge"), harness.OnPorts(81)), harness.NewService("web", harness.InGroup("edge")))
		plan := w.Plan(1, "-f", file)
		assert.Contains(t, plan.Of("web").String(), "found group default/edge with load balancer "+w.IDOf(web))
		assert.NotContains(t, plan.Of("web").String(), "publish the address")
		assert.Contains(t, plan.Of("api").String(), "address:  -> "+harness.AddressOf(web))
		assert.NotRegexp(t, "(create|delete) load balancer|close tcp/80 ", fmt.Sprint(plan))
	})
}

func TestPlanAndStatusOfAReplacement(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		before, after := outgrowing(w)
		w.Start(harness.NoDriftChecks)
		web := w.Serve("web", before, w.QuickChecks())
		stopWhenSettled(w)
		old := harness.AddressOf(web)

		w.Update(web, after)
		assert.Contains(t, w.Plan(2).Of("web").String(), "ReplacementRefused")
		w.Update(web, harness.Overlapping(time.Hour))
		run := w.ReadOnlyCommand("plan")
		assert.Equal(t, 1, run.Code)
		for _, want := range []string{"moving from " + old + " to a new address", "+ create load balancer", "the address changes once the new load balancer serves; the old one then stays for 60m"} {
			assert.Contains(t, run.Stdout, want)
		}
		assert.NotRegexp(t, "delete load balancer|- close", run.Stdout)

		t.Log("the overlap")
		w.Start()
		moved := w.AwaitMove(web)
		w.AwaitCondition(web, harness.LoadBalancerReady, "Replacing")
		w.SetEndpoints(web, "node-1")
		requireQuietSweeps(w)
		w.AwaitServing(web, "True", "Serving")
		stopWhenSettled(w)
		planned, status := lodgings(w, "plan")["web"], lodgings(w, "status")["web"]
		require.NotNil(t, status.Replacement)
		assert.Empty(t, planned.Group+status.Group)
		assert.Equal(t, planned.Replacement, status.Replacement)
		assert.Equal(t, "replacing "+old+" "+harness.AddressOf(moved), status.State+" "+status.Replacement.OldAddress+" "+status.Replacement.NewAddress)
		assert.WithinRange(t, status.Replacement.Until, time.Now().Add(30*time.Minute), time.Now().Add(time.Hour))
		table := w.ReadOnlyCommand("status").Stdout
		assert.Regexp(t, `default/web: moved from `+old+` to `+harness.AddressOf(moved)+`; the old address serves until \S+ \(\d+m left\)`, harness.Unwrapped(table))
		assert.Empty(t, orphans(w, 0, anyAge).states())

		t.Log("its end")
		w.Update(web, harness.Overlapping(time.Millisecond))
		ending := w.Plan(1).Of("web").String()
		closed := regexp.MustCompile("(?m)^close .*").FindAllString(ending, -1)
		assert.NotEmpty(t, closed)
		assert.Len(t, closed, sets.New(closed...).Len(), "each rule closes once")
		assert.Equal(t, 1, strings.Count(ending, "delete load balancer"))
		assert.NotContains(t, ending, "create load balancer")

		t.Log("forced out, the Service leaves both behind")
		w.ForceOut(web)
		assert.Equal(t, []string{"web deleted", "web.next deleted"}, orphans(w, 0, anyAge, "--delete", "--yes").states())
		assert.Empty(t, w.LoadBalancers())
		assert.Empty(t, w.Records("claim", "roster"))
	})
}

func TestOrphansOfGroups(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		first, second := w.ServeIn("edge", "first", 80), w.ServeIn("edge", "second", 81)
		keeper := w.ServeIn("kept", "keeper", 82, harness.Annotated(harness.PolicyKey, "Retain"))
		shared, kept := w.IDOf(first), w.IDOf(keeper)
		stopWhenSettled(w)

		t.Log("the seat alone accounts for the load balancer")
		w.ForceOut(first)
		w.Update(second, func(s *v1.Service) { s.Annotations = nil })
		w.PublishAddress(second, "192.0.2.1")
		assert.Empty(t, orphans(w, 0, anyAge).states())

		w.ForceOut(second)
		w.ForceOut(keeper)
		list := orphans(w, 1, anyAge)
		require.Equal(t, []string{"edge.shared", "kept.shared Retained"}, list.states())
		assert.Equal(t, shared, list.Orphans[0].Resources[0].ID)
		if w.Cloud.Name() == sandbox.AWSName {
			assert.Equal(t, []string{"load_balancer", "target_group", "target_group", "security_group"}, list.kinds(0))
		}
		assert.Regexp(t, `(?m)^group default/edge +\w+ +orphaned +load balancer`, w.Fairlead("orphans", anyAge).Stdout)
		assert.Contains(t, w.Fairlead("orphans", anyAge, "-o=json").Stdout, `"group": "default/edge"`)

		t.Log("so does a Service that is about to join")
		heir := w.Create("heir", harness.InGroup("edge"))
		assert.Equal(t, []string{"kept.shared Retained"}, orphans(w, 0, anyAge).states())
		w.Remove(heir)

		w.Start()
		assert.Equal(t, []string{"edge.shared deleted", "kept.shared Retained"}, orphans(w, 0, anyAge, "--delete", "--yes").states())
		assert.Equal(t, []string{kept}, w.LoadBalancerIDs())
		require.Len(t, w.Records("roster"), 1)
		assert.Equal(t, "default/kept.shared", *w.Records("roster")[0].Spec.HolderIdentity)
		assert.Equal(t, []string{"kept.shared Retained"}, orphans(w, 0, anyAge).states())

		t.Log("the controller, which ran meanwhile, can serve the group again")
		assert.NotEqual(t, shared, w.IDOf(w.ServeIn("edge", "again", 80)))
	})
}

func TestDriftChecksOfAGroup(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		a, b := w.ServeIn("edge", "a", 80), w.ServeIn("edge", "b", 81, harness.OfClass(harness.FairleadClass))
		w.AwaitKeptOut(w.Create("late", harness.InGroup("edge")), "SharingConflict")
		requireQuietSweeps(w)

		requireUnharmed := w.KeepAsking(a)
		require.NoError(t, w.Cloud.RemovePort(w.Ctx, w.IDOf(b), 81))
		w.AwaitPorts(b, 80, 81)
		w.AwaitAnswering(b)
		requireUnharmed()
		w.Await("the repair has an event", func() error {
			return harness.Same(true, w.CountEvents(a, "DriftRepaired")+w.CountEvents(b, "DriftRepaired") > 0)
		})
	})
}

// requireQuietSweeps restarts the controller with frequent drift checks. They must come to start no pass, and write nothing.
func requireQuietSweeps(w *harness.World) {
	w.T.Helper()
	w.Controller.Kill()
	kube := w.TapKubernetes()
	w.Start(harness.QuickDrift)
	w.Await("drift checks start no pass", func() error {
		kube.Reset()
		writes := w.CallsDuring(func() { w.AwaitSweeps(3) }).Writes()
		// A pass begins by reading its Service. The stock node controller looks after the nodes by itself.
		return harness.Same(nil, append(writes, kube.Calls().Where(func(call tap.Call) bool {
			announces := strings.HasPrefix(call.Resource, "kube-system/fairlead-controller-") // That is on a timer of its own.
			return call.Op == "GET services" || call.Write && !strings.Contains(call.Op, "nodes") && !announces
		})...))
	})
}
