package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/controlplane"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const (
	// Patience allows for a small machine under load. Passing tests never wait it out.
	Patience     = 75 * time.Second
	PollInterval = 50 * time.Millisecond
	logTailLines = 40
)

var (
	Clouds = []string{sandbox.DigitalOceanName, sandbox.AWSName}
	Outage = &tap.Refusal{Status: http.StatusServiceUnavailable, Message: "injected outage"}
	Denial = &tap.Refusal{Status: http.StatusForbidden, Message: "injected denial"}
	// untilItsTurn retries an update for as long as a controller's writes may overtake it.
	untilItsTurn = wait.Backoff{Duration: PollInterval, Steps: int(Patience / PollInterval)}

	// Serial makes names unique among the tests that share a control plane.
	Serial atomic.Int64
)

// World is one test's cluster, on a cloud of its own unless it is a neighbour.
type World struct {
	*sandbox.Cluster
	T     *testing.T
	Ctx   context.Context
	Kube  kubernetes.Interface
	Words sandbox.Vocabulary
	// Machines holds the machine of each node that the test added.
	Machines   map[string]sandbox.Machine
	Controller *process.Process
	// Extra is added to the settings of every controller that Start runs.
	Extra sandbox.Settings
	// lastly runs when the test is over and its controllers have stopped.
	lastly []func()
}

// OnEveryCloud runs a test on each cloud, in a world that has two nodes and whose
// controller has not started.
func OnEveryCloud(t *testing.T, test func(t *testing.T, w *World)) {
	t.Parallel()
	for _, name := range Clouds {
		t.Run(name, func(t *testing.T) { test(t, NewWorld(t, name)) })
	}
}

// NewWorld makes the test parallel. The world has node-1 and node-2.
func NewWorld(t *testing.T, cloudName string) *World {
	t.Helper()
	cloud := startCloud(t, cloudName)
	return newCluster(t, "blue", cloud, Planes.Borrow(t), "node-1", "node-2")
}

// OldestWorld is NewWorld on the oldest Kubernetes that Fairlead supports.
func OldestWorld(t *testing.T, cloudName string) *World {
	t.Helper()
	return PrivateWorld(t, cloudName, controlplane.Options{Oldest: true})
}

// PrivateWorld is NewWorld on a control plane that no other test gets.
func PrivateWorld(t *testing.T, cloudName string, options controlplane.Options) *World {
	t.Helper()
	cloud := startCloud(t, cloudName)
	options.Dir = t.TempDir()
	plane, err := controlplane.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	return newCluster(t, "blue", cloud, plane, "node-1", "node-2")
}

// ShapedWorld is NewWorld with the nodes of a shape.
func ShapedWorld(t *testing.T, shape sandbox.Shape) (*World, *sandbox.Layout) {
	t.Helper()
	cloud := startCloud(t, shape.Cloud)
	w := newCluster(t, "blue", cloud, Planes.Borrow(t))
	layout, err := w.Build(w.Ctx, shape)
	require.NoError(t, err)
	w.Machines = layout.Machines
	return w, layout
}

func startCloud(t *testing.T, name string) sandbox.Cloud {
	t.Helper()
	t.Parallel()
	cloud, err := sandbox.StartCloud(name)
	require.NoError(t, err)
	t.Cleanup(cloud.Close)
	return cloud
}

// Neighbour returns a second cluster in the same cloud account.
func (w *World) Neighbour() *World {
	w.T.Helper()
	return newCluster(w.T, "green", w.Cloud, Planes.Borrow(w.T), "green-1", "green-2")
}

func newCluster(t *testing.T, id string, cloud sandbox.Cloud, plane *controlplane.ControlPlane, nodes ...string) *World {
	t.Helper()
	cluster, err := sandbox.NewCluster(t.Context(), id, cloud, plane, t.TempDir())
	require.NoError(t, err)
	w := &World{Cluster: cluster, T: t, Ctx: t.Context(), Kube: plane.Client, Words: cloud.Vocabulary(), Machines: map[string]sandbox.Machine{}}
	t.Cleanup(func() {
		cluster.Close()
		for _, cleanup := range w.lastly {
			cleanup()
		}
		if t.Failed() {
			lines := strings.Split(w.Log(), "\n")
			t.Logf("end of the log of cluster %s:\n%s", id, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
		}
	})
	for _, name := range nodes {
		w.JoinNode(name)
	}
	return w
}

// Launch runs a controller and waits for nothing.
func (w *World) Launch(extra sandbox.Settings) *process.Process {
	w.T.Helper()
	controller, err := w.StartController(sandbox.Settings{
		Args: slices.Concat([]string{"--leader-elect=false", "--secure-port=0"}, w.Extra.Args, extra.Args),
		Env:  slices.Concat(w.Extra.Env, extra.Env),
	})
	require.NoError(w.T, err)
	w.T.Cleanup(controller.Kill)
	return controller
}

// Start runs the controller with further flags, which restarts keep, and waits
// until it has initialized the nodes.
func (w *World) Start(args ...string) {
	w.T.Helper()
	w.Extra.Args = append(w.Extra.Args, args...)
	w.Controller = w.Launch(sandbox.Settings{})
	w.AwaitInitialized()
}

// Restart kills the controller without warning, and starts another.
func (w *World) Restart() {
	w.T.Helper()
	w.Controller.Kill()
	w.Start()
}

// Setenv sets variables for the controllers that start from now on.
func (w *World) Setenv(variables ...string) { w.Extra.Env = append(w.Extra.Env, variables...) }

func (w *World) Log() string {
	content, _ := os.ReadFile(w.LogFile()) // There is none before the first controller.
	return string(content)
}

// Await fails the test unless check comes to return nil.
func (w *World) Await(what string, check func() error) {
	w.T.Helper()
	w.AwaitSlowing(what, PollInterval, check)
}

// AwaitSlowing is Await for a costly check. Its pauses grow with the wait, up to longestPause.
func (w *World) AwaitSlowing(what string, longestPause time.Duration, check func() error) {
	w.T.Helper()
	const pausesPerWait = 5
	for began := time.Now(); ; time.Sleep(max(PollInterval, min(time.Since(began)/pausesPerWait, longestPause))) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > Patience {
			w.T.Fatalf("waited in vain until %s: %v", what, err)
		}
	}
}

// Same is a check for Await that compares by printed form.
func Same[T any](want, got T) error {
	if fmt.Sprint(want) != fmt.Sprint(got) {
		return fmt.Errorf("want %v, got %v", want, got)
	}
	return nil
}

// Namespace creates a namespace that no other test uses.
func (w *World) Namespace(labels map[string]string) string {
	w.T.Helper()
	namespace := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("test-", Serial.Add(1)), Labels: labels}}
	_, err := w.Kube.CoreV1().Namespaces().Create(w.Ctx, namespace, metav1.CreateOptions{})
	require.NoError(w.T, err)
	return namespace.Name
}

// Terminate sends SIGTERM, and leaves the controller time to end its writes and free its Leases.
// The code is -1 if it had to be killed. Any goroutine may call this.
func Terminate(controller *process.Process) (code int) {
	controller.StopWithin(Patience)
	return controller.ExitCode()
}

func (w *World) AwaitExit(controller *process.Process) (code int) {
	w.T.Helper()
	w.Await("the controller has exited", func() error {
		select {
		case <-controller.Done():
			return nil
		default:
			return errors.New("it is running")
		}
	})
	return controller.ExitCode()
}

// Subtest runs a subtest in the same world.
func (w *World) Subtest(name string, test func(t *testing.T, w *World)) {
	w.T.Run(name, func(t *testing.T) {
		shared := *w
		shared.T = t
		test(t, &shared)
	})
}

// Grant gives a subject a role of its own, under its own name.
func (w *World) Grant(subject rbacv1.Subject, rules ...rbacv1.PolicyRule) {
	w.T.Helper()
	name, rbac := metav1.ObjectMeta{Name: subject.Name}, w.Kube.RbacV1()
	_, err := rbac.ClusterRoles().Create(w.Ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: rules}, metav1.CreateOptions{})
	require.NoError(w.T, err)
	_, err = rbac.ClusterRoleBindings().Create(w.Ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name}, Subjects: []rbacv1.Subject{subject},
	}, metav1.CreateOptions{})
	require.NoError(w.T, err)
}
