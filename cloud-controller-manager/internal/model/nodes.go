package model

import (
	"hash/maphash"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

const (
	karpenterTaint = "karpenter.sh/disrupted"
	// AutoscalerTaint is the cluster autoscaler's.
	AutoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

// Node is a node whose machine is known.
type Node struct {
	Node      *v1.Node
	MachineID string
	Addresses []v1.NodeAddress
	// Excluded nodes were taken out of load balancers on purpose. A node that is
	// merely not ready stays in: the health check deals with it, at no API call.
	Excluded bool
}

// Departing reports whether only the cluster autoscaler's taint excludes the node, whose pods may still run.
func (n Node) Departing() bool {
	_, labelled := n.Node.Labels[v1.LabelNodeExcludeBalancers]
	return HasTaint(n.Node, AutoscalerTaint) && !labelled && n.Node.DeletionTimestamp == nil
}

// HasPublic reports whether the node has a public address that is accepted by
// family, such as netip.Addr.Is4.
func (n Node) HasPublic(family func(netip.Addr) bool) bool {
	return slices.ContainsFunc(n.Addresses, func(a v1.NodeAddress) bool {
		address, err := netip.ParseAddr(a.Address)
		return a.Type == v1.NodeExternalIP && err == nil && family(address)
	})
}

// Nodes are the cluster's nodes at one moment.
type Nodes struct {
	All []Node
	// Problems name the nodes that could not be matched with a machine.
	Problems []error
	// Foreign names the nodes that are no machines of this cloud.
	Foreign []string
	// Awaited names the new nodes whose machines could not be found yet.
	Awaited []string
	// Partial is set if a failed lookup may have left out a node that is a target.
	Partial bool
}

// Marks are what a load balancer can depend on in a node, apart from its machine, addresses and labels.
type Marks struct {
	terminating, tainted, unready, disrupted, doNotDisrupt bool
	noHealthPort                                           string
}

// MarksOf returns a node's marks.
func MarksOf(node *v1.Node) Marks {
	return Marks{node.DeletionTimestamp != nil, HasTaint(node, AutoscalerTaint), Unready(node), Disrupted(node), DoNotDisrupt(node), WhyNoHealthPortOn(node)}
}

var digestSeed = maphash.MakeSeed()

// Digest is equal, within one process, for nodes that are the same to every load balancer.
func (ns Nodes) Digest() uint64 {
	var all maphash.Hash
	all.SetSeed(digestSeed)
	for _, node := range ns.All {
		var unordered uint64
		for _, address := range node.Addresses {
			unordered += maphash.Comparable(digestSeed, address)
		}
		for key, value := range node.Node.Labels {
			unordered += maphash.Comparable(digestSeed, [2]string{key, value})
		}
		maphash.WriteComparable(&all, [2]string{node.Node.Name, node.MachineID})
		maphash.WriteComparable(&all, MarksOf(node.Node))
		maphash.WriteComparable(&all, unordered)
	}
	for _, problem := range ns.Problems {
		maphash.WriteComparable(&all, problem.Error())
	}
	for _, name := range slices.Concat(ns.Foreign, ns.Awaited) {
		maphash.WriteComparable(&all, name)
	}
	return all.Sum64()
}

// Has reports whether the machine is one of the cluster's nodes.
func (ns Nodes) Has(machineID string) bool {
	return slices.ContainsFunc(ns.All, func(n Node) bool { return n.MachineID == machineID })
}

// MachineIDs lists the nodes' machines.
func (ns Nodes) MachineIDs() []string {
	ids := make([]string, len(ns.All))
	for i, node := range ns.All {
		ids[i] = node.MachineID
	}
	return ids
}

// Draining reports whether the machine is a node that an autoscaler is emptying. Its pods may still be the only ones.
func (ns Nodes) Draining(machineID string) bool {
	return slices.ContainsFunc(ns.All, func(n Node) bool {
		return n.MachineID == machineID && (Disrupted(n.Node) || HasTaint(n.Node, AutoscalerTaint))
	})
}

// Eligible returns the nodes that may be targets.
func (ns Nodes) Eligible() []Node {
	return slices.DeleteFunc(slices.Clone(ns.All), func(n Node) bool { return n.Excluded })
}

// HasTaint reports whether the node has a taint with the key.
func HasTaint(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == key })
}

// Disrupted reports whether Karpenter has begun to drain the node.
func Disrupted(node *v1.Node) bool { return HasTaint(node, karpenterTaint) }

// Unready reports whether the node is known not to be ready.
func Unready(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status != v1.ConditionTrue
	})
}

// DoNotDisruptKey is the annotation that keeps Karpenter from replacing a node.
const DoNotDisruptKey = "karpenter.sh/do-not-disrupt"

// DoNotDisrupt reports whether the node has that annotation.
func DoNotDisrupt(node *v1.Node) bool { return node.Annotations[DoNotDisruptKey] == "true" }

// OnDOKS reports whether DigitalOcean manages the node.
func OnDOKS(node *v1.Node) bool { return node.Labels["doks.digitalocean.com/node-id"] != "" }

// ProxyImages returns those of the node's images that tell what routes its Services.
func ProxyImages(node *v1.Node) []v1.ContainerImage {
	const listedAtMost = 50 // A kubelet lists only its largest images.
	if len(node.Status.Images) >= listedAtMost {
		return nil
	}
	var images []v1.ContainerImage
	for _, image := range node.Status.Images {
		if isOf(image, "kube-proxy") || isOf(image, "cilium") {
			images = append(images, image)
		}
	}
	return images
}

func isOf(image v1.ContainerImage, program string) bool {
	return slices.ContainsFunc(image.Names, func(name string) bool { return strings.Contains(name, "/"+program) })
}

// WhyNoHealthPortOn says why a node seems not to answer on KubeProxyHealthPort, or is empty.
func WhyNoHealthPortOn(node *v1.Node) string {
	images := ProxyImages(node)
	switch {
	case strings.Contains(node.Status.NodeInfo.KubeletVersion, "+k3s"):
		if !strings.Contains(node.Annotations["k3s.io/node-args"], "healthz-bind-address") {
			return "k3s binds kube-proxy's port 10256 to loopback"
		}
	case len(images) > 0 && !OnDOKS(node) && !slices.ContainsFunc(images, func(image v1.ContainerImage) bool { return isOf(image, "kube-proxy") }):
		return "the nodes have Cilium and no kube-proxy, so by default nothing answers on port 10256"
	}
	return ""
}

// WhyNoHealthPort is empty unless WhyNoHealthPortOn has a reason for every node.
func WhyNoHealthPort(nodes []Node) (why string) {
	for _, node := range nodes {
		if why = WhyNoHealthPortOn(node.Node); why == "" {
			break
		}
	}
	return why
}
