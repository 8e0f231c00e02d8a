// Package trace follows a Service's ports from client to pod, and finds where traffic stops.
// A cloud describes what it holds, in this file's terms. Judging that reads nothing.
package trace

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Cloud describes load balancers.
type Cloud interface {
	// Describe reads a load balancer, and what lies behind those of its listeners that are on the Service's ports. If it
	// does not exist, the error is calls.NotFound. Concurrent callers in one calls.WithSnapshot share most of their reads.
	Describe(ctx context.Context, id string, service *v1.Service) (LoadBalancer, error)
}

// LoadBalancer is what the cloud holds now, whatever the Service asks for. A part with an error is unknown, not absent.
type LoadBalancer struct {
	Name string
	// Kind is the vendor's name for its type.
	Kind      string
	State     model.State
	Addresses []string
	Internal  bool
	// VPC has the ranges of the network that it is in.
	VPC Ranges
	// IPv6 is set if it takes IPv6 clients as well as IPv4 ones.
	IPv6 bool
	// Unrouted are the subnets of a public one that have no route to the internet.
	Unrouted []string
	// Firewalls are its own. They decide which clients it takes, and which targets it may connect to.
	Firewalls model.Read[Firewalls]
	// Self is how the targets' firewalls see it. Its address is somewhere in the ranges.
	Self      Party
	Listeners model.Read[[]Listener]
	// FailsOpen is set if it uses all of a pool's targets when all are unhealthy.
	FailsOpen bool
	// Unseen names what else in this cloud can stop traffic, and was not read.
	Unseen []string
}

// Listener takes the connections to one port.
type Listener struct {
	Port int
	// Transports are those of the Service ports that it serves: TCP, UDP or both. Protocol is the vendor's word, such as TLS.
	Transports []model.Protocol
	Protocol   string
	// EndsQUIC is set if its clients use UDP, although it connects to the targets over TCP.
	EndsQUIC bool
	// Certificates are empty unless it terminates TLS.
	Certificates model.Read[[]Certificate]
	// Pools are those that get a share of its connections.
	Pools []Pool
	// Delegated is set if the Service sends this port to backends other than its own pods.
	Delegated bool
}

// Certificate is one that a listener presents.
type Certificate struct {
	ID string
	// Expires is zero if the cloud does not tell.
	Expires time.Time
}

// Pool is a set of targets with one health check, such as a target group.
type Pool struct {
	// Name is empty if the load balancer has only the one.
	Name string
	// OfPods is set if its targets are addresses, not machines.
	OfPods bool
	// IPv6 is set if the load balancer connects to them over IPv6, whatever the client uses.
	IPv6    bool
	Check   Check
	Targets model.Read[[]Target]
	// Preserved are the clients whose own address the targets see. The others come from the load balancer's.
	Preserved model.Read[Ranges]
	// PassesThrough is set if packets reach the nodes still addressed to the load balancer, and so need no node port.
	PassesThrough bool
}

// Check is a health check.
type Check struct {
	// Protocol is in upper case.
	Protocol string
	// Port is zero if each target is checked on its traffic port.
	Port int
	Path string
}

func (c Check) isHTTP() bool { return strings.HasPrefix(c.Protocol, "HTTP") }

func (c Check) String() string {
	text := c.Protocol + " on the traffic port"
	if c.Port != 0 {
		text = fmt.Sprintf("%s on port %d", c.Protocol, c.Port)
	}
	if c.isHTTP() {
		text += ", path " + c.Path
	}
	return text
}

// Target is a registered backend.
type Target struct {
	// ID is a machine's ID or an IP address.
	ID   string
	Port int
	// Idle says why it gets no new connections whatever its health, as in "is draining".
	Idle string
	// IPv4Only is set if it cannot answer the IPv6 packets that are passed through to it.
	IPv4Only bool
	// Health is Unchecked if the cloud does not tell. Reason is the cloud's, for one that is unhealthy.
	Health model.Health
	Reason string
	// Address and Names are how the load balancer's firewalls see it. The address may be unknown.
	Address   netip.Addr
	Names     []model.Peer
	Firewalls model.Read[Firewalls]
}

// HasPort reports whether one of the Service's ports has that number.
func HasPort(service *v1.Service, number int) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool { return int(port.Port) == number })
}

// inside returns the addresses that an internal load balancer's clients usually have. A connected network may use others.
func (lb *LoadBalancer) inside() Ranges { return slices.Concat(Private, lb.VPC, lb.Self.Ranges) }

// listenerFor prefers the listener that takes the port's own protocol from clients.
func (lb *LoadBalancer) listenerFor(port v1.ServicePort) (found *Listener) {
	for i, l := range lb.Listeners.Value {
		if l.Port == int(port.Port) && slices.Contains(l.Transports, model.ProtocolOf(port.Protocol)) && (found == nil || found.EndsQUIC) {
			found = &lb.Listeners.Value[i]
		}
	}
	return found
}
