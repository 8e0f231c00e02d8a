package reconcile

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// outlook is what a dry run takes to be true, although the API server would not yet say so. A nil one assumes nothing.
type outlook struct {
	// subjects may come from manifests.
	subjects map[types.UID]*v1.Service
	// released holds the UIDs of the Services whose plan lets go of their load balancer, and leaves it for another.
	released sync.Map
}

// withOutlook returns a Reconciler for one dry run.
func (r *Reconciler) withOutlook(subjects []Subject) *Reconciler {
	config := r.Config
	config.outlook = &outlook{subjects: map[types.UID]*v1.Service{}}
	for _, subject := range subjects {
		config.outlook.subjects[subject.Service.UID] = subject.Service
	}
	return New(config)
}

func (o *outlook) version(uid types.UID) *v1.Service {
	if o == nil {
		return nil
	}
	return o.subjects[uid].DeepCopy()
}

func (o *outlook) releases(uid types.UID) (released bool) {
	if o != nil {
		_, released = o.released.Load(uid)
	}
	return released
}
