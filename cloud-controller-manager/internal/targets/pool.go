// Package targets keeps a load balancer's backends in step with nodes or pods.
package targets

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
)

// Target is one backend.
type Target struct {
	// ID is a machine's ID or an IP address.
	ID string
	// Port is zero where the load balancer's rules decide it.
	Port int
}

// String is stored for shared pools: never change it.
func (t Target) String() string { return fmt.Sprint(t.ID, "@", t.Port) }

func compare(a, b Target) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Port, b.Port)) }

// IDs lists the targets' IDs.
func IDs(targets []Target) []string {
	ids := make([]string, len(targets))
	for i, target := range targets {
		ids[i] = target.ID
	}
	return ids
}

// Registry is where a cloud keeps targets: a load balancer or a target group.
type Registry interface {
	// Registered returns the targets, each with whether it is known to be healthy.
	Registered(ctx context.Context) (map[Target]bool, error)
	Register(ctx context.Context, targets []Target) error
	Deregister(ctx context.Context, targets []Target) error
}

// Pool is a registry and what belongs in it. With neither Nodes nor Pods, nothing does.
type Pool struct {
	Registry
	// Name is empty if the load balancer has only this pool.
	Name string
	// Nodes returns a node as a backend, unless it cannot be one here.
	Nodes func(node machines.Member) (Target, bool)
	Pods  *endpoints.Source
	// Successor is set if another pool serves meanwhile. Even a pool that has no node
	// to ask for is then Unfilled.
	Successor bool
	// SharedAs, if set, identifies a registry that others fill too. Only what the
	// pool's owner registered is then deregistered.
	SharedAs string
}
