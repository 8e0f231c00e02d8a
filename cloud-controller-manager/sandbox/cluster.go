package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/controlplane"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/kubeproxy"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

// Cluster is a control plane whose nodes are machines in a local cloud.
type Cluster struct {
	ID    string
	Cloud Cloud
	Plane *controlplane.ControlPlane
	Proxy *kubeproxy.Proxy
	// Settings point a controller at the cloud and the cluster.
	Settings Settings

	dir string
}

// NewCluster joins a cloud and a control plane. Its files go in dir.
func NewCluster(ctx context.Context, id string, cloud Cloud, plane *controlplane.ControlPlane, dir string) (*Cluster, error) {
	settings, err := cloud.Configure(id, dir)
	if err != nil {
		return nil, err
	}
	settings.Args = append(settings.Args, "--kubeconfig="+plane.Kubeconfig, "--bind-address=127.0.0.1")
	proxy, err := kubeproxy.Start(ctx, plane.Client)
	if err != nil {
		return nil, err
	}
	return &Cluster{ID: id, Cloud: cloud, Plane: plane, Proxy: proxy, Settings: settings, dir: dir}, nil
}

// Close stops the nodes. The cloud and the control plane are the caller's.
func (c *Cluster) Close() { c.Proxy.Close() }

// AddNode starts a machine and joins it.
func (c *Cluster) AddNode(ctx context.Context, name string) (Machine, error) {
	machine, err := c.Cloud.AddMachine(ctx, c.ID, name, c.Proxy.Node(name))
	if err != nil {
		return Machine{}, err
	}
	return machine, c.Join(ctx, name, machine)
}

// Join registers a node as a kubelet with --cloud-provider=external does: ready,
// but tainted until the cloud controller has filled in the rest.
func (c *Cluster) Join(ctx context.Context, name string, machine Machine) error {
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.NodeSpec{Taints: []v1.Taint{
			{Key: cloudproviderapi.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule},
		}},
		Status: v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}},
	}
	if !machine.FoundByName {
		node.Spec.ProviderID = machine.ProviderID
	}
	_, err := c.Plane.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}

// Initialized returns an error until the cloud controller has dealt with every node.
func (c *Cluster) Initialized(ctx context.Context) error {
	nodes, err := c.Plane.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		tainted := slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == cloudproviderapi.TaintExternalCloudProvider })
		if tainted || len(node.Status.Addresses) == 0 {
			return fmt.Errorf("node %s is not initialized", node.Name)
		}
	}
	return nil
}

// Binary is the path of the controller that `make build` writes.
func Binary() (string, error) {
	root, err := process.Root()
	return filepath.Join(root, "bin", "fairlead"), err
}

// StartController runs the real binary with the cluster's settings. Extra ones
// come later, and so win.
func (c *Cluster) StartController(extra Settings) (*process.Process, error) {
	binary, err := Binary()
	if err != nil {
		return nil, err
	}
	return c.StartBinary(binary, extra)
}

// StartBinary is StartController for a binary from elsewhere.
func (c *Cluster) StartBinary(binary string, extra Settings) (*process.Process, error) {
	return process.Start(process.Spec{
		Path:    binary,
		Args:    slices.Concat(c.Settings.Args, extra.Args),
		Env:     Confined(c.Settings.Env, extra.Env),
		Dir:     filepath.Dir(binary),
		LogFile: c.LogFile(),
	})
}

// LogFile collects the output of all the cluster's controllers.
func (c *Cluster) LogFile() string { return filepath.Join(c.dir, "fairlead.log") }
