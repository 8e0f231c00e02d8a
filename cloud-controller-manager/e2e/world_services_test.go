package e2e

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
	loadBalancerReady = "LoadBalancerReady"
	targetsSynced     = "TargetsSynced"
	firewallSynced    = "FirewallSynced"
)

var allConditions = []string{loadBalancerReady, targetsSynced, firewallSynced}

// edit changes a Service, before or after it is created.
type edit func(*v1.Service)

func annotated(key, value string) edit {
	return func(s *v1.Service) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value) }
}

func unannotated(key string) edit { return func(s *v1.Service) { delete(s.Annotations, key) } }

func inNamespace(namespace string) edit { return func(s *v1.Service) { s.Namespace = namespace } }

func ofType(kind v1.ServiceType) edit { return func(s *v1.Service) { s.Spec.Type = kind } }

func withPort(port int32, protocol v1.Protocol) edit {
	return func(s *v1.Service) {
		s.Spec.Ports = append(s.Spec.Ports, v1.ServicePort{Name: strings.ToLower(fmt.Sprint(protocol, "-", port)), Port: port, Protocol: protocol})
	}
}

// togglePort adds or removes a port. The others keep their node ports.
func togglePort(port int32) edit {
	return func(s *v1.Service) {
		if i := slices.IndexFunc(s.Spec.Ports, func(p v1.ServicePort) bool { return p.Port == port }); i >= 0 {
			s.Spec.Ports = slices.Delete(s.Spec.Ports, i, i+1)
		} else {
			withPort(port, v1.ProtocolTCP)(s)
		}
	}
}

// onPorts replaces all ports with TCP ones.
func onPorts(ports ...int32) edit {
	return func(s *v1.Service) {
		s.Spec.Ports = nil
		for _, port := range ports {
			withPort(port, v1.ProtocolTCP)(s)
		}
	}
}

func withSourceRanges(ranges ...string) edit {
	return func(s *v1.Service) { s.Spec.LoadBalancerSourceRanges = ranges }
}

func withTrafficPolicy(policy v1.ServiceExternalTrafficPolicy) edit {
	return func(s *v1.Service) { s.Spec.ExternalTrafficPolicy = policy }
}

// newService is a LoadBalancer Service on TCP port 80.
func newService(name string, edits ...edit) *v1.Service {
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer},
	}
	onPorts(80)(service)
	for _, edit := range edits {
		edit(service)
	}
	return service
}

func (w *world) create(name string, edits ...edit) *v1.Service {
	w.t.Helper()
	return w.submit(newService(name, edits...))
}

func (w *world) submit(service *v1.Service) *v1.Service {
	w.t.Helper()
	created, err := w.kube.CoreV1().Services(service.Namespace).Create(w.ctx, service, metav1.CreateOptions{FieldManager: "kubectl"})
	require.NoError(w.t, err)
	return created
}

// serve creates a Service and waits until it is ready.
func (w *world) serve(name string, edits ...edit) *v1.Service {
	w.t.Helper()
	return w.awaitReady(w.create(name, edits...))
}

func (w *world) get(service *v1.Service) *v1.Service {
	w.t.Helper()
	current, err := w.kube.CoreV1().Services(service.Namespace).Get(w.ctx, service.Name, metav1.GetOptions{})
	require.NoError(w.t, err)
	return current
}

func (w *world) update(service *v1.Service, edits ...edit) (updated *v1.Service) {
	w.t.Helper()
	require.NoError(w.t, retry.RetryOnConflict(untilItsTurn, func() (err error) {
		current := w.get(service)
		for _, edit := range edits {
			edit(current)
		}
		updated, err = w.kube.CoreV1().Services(service.Namespace).Update(w.ctx, current, metav1.UpdateOptions{FieldManager: "kubectl"})
		return err
	}))
	return updated
}

// reconcile applies the edits, and returns when a pass has seen them, whatever its outcome.
func (w *world) reconcile(service *v1.Service, edits ...edit) *v1.Service {
	w.t.Helper()
	if len(edits) > 0 {
		w.update(service, edits...)
	}
	w.askForAPass(service)
	w.await("a pass has run over "+service.Name, func() error {
		service = w.get(service)
		return same(len(allConditions), len(service.Status.Conditions))
	})
	return service
}

// reconcileAll is reconcile for many Services at once. It waits until they are ready.
func (w *world) reconcileAll(services []*v1.Service) {
	w.t.Helper()
	for _, service := range services {
		w.askForAPass(service)
	}
	for _, service := range services {
		w.awaitReady(service)
	}
}

// askForAPass also takes the conditions off, which only a pass puts back.
func (w *world) askForAPass(service *v1.Service) {
	w.t.Helper()
	_, err := w.kube.CoreV1().Services(service.Namespace).Patch(w.ctx, service.Name, types.MergePatchType,
		[]byte(`{"status":{"conditions":null}}`), metav1.PatchOptions{}, "status")
	require.NoError(w.t, err)
	w.update(service, annotated("example.com/poke", fmt.Sprint(serial.Add(1))))
}

// change applies the edits and waits until the Service is ready with them.
func (w *world) change(service *v1.Service, edits ...edit) *v1.Service {
	w.t.Helper()
	return w.awaitReady(w.reconcile(service, edits...))
}

// awaitReady waits for an address, for all conditions to be true, and for the nodes to route the Service.
func (w *world) awaitReady(service *v1.Service) *v1.Service {
	w.t.Helper()
	w.await(service.Name+" is ready", func() error {
		service = w.get(service)
		for _, kind := range allConditions {
			if !meta.IsStatusConditionTrue(service.Status.Conditions, kind) {
				return fmt.Errorf("%s is %+v", kind, meta.FindStatusCondition(service.Status.Conditions, kind))
			}
		}
		if addressOf(service) == "" {
			return errors.New("it has no address")
		}
		if !w.Proxy.Routes(service) {
			return errors.New("the nodes have yet to hear of it")
		}
		return nil
	})
	return service
}

// awaitCondition waits for a condition to have the reason, and returns it.
func (w *world) awaitCondition(service *v1.Service, kind, reason string) (condition *metav1.Condition) {
	w.t.Helper()
	w.await(fmt.Sprintf("%s of %s has reason %s", kind, service.Name, reason), func() error {
		if condition = meta.FindStatusCondition(w.get(service).Status.Conditions, kind); condition == nil || condition.Reason != reason {
			return fmt.Errorf("it is %+v", condition)
		}
		return nil
	})
	return condition
}

// startDeleting asks for the Service's deletion, and does not wait.
func (w *world) startDeleting(service *v1.Service) {
	w.t.Helper()
	require.NoError(w.t, w.kube.CoreV1().Services(service.Namespace).Delete(w.ctx, service.Name, metav1.DeleteOptions{}))
}

func (w *world) awaitGone(service *v1.Service) {
	w.t.Helper()
	w.await(service.Name+" is gone", func() error {
		current, err := w.kube.CoreV1().Services(service.Namespace).Get(w.ctx, service.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("it has finalizers %v and conditions %+v", current.Finalizers, current.Status.Conditions))
	})
}

// remove deletes the Services and waits until they are gone.
func (w *world) remove(services ...*v1.Service) {
	w.t.Helper()
	for _, service := range services {
		w.startDeleting(service)
	}
	for _, service := range services {
		w.awaitGone(service)
	}
}

func (w *world) idOf(service *v1.Service) string {
	w.t.Helper()
	return w.get(service).Annotations[w.words.IDAnnotation]
}

// nodePortOf takes either type of number, since the clouds' SDKs differ.
func nodePortOf[N int | int32](service *v1.Service, port N) N {
	i := slices.IndexFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return N(p.Port) == port })
	return N(service.Spec.Ports[i].NodePort)
}

func addressOf(service *v1.Service) string {
	if ingress := service.Status.LoadBalancer.Ingress; len(ingress) > 0 {
		return ingress[0].IP + ingress[0].Hostname
	}
	return ""
}

func withFinalizers(finalizers ...string) edit {
	return func(s *v1.Service) { s.Finalizers = finalizers }
}

func (w *world) awaitFinalizers(service *v1.Service, finalizers ...string) {
	w.t.Helper()
	w.await(fmt.Sprintf("%s has finalizers %v", service.Name, finalizers), func() error { return same(finalizers, w.get(service).Finalizers) })
}

// forceOut deletes a Service as an impatient administrator does.
func (w *world) forceOut(service *v1.Service) {
	w.t.Helper()
	w.startDeleting(service)
	w.update(service, withFinalizers())
	w.awaitGone(service)
}

// serveMany creates Services all at once, every other one with a class.
func (w *world) serveMany(prefix string, count int, edits ...edit) []*v1.Service {
	w.t.Helper()
	services := make([]*v1.Service, count)
	for i := range services {
		service := newService(fmt.Sprint(prefix, "-", i), edits...)
		if i%2 == 1 {
			ofClass(fairleadClass)(service)
		}
		services[i] = w.submit(service)
	}
	for i, service := range services {
		services[i] = w.awaitReady(service)
	}
	return services
}

// publishAddress writes the status as a previous controller, or a restore, would.
func (w *world) publishAddress(service *v1.Service, address string) {
	w.t.Helper()
	field := "hostname"
	if _, err := netip.ParseAddr(address); err == nil {
		field = "ip"
	}
	_, err := w.kube.CoreV1().Services(service.Namespace).Patch(w.ctx, service.Name, types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"loadBalancer":{"ingress":[{%q:%q}]}}}`, field, address), metav1.PatchOptions{}, "status")
	require.NoError(w.t, err)
}

const stockFinalizer = "service.kubernetes.io/load-balancer-cleanup"

const (
	// fairleadClass is the default class, and also the name of its finalizer.
	fairleadClass = "fairlead.dev/load-balancer"
	edgeClass     = "example.com/edge"
	classOnly     = "--controllers=service-class-controller"
)

func ofClass(class string) edit { return func(s *v1.Service) { s.Spec.LoadBalancerClass = &class } }

func (w *world) requireUntouched(service *v1.Service) {
	w.t.Helper()
	require.Equal(w.t, service, w.get(service))
	require.Empty(w.t, w.events(service))
}

// abandon stops the controller, and forces the Services out while it is down.
func (w *world) abandon(services ...*v1.Service) {
	w.t.Helper()
	w.controller.Kill()
	for _, service := range services {
		w.forceOut(service)
	}
}
