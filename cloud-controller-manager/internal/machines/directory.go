// Package machines connects Kubernetes nodes with the cloud's machines.
package machines

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Machine is a droplet or an instance.
type Machine struct {
	ID         string
	ProviderID string
	// Stopped machines exist but do not run.
	Stopped   bool
	Addresses []v1.NodeAddress
	Type      string
	Region    string
	Zone      string
}

// HasAddressOf reports whether the node's kubelet has reported one of the machine's IP addresses.
func (m Machine) HasAddressOf(node *v1.Node) bool {
	reported := strings.Split(node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr], ",")
	for _, address := range node.Status.Addresses {
		reported = append(reported, address.Address)
	}
	return slices.ContainsFunc(m.Addresses, func(a v1.NodeAddress) bool {
		return a.Type != v1.NodeHostName && slices.Contains(reported, a.Address)
	})
}

// Cloud looks machines up.
type Cloud interface {
	// MachineID extracts the ID from a providerID of this cloud.
	MachineID(providerID string) (id string, ok bool)
	// Machines returns the machines with the given IDs. One that is left out is
	// certainly gone: any doubt is an error.
	Machines(ctx context.Context, ids []string) (map[string]Machine, error)
	// MachinesNamed returns the machines that a node could be by its name, but none of another
	// cluster's. siblings are the machines of the nodes that have a providerID.
	MachinesNamed(ctx context.Context, node *v1.Node, siblings []string) ([]Machine, error)
	// NodeLabels returns the labels for a new node, beyond type, region and zone.
	NodeLabels(ctx context.Context, node *v1.Node, machine Machine) (map[string]string, error)
}

const (
	// freshFor spares the quota: the node controllers ask about every unready
	// node twice each five seconds.
	freshFor = 8 * time.Second
	// listAllAfter is how many recent lookups suggest that every node is about to be looked up.
	listAllAfter = 3
	// A node keeps its machine for life, so a match by name is kept for long.
	nameHitFor  = time.Hour
	nameMissFor = 30 * time.Second
	// readTimeout bounds a shared read, which outlives any one of its callers.
	readTimeout = 2 * time.Minute
)

// Lookup errors that are answers rather than failures.
var (
	ErrGone = errors.New("its machine no longer exists")
	// ErrForeign is for nodes of another provider, such as a virtual kubelet.
	ErrForeign = errors.New("its providerID is not of this cloud")
	// ErrUnmatched is not ErrGone: a node's name need not be its machine's.
	ErrUnmatched = errors.New("it has no providerID, and not exactly one of the cluster's machines has its name")
)

// Directory finds the machine of a node.
type Directory struct {
	cloud      Cloud
	nodes      corelisters.NodeLister
	byID       expiring.Map[string, Machine]   // zero if gone
	byName     expiring.Map[types.UID, string] // a node's machine ID, empty if unmatched
	labels     expiring.Map[types.UID, map[string]string]
	lateLabels expiring.Map[types.UID, struct{}]
	flights    singleflight.Group
	asked      *utilcache.LRUExpireCache
	fetch      *calls.Batch[string, map[string]Machine]
}

// NewDirectory returns a directory of the nodes in the lister.
func NewDirectory(cloud Cloud, nodes corelisters.NodeLister) *Directory {
	return &Directory{
		cloud:      cloud,
		nodes:      nodes,
		byID:       expiring.New[string, Machine](freshFor),
		byName:     expiring.New[types.UID, string](nameHitFor),
		lateLabels: expiring.New[types.UID, struct{}](time.Minute),
		labels:     expiring.New[types.UID, map[string]string](freshFor),
		asked:      utilcache.NewLRUExpireCache(listAllAfter),
		fetch:      calls.NewBatch(cloud.Machines),
	}
}

// Machine returns the node's machine as it was at most a few seconds ago.
func (d *Directory) Machine(ctx context.Context, node *v1.Node) (Machine, error) {
	id, err := d.machineID(ctx, node)
	if err != nil {
		return Machine{}, err
	}
	machine, cached := d.byID.Get(id)
	if !cached {
		machine, err = together(ctx, &d.flights, "machine/"+id, func(ctx context.Context) (Machine, error) { return d.read(ctx, id) })
		if err != nil {
			return Machine{}, err
		}
	}
	if machine.ID == "" {
		return Machine{}, ErrGone
	}
	return machine, nil
}

func (d *Directory) read(ctx context.Context, id string) (Machine, error) {
	if machine, cached := d.byID.Get(id); cached {
		return machine, nil // Another read has just ended.
	}
	fetch := d.fetch.Do
	if ids := d.worthFetching(id); len(ids) > 1 {
		// Lookups that come during a read of all nodes need no other.
		_, err := together(ctx, &d.flights, "all", func(ctx context.Context) (map[string]Machine, error) { return d.fill(ctx, d.fetch.Do, ids...) })
		switch machine, cached := d.byID.Get(id); {
		case cached:
			return machine, nil
		case calls.Is(err, calls.Unavailable):
			// Another machine's zone may be down.
			fetch = func(ctx context.Context, ids ...string) (map[string]Machine, error) {
				return d.cloud.Machines(ctx, ids)
			}
		case err != nil:
			return Machine{}, err
		}
	}
	found, err := d.fill(ctx, fetch, id)
	return found[id], err
}

// fill caches what fetch says of the machines.
func (d *Directory) fill(ctx context.Context, fetch func(context.Context, ...string) (map[string]Machine, error), ids ...string) (map[string]Machine, error) {
	found, err := fetch(ctx, ids...)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		d.byID.Set(id, found[id])
	}
	return found, nil
}

// worthFetching adds every other node once lookups come in a row, so that one
// listing answers the rest of them.
func (d *Directory) worthFetching(id string) []string {
	ids := []string{id}
	if d.asked.Add(id, nil, freshFor); len(d.asked.Keys()) < listAllAfter {
		return ids
	}
	return append(ids, d.identified()...)
}

// identified returns the machines of the nodes that have a providerID.
func (d *Directory) identified() (ids []string) {
	for _, node := range d.list() {
		if id, ok := d.cloud.MachineID(node.Spec.ProviderID); ok {
			ids = append(ids, id)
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
	id, matched := d.byName.Get(node.UID)
	var err error
	if !matched {
		id, err = together(ctx, &d.flights, "name/"+string(node.UID), func(ctx context.Context) (string, error) { return d.matchName(ctx, node) })
	}
	if err == nil && id == "" {
		return "", ErrUnmatched
	}
	return id, err
}

func (d *Directory) matchName(ctx context.Context, node *v1.Node) (string, error) {
	if id, ok := d.byName.Get(node.UID); ok {
		return id, nil
	}
	matches, err := d.cloud.MachinesNamed(ctx, node, d.identified())
	if err != nil {
		return "", fmt.Errorf("find its machine by name: %w", err)
	}
	if len(matches) != 1 {
		d.byName.SetFor(node.UID, "", nameMissFor)
		return "", nil
	}
	d.byName.Set(node.UID, matches[0].ID)
	d.byID.Set(matches[0].ID, matches[0])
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

// View resolves the current nodes. It calls the cloud only for nodes that the
// node controller has not filled in.
func (d *Directory) View(ctx context.Context) model.Nodes {
	nodes := d.list()
	slices.SortFunc(nodes, func(a, b *v1.Node) int { return strings.Compare(a.Name, b.Name) })

	view := model.Nodes{All: make([]model.Node, 0, len(nodes))}
	for _, node := range nodes {
		member, err := d.member(ctx, node)
		switch {
		case err == nil:
			view.All = append(view.All, member)
		case errors.Is(err, ErrForeign):
			view.Foreign = append(view.Foreign, node.Name)
		case errors.Is(err, ErrGone), member.Excluded:
			// Not a target, and nobody expects it to be.
		case uninitialized(node):
			// The node controller is about to deal with it.
			view.Awaited = append(view.Awaited, node.Name)
		default:
			view.Problems = append(view.Problems, problemOf(node, err))
			view.Partial = view.Partial || !errors.Is(err, ErrUnmatched)
		}
	}
	return view
}

func problemOf(node *v1.Node, err error) error {
	if err = fmt.Errorf("node %s: %w", node.Name, err); errors.Is(err, ErrUnmatched) {
		return model.Explained(err, "Fairlead does not make such a node a target, so it gets no traffic. Give its kubelet --provider-id")
	}
	return err
}

func (d *Directory) member(ctx context.Context, node *v1.Node) (model.Node, error) {
	member := model.Node{Node: node, Addresses: node.Status.Addresses, Excluded: excluded(node)}
	var err error
	if member.MachineID, err = d.machineID(ctx, node); err != nil {
		return member, err
	}
	if len(member.Addresses) == 0 || uninitialized(node) {
		machine, err := d.Machine(ctx, node)
		if err != nil {
			return member, err
		}
		if member.Addresses = machine.Addresses; uninitialized(node) {
			member.Node = d.asInitialized(ctx, node, machine)
		}
	}
	return member, nil
}

// excluded follows the stock service controller.
func excluded(node *v1.Node) bool {
	if value, labelled := node.Labels[v1.LabelNodeExcludeBalancers]; labelled {
		if exclude, err := strconv.ParseBool(value); exclude || err != nil {
			return true
		}
	}
	return node.DeletionTimestamp != nil || model.HasTaint(node, model.AutoscalerTaint)
}

// Differ reports whether a node changed in a way that can matter to a load balancer.
func Differ(before, after *v1.Node) bool {
	return before.Spec.ProviderID != after.Spec.ProviderID ||
		excluded(before) != excluded(after) ||
		model.MarksOf(before) != model.MarksOf(after) ||
		!slices.Equal(before.Status.Addresses, after.Status.Addresses) ||
		!maps.Equal(before.Labels, after.Labels)
}
