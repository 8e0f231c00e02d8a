// Package kubelet plays the kubelets and the EndpointSlice controller for one
// namespace. Nothing runs in the background: Sync takes one step.
package kubelet

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// Kubelet runs a namespace's pods.
type Kubelet struct {
	Client    kubernetes.Interface
	Namespace string
}

// Host answers HTTP requests to a pod's container ports with "name:port".
func Host(pod *v1.Pod) network.Host {
	return func(_ context.Context, flow network.Flow) (net.Conn, error) {
		if !slices.ContainsFunc(portsOf(pod), func(port v1.ContainerPort) bool {
			return int(port.ContainerPort) == flow.Port && (port.Protocol == v1.ProtocolUDP) == flow.UDP
		}) {
			return nil, network.Refused("port %d of pod %s", flow.Port, pod.Name)
		}
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			if _, err := http.ReadRequest(bufio.NewReader(server)); err == nil {
				_, _ = fmt.Fprintf(server, "HTTP/1.0 200 OK\r\n\r\n%s:%d", pod.Name, flow.Port) // Fails only if the caller has left.
			}
		}()
		return client, nil
	}
}

func portsOf(pod *v1.Pod) []v1.ContainerPort {
	var ports []v1.ContainerPort
	for _, container := range pod.Spec.Containers {
		ports = append(ports, container.Ports...)
	}
	return ports
}

// Start creates a pod at an address. Its containers are not ready yet.
func (k Kubelet) Start(ctx context.Context, pod *v1.Pod, address netip.Addr) error {
	if _, err := k.Client.CoreV1().Pods(k.Namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	return k.patchStatus(ctx, pod.Name, fmt.Sprintf(`{"phase":"Running","podIP":%q}`, address))
}

// SetCondition sets one of a pod's conditions.
func (k Kubelet) SetCondition(ctx context.Context, pod string, kind v1.PodConditionType, holds bool) error {
	status := v1.ConditionFalse
	if holds {
		status = v1.ConditionTrue
	}
	return k.patchStatus(ctx, pod, fmt.Sprintf(`{"conditions":[{"type":%q,"status":%q}]}`, kind, status))
}

func (k Kubelet) patchStatus(ctx context.Context, pod, status string) error {
	_, err := k.Client.CoreV1().Pods(k.Namespace).Patch(ctx, pod, types.StrategicMergePatchType, []byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status")
	return err
}

// Holds reports whether a pod's condition is true.
func Holds(pod *v1.Pod, kind v1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind && c.Status == v1.ConditionTrue })
}

func isReady(pod *v1.Pod) bool {
	return Holds(pod, v1.ContainersReady) &&
		!slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate v1.PodReadinessGate) bool { return !Holds(pod, gate.ConditionType) })
}

// Sync brings the pods' Ready conditions up to date, and then the EndpointSlices.
func (k Kubelet) Sync(ctx context.Context) error {
	pods, err := k.Client.CoreV1().Pods(k.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if isReady(&pod) != Holds(&pod, v1.PodReady) {
			if err := k.SetCondition(ctx, pod.Name, v1.PodReady, isReady(&pod)); err != nil {
				return err
			}
		}
	}
	return k.syncSlices(ctx, pods.Items)
}
