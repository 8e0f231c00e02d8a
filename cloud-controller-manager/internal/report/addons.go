package report

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// addonCondition has no type, which is the cloud's to choose, and no status if there is no add-on to tell of. Any wait keeps it False.
func addonCondition(step plan.Step, generation int64) metav1.Condition {
	var sentences []string
	for _, addon := range step.Addons {
		sentences = append(sentences, addon.Message)
	}
	status, reason := metav1.ConditionTrue, model.Synced
	switch {
	case len(step.Errors) > 0:
		status, reason, sentences = metav1.ConditionFalse, model.ReasonOf(step.Errors[0], model.LoadBalancerFailed), slices.Insert(sentences, 0, advised(explain(step)))
	case len(step.Waits) > 0:
		status, reason = metav1.ConditionFalse, step.Waits[0].Reason
		sentences = slices.Insert(sentences, 0, waitingFor(step, reason))
	case step.Skipped:
		status, reason, sentences = metav1.ConditionUnknown, model.LoadBalancerUnavailable, append(sentences, notChecked)
	case len(step.Addons) == 0:
		status = ""
	}
	return metav1.Condition{Status: status, Reason: string(reason), Message: clip(strings.Join(sentences, ". ")), ObservedGeneration: generation}
}
