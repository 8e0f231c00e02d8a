package ccm

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// releases are the Services that have just let go of a load balancer that stays. The stock
// controller ends every cleanup with the event "Deleted load balancer", which for them is untrue.
type releases struct {
	services expiring.Map[types.UID, struct{}]
}

// newReleases remembers each for as long as the stock controller may retry its finalizer.
func newReleases() releases { return releases{expiring.New[types.UID, struct{}](time.Hour)} }

func (r releases) contradict(event *v1.Event) bool {
	_, released := r.services.Get(event.InvolvedObject.UID)
	return released && (event.Reason == "DeletingLoadBalancer" || event.Reason == "DeletedLoadBalancer")
}

// releaseRecorder learns of releases from Fairlead's own events, which a pass records before the stock controller goes on.
type releaseRecorder struct {
	record.EventRecorder
	releases
}

func (r releaseRecorder) Event(object runtime.Object, kind, reason, message string) {
	if service, ok := object.(*v1.Service); ok && service != nil {
		switch model.Reason(reason) {
		case model.LoadBalancerReleased:
			r.services.Set(service.UID, struct{}{})
		case model.LoadBalancerCreated, model.LoadBalancerAdopted:
			r.services.Delete(service.UID)
		}
	}
	r.EventRecorder.Event(object, kind, reason, message)
}

// stockClient leaves out the events that a release contradicts. The stock controller takes no recorder, only a client.
type stockClient struct {
	kubernetes.Interface
	releases
}

func (c stockClient) CoreV1() coreclient.CoreV1Interface {
	return stockCore{c.Interface.CoreV1(), c.releases}
}

type stockCore struct {
	coreclient.CoreV1Interface
	releases
}

func (c stockCore) Events(namespace string) coreclient.EventInterface {
	return stockEvents{c.CoreV1Interface.Events(namespace), c.releases}
}

type stockEvents struct {
	coreclient.EventInterface
	releases
}

func (e stockEvents) CreateWithEventNamespace(event *v1.Event) (*v1.Event, error) {
	if e.contradict(event) {
		return event, nil
	}
	return e.EventInterface.CreateWithEventNamespace(event) //nolint:staticcheck // It is what the stock controller calls.
}

func (e stockEvents) PatchWithEventNamespace(event *v1.Event, data []byte) (*v1.Event, error) {
	if e.contradict(event) {
		return event, nil
	}
	return e.EventInterface.PatchWithEventNamespace(event, data) //nolint:staticcheck // It is what the stock controller calls.
}
