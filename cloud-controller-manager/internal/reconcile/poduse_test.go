package reconcile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// nodeTargets is a cloud on which no Service asks for pods.
type nodeTargets struct {
	Cloud
	Spec
}

func (nodeTargets) Conventions() Conventions                      { return Conventions{} }
func (c nodeTargets) Parse(*v1.Service, *annotations.Reader) Spec { return c }
func (nodeTargets) Options() model.Options                        { return model.Options{} }

func TestAServiceMayHavePodsUntilItsControllerHasSaid(t *testing.T) {
	const edge = "example.com/edge"
	failed, succeeded := Result{Ended: time.Now(), Err: assert.AnError}, Result{Ended: time.Now()}
	for name, test := range map[string]struct {
		class      string
		finalizers []string
		passes     []Result
		want       endpoints.PodUse
	}{
		"before a pass":                      {class: DefaultClass, want: endpoints.MaybePods},
		"after one that did not run":         {class: DefaultClass, passes: []Result{{}}, want: endpoints.MaybePods},
		"after one that failed":              {class: DefaultClass, passes: []Result{failed}, want: endpoints.MaybePods},
		"after one that succeeded":           {class: DefaultClass, passes: []Result{succeeded, failed}, want: endpoints.NoPods},
		"another Fairlead's":                 {class: edge, finalizers: []string{classFinalizer(edge)}, want: endpoints.MaybePods},
		"another process's, without a class": {finalizers: []string{stockFinalizer}, want: endpoints.MaybePods},
		"another controller's":               {class: edge, want: endpoints.NoPods},
	} {
		t.Run(name, func(t *testing.T) {
			r := New(Config{Scope: Scope{Classes: []string{DefaultClass}}, Cloud: nodeTargets{}})
			service := &v1.Service{
				ObjectMeta: metav1.ObjectMeta{UID: "web", Finalizers: test.finalizers},
				Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer},
			}
			if test.class != "" {
				service.Spec.LoadBalancerClass = &test.class
			}
			for _, result := range test.passes {
				cache := r.caches.of(service.UID)
				cache.result = result
				r.caches.visit(cache)
			}
			assert.Equal(t, test.want, r.PodUse(service))
		})
	}
}
