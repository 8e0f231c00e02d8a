// Package sandbox puts a real control plane, a local cloud and the real binary
// together on loopback, for the demo, the tests and the benchmark.
package sandbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// The clouds, by their --cloud-provider names.
const (
	DigitalOceanName = "digitalocean"
	AWSName          = "aws"
)

// Cloud is a local cloud in the terms that all clouds share. Its methods act as
// a person in the console would: the tap does not see them.
type Cloud interface {
	Name() string
	Network() *network.Network
	Tap() *tap.Tap
	Vocabulary() Vocabulary
	// Configure returns what points a controller at this cloud, for one cluster.
	// Files go in dir.
	Configure(clusterID, dir string) (Settings, error)

	AddMachine(ctx context.Context, clusterID, name string, host network.Host) (Machine, error)
	StopMachine(id string)
	DeleteMachine(id string)

	LoadBalancers(ctx context.Context) ([]LoadBalancer, error)
	// AddLoadBalancer makes one by other means, such as Terraform.
	AddLoadBalancer(ctx context.Context, name string) (LoadBalancer, error)
	// Disguise removes every way but its ID to recognise a load balancer that the
	// cloud lets a person remove, and says what it did.
	Disguise(ctx context.Context, id string) (string, error)
	DeleteLoadBalancer(ctx context.Context, id string) error
	RemoveTarget(ctx context.Context, id, machineID string) error
	RemovePort(ctx context.Context, id string, port int) error
	// NodeRules lists the inbound rules on the nodes' firewalls.
	NodeRules(ctx context.Context) ([]string, error)
	// RemoveNodeRules revokes them all.
	RemoveNodeRules(ctx context.Context) error
	// Leftovers lists everything that belongs to some load balancer, itself included.
	Leftovers(ctx context.Context) ([]string, error)

	Close()
}

// Vocabulary is a cloud's words for things that every cloud has.
type Vocabulary struct {
	IDAnnotation, NameAnnotation string
	// These match calls in the tap. Upload is that of a certificate.
	Create, Register, Firewall, Upload func(tap.Call) bool
}

// Settings are a controller's arguments and environment.
type Settings struct{ Args, Env []string }

// Confined adds to a process's environment a proxy that is not there, so that a
// call which misses the sandbox's endpoints stays on loopback.
func Confined(env ...[]string) []string {
	return append(slices.Concat(env...), "HTTP_PROXY=http://127.0.0.1:1", "HTTPS_PROXY=http://127.0.0.1:1")
}

// Machine is a droplet or an instance.
type Machine struct {
	ID, ProviderID string
	// FoundByName is set if the cloud can match it with a node by name alone.
	FoundByName bool
}

// LoadBalancer is a load balancer's true state.
type LoadBalancer struct {
	ID, Name, Address string
	// Ports and Targets (machine IDs) are sorted. A target must be behind every port.
	Ports   []int
	Targets []string
}

// StartCloud starts the named cloud on a network of its own.
func StartCloud(name string) (Cloud, error) {
	switch name {
	case DigitalOceanName:
		return StartDigitalOcean(), nil
	case AWSName:
		return StartAWS(), nil
	default:
		return nil, fmt.Errorf("unknown cloud %q: want %s or %s", name, DigitalOceanName, AWSName)
	}
}
