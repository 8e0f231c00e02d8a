package endpoints

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestANamespaceIsWatchedOnlyWhileItHasPods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, pod := newTwoOwners(t), newPod(nil, nil)
		watchesLater := func() int {
			time.Sleep(2 * watchIdleFor)
			o.mu.Lock()
			defer o.mu.Unlock()
			return len(o.pods)
		}
		require.Equal(t, 1, watchesLater())
		require.NoError(t, o.client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
		assert.Zero(t, watchesLater())
	})
}

func TestADeletedServiceIsForgottenUnlessItHasASuccessor(t *testing.T) {
	o, name := newTwoOwners(t), cache.NamespacedNameAsObjectName(web.Service)
	for _, succeeded := range []bool{true, false} {
		services := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
		if succeeded {
			require.NoError(t, services.Add(&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}))
		}
		o.ForgetService(name, corelisters.NewServiceLister(services))
		_, followed := o.asked.Get(name)
		assert.Equal(t, succeeded, followed)
	}
}
