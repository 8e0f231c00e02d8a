package endpoints

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Follow has a Service's changes reported from now on, and returns when its EndpointSlices were last written.
func (w *Watcher) Follow(ctx context.Context, service cache.ObjectName) (changed time.Time, _ error) {
	w.ask(service)
	informer := w.slices()
	if err := synced(ctx, informer, "EndpointSlices"); err != nil {
		return changed, err
	}
	found, _ := informer.GetTypedIndexer().ByTypedIndex(byService, service.String()) // The index exists.
	for _, slice := range found {
		for _, entry := range slice.ManagedFields {
			if entry.Time != nil && entry.Time.After(changed) {
				changed = entry.Time.Time
			}
		}
	}
	return changed, nil
}

// onlyTimes keeps of an object's managed fields when they were written.
func onlyTimes(entries []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	for i, entry := range entries {
		entries[i] = metav1.ManagedFieldsEntry{Time: entry.Time}
	}
	return entries
}
