package e2e

import (
	"strings"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

var doAsPredecessor = metav1.UpdateOptions{FieldManager: "digitalocean-cloud-controller-manager"}

// doLegacy says what an older or differently configured predecessor left out.
type doLegacy struct{ noID, noTag bool }

// doInherit leaves what digitalocean-cloud-controller-manager does for a Service.
func (w *world) doInherit(c doCase, service *v1.Service, legacy doLegacy) *v1.Service {
	w.t.Helper()
	request := w.doWanted(c, service)
	if !legacy.noTag {
		request.Tags = []string{sandbox.ClusterTag(w.ID)}
	}
	created, _, err := w.doAPI().Console().LoadBalancers.Create(w.ctx, request)
	require.NoError(w.t, err)
	return w.doBindAsPredecessor(service, created.ID, legacy)
}

func (w *world) doBindAsPredecessor(service *v1.Service, id string, legacy doLegacy) *v1.Service {
	w.t.Helper()
	state, _ := w.doAPI().LoadBalancer(id)
	service = service.DeepCopy()
	service.Finalizers = []string{servicehelpers.LoadBalancerCleanupFinalizer}
	if !legacy.noID {
		doValues{doIDKey: id, "type": state.Type}.edit(service)
	}
	services := w.kube.CoreV1().Services(service.Namespace)
	service, err := services.Update(w.ctx, service, doAsPredecessor)
	require.NoError(w.t, err)

	ingress := []v1.LoadBalancerIngress{{IP: state.IP}}
	if state.IPv6 != "" {
		ingress = append(ingress, v1.LoadBalancerIngress{IP: state.IPv6})
	}
	if hostname := service.Annotations[doKey("hostname")]; hostname != "" {
		ingress = []v1.LoadBalancerIngress{{Hostname: strings.ToLower(hostname)}}
	}
	service.Status.LoadBalancer.Ingress = ingress
	service, err = services.UpdateStatus(w.ctx, service, doAsPredecessor)
	require.NoError(w.t, err)
	return service
}
