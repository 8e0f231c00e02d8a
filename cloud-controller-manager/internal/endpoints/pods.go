package endpoints

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// specKeptFor only bounds the memory: gates and ports never change.
const specKeptFor = time.Hour

// trimPod keeps what tells whether a pod waits for a target gate.
func (w *Watcher) trimPod(pod *v1.Pod) *v1.Pod {
	trimmed := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion}}
	if w.hasGate(pod) {
		trimmed.Spec.ReadinessGates = pod.Spec.ReadinessGates
		// Only the pods that a sweep could open keep the label.
		if metav1.HasLabel(pod.ObjectMeta, InjectedLabel) && !holds(pod, Gate) && !hasEnded(pod) {
			trimmed.Labels = map[string]string{InjectedLabel: ""}
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Type == v1.ContainersReady || declares(pod, condition.Type) {
				trimmed.Status.Conditions = append(trimmed.Status.Conditions, v1.PodCondition{Type: condition.Type, Status: condition.Status})
			}
		}
	}
	return trimmed
}

func (w *Watcher) hasGate(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate v1.PodReadinessGate) bool { return w.isTargetGate(gate.ConditionType) })
}

func declares(pod *v1.Pod, gate v1.PodConditionType) bool {
	return slices.Contains(pod.Spec.ReadinessGates, v1.PodReadinessGate{ConditionType: gate})
}

func holds(pod *v1.Pod, kind v1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind && c.Status == v1.ConditionTrue })
}

// podSpec is what never changes about a pod. It is zero for one that is gone.
type podSpec struct {
	gated bool
	ports []v1.ContainerPort
}

// specOf reads a pod once, so that pods without a target gate cause no watch.
func (w *Watcher) specOf(ctx context.Context, ref model.Pod) (podSpec, error) {
	if spec, ok := w.specs.Get(ref.UID); ok {
		return spec, nil
	}
	pod, err := w.client.CoreV1().Pods(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return podSpec{}, fmt.Errorf("read pod %s: %w", ref.NamespacedName, err)
	}
	var spec podSpec
	if err == nil && pod.UID == ref.UID {
		spec = podSpec{w.hasGate(pod), portsOf(pod)}
	}
	w.specs.Set(ref.UID, spec)
	return spec, nil
}

func portsOf(pod *v1.Pod) (ports []v1.ContainerPort) {
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		ports = append(ports, container.Ports...)
	}
	return ports
}

// NamedPort returns the number of a pod's container port, or zero if it has no such port.
func (w *Watcher) NamedPort(ctx context.Context, pod model.Pod, name string) (int, error) {
	if pod.UID == "" {
		return 0, nil
	}
	spec, err := w.specOf(ctx, pod)
	if i := slices.IndexFunc(spec.ports, func(port v1.ContainerPort) bool { return port.Name == name }); i >= 0 {
		return int(spec.ports[i].ContainerPort), nil
	}
	return 0, err
}

// lacksOnlyGate reports whether a pod has a target gate, and nothing else to keep it from
// being ready. That stays true once the gate is open, since its slice follows late.
func (w *Watcher) lacksOnlyGate(ctx context.Context, ref model.Pod) (bool, error) {
	if gated, err := w.watchIfGated(ctx, ref); !gated {
		return false, err
	}
	pod := w.cached(ref)
	return pod != nil && w.readyExceptForGates(pod), nil
}

// watchIfGated reports whether a pod has a target gate. If so, the cache has the pod.
func (w *Watcher) watchIfGated(ctx context.Context, ref model.Pod) (bool, error) {
	if spec, err := w.specOf(ctx, ref); err != nil || !spec.gated {
		return false, err
	}
	err := synced(ctx, w.podsIn(ref.Namespace), "the pods in "+ref.Namespace)
	return err == nil, err
}

func (w *Watcher) readyExceptForGates(pod *v1.Pod) bool {
	return holds(pod, v1.ContainersReady) && !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate v1.PodReadinessGate) bool {
		return !w.isTargetGate(gate.ConditionType) && !holds(pod, gate.ConditionType)
	})
}

// doubtful returns the endpoints whose pods last reported nothing wrong. When kubelets are cut
// off, Kubernetes marks all their pods unready, although those go on serving.
func (w *Watcher) doubtful(ctx context.Context, unready []model.Endpoint) (kept []model.Endpoint, _ error) {
	for _, endpoint := range unready {
		pod, err := w.client.CoreV1().Pods(endpoint.Pod.Namespace).Get(ctx, endpoint.Pod.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("read pod %s: %w", endpoint.Pod.NamespacedName, err)
		}
		if endpoint.Doubtful = true; err == nil && pod.UID == endpoint.Pod.UID && pod.DeletionTimestamp == nil && w.readyExceptForGates(pod) {
			kept = append(kept, endpoint)
		}
	}
	return kept, nil
}

// cached returns nil for a pod that is gone.
func (w *Watcher) cached(ref model.Pod) *v1.Pod {
	object, _, _ := w.podsIn(ref.Namespace).GetStore().GetByKey(ref.String()) // Reading a cache cannot fail.
	if pod, ok := object.(*v1.Pod); ok && pod.UID == ref.UID {
		return pod
	}
	return nil
}

func (w *Watcher) gateIsOpen(ref model.Pod) bool { return len(w.shutGates(w.cached(ref))) == 0 }

// podsIn watches a namespace's pods. Containers that become ready behind a closed
// gate change no EndpointSlice, so nothing else would tell.
func (w *Watcher) podsIn(namespace string) podInformer {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pods[namespace] == nil {
		ctx, stop := context.WithCancel(w.lifetime)
		w.pods[namespace] = &podWatch{stop: stop, informer: run(ctx, coreinformers.NewTypedPodInformer(w.client, namespace, 0, nil), w.trimPod, w.podChanged)}
	}
	w.pods[namespace].lastUse = time.Now()
	return w.pods[namespace].informer
}

func (w *Watcher) podChanged(pod *v1.Pod) {
	if !w.hasGate(pod) {
		return
	}
	for _, service := range w.servicesAwaiting(pod.UID) {
		w.changed(service)
	}
}

// servicesAwaiting returns the Services that list the pod as unready.
func (w *Watcher) servicesAwaiting(pod types.UID) (services []cache.ObjectName) {
	found, _ := w.slices().GetTypedIndexer().ByTypedIndex(byUnreadyPod, string(pod)) // The index exists.
	for _, slice := range found {
		services = append(services, serviceOf(slice))
	}
	return services
}

const byUnreadyPod = "unready pod"

func unreadyPods(slice *discoveryv1.EndpointSlice) (uids []string, _ error) {
	for _, endpoint := range slice.Endpoints {
		if endpoint.TargetRef != nil && !isServing(endpoint) {
			uids = append(uids, string(endpoint.TargetRef.UID))
		}
	}
	return uids, nil
}

// confirmNoPods is for a Service without any EndpointSlice, which may be new or have just lost them.
func (w *Watcher) confirmNoPods(ctx context.Context, source model.PodSource) error {
	pods, err := w.client.CoreV1().Pods(source.Service.Namespace).List(ctx, metav1.ListOptions{LabelSelector: source.Selector, ResourceVersion: "0"})
	if err != nil {
		return fmt.Errorf("list the pods of Service %s, which has no EndpointSlice: %w", source.Service.Name, err)
	}
	if slices.ContainsFunc(pods.Items, func(pod v1.Pod) bool { return pod.DeletionTimestamp == nil && holds(&pod, v1.ContainersReady) }) {
		return &calls.Error{Op: "read the EndpointSlices", Kind: calls.Busy, Message: "there are none yet for the Service's pods"}
	}
	return nil
}
