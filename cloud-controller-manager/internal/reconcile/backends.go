package reconcile

import (
	"context"
	"crypto/sha256"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Forwarder is a Cloud on which a Service's load balancer can also forward to other Services.
type Forwarder interface {
	// Backends names them. They are in the Service's namespace.
	Backends(service *v1.Service) []string
}

// InputChanged says that the last pass over a Service has seen an outdated backend or Secret. It waits for one that is running.
func (r *Reconciler) InputChanged(ctx context.Context, uid types.UID) {
	if cache, unlock, err := r.caches.lock(ctx, uid); err == nil {
		defer unlock()
		cache.inputs = [sha256.Size]byte{}
	}
	for _, roster := range r.Records.RostersWith(uid) {
		if cache, unlock, err := r.lockRoster(ctx, roster.Key()); err == nil {
			cache.inputs, cache.roster.last = [sha256.Size]byte{}, nil
			unlock()
		}
	}
}
