package endpoints

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// watchIdleFor is far longer than a watch lags, so a pod that was asked for has arrived by then.
const watchIdleFor = 10 * time.Minute

// podWatch follows the pods of one namespace.
type podWatch struct {
	informer podInformer
	stop     context.CancelFunc
	lastUse  time.Time
}

// stopIdleWatches ends the watches of namespaces without pods, such as deleted ones.
func (w *Watcher) stopIdleWatches() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for namespace, watch := range w.pods {
		if time.Since(watch.lastUse) > watchIdleFor && len(watch.informer.GetStore().ListKeys()) == 0 {
			watch.stop()
			delete(w.pods, namespace)
		}
	}
}

// Forget drops what is known of an owner that no longer exists.
func (w *Watcher) Forget(owner types.UID) { w.ownerStates.Delete(owner) }

// ask has a Service's changes reported until ForgetService.
func (w *Watcher) ask(service cache.ObjectName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked.Set(service, struct{}{})
}

// ForgetService stops following a deleted Service's endpoints, unless another has taken its name.
func (w *Watcher) ForgetService(name cache.ObjectName, services corelisters.ServiceLister) {
	// The lock keeps a successor from asking between the look and the deletion.
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, err := services.Services(name.Namespace).Get(name.Name); err != nil {
		w.asked.Delete(name)
	}
}
