package machines

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
)

const (
	// freshFor spares the quota: the node controllers ask about every unready
	// node twice each five seconds.
	freshFor = 8 * time.Second
	// sweepAfter is how many recent lookups suggest a walk over all nodes.
	sweepAfter = 3
	// A node keeps its machine for life, so a match by name is kept for long.
	nameHitFor  = time.Hour
	nameMissFor = 30 * time.Second
)

// Lookup errors that are answers rather than failures.
var (
	ErrGone = errors.New("its machine no longer exists")
	// ErrForeign is for nodes of another provider, such as a virtual kubelet.
	ErrForeign = errors.New("its providerID is not of this cloud")
	// ErrUnmatched is not ErrGone: a node's name need not be its machine's.
	ErrUnmatched = errors.New("it has no providerID, and not exactly one machine has its name")
)

// Directory finds the machine of a node.
type Directory struct {
	cloud  Cloud
	nodes  corelisters.NodeLister
	byID   expiring.Map[string, *Machine]  // nil if gone
	byName expiring.Map[types.UID, string] // a node's machine ID, empty if unmatched
	asked  *utilcache.LRUExpireCache
	fetch  *calls.Batch[string, map[string]Machine]
}

// NewDirectory returns a directory of the nodes in the lister.
func NewDirectory(cloud Cloud, nodes corelisters.NodeLister) *Directory {
	return &Directory{
		cloud:  cloud,
		nodes:  nodes,
		byID:   expiring.New[string, *Machine](freshFor),
		byName: expiring.New[types.UID, string](nameHitFor),
		asked:  utilcache.NewLRUExpireCache(sweepAfter),
		fetch:  calls.NewBatch(cloud.Machines),
	}
}

// Machine returns the node's machine as it was at most a few seconds ago.
func (d *Directory) Machine(ctx context.Context, node *v1.Node) (Machine, error) {
	id, err := d.machineID(ctx, node)
	if err != nil {
		return Machine{}, err
	}
	if machine, ok := d.byID.Get(id); ok {
		if machine != nil {
			return *machine, nil
		}
		return Machine{}, ErrGone
	}

	ids := d.worthFetching(id)
	found, err := d.fetch.Do(ctx, ids...)
	if err != nil {
		return Machine{}, err
	}
	for _, id := range ids {
		var machine *Machine
		if m, ok := found[id]; ok {
			machine = &m
		}
		d.byID.Set(id, machine)
	}
	machine, ok := found[id]
	if !ok {
		return Machine{}, ErrGone
	}
	return machine, nil
}

// worthFetching adds every other node once lookups come in a row, so that one
// listing answers the rest of them.
func (d *Directory) worthFetching(id string) []string {
	ids := []string{id}
	if d.asked.Add(id, nil, freshFor); len(d.asked.Keys()) < sweepAfter {
		return ids
	}
	for _, node := range d.list() {
		if other, ok := d.cloud.MachineID(node.Spec.ProviderID); ok {
			ids = append(ids, other)
		}
	}
	return ids
}

func (d *Directory) list() []*v1.Node {
	nodes, _ := d.nodes.List(labels.Everything()) // Listing a cache cannot fail.
	return nodes
}

func (d *Directory) machineID(ctx context.Context, node *v1.Node) (string, error) {
	if node.Spec.ProviderID != "" {
		if id, ok := d.cloud.MachineID(node.Spec.ProviderID); ok {
			return id, nil
		}
		return "", ErrForeign
	}
	id, err := d.matchName(ctx, node.UID, node.Name)
	if err == nil && id == "" {
		return "", ErrUnmatched
	}
	return id, err
}

func (d *Directory) matchName(ctx context.Context, uid types.UID, name string) (string, error) {
	if id, ok := d.byName.Get(uid); ok {
		return id, nil
	}
	matches, err := d.cloud.MachinesNamed(ctx, name)
	if err != nil {
		return "", fmt.Errorf("find its machine by name: %w", err)
	}
	if len(matches) != 1 {
		d.byName.SetFor(uid, "", nameMissFor)
		return "", nil
	}
	d.byName.Set(uid, matches[0].ID)
	d.byID.Set(matches[0].ID, &matches[0])
	return matches[0].ID, nil
}

// Gone reports which of the machines no longer exist, from a fresh read.
func (d *Directory) Gone(ctx context.Context, ids []string) (map[string]bool, error) {
	found, err := d.fetch.Do(ctx, ids...)
	if err != nil {
		return nil, err
	}
	gone := map[string]bool{}
	for _, id := range ids {
		_, exists := found[id]
		gone[id] = !exists
	}
	return gone, nil
}
