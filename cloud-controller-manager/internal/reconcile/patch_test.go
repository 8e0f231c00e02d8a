package reconcile

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

func patched(t *testing.T, service *v1.Service, patch servicePatch) *v1.Service {
	before, err := json.Marshal(service)
	require.NoError(t, err)
	body, err := json.Marshal(patch)
	require.NoError(t, err)
	after, err := strategicpatch.StrategicMergePatch(before, body, v1.Service{})
	require.NoError(t, err)
	result := &v1.Service{}
	require.NoError(t, json.Unmarshal(after, result))
	return result
}

func TestMetadataPatchLeavesOthersEntries(t *testing.T) {
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{
		Annotations: map[string]string{"theirs": "kept", "old": "x"}, Finalizers: []string{"theirs", "old"},
	}}
	service = patched(t, service, servicePatch{Metadata: metadataPatch{
		Annotations: map[string]*string{"old": nil, "new": new("y")}, AddFinalizers: []string{"new"},
	}})
	service = patched(t, service, servicePatch{Metadata: metadataPatch{RemoveFinalizers: []string{"old", "absent"}}})

	assert.Equal(t, map[string]string{"theirs": "kept", "new": "y"}, service.Annotations)
	assert.ElementsMatch(t, []string{"theirs", "new"}, service.Finalizers)
}

func TestStatusPatchConvergesAndLeavesOthersConditions(t *testing.T) {
	theirs := metav1.Condition{Type: "example.com/Theirs", Status: metav1.ConditionTrue}
	service := &v1.Service{Status: v1.ServiceStatus{Conditions: []metav1.Condition{theirs}}}
	publish := func(p *pass) {
		p.Reconciler = &Reconciler{}
		p.service = service
		patch, differs := p.statusPatch()
		require.True(t, differs)
		service = patched(t, service, servicePatch{Status: patch})
		p.service = service
		_, differs = p.statusPatch()
		require.False(t, differs, "the same outcome is not written twice")
	}

	address := v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{{IP: "192.0.2.1"}}}
	publish(&pass{status: address, steps: plan.NewSteps()})
	assert.Equal(t, address, service.Status.LoadBalancer)
	assert.True(t, meta.IsStatusConditionTrue(service.Status.Conditions, "TargetsSynced"))

	const messageLimit = 1024
	failed := &pass{steps: plan.NewSteps()}
	failed.steps[plan.Targets].Fail(errors.New(strings.Repeat("é", messageLimit)))
	publish(failed)
	assert.Empty(t, service.Status.LoadBalancer)
	assert.True(t, meta.IsStatusConditionTrue(service.Status.Conditions, "FirewallSynced"))
	message := meta.FindStatusCondition(service.Status.Conditions, "TargetsSynced").Message
	assert.LessOrEqual(t, len(message), messageLimit)
	assert.NotContains(t, message, string(utf8.RuneError))

	publish(&pass{removing: true, steps: plan.NewSteps()})
	assert.Equal(t, []metav1.Condition{theirs}, service.Status.Conditions)
}
