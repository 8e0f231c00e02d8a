package harness

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	ClaimKey    = "fairlead.dev/claim"
	PolicyKey   = "fairlead.dev/deletion-policy"
	TakeOverKey = "fairlead.dev/take-over-from"
)

const recordKey = "fairlead.dev/record"

// ExportOf gives a new Service what `kubectl get -o yaml` shows of another.
func ExportOf(original *v1.Service) Edit {
	return func(s *v1.Service) {
		s.Annotations, s.Finalizers = maps.Clone(original.Annotations), slices.Clone(original.Finalizers)
	}
}

// ClaimHolders lists the Services that have a claim in the records.
func (w *World) ClaimHolders() []string {
	w.T.Helper()
	var holders []string
	for _, lease := range w.Records("claim") {
		holders = append(holders, *lease.Spec.HolderIdentity)
	}
	return holders
}

// AwaitRefusal waits until a new pass has refused the Service its load balancer.
func (w *World) AwaitRefusal(service *v1.Service, reason, text string) {
	w.T.Helper()
	w.Reconcile(service)
	assert.Contains(w.T, w.AwaitCondition(service, LoadBalancerReady, reason).Message, text)
	w.AwaitWarning(service, reason, text)
}

func (w *World) RequireNoTrace() {
	w.T.Helper()
	w.RequireNothingLeft()
	require.Empty(w.T, w.ClaimHolders())
}

// Records lists the Leases that hold records of the kinds, or of all kinds but the controller's own.
func (w *World) Records(kinds ...string) []coordinationv1.Lease {
	w.T.Helper()
	all, err := w.Kube.CoordinationV1().Leases(metav1.NamespaceSystem).List(w.Ctx, metav1.ListOptions{LabelSelector: recordKey + "," + recordKey + "!=controller"})
	require.NoError(w.T, err)
	return slices.DeleteFunc(all.Items, func(lease coordinationv1.Lease) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, lease.Labels[recordKey])
	})
}

// LoseRecords deletes them.
func (w *World) LoseRecords(kinds ...string) {
	w.T.Helper()
	for _, lease := range w.Records(kinds...) {
		require.NoError(w.T, client.IgnoreNotFound(w.Kube.CoordinationV1().Leases(lease.Namespace).Delete(w.Ctx, lease.Name, metav1.DeleteOptions{})))
	}
}

// DamageRecords makes them unreadable.
func (w *World) DamageRecords(kinds ...string) {
	w.T.Helper()
	for _, lease := range w.Records(kinds...) {
		_, err := w.Kube.CoordinationV1().Leases(lease.Namespace).Patch(w.Ctx, lease.Name, types.MergePatchType,
			fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"{"}}}`, recordKey), metav1.PatchOptions{})
		require.NoError(w.T, client.IgnoreNotFound(err))
	}
}

// RefuseNewLeases fills a ResourceQuota, until lift or the end of the test.
func (w *World) RefuseNewLeases() (lift func()) {
	w.T.Helper()
	quotas, none := w.Kube.CoreV1().ResourceQuotas(metav1.NamespaceSystem), v1.ResourceList{"count/leases.coordination.k8s.io": resource.MustParse("0")}
	quota, err := quotas.Create(w.Ctx, &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "leases"}, Spec: v1.ResourceQuotaSpec{Hard: none}}, metav1.CreateOptions{})
	require.NoError(w.T, err)
	await := func(refused bool) {
		w.Await("the API server has heard of the quota", func() error {
			_, err := w.Kube.CoordinationV1().Leases(metav1.NamespaceSystem).Create(context.Background(),
				&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "trial"}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return Same(refused, err != nil)
		})
	}
	lift = sync.OnceFunc(func() {
		require.NoError(w.T, quotas.Delete(context.Background(), quota.Name, metav1.DeleteOptions{}))
		await(false)
	})
	w.T.Cleanup(lift)
	// The quota controller would do this.
	quota.Status = v1.ResourceQuotaStatus{Hard: none, Used: none}
	_, err = quotas.UpdateStatus(w.Ctx, quota, metav1.UpdateOptions{})
	require.NoError(w.T, err)
	await(true)
	return lift
}
