package reconcile

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// AheadReader is a Cloud that can read many load balancers in few calls.
type AheadReader interface {
	// ReadAhead says that passes are about to look these load balancers up. It must not wait.
	ReadAhead(ctx context.Context, ids []string)
	// ReadTogether is how many of them one call can read.
	ReadTogether() int
}

// Expect says that passes over the Services have become due together.
func (r *Reconciler) Expect(ctx context.Context, services []*v1.Service) {
	cloud, ok := r.Cloud.(AheadReader)
	if !ok {
		return
	}
	var ids []string
	for _, service := range services {
		if record, bound := r.Records.By(service.UID); bound {
			ids = append(ids, record.ID)
		}
	}
	cloud.ReadAhead(ctx, model.Unique(ids))
}

// ExpectForNodes is Expect for a change of nodes. Unless the change is certain to be news, it leaves
// out the Services whose latest pass has seen the nodes as they are, since those will read nothing.
func (r *Reconciler) ExpectForNodes(ctx context.Context, services []*v1.Service, news bool) {
	if _, ok := r.Cloud.(AheadReader); !ok || len(services) == 0 {
		return
	}
	ctx = calls.WithPriority(ctx, calls.Urgent)
	if !news {
		nodes := r.Machines.View(ctx).Digest()
		services = slices.DeleteFunc(slices.Clone(services), func(service *v1.Service) bool { return r.caches.hasBegunWith(service.UID, nodes) })
	}
	r.Expect(ctx, services)
}

// ReadTogether is how many load balancers one call reads for passes that were expected.
func (r *Reconciler) ReadTogether() int {
	if cloud, ok := r.Cloud.(AheadReader); ok {
		return cloud.ReadTogether()
	}
	return 0
}
