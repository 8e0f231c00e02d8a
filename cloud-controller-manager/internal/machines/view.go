package machines

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

const (
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
	karpenterTaint  = "karpenter.sh/disrupted"
)

// Member is a node whose machine is known.
type Member struct {
	Node      *v1.Node
	MachineID string
	Addresses []v1.NodeAddress
	// Excluded nodes were taken out of load balancers on purpose. A node that is
	// merely not ready stays in: the health check deals with it, at no API call.
	Excluded bool
}

// HasPublic reports whether the node has a public address that is accepted by
// family, such as netip.Addr.Is4.
func (m Member) HasPublic(family func(netip.Addr) bool) bool {
	return slices.ContainsFunc(m.Addresses, func(a v1.NodeAddress) bool {
		address, err := netip.ParseAddr(a.Address)
		return a.Type == v1.NodeExternalIP && err == nil && family(address)
	})
}

// View is the cluster's nodes at one moment.
type View struct {
	Members []Member
	// Problems name the nodes that could not be matched with a machine.
	Problems []error
	// Partial is set if a failed lookup may have left out a node that is a target.
	Partial bool
}

// Has reports whether the machine is one of the cluster's nodes.
func (v View) Has(machineID string) bool {
	return slices.ContainsFunc(v.Members, func(m Member) bool { return m.MachineID == machineID })
}

// MachineIDs lists the members' machines.
func (v View) MachineIDs() []string {
	ids := make([]string, len(v.Members))
	for i, member := range v.Members {
		ids[i] = member.MachineID
	}
	return ids
}

// Eligible returns the members that may be targets.
func (v View) Eligible() []Member {
	return slices.DeleteFunc(slices.Clone(v.Members), func(m Member) bool { return m.Excluded })
}

// View resolves the current nodes. It calls the cloud only for nodes that the
// node controller has not filled in.
func (d *Directory) View(ctx context.Context) View {
	nodes := d.list()
	slices.SortFunc(nodes, func(a, b *v1.Node) int { return strings.Compare(a.Name, b.Name) })

	var view View
	for _, node := range nodes {
		member, err := d.member(ctx, node)
		switch {
		case err == nil:
			view.Members = append(view.Members, member)
		case errors.Is(err, ErrForeign), errors.Is(err, ErrGone), member.Excluded:
			// Not a target, and nobody expects it to be.
		case hasTaint(node, cloudproviderapi.TaintExternalCloudProvider):
			// The node controller is about to deal with it.
		default:
			view.Problems = append(view.Problems, fmt.Errorf("node %s: %w", node.Name, err))
			view.Partial = view.Partial || !errors.Is(err, ErrUnmatched)
		}
	}
	return view
}

func (d *Directory) member(ctx context.Context, node *v1.Node) (Member, error) {
	member := Member{Node: node, Addresses: node.Status.Addresses, Excluded: excluded(node)}
	var err error
	if member.MachineID, err = d.machineID(ctx, node); err != nil {
		return member, err
	}
	if len(member.Addresses) == 0 || hasTaint(node, cloudproviderapi.TaintExternalCloudProvider) {
		machine, err := d.Machine(ctx, node)
		if err != nil {
			return member, err
		}
		member.Addresses = machine.Addresses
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
	return node.DeletionTimestamp != nil || hasTaint(node, autoscalerTaint)
}

func hasTaint(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == key })
}

// Disrupted reports whether Karpenter has begun to drain the node.
func Disrupted(node *v1.Node) bool { return hasTaint(node, karpenterTaint) }

// Unready reports whether the node is known not to be ready.
func Unready(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status != v1.ConditionTrue
	})
}

// Differ reports whether a node changed in a way that can matter to a load balancer.
func Differ(before, after *v1.Node) bool {
	return before.Spec.ProviderID != after.Spec.ProviderID ||
		excluded(before) != excluded(after) ||
		Unready(before) != Unready(after) ||
		Disrupted(before) != Disrupted(after) ||
		!slices.Equal(before.Status.Addresses, after.Status.Addresses) ||
		!maps.Equal(before.Labels, after.Labels)
}
