package e2e

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	claimKey    = "fairlead.dev/claim"
	policyKey   = "fairlead.dev/deletion-policy"
	takeOverKey = "fairlead.dev/take-over-from"
)

var claimLeases = metav1.ListOptions{LabelSelector: "fairlead.dev/record=claim"}

// exportOf gives a new Service what `kubectl get -o yaml` shows of another.
func exportOf(original *v1.Service) edit {
	return func(s *v1.Service) {
		s.Annotations, s.Finalizers = maps.Clone(original.Annotations), slices.Clone(original.Finalizers)
	}
}

// claimHolders lists the Services that have a claim in the ledger.
func (w *world) claimHolders() []string {
	w.t.Helper()
	leases, err := w.kube.CoordinationV1().Leases(metav1.NamespaceSystem).List(w.ctx, claimLeases)
	require.NoError(w.t, err)
	var holders []string
	for _, lease := range leases.Items {
		holders = append(holders, *lease.Spec.HolderIdentity)
	}
	return holders
}

func (w *world) deleteClaims() {
	w.t.Helper()
	require.NoError(w.t, w.kube.CoordinationV1().Leases(metav1.NamespaceSystem).DeleteCollection(w.ctx, metav1.DeleteOptions{}, claimLeases))
}

// awaitRefusal waits until a new pass has refused the Service its load balancer.
func (w *world) awaitRefusal(service *v1.Service, reason, text string) {
	w.t.Helper()
	w.reconcile(service)
	assert.Contains(w.t, w.awaitCondition(service, loadBalancerReady, reason).Message, text)
	w.awaitWarning(service, reason, text)
}

func (w *world) requireNoTrace() {
	w.t.Helper()
	w.requireNothingLeft()
	require.Empty(w.t, w.claimHolders())
}
