package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
)

// Cause is why a workload's failing Services fail.
type Cause int

// The causes.
const (
	OverTheLimit Cause = iota + 1
	UnknownIDs
)

const (
	failingServices = 300
	// saturated is a number of calls that only a burst which meets the rate limit reaches.
	saturated = 200
)

// failingPhases end at their goal, since the cloud need never go quiet. Together they last an hour.
var failingPhases = []Phase{
	Create,
	{name: "300 begin to fail", act: (*Run).createFailing, reached: (*Run).saturated, ends: now},
	{name: "a node joins at once", act: (*Run).addNode, reached: (*Run).arrived, ends: lastArrival},
	{name: "the rest of the hour", act: (*Run).waitOutTheHour, reached: (*Run).published, ends: now, lasts: time.Hour},
	{name: "a node joins after it", act: (*Run).addNode, reached: (*Run).arrived, ends: lastArrival},
}

func (r *Run) createFailing(ctx context.Context) error {
	r.failingSince = time.Now()
	if r.Failing == OverTheLimit {
		r.cluster.Cloud.(*sandbox.DigitalOcean).API.Configure(func(o *localdo.Options) { o.MaxLoadBalancers = r.Services + r.Foreign })
	}
	for i := range failingServices {
		service := newService(fmt.Sprint("failing-", i), nil)
		if r.Failing == UnknownIDs {
			metav1.SetMetaDataAnnotation(&service.ObjectMeta, r.cluster.Cloud.Vocabulary().IDAnnotation, uuid.NewString())
		}
		if _, err := r.Plane.Client.CoreV1().Services(namespace).Create(ctx, service, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) saturated() bool { return r.log.read().calls >= saturated }

func (r *Run) waitOutTheHour(ctx context.Context) error {
	return r.await(ctx, func() bool { return time.Since(r.failingSince) >= time.Hour })
}
