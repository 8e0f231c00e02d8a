package harness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

const (
	GroupKey             = "fairlead.dev/shared-load-balancer"
	AllowedNamespacesKey = "fairlead.dev/allowed-namespaces"
	ReplacementPolicyKey = "fairlead.dev/replacement-policy"
	OverlapKey           = "fairlead.dev/replacement-overlap"
)

// InGroup takes GROUP or NAMESPACE/GROUP. The empty name asks for a load balancer of the Service's own.
func InGroup(group string) Edit { return Annotated(GroupKey, group) }

func AllowingNamespaces(namespaces ...string) Edit {
	return Annotated(AllowedNamespacesKey, strings.Join(namespaces, ","))
}

// Overlapping allows a replacement, and keeps the old load balancer for so long.
func Overlapping(overlap time.Duration) Edit {
	return func(s *v1.Service) {
		Annotated(ReplacementPolicyKey, "Overlap")(s)
		Annotated(OverlapKey, overlap.String())(s)
	}
}

// RouteTo leads from someone to the Service's first port, at the address that this copy of it shows.
func RouteTo(service *v1.Service) Route {
	return RouteAt(AddressOf(service), service)
}

// RouteAt is RouteTo for an address that the Service need not publish.
func RouteAt(address string, service *v1.Service) Route {
	return Route{
		Flow:   network.Flow{From: Someone, To: address, Port: int(service.Spec.Ports[0].Port)},
		Prefix: service.Namespace + "/" + service.Name + " on ",
	}
}

// AwaitAnswer waits until a request along the route gets the right answer.
func (w *World) AwaitAnswer(route Route) {
	w.T.Helper()
	w.Await(fmt.Sprintf("%s:%d is answered by %sa node", route.To, route.Port, route.Prefix), func() error {
		_, err := w.Ask(route)
		return err
	})
}

// AwaitAnswering waits until the Service is ready, and answers on its first port.
func (w *World) AwaitAnswering(service *v1.Service) *v1.Service {
	w.T.Helper()
	service = w.AwaitReady(service)
	w.AwaitAnswer(RouteTo(service))
	return service
}

// ServeIn creates a member of the group on one port, and waits until it answers there.
func (w *World) ServeIn(group, name string, port int32, edits ...Edit) *v1.Service {
	w.T.Helper()
	return w.AwaitAnswering(w.Create(name, append([]Edit{InGroup(group), OnPorts(port)}, edits...)...))
}

// KeepAsking puts the Services' first ports under load. The function that it returns requires
// that no request failed and no address moved, and returns how many requests were sent.
func (w *World) KeepAsking(services ...*v1.Service) (requireUnharmed func() int) {
	w.T.Helper()
	var routes []Route
	for _, service := range services {
		routes = append(routes, RouteTo(service))
	}
	return w.unharmed(w.StartLoad(routes, services))
}

func (w *World) unharmed(stop func() Outcome) func() int {
	return func() int {
		w.T.Helper()
		outcome := stop()
		require.Empty(w.T, outcome.Failures, "of %d requests", outcome.Requests)
		require.Empty(w.T, outcome.Moves)
		return outcome.Requests
	}
}

// QuickChecks shortens the time that DigitalOcean's new load balancers are given before they are published.
func (w *World) QuickChecks() Edit {
	if w.Cloud.Name() == sandbox.AWSName {
		return func(*v1.Service) {}
	}
	return DOSet("healthcheck-healthy-threshold", "2")
}

// AwaitNotReady waits until LoadBalancerReady is False for the reason, with a message that holds all the texts.
func (w *World) AwaitNotReady(service *v1.Service, reason string, texts ...string) *v1.Service {
	w.T.Helper()
	w.Await(fmt.Sprintf("%s is not ready for reason %s, with %q", service.Name, reason, texts), func() error {
		service = w.Get(service)
		c := meta.FindStatusCondition(service.Status.Conditions, LoadBalancerReady)
		if c == nil || c.Status != metav1.ConditionFalse || c.Reason != reason || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(c.Message, text) }) {
			return fmt.Errorf("it is %+v", c)
		}
		return nil
	})
	return service
}

// AwaitKeptOut is AwaitNotReady for a Service that must have no address.
func (w *World) AwaitKeptOut(service *v1.Service, reason string, texts ...string) {
	w.T.Helper()
	require.Empty(w.T, w.AwaitNotReady(service, reason, texts...).Status.LoadBalancer.Ingress)
}

// AwaitPorts waits until the Service's load balancer listens on exactly these.
func (w *World) AwaitPorts(service *v1.Service, ports ...int) {
	w.T.Helper()
	w.Await(fmt.Sprintf("the load balancer of %s has ports %v", service.Name, ports), func() error { return Same(ports, w.LoadBalancerOf(service).Ports) })
}

// AwaitNewAddress waits until the Service shows another address than this copy does, and the nodes know of it.
func (w *World) AwaitNewAddress(service *v1.Service) (moved *v1.Service) {
	w.T.Helper()
	w.Await(service.Name+" has another address", func() error {
		moved = w.Get(service)
		require.NotEmpty(w.T, AddressOf(moved), "%+v", moved.Status.Conditions)
		if AddressOf(moved) == AddressOf(service) || !w.Proxy.Routes(moved) {
			return fmt.Errorf("its status is %+v", moved.Status)
		}
		return nil
	})
	return moved
}

// AwaitMove is AwaitNewAddress, and requires that the first request there is answered.
func (w *World) AwaitMove(service *v1.Service) *v1.Service {
	w.T.Helper()
	moved := w.AwaitNewAddress(service)
	_, err := w.Ask(RouteTo(moved))
	require.NoError(w.T, err, "the address was published too soon")
	return moved
}

// KeepAskingAt is KeepAsking for an address that the Service is about to leave.
func (w *World) KeepAskingAt(service *v1.Service) (requireUnharmed func() int) {
	w.T.Helper()
	return w.unharmed(w.StartLoad([]Route{RouteTo(service)}, nil))
}

// EndOverlap shortens the overlap, and waits until the Service has only its new load balancer.
func (w *World) EndOverlap(service *v1.Service) *v1.Service {
	w.T.Helper()
	w.Update(service, Overlapping(time.Second))
	w.AwaitCondition(service, LoadBalancerReady, "Synced")
	return w.AwaitReady(service)
}

// AwaitNoTrace is RequireNoTrace for what may go a moment after the last Service.
func (w *World) AwaitNoTrace() {
	w.T.Helper()
	w.Await("nothing is left", func() error {
		left := w.Leftovers()
		for _, lease := range w.Records("claim", "creation", "needs", "roster") {
			left = append(left, lease.Name)
		}
		return Same(nil, left)
	})
}
