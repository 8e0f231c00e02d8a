package e2e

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
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const (
	// patience allows for a small machine under load. Passing tests never wait it out.
	patience     = 75 * time.Second
	pollInterval = 50 * time.Millisecond
	logTailLines = 40
)

var (
	clouds = []string{sandbox.DigitalOceanName, sandbox.AWSName}
	outage = &tap.Refusal{Status: http.StatusServiceUnavailable, Message: "injected outage"}
	denial = &tap.Refusal{Status: http.StatusForbidden, Message: "injected denial"}
	// untilItsTurn retries an update for as long as a controller's writes may overtake it.
	untilItsTurn = wait.Backoff{Duration: pollInterval, Steps: int(patience / pollInterval)}

	// serial makes names unique among the tests that share a control plane.
	serial atomic.Int64
)

// world is one test's cluster, on a cloud of its own unless it is a neighbour.
type world struct {
	*sandbox.Cluster
	t     *testing.T
	ctx   context.Context
	kube  kubernetes.Interface
	words sandbox.Vocabulary
	// machines holds the machine of each node that the test added.
	machines   map[string]sandbox.Machine
	controller *process.Process
	// extra is added to the settings of every controller that start runs.
	extra sandbox.Settings
	// lastly runs when the test is over and its controllers have stopped.
	lastly []func()
}

// onEveryCloud runs a test on each cloud, in a world that has two nodes and whose
// controller has not started.
func onEveryCloud(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	for _, name := range clouds {
		t.Run(name, func(t *testing.T) { test(t, newWorld(t, name)) })
	}
}

// newWorld makes the test parallel. The world has node-1 and node-2.
func newWorld(t *testing.T, cloudName string) *world {
	t.Helper()
	t.Parallel()
	cloud, err := sandbox.StartCloud(cloudName)
	require.NoError(t, err)
	t.Cleanup(cloud.Close)
	return newCluster(t, "blue", cloud, "node-1", "node-2")
}

// neighbour returns a second cluster in the same cloud account.
func (w *world) neighbour() *world {
	w.t.Helper()
	return newCluster(w.t, "green", w.Cloud, "green-1", "green-2")
}

func newCluster(t *testing.T, id string, cloud sandbox.Cloud, nodes ...string) *world {
	t.Helper()
	plane := planes.borrow(t)
	cluster, err := sandbox.NewCluster(t.Context(), id, cloud, plane, t.TempDir())
	require.NoError(t, err)
	w := &world{Cluster: cluster, t: t, ctx: t.Context(), kube: plane.Client, words: cloud.Vocabulary(), machines: map[string]sandbox.Machine{}}
	t.Cleanup(func() {
		cluster.Close()
		for _, cleanup := range w.lastly {
			cleanup()
		}
		if t.Failed() {
			lines := strings.Split(w.log(), "\n")
			t.Logf("end of the log of cluster %s:\n%s", id, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
		}
	})
	for _, name := range nodes {
		w.addNode(name)
	}
	return w
}

// launch runs a controller and waits for nothing.
func (w *world) launch(extra sandbox.Settings) *process.Process {
	w.t.Helper()
	controller, err := w.StartController(sandbox.Settings{
		Args: slices.Concat([]string{"--leader-elect=false", "--secure-port=0"}, w.extra.Args, extra.Args),
		Env:  slices.Concat(w.extra.Env, extra.Env),
	})
	require.NoError(w.t, err)
	w.t.Cleanup(controller.Kill)
	return controller
}

// start runs the controller with further flags, which restarts keep, and waits
// until it has initialized the nodes.
func (w *world) start(args ...string) {
	w.t.Helper()
	w.extra.Args = append(w.extra.Args, args...)
	w.controller = w.launch(sandbox.Settings{})
	w.awaitInitialized()
}

// restart kills the controller without warning, and starts another.
func (w *world) restart() {
	w.t.Helper()
	w.controller.Kill()
	w.start()
}

// setenv sets variables for the controllers that start from now on.
func (w *world) setenv(variables ...string) { w.extra.Env = append(w.extra.Env, variables...) }

func (w *world) log() string {
	content, _ := os.ReadFile(w.LogFile()) // There is none before the first controller.
	return string(content)
}

// await fails the test unless check comes to return nil.
func (w *world) await(what string, check func() error) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("waited in vain until %s: %v", what, err)
		}
	}
}

// same is a check for await that compares by printed form.
func same[T any](want, got T) error {
	if fmt.Sprint(want) != fmt.Sprint(got) {
		return fmt.Errorf("want %v, got %v", want, got)
	}
	return nil
}

// namespace creates a namespace that no other test uses.
func (w *world) namespace(labels map[string]string) string {
	w.t.Helper()
	namespace := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("test-", serial.Add(1)), Labels: labels}}
	_, err := w.kube.CoreV1().Namespaces().Create(w.ctx, namespace, metav1.CreateOptions{})
	require.NoError(w.t, err)
	return namespace.Name
}

func (w *world) awaitExit(controller *process.Process) (code int) {
	w.t.Helper()
	w.await("the controller has exited", func() error {
		select {
		case <-controller.Done():
			return nil
		default:
			return errors.New("it is running")
		}
	})
	return controller.ExitCode()
}

// subtest runs a subtest in the same world.
func (w *world) subtest(name string, test func(t *testing.T, w *world)) {
	w.t.Run(name, func(t *testing.T) {
		shared := *w
		shared.t = t
		test(t, &shared)
	})
}

// grant gives a subject a role of its own, under its own name.
func (w *world) grant(subject rbacv1.Subject, rules ...rbacv1.PolicyRule) {
	w.t.Helper()
	name, rbac := metav1.ObjectMeta{Name: subject.Name}, w.kube.RbacV1()
	_, err := rbac.ClusterRoles().Create(w.ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: rules}, metav1.CreateOptions{})
	require.NoError(w.t, err)
	_, err = rbac.ClusterRoleBindings().Create(w.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name}, Subjects: []rbacv1.Subject{subject},
	}, metav1.CreateOptions{})
	require.NoError(w.t, err)
}
