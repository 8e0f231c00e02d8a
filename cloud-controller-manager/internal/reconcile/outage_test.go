package reconcile

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

func TestOnlyALastingOutageAndItsEndGetAnEvent(t *testing.T) {
	type phase struct {
		reason model.Reason
		lasts  time.Duration
	}
	type reasons = []model.Reason
	const brief, long = 50 * time.Second, time.Hour
	const up, empty, ill = model.Serving, model.NoEndpoints, model.NoHealthyTargets
	for name, test := range map[string]struct {
		// inherited is the condition that an earlier process left.
		inherited phase
		// justWritten is set if that process gave the condition its reason only now.
		justWritten bool
		unpolled    bool
		phases      []phase
		want        reasons
	}{
		"new":                          {phases: []phase{{model.Provisioning, long}, {empty, brief}, {ill, brief}, {up, long}}},
		"new, with a bad selector":     {phases: []phase{{model.Provisioning, long}, {empty, long}}, want: reasons{empty}},
		"two quick rollouts":           {phases: []phase{{up, long}, {empty, brief}, {model.Draining, brief}, {empty, brief}, {up, long}}},
		"down twice":                   {phases: []phase{{empty, long}, {up, brief}, {empty, long}, {model.Draining, brief}, {up, long}}, want: reasons{empty, up, empty, up}},
		"another cause":                {phases: []phase{{empty, long}, {ill, long}}, want: reasons{empty, ill}},
		"unchecked in between":         {phases: []phase{{empty, long}, {model.NotChecked, long}, {empty, long}}, want: reasons{empty}},
		"a certificate, at once":       {phases: []phase{{model.CertificateExpired, 0}, {up, 0}}, want: reasons{model.CertificateExpired, up}},
		"a Warning has told":           {phases: []phase{{model.NoListener, long}, {model.LoadBalancerUnavailable, long}, {up, long}}},
		"health from before a poll":    {unpolled: true, phases: []phase{{ill, long}}},
		"told before a restart":        {inherited: phase{empty, long}, phases: []phase{{empty, long}}},
		"mended during a restart":      {inherited: phase{empty, long}, phases: []phase{{up, long}}, want: reasons{up}},
		"due during a restart":         {inherited: phase{empty, 2 * brief}, phases: []phase{{empty, long}, {up, 0}}, want: reasons{empty, up}},
		"a new cause before a restart": {inherited: phase{empty, long}, justWritten: true, phases: []phase{{empty, long}}, want: reasons{empty}},
		"due after a restart":          {inherited: phase{empty, brief}, phases: []phase{{empty, brief}}, want: reasons{empty}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, c, service, recorder := &Reconciler{}, &servingCache{}, &v1.Service{}, record.NewFakeRecorder(10)
				r.Events.Recorder = recorder
				if test.inherited.reason != "" {
					service.Status.Conditions = []metav1.Condition{{Type: serving.Condition, Status: metav1.ConditionFalse,
						Reason: string(test.inherited.reason), LastTransitionTime: metav1.NewTime(time.Now().Add(-test.inherited.lasts))}}
				}
				if test.justWritten {
					service.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: model.FieldManager, Time: new(metav1.Now())}}
				}
				if test.unpolled {
					c.pollAt = time.Now().Add(2 * long)
				}
				for _, phase := range test.phases {
					finding, end := serving.Finding{Status: metav1.ConditionFalse, Reason: phase.reason}, time.Now().Add(phase.lasts)
					if phase.reason == up || phase.reason == model.Draining {
						finding.Status = metav1.ConditionTrue
					}
					c.patch(service, finding)
					if at := r.tellOfOutage(service, c, finding); !at.IsZero() && at.Before(end) {
						time.Sleep(time.Until(at))
						assert.Zero(t, r.tellOfOutage(service, c, finding))
					}
					time.Sleep(time.Until(end))
					r.tellOfOutage(service, c, finding)
				}
				close(recorder.Events)
				var got reasons
				for event := range recorder.Events {
					got = append(got, model.Reason(strings.Fields(event)[1]))
				}
				assert.Equal(t, test.want, got)
			})
		})
	}
}
