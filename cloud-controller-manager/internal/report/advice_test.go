package report

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

func failing(subject plan.Subject, errs ...error) plan.Step {
	return plan.Step{Subject: subject, Errors: errs}
}

func warningOf(steps ...plan.Step) string {
	recorder := record.NewFakeRecorder(1)
	Events{Recorder: recorder}.Steps(&v1.Service{}, false, steps...)
	return strings.SplitN(<-recorder.Events, " ", 3)[2]
}

func TestAdviceFollowsTheErrorsOnce(t *testing.T) {
	invalid := func(text string) error { return model.Refuse(model.InvalidConfiguration, "%s", text) }
	denied := func(op string) error { return &calls.Error{Op: op, Kind: calls.Denied, Message: "no"} }
	for want, step := range map[string]plan.Step{
		"a; b. Until you correct that, a new Service gets no load balancer, and an existing load balancer keeps its settings": failing(plan.LoadBalancer, invalid("a"), invalid("b")),

		"a. " + targetsStay: failing(plan.Targets, invalid("a")),
		"b. " + rulesLack:   failing(plan.Firewall, invalid("b.")),
		"says it all":       failing(plan.LoadBalancer, model.Explained(invalid("says it all"))),
		"in: a. One. Two":   failing(plan.LoadBalancer, fmt.Errorf("in: %w", model.Explained(invalid("a"), "One", "Two"))),

		"a: no; b: no. " + failures[plan.Targets] + ". " + retries + ". " + remedies[calls.Denied]: failing(plan.Targets, denied("a"), denied("b")),
		"a: full. " + failures[plan.LoadBalancer] + ". " + retries + ". " + remedies[calls.Quota]:  failing(plan.LoadBalancer, &calls.Error{Op: "a", Kind: calls.Quota, Message: "full"}),
	} {
		assert.Equal(t, want, Condition(step, 0).Message)
		assert.Equal(t, want, warningOf(step))
		assert.Equal(t, Joined(step.Errors[0]), Problems(step)[0].Message, "the commands' problems are the errors alone")
	}
}

func TestAdviceSurvivesTheLimit(t *testing.T) {
	long := errors.New(strings.Repeat("é", messageLimit))
	steps := []plan.Step{failing(plan.Targets, long), failing(plan.Firewall, errors.New("outage"))}
	var conditions []metav1.Condition
	SetReady(&conditions, 0, "", steps...)
	require.Len(t, conditions, 1)

	for _, message := range []string{conditions[0].Message, warningOf(steps...)} {
		assert.LessOrEqual(t, len(message), messageLimit)
		assert.True(t, utf8.ValidString(message))
		assert.Contains(t, message, "é... "+failures[plan.Targets]+". "+failures[plan.Firewall]+". "+retries)
	}
}

func TestExplainedChangesNoDecision(t *testing.T) {
	err := model.Refuse(model.AdoptionRefused, "refused")
	explained := model.Explained(err, "Ask")
	assert.Equal(t, model.CauseOf(err), model.CauseOf(explained))
	assert.Equal(t, model.AdoptionRefused, model.ReasonOf(explained, ""))
	assert.NoError(t, model.Explained(nil, "Ask"))
}
