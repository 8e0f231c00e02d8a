package e2e

import (
	"errors"
	"slices"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

func (w *world) addNode(name string) sandbox.Machine {
	w.t.Helper()
	machine, err := w.AddNode(w.ctx, name)
	require.NoError(w.t, err)
	w.machines[name] = machine
	return machine
}

func (w *world) node(name string) *v1.Node {
	w.t.Helper()
	node, err := w.kube.CoreV1().Nodes().Get(w.ctx, name, metav1.GetOptions{})
	require.NoError(w.t, err)
	return node
}

func (w *world) editNode(name string, edit func(*v1.Node)) {
	w.t.Helper()
	require.NoError(w.t, retry.RetryOnConflict(untilItsTurn, func() error {
		node := w.node(name)
		edit(node)
		_, err := w.kube.CoreV1().Nodes().Update(w.ctx, node, metav1.UpdateOptions{})
		return err
	}))
}

// loseNode marks a node as one that has stopped reporting.
func (w *world) loseNode(name string) {
	w.t.Helper()
	_, err := w.kube.CoreV1().Nodes().PatchStatus(w.ctx, name, []byte(`{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`))
	require.NoError(w.t, err)
}

func (w *world) deleteNode(name string) {
	w.t.Helper()
	require.NoError(w.t, w.kube.CoreV1().Nodes().Delete(w.ctx, name, metav1.DeleteOptions{}))
}

const quickNodeChecks = "--node-monitor-period=200ms"

func (w *world) awaitNodeGone(name string) {
	w.t.Helper()
	w.await(name+" is deleted", func() error {
		if _, err := w.kube.CoreV1().Nodes().Get(w.ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(err, errors.New("it is still there"))
		}
		return nil
	})
}

func exclude(node *v1.Node) {
	metav1.SetMetaDataLabel(&node.ObjectMeta, v1.LabelNodeExcludeBalancers, "")
}

// initializeNodes does what any controller would have, and touches no Service.
func (w *world) initializeNodes() {
	w.t.Helper()
	controller := w.launch(sandbox.Settings{Args: []string{"--controllers=cloud-node-controller"}})
	defer controller.Kill()
	w.awaitInitialized()
}

func (w *world) awaitInitialized() {
	w.t.Helper()
	w.await("the nodes are initialized", func() error { return w.Initialized(w.ctx) })
}

func (w *world) awaitShutDown(name string) {
	w.t.Helper()
	w.await(name+" is tainted as shut down", func() error {
		return same(true, slices.ContainsFunc(w.node(name).Spec.Taints, func(t v1.Taint) bool { return t.Key == cloudproviderapi.TaintNodeShutdown }))
	})
}
