package targets

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// identified leaves out the pods that lack a server ID of their own, and says why. One that is registered keeps the ID that it has there.
func (t *Planner) identified(pool Pool) (pods []model.Endpoint) {
	registeredAs, holders := map[string]string{}, map[string]string{}
	for target := range pool.Registered.Value {
		if target.ServerID != "" {
			registeredAs[target.String()] = target.ServerID
		}
	}
	for _, pod := range pool.Pods.Value {
		if at := pod.Target().String(); pod.ServerID != "" && (holders[pod.ServerID] == "" || registeredAs[at] == pod.ServerID) {
			holders[pod.ServerID] = at
		}
	}

	byCause := map[string][]string{}
	for _, pod := range pool.Pods.Value {
		at, cause := pod.Target().String(), ""
		if pod.Unidentified != nil {
			pod.ServerID, cause = registeredAs[at], pod.Unidentified.Error()
		} else if pod.ServerID != "" && holders[pod.ServerID] != at {
			pod.ServerID, cause = "", "another pod has the same server ID"
		}
		if cause != "" {
			byCause[cause] = append(byCause[cause], cmp.Or(pod.Pod.Name, pod.Address.String()))
		}
		if cause == "" || pod.ServerID != "" {
			pods = append(pods, pod)
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		t.Plan.Fail(plan.Targets, model.Explained(model.Refuse(model.InvalidConfiguration, "pod %s has no usable server ID: %s", calls.Summarize(byCause[cause]), cause),
			"Such a pod is not newly registered, so it may get no traffic. Give each pod a valid server ID of its own"))
	}
	return pods
}

// inTheWay returns those of the old targets that have the address or the server ID of a new one, and so must go first.
func inTheWay(old, added []model.Target) []model.Target {
	return slices.DeleteFunc(slices.Clone(old), func(o model.Target) bool {
		return o.ServerID == "" || !slices.ContainsFunc(added, func(a model.Target) bool { return a.ServerID == o.ServerID || a.String() == o.String() })
	})
}
