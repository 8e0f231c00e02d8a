// Package model holds the plain data that the other packages exchange. It does no I/O.
package model

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Target is one backend.
type Target struct {
	// ID is a machine's ID or an IP address.
	ID string
	// Port is zero where the load balancer's rules decide it.
	Port int
	// ServerID is what QUIC packets for it carry, where the load balancer routes by that.
	ServerID string
}

// ServerIDs says how pods declare theirs.
type ServerIDs struct {
	// Variable is in the container's environment.
	Variable string
	// Parse gets its value, which is empty if there is none.
	Parse func(text string) (string, error)
}

// String is stored for shared pools: never change it.
func (t Target) String() string { return fmt.Sprint(t.ID, "@", t.Port) }

// TargetIDs lists the targets' IDs.
func TargetIDs(targets []Target) []string {
	ids := make([]string, len(targets))
	for i, target := range targets {
		ids[i] = target.ID
	}
	return ids
}

// PodSource is one port of a Service, in one address family.
type PodSource struct {
	Service types.NamespacedName
	// PortName is the Service port's name, which is empty if it is the only one.
	PortName string
	Family   v1.IPFamily
	// portNames are all the Service's, each between commas. It is empty if users write its EndpointSlices.
	portNames string
	// Selector is the Service's, in the form that a list takes.
	Selector string
	// ServerIDs is nil unless each target needs one.
	ServerIDs *ServerIDs
}

// PodSourceOf returns the source for one of the Service's ports.
func PodSourceOf(service *v1.Service, portName string, ipv6 bool) PodSource {
	source := PodSource{Service: types.NamespacedName{Namespace: service.Namespace, Name: service.Name}, PortName: portName, Family: v1.IPv4Protocol}
	if source.Selector = labels.Set(service.Spec.Selector).String(); ipv6 {
		source.Family = v1.IPv6Protocol
	}
	for _, port := range service.Spec.Ports {
		if len(service.Spec.Selector) > 0 {
			source.portNames += "," + port.Name + ","
		}
	}
	return source
}

// Dropped reports whether an EndpointSlice with a port of that name is older than the Service.
func (s PodSource) Dropped(portName string) bool {
	return s.portNames != "" && !strings.Contains(s.portNames, ","+portName+",")
}

// UnstatedPods is a part of a load balancer whose targets are pods although its Service does not say so. It is stored: never change it.
var UnstatedPods = Part{Kind: "UnstatedPods", Name: "UnstatedPods"}

// UnstatedPodsOf is that part for one member of a stand-in.
func UnstatedPodsOf(service *v1.Service) Part {
	return Part{Kind: UnstatedPods.Kind, Name: UnstatedPods.Name + "/" + service.Namespace + "/" + service.Name}
}

// HasUnstatedPods reports whether a part of that kind is among them. A stand-in has one for each such member.
func (ps Parts) HasUnstatedPods() bool { return len(ps.OfKind(UnstatedPods.Kind)) > 0 }

// Endpoint is an address that should get traffic.
type Endpoint struct {
	Address  netip.Addr
	Port     int
	NodeName string
	// Pod is zero for an endpoint that is not a pod.
	Pod Pod
	// Gated is set while the pod waits for its target to be healthy.
	Gated bool
	// Doubtful is set if the pod is unready only on its node's account. It stays a target, but does not become one.
	Doubtful bool
	// ServerID is set if the source asks for one, unless Unidentified says why it is not.
	ServerID     string
	Unidentified error
}

// Target returns the endpoint as a backend.
func (e Endpoint) Target() Target {
	return Target{ID: e.Address.String(), Port: e.Port, ServerID: e.ServerID}
}

// Pod identifies a pod.
type Pod struct {
	types.NamespacedName
	UID types.UID
}

// Health is what the cloud says of a target.
type Health int

// Unchecked is also the health of every target on a cloud that does not tell.
const (
	Unchecked Health = iota
	// Initial targets await their first checks.
	Initial
	Healthy
	Unhealthy
	// Unavailable targets may be either, since the cloud's own checks have failed.
	Unavailable
)

// MayServe reports whether removing such a target could take traffic away.
func (h Health) MayServe() bool { return h == Healthy || h == Unavailable }

// Unique returns the values in order, each once.
func Unique[T cmp.Ordered](values []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}
