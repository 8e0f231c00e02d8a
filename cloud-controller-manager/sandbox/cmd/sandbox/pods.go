package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/kubelet"
)

const (
	podInterval = 250 * time.Millisecond
	// startedFor holds the UID of the Service for which the sandbox made a pod.
	startedFor = "sandbox.fairlead.dev/started-for"
)

// workloads plays the Deployment behind each Service, since the sandbox has no scheduler and no kubelet. A new Service
// whose selector matches no pod gets one on each node, once. A later edit, or deleting the pods, breaks it as in a real cluster.
type workloads struct {
	cluster *sandbox.Cluster
	seen    sets.Set[types.UID]
	last    netip.Addr
}

func (w *world) runPods(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	w.cleanups = append(w.cleanups, running.Wait, stop)
	w.cluster.Proxy.FollowEndpoints()
	l := &workloads{cluster: w.cluster, seen: sets.New[types.UID](), last: netip.MustParseAddr("10.244.0.1")}
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout) // A request that is cut short would be logged.
			defer cancel()
			_ = l.step(ctx) // It lost a race with kubectl, and the next step sees the result.
		}, podInterval)
	})
}

func selects(service v1.Service, pod v1.Pod) bool {
	return service.Namespace == pod.Namespace && len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

func (l *workloads) step(ctx context.Context) error {
	core := l.cluster.Plane.Client.CoreV1()
	services, servicesErr := core.Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	pods, podsErr := core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	err := errors.Join(servicesErr, podsErr)
	if err != nil {
		return err
	}
	pods.Items = slices.DeleteFunc(pods.Items, func(pod v1.Pod) bool {
		owner, ours := pod.Annotations[startedFor]
		wanted := slices.ContainsFunc(services.Items, func(s v1.Service) bool { return string(s.UID) == owner || selects(s, pod) })
		if pod.DeletionTimestamp == nil && (wanted || !ours) {
			return false
		}
		err = errors.Join(err, core.Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
		return true
	})
	namespaces := sets.New[string]()
	for _, service := range services.Items {
		namespaces.Insert(service.Namespace)
		if !l.seen.Has(service.UID) && len(service.Spec.Selector) > 0 && !slices.ContainsFunc(pods.Items, func(pod v1.Pod) bool { return selects(service, pod) }) {
			err = errors.Join(err, l.start(ctx, service))
		}
		l.seen.Insert(service.UID)
	}
	for namespace := range namespaces {
		err = errors.Join(err, kubelet.Kubelet{Client: l.cluster.Plane.Client, Namespace: namespace}.Sync(ctx))
	}
	return err
}

func (l *workloads) start(ctx context.Context, service v1.Service) error {
	nodes, err := l.cluster.Plane.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	k := kubelet.Kubelet{Client: l.cluster.Plane.Client, Namespace: service.Namespace}
	for i, node := range nodes.Items {
		pod := &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: fmt.Sprintf("%s-%.4s-%d", service.Name, service.UID, i+1), Labels: service.Spec.Selector, Annotations: map[string]string{startedFor: string(service.UID)},
			},
			Spec: v1.PodSpec{NodeName: node.Name, Containers: []v1.Container{{Name: "web", Image: "web", Ports: containerPorts(service)}}},
		}
		err = errors.Join(err, k.Start(ctx, pod, l.addressFor(ctx, pod, node)), k.SetCondition(ctx, pod.Name, v1.ContainersReady, true))
	}
	return err
}

func containerPorts(service v1.Service) (ports []v1.ContainerPort) {
	const firstNamed = 8080
	for i, port := range service.Spec.Ports {
		offered := v1.ContainerPort{Name: port.TargetPort.StrVal, ContainerPort: port.TargetPort.IntVal, Protocol: port.Protocol}
		if offered.Name != "" {
			offered.ContainerPort = firstNamed + int32(i)
		}
		if !slices.ContainsFunc(ports, func(other v1.ContainerPort) bool {
			return other == offered || other.Name != "" && other.Name == offered.Name
		}) {
			ports = append(ports, offered)
		}
	}
	return ports
}

// addressFor gives a pod on AWS an address in the VPC, so that it can be a target.
func (l *workloads) addressFor(ctx context.Context, pod *v1.Pod, node v1.Node) netip.Addr {
	if aws, is := l.cluster.Cloud.(*sandbox.AWS); is {
		id := path.Base(node.Spec.ProviderID)
		found, err := aws.API.EC2().DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
		if err == nil && len(found.Reservations) > 0 && len(found.Reservations[0].Instances[0].NetworkInterfaces) > 0 {
			return aws.API.AddAddress(id, kubelet.Host(pod))
		}
	}
	l.last = l.last.Next()
	return l.last
}
