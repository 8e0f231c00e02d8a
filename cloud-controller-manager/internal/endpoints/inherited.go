package endpoints

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
)

// Predecessor is another controller whose readiness gates mean what ours does.
type Predecessor interface {
	// IsGate reports whether the gate is one of that controller's.
	IsGate(gate v1.PodConditionType) bool
	// KeepsGate reports whether it is still for that controller to open. It must not block.
	KeepsGate(namespace string, gate v1.PodConditionType) (bool, error)
}

// Succeed has a predecessor's gates opened with our own. It must be called before the first pass.
func (w *Watcher) Succeed(predecessor Predecessor) { w.predecessor = predecessor }

// isTargetGate reports whether a gate waits for the pod's target to be healthy. Whoever
// is to open such a gate, it cannot keep the pod from being registered.
func (w *Watcher) isTargetGate(gate v1.PodConditionType) bool {
	return gate == Gate || w.predecessor != nil && w.predecessor.IsGate(gate)
}

// shutGates lists a pod's target gates that are not open. One that is gone is nil, and has none.
func (w *Watcher) shutGates(pod *v1.Pod) (shut []v1.PodConditionType) {
	if pod != nil {
		for _, gate := range pod.Spec.ReadinessGates {
			if w.isTargetGate(gate.ConditionType) && !holds(pod, gate.ConditionType) {
				shut = append(shut, gate.ConditionType)
			}
		}
	}
	return shut
}

// gatesToOpen returns the shut gates that are ours to open, and an error if there may be more.
func (w *Watcher) gatesToOpen(pod *v1.Pod) (ours []v1.PodConditionType, doubt error) {
	for _, gate := range w.shutGates(pod) {
		if gate == Gate {
			ours = append(ours, gate)
		} else if kept, err := w.predecessor.KeepsGate(pod.Namespace, gate); err != nil {
			doubt = fmt.Errorf("the readiness gate %s stays shut: %w", gate, err)
		} else if !kept {
			ours = append(ours, gate)
		}
	}
	return ours, doubt
}
