package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// afterRestart is how long a restarted controller has been reading when a pod is replaced.
const afterRestart = time.Second

// pods are ready endpoints, without readiness gates.
type pods struct {
	slices []*discoveryv1.EndpointSlice
	// spares are on a node's interface ahead of need, as the VPC's network plugin keeps some.
	spares []netip.Addr
	// next is the pod that has started and is yet to replace one.
	next     discoveryv1.Endpoint
	replaced int
}

func (p *pods) addresses() map[string]bool {
	all := map[string]bool{}
	for _, slice := range p.slices {
		for _, endpoint := range slice.Endpoints {
			all[endpoint.Addresses[0]] = true
		}
	}
	return all
}

// widenSubnets makes room for the pods. It must come before the nodes.
func (r *Run) widenSubnets() {
	if aws, ok := r.cluster.Cloud.(*sandbox.AWS); ok && r.PodsPerService > 0 {
		aws.PrivateSubnets = []string{
			aws.API.AddSubnet(localaws.SubnetSpec{VPC: aws.VPC, Zone: localaws.Region + "a", CIDR: "10.0.64.0/18", IPv6CIDR: "2001:db8:0:120::/64"}),
			aws.API.AddSubnet(localaws.SubnetSpec{VPC: aws.VPC, Zone: localaws.Region + "b", CIDR: "10.0.128.0/18", IPv6CIDR: "2001:db8:0:121::/64"}),
		}
	}
}

func (r *Run) addPods(ctx context.Context) error {
	aws, ok := r.cluster.Cloud.(*sandbox.AWS)
	if !ok || r.PodsPerService == 0 {
		return nil
	}
	for range r.repetitions() * len(r.Phases) {
		r.pods.spares = append(r.pods.spares, aws.API.AddAddress(r.nodes[0].ID, accept))
	}
	r.pods.slices = make([]*discoveryv1.EndpointSlice, r.Services)
	var group errgroup.Group
	group.SetLimit(writers)
	for i := range r.Services {
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Name: serviceName(i), Labels: map[string]string{discoveryv1.LabelServiceName: serviceName(i)}},
			AddressType: discoveryv1.AddressTypeIPv4,
			Ports:       []discoveryv1.EndpointPort{{Name: new(""), Port: new(int32(8080))}},
		}
		for j := range r.PodsPerService {
			node := (i*r.PodsPerService + j) % len(r.nodes)
			slice.Endpoints = append(slice.Endpoints, newEndpoint(fmt.Sprint(serviceName(i), "-", j), node, aws.API.AddAddress(r.nodes[node].ID, accept)))
		}
		group.Go(func() (err error) {
			if err := r.createPods(ctx, slice.Endpoints...); err != nil {
				return err
			}
			r.pods.slices[i], err = r.Plane.Client.DiscoveryV1().EndpointSlices(namespace).Create(ctx, slice, metav1.CreateOptions{})
			return err
		})
	}
	return group.Wait()
}

func newEndpoint(pod string, node int, address netip.Addr) discoveryv1.Endpoint {
	return discoveryv1.Endpoint{
		Addresses: []string{address.String()}, NodeName: new(fmt.Sprint("node-", node)),
		TargetRef: &v1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: pod, UID: types.UID(pod)},
	}
}

// createPods makes Pod objects for the one controller that reads those without a readiness gate.
func (r *Run) createPods(ctx context.Context, endpoints ...discoveryv1.Endpoint) error {
	if r.Contender.kind != lbc {
		return nil
	}
	client := r.Plane.Client.CoreV1().Pods(namespace)
	for _, endpoint := range endpoints {
		pod, err := client.Create(ctx, &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: endpoint.TargetRef.Name},
			Spec:       v1.PodSpec{NodeName: *endpoint.NodeName, Containers: []v1.Container{{Name: "web", Image: "web"}}},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		pod.Status.PodIP = endpoint.Addresses[0]
		if _, err := client.UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) startPod(ctx context.Context) error {
	r.pods.next = newEndpoint(fmt.Sprint("replacement-", r.pods.replaced), 0, r.pods.spares[r.pods.replaced])
	return r.createPods(ctx, r.pods.next)
}

// restartWithPod returns once a new controller, which found every bucket full, is in the midst of its first reads.
func (r *Run) restartWithPod(ctx context.Context) error {
	if err := r.startPod(ctx); err != nil {
		return err
	}
	r.controller.Kill()
	r.shape(r.instant())
	time.Sleep(2 * r.Latency) // The old controller's last calls must not pass for the new one's.
	r.shape(r.Workload)
	r.log.reset()
	if err := r.startController(); err != nil {
		return err
	}
	if err := r.await(ctx, r.called); err != nil {
		return err
	}
	return r.pause(ctx, afterRestart)
}

// replacePod swaps one endpoint for another in one write. It picks a Service
// at random, so that no order of a controller's work is favoured.
func (r *Run) replacePod(ctx context.Context) (err error) {
	i := rand.IntN(len(r.pods.slices))
	slice := r.pods.slices[i]
	slice.Endpoints[0] = r.pods.next
	r.pods.replaced++
	r.log.expect(r.pods.next.Addresses[0])
	r.pods.slices[i], err = r.Plane.Client.DiscoveryV1().EndpointSlices(namespace).Update(ctx, slice, metav1.UpdateOptions{})
	return err
}

// accept plays a pod, as far as a TCP health check can tell.
func accept(context.Context, network.Flow) (net.Conn, error) {
	client, server := net.Pipe()
	return client, server.Close()
}
