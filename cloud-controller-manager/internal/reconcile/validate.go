package reconcile

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/sharing"
)

// Validate returns what is wrong with each Service, as far as their specs alone tell. Of two that conflict, the earlier wins.
// It is stricter than a pass, which must go on serving a Service that has a wrong value without effect.
func Validate(cloud Cloud, services []*v1.Service) []DryRun {
	runs, members, steps := make([]DryRun, len(services)), make([]member, len(services)), make([]plan.Step, len(services))
	groups := map[string][]int{}
	for i, service := range services {
		m := parse(cloud, service, model.Claim{})
		steps[i].Fail(m.Invalid)
		if members[i], runs[i] = m, (DryRun{Group: m.group, Notices: m.scrutinize(&steps[i])}); m.group == "" || m.Invalid != nil {
			continue
		}
		if err := m.spec.Terms(model.Immutable{}).Unshareable; err != nil {
			steps[i].Fail(model.Refuse(model.InvalidConfiguration, "%w", err))
		} else {
			groups[m.group] = append(groups[m.group], i)
		}
	}
	for group, places := range groups {
		var roster model.Roster
		roster.Namespace, roster.Name, _ = strings.Cut(group, "/")
		var applicants []sharing.Applicant
		allowed := []string{roster.Namespace}
		for _, i := range places {
			// A member that is not among these may let it in, so it counts as admitted.
			seat := &model.Seat{AllowedBy: []types.UID{"unknown"}}
			applicants = append(applicants, sharing.Applicant{NamespacedName: nameOf(services[i]), UID: services[i].UID, Seat: seat, Wanted: new(members[i].spec.Terms(model.Immutable{}))})
			if services[i].Namespace == roster.Namespace {
				allowed = append(allowed, members[i].allows...)
			}
		}
		verdicts, _ := sharing.Admit(roster, applicants)
		for j, i := range places {
			steps[i].Fail(verdicts[j].Err)
			if namespace := services[i].Namespace; !slices.Contains(allowed, namespace) && !slices.Contains(allowed, sharing.AnyNamespace) {
				runs[i].Notices = append(runs[i].Notices, model.Notice{Reason: model.Caveat, Message: fmt.Sprintf(
					"it can join group %s only if a member there lists namespace %s in %s, and none of these manifests does", group, namespace, model.AllowedNamespacesKey)})
			}
		}
	}
	for i := range runs {
		runs[i].Problems = report.Problems(steps[i])
	}
	return runs
}

// scrutinize fails the step for each value that can never be right, and returns the notices about the rest.
func (m member) scrutinize(step *plan.Step) []model.Notice {
	notices, forecast := slices.Clone(m.notices), ""
	if forecaster, ok := m.spec.(Forecaster); ok {
		more, err := forecaster.Forecast()
		if notices = append(notices, more...); err != nil {
			step.Fail(err)
			forecast = err.Error()
		}
	}
	// fail puts an error in the place of the notices that start so.
	fail := func(message string, starts ...string) {
		if !strings.Contains(forecast, message) {
			step.Fail(model.Refuse(model.InvalidConfiguration, "%s", message))
		}
		notices = slices.DeleteFunc(notices, func(notice model.Notice) bool {
			return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(notice.Message, start) })
		})
	}
	for _, bad := range m.badValues {
		fail(bad.Message, bad.Message, bad.Key+" ")
	}
	for _, doubt := range m.doubts {
		if doubt.Wrong {
			fail(doubt.Message, doubt.Message)
		}
	}
	return notices
}
