package harness

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

const (
	LoadBalancerReady = "LoadBalancerReady"
	TargetsSynced     = "TargetsSynced"
	FirewallSynced    = "FirewallSynced"
	// LoadBalancerServing is false for most Services in these tests, which have no endpoints.
	LoadBalancerServing = "LoadBalancerServing"
)

// AllConditions are those that say whether a pass has done its work.
var AllConditions = []string{LoadBalancerReady, TargetsSynced, FirewallSynced}

// Edit changes a Service, before or after it is created.
type Edit func(*v1.Service)

func Annotated(key, value string) Edit {
	return func(s *v1.Service) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value) }
}

func Unannotated(key string) Edit { return func(s *v1.Service) { delete(s.Annotations, key) } }

func InNamespace(namespace string) Edit { return func(s *v1.Service) { s.Namespace = namespace } }

func OfType(kind v1.ServiceType) Edit { return func(s *v1.Service) { s.Spec.Type = kind } }

func WithPort(port int32, protocol v1.Protocol) Edit {
	return func(s *v1.Service) {
		s.Spec.Ports = append(s.Spec.Ports, v1.ServicePort{Name: strings.ToLower(fmt.Sprint(protocol, "-", port)), Port: port, Protocol: protocol})
	}
}

// TogglePort adds or removes a port. The others keep their node ports.
func TogglePort(port int32) Edit {
	return func(s *v1.Service) {
		if i := slices.IndexFunc(s.Spec.Ports, func(p v1.ServicePort) bool { return p.Port == port }); i >= 0 {
			s.Spec.Ports = slices.Delete(s.Spec.Ports, i, i+1)
		} else {
			WithPort(port, v1.ProtocolTCP)(s)
		}
	}
}

// OnPorts replaces all ports with TCP ones.
func OnPorts(ports ...int32) Edit {
	return func(s *v1.Service) {
		s.Spec.Ports = nil
		for _, port := range ports {
			WithPort(port, v1.ProtocolTCP)(s)
		}
	}
}

func WithSourceRanges(ranges ...string) Edit {
	return func(s *v1.Service) { s.Spec.LoadBalancerSourceRanges = ranges }
}

func WithTrafficPolicy(policy v1.ServiceExternalTrafficPolicy) Edit {
	return func(s *v1.Service) { s.Spec.ExternalTrafficPolicy = policy }
}

// NewService is a LoadBalancer Service on TCP port 80.
func NewService(name string, edits ...Edit) *v1.Service {
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer},
	}
	OnPorts(80)(service)
	for _, edit := range edits {
		edit(service)
	}
	return service
}

func (w *World) Create(name string, edits ...Edit) *v1.Service {
	w.T.Helper()
	return w.Submit(NewService(name, edits...))
}

func (w *World) Submit(service *v1.Service) *v1.Service {
	w.T.Helper()
	created, err := w.Kube.CoreV1().Services(service.Namespace).Create(w.Ctx, service, metav1.CreateOptions{FieldManager: "kubectl"})
	require.NoError(w.T, err)
	return created
}

// Serve creates a Service and waits until it is ready.
func (w *World) Serve(name string, edits ...Edit) *v1.Service {
	w.T.Helper()
	return w.AwaitReady(w.Create(name, edits...))
}

func (w *World) Get(service *v1.Service) *v1.Service {
	w.T.Helper()
	current, err := w.Kube.CoreV1().Services(service.Namespace).Get(w.Ctx, service.Name, metav1.GetOptions{})
	require.NoError(w.T, err)
	return current
}

func (w *World) Update(service *v1.Service, edits ...Edit) (updated *v1.Service) {
	w.T.Helper()
	require.NoError(w.T, retry.RetryOnConflict(untilItsTurn, func() (err error) {
		current := w.Get(service)
		for _, edit := range edits {
			edit(current)
		}
		updated, err = w.Kube.CoreV1().Services(service.Namespace).Update(w.Ctx, current, metav1.UpdateOptions{FieldManager: "kubectl"})
		return err
	}))
	return updated
}

// Reconcile applies the edits, and returns when a pass has seen them, whatever its outcome.
func (w *World) Reconcile(service *v1.Service, edits ...Edit) *v1.Service {
	w.T.Helper()
	rounds := 1
	if len(edits) > 0 {
		// A pass that is under way can put the conditions back without having seen the edits. The next has seen them.
		if !atRest(w.Update(service, edits...)) {
			rounds++
		}
	}
	for range rounds {
		w.AskForAPass(service)
		w.Await("a pass has run over "+service.Name, func() error {
			service = w.Get(service)
			return Same(true, HasAllConditions(service))
		})
	}
	return service
}

// HasAllConditions reports whether a pass has left its conditions on the Service.
func HasAllConditions(service *v1.Service) bool {
	return !slices.ContainsFunc(AllConditions, func(kind string) bool { return meta.FindStatusCondition(service.Status.Conditions, kind) == nil })
}

func atRest(service *v1.Service) bool {
	return service.DeletionTimestamp == nil &&
		!slices.ContainsFunc(AllConditions, func(kind string) bool { return !meta.IsStatusConditionTrue(service.Status.Conditions, kind) })
}

// ReconcileAll is reconcile for many Services at once. It waits until they are ready.
func (w *World) ReconcileAll(services []*v1.Service) {
	w.T.Helper()
	for _, service := range services {
		w.AskForAPass(service)
	}
	for _, service := range services {
		w.AwaitReady(service)
	}
}

// AskForAPass also takes the conditions off, which only a pass puts back. It does
// both in one write, so that the pass which puts them back leaves no other to follow.
func (w *World) AskForAPass(service *v1.Service) {
	w.T.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/poke":"%d"}},"status":{"conditions":null}}`, Serial.Add(1))
	_, err := w.Kube.CoreV1().Services(service.Namespace).Patch(w.Ctx, service.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "kubectl"}, "status")
	require.NoError(w.T, err)
}

// Change applies the edits and waits until the Service is ready with them.
func (w *World) Change(service *v1.Service, edits ...Edit) *v1.Service {
	w.T.Helper()
	return w.AwaitReady(w.Reconcile(service, edits...))
}

// AwaitReady waits for an address, for all conditions to be true, and for the nodes to route the Service.
func (w *World) AwaitReady(service *v1.Service) *v1.Service {
	w.T.Helper()
	w.Await(service.Name+" is ready", func() error {
		service = w.Get(service)
		for _, kind := range AllConditions {
			if !meta.IsStatusConditionTrue(service.Status.Conditions, kind) {
				return fmt.Errorf("%s is %+v", kind, meta.FindStatusCondition(service.Status.Conditions, kind))
			}
		}
		if AddressOf(service) == "" {
			return errors.New("it has no address")
		}
		if !w.Proxy.Routes(service) {
			return errors.New("the nodes have yet to hear of it")
		}
		return nil
	})
	return service
}

// AwaitCondition waits for a condition to have the reason, and returns it.
func (w *World) AwaitCondition(service *v1.Service, kind, reason string) (condition *metav1.Condition) {
	w.T.Helper()
	w.Await(fmt.Sprintf("%s of %s has reason %s", kind, service.Name, reason), func() error {
		if condition = meta.FindStatusCondition(w.Get(service).Status.Conditions, kind); condition == nil || condition.Reason != reason {
			return fmt.Errorf("it is %+v", condition)
		}
		return nil
	})
	return condition
}

// StartDeleting asks for the Service's deletion, and does not wait.
func (w *World) StartDeleting(service *v1.Service) {
	w.T.Helper()
	require.NoError(w.T, w.Kube.CoreV1().Services(service.Namespace).Delete(w.Ctx, service.Name, metav1.DeleteOptions{}))
}

func (w *World) AwaitGone(service *v1.Service) {
	w.T.Helper()
	w.Await(service.Name+" is gone", func() error {
		current, err := w.Kube.CoreV1().Services(service.Namespace).Get(w.Ctx, service.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("it has finalizers %v and conditions %+v", current.Finalizers, current.Status.Conditions))
	})
}

// Remove deletes the Services and waits until they are gone.
func (w *World) Remove(services ...*v1.Service) {
	w.T.Helper()
	for _, service := range services {
		w.StartDeleting(service)
	}
	for _, service := range services {
		w.AwaitGone(service)
	}
}

func (w *World) IDOf(service *v1.Service) string {
	w.T.Helper()
	return w.Get(service).Annotations[w.Words.IDAnnotation]
}

// NodePortOf takes either type of number, since the clouds' SDKs differ.
func NodePortOf[N int | int32](service *v1.Service, port N) N {
	i := slices.IndexFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return N(p.Port) == port })
	return N(service.Spec.Ports[i].NodePort)
}

func AddressOf(service *v1.Service) string {
	if ingress := service.Status.LoadBalancer.Ingress; len(ingress) > 0 {
		return ingress[0].IP + ingress[0].Hostname
	}
	return ""
}

func WithFinalizers(finalizers ...string) Edit {
	return func(s *v1.Service) { s.Finalizers = finalizers }
}

func (w *World) AwaitFinalizers(service *v1.Service, finalizers ...string) {
	w.T.Helper()
	w.Await(fmt.Sprintf("%s has finalizers %v", service.Name, finalizers), func() error { return Same(finalizers, w.Get(service).Finalizers) })
}

// ForceOut deletes a Service as an impatient administrator does.
func (w *World) ForceOut(service *v1.Service) {
	w.T.Helper()
	w.StartDeleting(service)
	w.Update(service, WithFinalizers())
	w.AwaitGone(service)
}

// ServeMany creates Services all at once, every other one with a class.
func (w *World) ServeMany(prefix string, count int, edits ...Edit) []*v1.Service {
	w.T.Helper()
	services := make([]*v1.Service, count)
	for i := range services {
		service := NewService(fmt.Sprint(prefix, "-", i), edits...)
		if i%2 == 1 {
			OfClass(FairleadClass)(service)
		}
		services[i] = w.Submit(service)
	}
	for i, service := range services {
		services[i] = w.AwaitReady(service)
	}
	return services
}

// PublishAddress writes the status as a previous controller, or a restore, would.
func (w *World) PublishAddress(service *v1.Service, address string) {
	w.T.Helper()
	field := "hostname"
	if _, err := netip.ParseAddr(address); err == nil {
		field = "ip"
	}
	_, err := w.Kube.CoreV1().Services(service.Namespace).Patch(w.Ctx, service.Name, types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"loadBalancer":{"ingress":[{%q:%q}]}}}`, field, address), metav1.PatchOptions{}, "status")
	require.NoError(w.T, err)
}

const StockFinalizer = "service.kubernetes.io/load-balancer-cleanup"

const (
	// FairleadClass is the default class, and also the name of its finalizer.
	FairleadClass = "fairlead.dev/load-balancer"
	EdgeClass     = "example.com/edge"
	ClassOnly     = "--controllers=service-class-controller"
)

func OfClass(class string) Edit { return func(s *v1.Service) { s.Spec.LoadBalancerClass = &class } }

func (w *World) RequireUntouched(service *v1.Service) {
	w.T.Helper()
	require.Equal(w.T, service, w.Get(service))
	require.Empty(w.T, w.Events(service))
}

// Abandon stops the controller, and forces the Services out while it is down.
func (w *World) Abandon(services ...*v1.Service) {
	w.T.Helper()
	w.Controller.Kill()
	for _, service := range services {
		w.ForceOut(service)
	}
}
