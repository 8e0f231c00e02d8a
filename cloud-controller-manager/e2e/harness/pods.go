package harness

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/kubelet"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

const podGate = "fairlead.dev/target-healthy"

var PodTargets = AWSSet("type", "external", "nlb-target-type", "ip", "scheme", "internet-facing")

// PodApp is a namespace whose pods all stand behind its Services.
type PodApp struct {
	W *World
	kubelet.Kubelet
	Addresses map[string]netip.Addr
}

// PodSpec describes a pod with the ports http and admin.
type PodSpec struct {
	// Node defaults to node-1, and http to 8080. The admin port is the next one.
	Node        string
	HTTP        int32
	Gated, Ipv6 bool
	// Gates are further readiness gates.
	Gates []v1.PodConditionType
	// Address, if set, is one that the test has put on an interface, or outside the VPC.
	Address netip.Addr
	// A Deaf pod refuses all connections, so its target never turns healthy.
	Deaf bool
	// A Pending pod has no address, and so is in no EndpointSlice.
	Pending bool
}

func (w *World) PodApp(labels map[string]string) *PodApp {
	a := &PodApp{w, kubelet.Kubelet{Client: w.Kube, Namespace: w.Namespace(labels)}, map[string]netip.Addr{}}
	w.T.Cleanup(func() {
		// No kubelet would confirm their end.
		err := w.Kube.CoreV1().Pods(a.Namespace).DeleteCollection(context.Background(), *metav1.NewDeleteOptions(0), metav1.ListOptions{})
		require.NoError(w.T, err)
	})
	return a
}

// Behind puts a Service in front of the pods: port 80 leads to http, and any other to admin.
func (a *PodApp) Behind(s *v1.Service) {
	s.Namespace, s.Spec.Selector = a.Namespace, map[string]string{"app": "web"}
	for i, port := range s.Spec.Ports {
		if s.Spec.Ports[i].TargetPort = intstr.FromString("admin"); port.Port == 80 {
			s.Spec.Ports[i].TargetPort = intstr.FromString("http")
		}
	}
}

// Service creates the Service "web", which has node ports and no load balancer.
func (a *PodApp) Service() *v1.Service {
	a.W.T.Helper()
	service := a.W.Create("web", OfType(v1.ServiceTypeNodePort), a.Behind)
	a.SyncSlices()
	return service
}

func (a *PodApp) SyncSlices() {
	a.W.T.Helper()
	require.NoError(a.W.T, a.Sync(a.W.Ctx))
}

// StartPod leaves the containers unready.
func (a *PodApp) StartPod(name string, spec PodSpec) {
	a.W.T.Helper()
	if spec.Node == "" {
		spec.Node = "node-1"
	}
	if spec.HTTP == 0 {
		spec.HTTP = 8080
	}
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "web"}}, Spec: v1.PodSpec{
		NodeName: spec.Node,
		Containers: []v1.Container{{Name: "web", Image: "web", Ports: []v1.ContainerPort{
			{Name: "http", ContainerPort: spec.HTTP}, {Name: "admin", ContainerPort: spec.HTTP + 1},
		}}},
	}}
	if spec.Gated {
		pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: podGate}}
	}
	for _, gate := range spec.Gates {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, v1.PodReadinessGate{ConditionType: gate})
	}
	if spec.Pending {
		_, err := a.Client.CoreV1().Pods(a.Namespace).Create(a.W.Ctx, pod, metav1.CreateOptions{})
		require.NoError(a.W.T, err)
		return
	}
	add := a.W.AWSAPI().AddAddress
	if spec.Ipv6 {
		add = a.W.AWSAPI().AddIPv6Address
	}
	host := kubelet.Host(pod)
	if spec.Deaf {
		host = kubelet.Host(&v1.Pod{ObjectMeta: pod.ObjectMeta})
	}
	if a.Addresses[name] = spec.Address; spec.Address.IsValid() {
		a.W.Cloud.Network().Attach(spec.Address.String(), host)
	} else {
		a.Addresses[name] = add(a.W.Machines[spec.Node].ID, host)
	}
	require.NoError(a.W.T, a.Start(a.W.Ctx, pod, a.Addresses[name]))
	a.SyncSlices()
}

func (a *PodApp) SetContainersReady(name string, ready bool) {
	a.W.T.Helper()
	require.NoError(a.W.T, a.SetCondition(a.W.Ctx, name, v1.ContainersReady, ready))
	a.SyncSlices()
}

func (a *PodApp) Run(name string, spec PodSpec) {
	a.W.T.Helper()
	a.StartPod(name, spec)
	a.SetContainersReady(name, true)
}

// Terminate leaves the pod in its grace period, still serving.
func (a *PodApp) Terminate(name string) {
	a.W.T.Helper()
	require.NoError(a.W.T, a.Client.CoreV1().Pods(a.Namespace).Delete(a.W.Ctx, name, metav1.DeleteOptions{}))
	a.SyncSlices()
}

func (a *PodApp) IsReady(name string) bool {
	a.W.T.Helper()
	a.SyncSlices()
	return a.HasCondition(name, v1.PodReady)
}

func (a *PodApp) HasCondition(name string, kind v1.PodConditionType) bool {
	a.W.T.Helper()
	pod, err := a.Client.CoreV1().Pods(a.Namespace).Get(a.W.Ctx, name, metav1.GetOptions{})
	require.NoError(a.W.T, err)
	return kubelet.Holds(pod, kind)
}

// AwaitOpenGate is for a pod that has more than Fairlead's gate to keep it from being ready.
func (a *PodApp) AwaitOpenGate(name string) {
	a.W.T.Helper()
	a.W.Await("the gate of "+name+" is open", func() error { return Same(true, a.HasCondition(name, podGate)) })
}

func (a *PodApp) AwaitReady(name string) {
	a.W.T.Helper()
	a.W.Await(name+" is ready", func() error { return Same(true, a.IsReady(name)) })
}

// Targets lists a group's targets as "name:port", by the name of their pod or node if they have one.
func (a *PodApp) Targets(arn string) []string {
	a.W.T.Helper()
	names := map[string]string{}
	for name, address := range a.Addresses {
		names[address.String()] = name
	}
	for name, machine := range a.W.Machines {
		names[machine.ID] = name
	}
	var targets []string
	for _, d := range a.W.podHealth(arn) {
		name, known := names[*d.Target.Id]
		if !known {
			name = *d.Target.Id
		}
		if d.TargetHealth.State != elbtypes.TargetHealthStateEnumDraining {
			targets = append(targets, fmt.Sprint(name, ":", *d.Target.Port))
		}
	}
	slices.Sort(targets)
	return targets
}

func (w *World) podHealth(arn string) []elbtypes.TargetHealthDescription {
	w.T.Helper()
	return AWSCall(w, w.AWSELB().DescribeTargetHealth, elb.DescribeTargetHealthInput{TargetGroupArn: &arn}).TargetHealthDescriptions
}

func (a *PodApp) AwaitTargets(arn string, want ...string) {
	a.W.T.Helper()
	a.W.Await("the targets have changed", func() error { return Same(slices.Sorted(slices.Values(want)), a.Targets(arn)) })
}

// PodAwaitTraffic waits until requests to an address get exactly these answers.
func (w *World) PodAwaitTraffic(address string, port int, want ...string) {
	w.T.Helper()
	w.Await(fmt.Sprint("port ", port, " is answered by ", want), func() error {
		answers := map[string]bool{}
		for range 2 * len(want) {
			body, err := w.Cloud.Network().Get(w.Ctx, network.Flow{From: Someone, To: address, Port: port}, "/")
			if err != nil {
				return err
			}
			answers[body] = true
		}
		return Same(want, slices.Sorted(maps.Keys(answers)))
	})
}
