package report

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// Serving returns the condition that tells of a finding.
func Serving(finding serving.Finding, generation int64) metav1.Condition {
	return metav1.Condition{Type: serving.Condition, Status: finding.Status, Reason: string(finding.Reason), Message: clip(finding.Message), ObservedGeneration: generation}
}

// WasReported reports whether a pass has left its conditions on the Service.
func WasReported(service *v1.Service) bool {
	return meta.FindStatusCondition(service.Status.Conditions, subjects[plan.LoadBalancer].condition) != nil
}
