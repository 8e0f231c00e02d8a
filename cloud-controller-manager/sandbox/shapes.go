package sandbox

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

// Shape is a kind of cluster: how its installer names, tags and connects the nodes.
type Shape struct {
	Name, Cloud string
	// Managed clusters keep their own cloud-controller-manager, which has initialized the nodes.
	Managed bool
	// OnlyPods is set if no node can be a target.
	OnlyPods bool
	// NoHealthPort is set if nothing answers on kube-proxy's.
	NoHealthPort bool

	build func(context.Context, *Layout) error
}

// Shapes are those of docs/clusters.md.
var Shapes = slices.Concat(awsShapes, digitalOceanShapes)

// ShapeNamed returns one of the Shapes.
func ShapeNamed(name string) (Shape, error) {
	var names []string
	for _, shape := range Shapes {
		if names = append(names, shape.Name); shape.Name == name {
			return shape, nil
		}
	}
	return Shape{}, fmt.Errorf("unknown shape %q: want one of %s", name, strings.Join(names, ", "))
}

// Settings turn the cluster's own into those of the shape's documented install.
func (s Shape) Settings() (settings Settings) {
	if s.Managed {
		settings.Args = []string{"--controllers=service-class-controller,firewall-rule-controller,target-group-binding-controller"}
		settings.Env = []string{"REGION=", "PUBLIC_ACCESS_FIREWALL_NAME=", "PUBLIC_ACCESS_FIREWALL_TAGS="}
	}
	if s.NoHealthPort {
		settings.Env = append(settings.Env, "DEFAULT_LB_HEALTH_CHECK=node-port")
	}
	return settings
}

// Layout is a cluster that has been given a shape.
type Layout struct {
	*Cluster
	shape Shape
	// Nodes are the workers' names, and Machines has those that the cloud holds.
	Nodes    []string
	Machines map[string]Machine
	// PodAddress is one that the network would give a pod on the first node. It is zero if no load balancer could reach that.
	PodAddress netip.Addr
}

// workers is how many nodes a shape has.
const workers = 2

// Build gives a cluster without nodes a shape.
func (c *Cluster) Build(ctx context.Context, shape Shape) (*Layout, error) {
	layout := &Layout{Cluster: c, shape: shape, Machines: map[string]Machine{}}
	return layout, shape.build(ctx, layout)
}

// join registers a ready node.
func (l *Layout) join(ctx context.Context, node *v1.Node, machine Machine) error {
	if l.Nodes = append(l.Nodes, node.Name); machine.ID != "" {
		l.Machines[node.Name] = machine
	}
	metav1.SetMetaDataLabel(&node.ObjectMeta, v1.LabelOSStable, "linux")
	node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}
	if l.shape.Managed {
		node.Spec.ProviderID = machine.ProviderID
	} else {
		node.Spec.Taints = []v1.Taint{{Key: cloudproviderapi.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule}}
	}
	_, err := l.Plane.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}

func nodeNamed(name string, labels map[string]string, addresses ...v1.NodeAddress) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: maps.Clone(labels)}, Status: v1.NodeStatus{Addresses: addresses}}
}
