package aws

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
	manifests "github.com/fairlead-ccm/fairlead/manifests/aws"
)

func TestAWSCapacityReservation(t *testing.T) {
	w := harness.AWSWorld(t)
	const key = "minimum-load-balancer-capacity"
	units := func(count int) harness.Edit { return harness.AWSSet(key, fmt.Sprint("CapacityUnits=", count)) }
	writes, allCalls := tap.Op("ModifyCapacityReservation"), tap.Op("DescribeCapacityReservation", "ModifyCapacityReservation")
	w.Start(harness.NoDriftChecks)
	web := w.Serve("web")
	reserved := func() int32 {
		return *harness.AWSCall(w, w.AWSELB().DescribeCapacityReservation, elb.DescribeCapacityReservationInput{LoadBalancerArn: new(w.IDOf(web))}).MinimumLoadBalancerCapacity.CapacityUnits
	}
	assert.Empty(t, w.Cloud.Tap().Calls().Where(allCalls))

	t.Log("an older policy disables only the reservation")
	w.AWSAPI().Configure(func(o *localaws.Options) {
		o.AllowedActions = slices.DeleteFunc(manifests.AllowedActions(), func(action string) bool { return strings.Contains(action, "Capacity") })
	})
	w.Update(web, units(9000), harness.TogglePort(443))
	awsAwaitFailure(w, web, "only the capacity reservation is not applied")
	w.AwaitTraffic(web, 443, "node-1", "node-2")

	t.Log("a pending reservation is waited for, and so is a further change")
	w.AWSAPI().Configure(func(o *localaws.Options) { o.AllowedActions, o.ProvisionTime = manifests.AllowedActions(), time.Hour })
	w.Reconcile(web)
	awsAwaitFailure(w, web, "AWS to reserve 9000 capacity units")
	w.Reconcile(web, units(8000))
	assert.Len(t, w.Cloud.Tap().Calls().Where(writes), 1)
	w.AWSAPI().Configure(func(o *localaws.Options) { o.ProvisionTime = 0 })
	w.AwaitReady(web)
	assert.EqualValues(t, 8000, reserved())

	t.Log("the third decrease of a day waits for the next, without a request")
	w.Change(web, units(7000))
	calls := w.CallsDuring(func() {
		assert.Contains(t, w.AwaitCondition(w.Update(web, units(6000)), harness.LoadBalancerReady, "QuotaExceeded").Message, "keeps its 7000 capacity units")
	})
	assert.Empty(t, calls.Where(writes))
	w.AWSAPI().StartNextDay()
	w.AwaitReady(web)
	assert.EqualValues(t, 6000, reserved())

	w.AWSAPI().FailReservation(w.IDOf(web))
	awsAwaitFailure(w, w.Reconcile(web), "AWS could not reserve 6000 capacity units")

	t.Log("it outlasts its annotation, and ends with 0")
	w.Controller.Kill() // It would retry the reservation.
	w.Update(web, harness.AWSUnset(key))
	assert.Empty(t, w.CallsDuring(func() { w.Start(); w.Change(web) }).Where(allCalls))
	w.AwaitWarning(web, "Caveat", "and so do its charges")
	w.Change(web, units(0))
	assert.Zero(t, reserved())

	w.Update(web, units(9000), harness.AWSSet("ssl-cert", w.AWSAPI().AddCertificate()))
	awsAwaitFailure(w, web, "with a TLS listener")
	assert.Equal(t, "TLS", readSettings(w, web).Ports[80].Protocol)
}
