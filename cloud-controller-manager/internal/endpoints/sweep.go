package endpoints

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// InjectedLabel marks a pod that got its gate from the admission policy, and so had a Service then. A gate
// from a template proves no such thing: it may be what halts a rollout to pods that no Service selects.
const InjectedLabel = "fairlead.dev/readiness-gate-injected"

const (
	// sweepInterval is also far longer than the admission policy lags behind the Services.
	sweepInterval     = time.Minute
	slowestSweepRetry = 5 * time.Minute
)

// PodUse says whether a Service's own load balancer has its pods as targets.
type PodUse int

// The uses.
const (
	NoPods PodUse = iota
	// MaybePods is for a Service that this process has yet to settle, or that another serves.
	MaybePods
	// Pods is for one that asks this process for them, even if it is refused.
	Pods
)

// sweeper opens the gates that no pass comes back to, because their pods have lost their Service.
type sweeper struct {
	*Watcher
	useOf func(*v1.Service) PodUse
	queue workqueue.TypedRateLimitingInterface[selection]
}

func injectedIn(namespace string) selection {
	return selection{namespace: namespace, labels: InjectedLabel}
}

// Sweep opens the gates of pods that lose their last Service, from now on. It must follow AddOwners and Succeed.
func (w *Watcher) Sweep(services coreinformers.TypedServiceInformer, useOf func(*v1.Service) PodUse) error {
	s := &sweeper{Watcher: w, useOf: useOf, queue: workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[selection](time.Second, slowestSweepRetry),
		workqueue.TypedRateLimitingQueueConfig[selection]{Name: "fairlead_gates"})}
	context.AfterFunc(w.lifetime, s.queue.ShutDown)
	w.sweeper.Store(s)
	_, err := services.TypedInformer().AddTypedEventHandler(coreinformers.ServiceHandlerFuncs{
		UpdateFunc: s.serviceUpdated,
		DeleteFunc: func(last coreinformers.DeletedService) {
			if last.OptionalObj != nil {
				s.left(last.OptionalObj)
			}
		},
	})
	s.queue.Add(injectedIn(metav1.NamespaceAll)) // For what happened while no process was running.
	go wait.Until(s.findUnlisted, sweepInterval, w.lifetime.Done())
	go s.work()
	return err
}

// SweepPodsOf is for a Service that has lost an owner without changing itself. It does not wait, and does nothing before Sweep.
func (w *Watcher) SweepPodsOf(name cache.ObjectName) {
	if s := w.sweeper.Load(); s != nil {
		if service, err := w.services.Services(name.Namespace).Get(name.Name); err == nil && len(service.Spec.Selector) > 0 {
			s.queue.Add(selectedBy(service))
		}
	}
}

func (s *sweeper) serviceUpdated(before, after *v1.Service) {
	sameTarget := func(a, b v1.ServicePort) bool { return a.TargetPort == b.TargetPort && a.Protocol == b.Protocol }
	if before.UID != after.UID || !maps.Equal(before.Spec.Selector, after.Spec.Selector) || !slices.EqualFunc(before.Spec.Ports, after.Spec.Ports, sameTarget) ||
		(before.Spec.Type != after.Spec.Type || !maps.Equal(before.Annotations, after.Annotations)) && s.useOf(before) == Pods && s.useOf(after) != Pods {
		s.left(before)
	}
}

// left is for a state of a Service whose pods may have lost it.
func (s *sweeper) left(service *v1.Service) {
	if len(service.Spec.Selector) == 0 {
		return // Its pods are known from its EndpointSlices alone.
	}
	if use := s.useOf(service); use == Pods || len(s.allOwnersOf(cache.MetaObjectToName(service))) > 0 {
		s.queue.Add(selectedBy(service))
	} else if use == NoPods {
		return
	}
	// The policy may gate some more pods before it hears of the change.
	s.queue.AddAfter(injectedIn(service.Namespace), sweepInterval)
}

// dropped is for a pod that an owner no longer reports on, as after a change of its labels.
func (s *sweeper) dropped(pod model.Pod) {
	if !s.gateIsOpen(pod) {
		s.queue.Add(selection{namespace: pod.Namespace, fields: fields.OneTermEqualSelector(metav1.ObjectNameField, pod.Name).String()})
	}
}

// findUnlisted looks among the pods that are watched anyway for those that got the gate from the policy, wait
// for it, and are nobody's endpoints.
func (s *sweeper) findUnlisted() {
	s.mu.Lock()
	watches := maps.Clone(s.pods)
	s.mu.Unlock()
	for namespace, watch := range watches {
		if slices.ContainsFunc(watch.informer.GetStore().List(), func(object any) bool {
			pod := object.(*v1.Pod)
			return metav1.HasLabel(pod.ObjectMeta, InjectedLabel) && holds(pod, v1.ContainersReady) && len(s.allOwnersOf(s.servicesAwaiting(pod.UID)...)) == 0
		}) {
			s.queue.Add(injectedIn(namespace))
		}
	}
}

func (s *sweeper) work() {
	for {
		pods, shutDown := s.queue.Get()
		if shutDown {
			return
		}
		if s.sweep(pods) {
			s.queue.Forget(pods)
		} else {
			s.queue.AddRateLimited(pods)
		}
		s.queue.Done(pods)
	}
}

// sweep reports false if the pods need another look.
func (s *sweeper) sweep(pods selection) (done bool) {
	ctx, cancel := context.WithTimeout(s.lifetime, slowestSweepRetry)
	defer cancel()
	done = true
	err := s.openWhere(ctx, pods, func(pod model.Pod, services []*v1.Service) bool {
		if slices.ContainsFunc(services, s.asksForPods) {
			return false // That Service's end will bring another sweep.
		}
		held := s.isReported(pod) || slices.ContainsFunc(services, s.mayRegister)
		if held && pods.namespace == metav1.NamespaceAll {
			s.queue.Add(injectedIn(pod.Namespace)) // That costs less than all of them again.
		} else if held {
			done = false
		}
		return !held
	})
	if err != nil {
		klog.V(1).InfoS("Could not open the readiness gates of pods that have lost their Service; will retry", "namespace", pods.namespace, "err", err)
	}
	return done && err == nil
}

func (s *sweeper) asksForPods(service *v1.Service) bool {
	return service.DeletionTimestamp == nil && s.useOf(service) == Pods
}

// mayRegister covers bindings, even refused ones.
func (s *sweeper) mayRegister(service *v1.Service) bool {
	return len(s.allOwnersOf(cache.MetaObjectToName(service))) > 0 || s.mayStillHavePods(service)
}

// mayStillHavePods covers a switch to nodes that has yet to end, and a Service that has yet to say.
func (s *sweeper) mayStillHavePods(service *v1.Service) bool {
	state := s.stateOf(service.UID)
	return service.DeletionTimestamp == nil && state != inactive && (state != silent || s.useOf(service) == MaybePods)
}

func (s *sweeper) isReported(pod model.Pod) bool {
	s.gates.mu.Lock()
	defer s.gates.mu.Unlock()
	for _, report := range s.gates.reports {
		if _, reported := report[pod]; reported {
			return true
		}
	}
	return false
}
