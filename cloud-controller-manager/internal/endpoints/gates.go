package endpoints

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Gate is the readiness gate that holds a pod back until its target is healthy.
const Gate v1.PodConditionType = "fairlead.dev/target-healthy"

// ownerState says what it means that an owner has not reported on a pod. An owner
// is a Service or a TargetGroupBinding that has the pod's Service as its targets.
type ownerState int

const (
	// silent has not reported since the start. The gate waits for it.
	silent ownerState = iota
	// stale has not reported since its endpoints changed. The gate waits for it too.
	stale
	// current has reported since, so a pod that it left out is not its target.
	current
	// inactive is refused or disowned, or has no pods as targets. No gate waits for it.
	inactive
)

// gates holds, for each Service or binding, whether its gated pods are healthy.
type gates struct {
	mu      sync.Mutex
	reports map[types.UID]map[model.Pod]bool
}

// replace returns the pods that are now healthy for all that name them. That
// includes those that only this owner's last report was holding back.
func (g *gates) replace(owner types.UID, healthy map[model.Pod]bool) []model.Pod {
	concerned := sets.KeySet(healthy).Union(sets.KeySet(g.reports[owner]))
	if g.reports[owner] = maps.Clone(healthy); len(healthy) == 0 {
		delete(g.reports, owner)
	}
	return g.healthy(concerned)
}

func (g *gates) healthy(pods sets.Set[model.Pod]) (free []model.Pod) {
	if len(pods) == 0 {
		return nil
	}
	awaited := map[model.Pod]bool{}
	for _, report := range g.reports {
		for pod, isHealthy := range report {
			if pods.Has(pod) {
				awaited[pod] = awaited[pod] || !isHealthy
			}
		}
	}
	for pod, isAwaited := range awaited {
		if !isAwaited {
			free = append(free, pod)
		}
	}
	return free
}

// ReportHealth says whether each of an owner's gated pods is healthy in all its pools,
// and opens the gates that no other owner holds. With nil, no gate waits for the owner.
func (w *Watcher) ReportHealth(ctx context.Context, owner types.UID, healthy map[model.Pod]bool) error {
	state := current
	if healthy == nil {
		state = inactive
	}
	err := w.decide(ctx, func() []model.Pod { return w.record(owner, state, healthy) })
	var doubts []string
	for pod, isHealthy := range healthy {
		if _, doubt := w.gatesToOpen(w.cached(pod)); isHealthy && doubt != nil {
			doubts = append(doubts, doubt.Error())
		}
	}
	if len(doubts) > 0 {
		return errors.Join(err, errors.New(slices.Min(doubts))) // They have one cause.
	}
	return err
}

// Release lets go of the pods of an owner that no longer has pods as targets.
func (w *Watcher) Release(ctx context.Context, owner types.UID) error {
	return w.decide(ctx, func() []model.Pod {
		released := map[model.Pod]bool{}
		for pod := range w.gates.reports[owner] {
			released[pod] = true
		}
		return w.record(owner, inactive, released)
	})
}

// HandOver is for a load balancer that passes to another owner. The gates that waited for the first wait for that one.
func (w *Watcher) HandOver(from, to types.UID) {
	w.gates.mu.Lock()
	defer w.gates.mu.Unlock()
	w.record(to, stale, w.gates.reports[from])
	w.record(from, inactive, nil)
}

func (w *Watcher) record(owner types.UID, state ownerState, healthy map[model.Pod]bool) []model.Pod {
	w.ownerStates.Set(owner, state)
	if sweeper := w.sweeper.Load(); sweeper != nil {
		for pod := range w.gates.reports[owner] {
			if _, stays := healthy[pod]; !stays {
				sweeper.dropped(pod)
			}
		}
	}
	return w.gates.replace(owner, healthy)
}

// recheck opens the gates whose last owner was deleted without a report, or that a
// predecessor no longer keeps, and forgets those that are open.
func (w *Watcher) recheck(ctx context.Context) {
	err := w.decide(ctx, func() []model.Pod {
		shut := sets.New[model.Pod]()
		for owner, report := range w.gates.reports {
			maps.DeleteFunc(report, func(pod model.Pod, _ bool) bool { return w.gateIsOpen(pod) })
			if shut.Insert(slices.Collect(maps.Keys(report))...); len(report) == 0 {
				delete(w.gates.reports, owner)
			}
		}
		return w.gates.healthy(shut)
	})
	if err != nil {
		klog.V(1).InfoS("Could not open a readiness gate; will retry", "err", err)
	}
}

// decide runs healthy under the lock, and opens the gates of its pods that every owner has looked at.
func (w *Watcher) decide(ctx context.Context, healthy func() []model.Pod) error {
	w.gates.mu.Lock()
	free := slices.DeleteFunc(healthy(), func(pod model.Pod) bool {
		return w.gateIsOpen(pod) || slices.ContainsFunc(w.ownersOf(w.servicesAwaiting(pod.UID)...), func(owner types.UID) bool {
			return w.stateOf(owner) <= stale && !w.gates.reports[owner][pod]
		})
	})
	w.gates.mu.Unlock()
	var errs []error
	for _, pod := range free {
		errs = append(errs, w.open(ctx, pod, w.cached(pod)))
	}
	return errors.Join(errs...)
}

// HasPods reports whether the owner's last report was on pods, so that it owes another report or a Release.
func (w *Watcher) HasPods(owner types.UID) bool {
	state := w.stateOf(owner)
	return state == current || state == stale
}

func (w *Watcher) stateOf(owner types.UID) ownerState {
	last, _ := w.ownerStates.Get(owner)
	return last
}

// open goes by the last known state of the pod, which at worst costs a patch that changes nothing.
func (w *Watcher) open(ctx context.Context, pod model.Pod, known *v1.Pod) error {
	ours, _ := w.gatesToOpen(known) // ReportHealth tells of a doubt, which must hold up no deletion.
	if len(ours) == 0 {
		return nil
	}
	conditions := make([]v1.PodCondition, len(ours))
	for i, gate := range ours {
		conditions[i] = v1.PodCondition{Type: gate, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}
	}
	// With the UID, the patch fails on a later pod of the same name.
	patch, _ := json.Marshal(map[string]any{ // API types always marshal.
		"metadata": map[string]any{"uid": pod.UID},
		"status":   map[string]any{"conditions": conditions},
	})
	_, err := w.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("open the readiness gate of pod %s: %w", pod.NamespacedName, err)
	}
	return nil
}

// AddOwners adds a way to find the owners that want a Service's pods as targets. Each
// must go on to call ReportHealth or Release. It must be called before the first pass.
func (w *Watcher) AddOwners(ownersOf func(service cache.ObjectName) []types.UID) {
	w.owners = append(w.owners, ownersOf)
}

// ownersOf returns the owners that the gates of the Services' pods wait for.
func (w *Watcher) ownersOf(services ...cache.ObjectName) []types.UID {
	return slices.DeleteFunc(w.allOwnersOf(services...), func(owner types.UID) bool { return w.stateOf(owner) == inactive })
}

// allOwnersOf includes the inactive ones.
func (w *Watcher) allOwnersOf(services ...cache.ObjectName) (owners []types.UID) {
	for _, service := range services {
		for _, find := range w.owners {
			owners = append(owners, find(service)...)
		}
	}
	return owners
}
