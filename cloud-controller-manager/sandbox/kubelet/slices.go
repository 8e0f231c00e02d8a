package kubelet

import (
	"context"
	"fmt"
	"net/netip"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const manager = "sandbox-kubelet"

func (k Kubelet) syncSlices(ctx context.Context, pods []v1.Pod) error {
	services, err := k.Client.CoreV1().Services(k.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	client := k.Client.DiscoveryV1().EndpointSlices(k.Namespace)
	existing, err := client.List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelManagedBy + "=" + manager})
	if err != nil {
		return err
	}
	wanted := slicesOf(services.Items, pods)
	var unwanted []string
	for _, slice := range existing.Items {
		switch want := wanted[slice.Name]; {
		case want == nil:
			unwanted = append(unwanted, slice.Name)
		case !equality.Semantic.DeepEqual(want.Endpoints, slice.Endpoints) || !equality.Semantic.DeepEqual(want.Ports, slice.Ports):
			want.ResourceVersion = slice.ResourceVersion
			_, err = client.Update(ctx, want, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
		delete(wanted, slice.Name)
	}
	for _, slice := range wanted {
		if _, err := client.Create(ctx, slice, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	// Last, as in Kubernetes, so that an endpoint that moves is never missing.
	for _, name := range unwanted {
		if err := client.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// slicesOf makes a slice for each family and set of ports, as Kubernetes does, and
// for each node, so that even a small Service has several.
func slicesOf(services []v1.Service, pods []v1.Pod) map[string]*discoveryv1.EndpointSlice {
	all := map[string]*discoveryv1.EndpointSlice{}
	for _, service := range services {
		for _, pod := range pods {
			address, err := netip.ParseAddr(pod.Status.PodIP)
			if err != nil || len(service.Spec.Selector) == 0 || !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
				continue
			}
			name, family := fmt.Sprint(service.Name, "-", pod.Spec.NodeName, "-", address.BitLen()), discoveryv1.AddressTypeIPv4
			if address.Is6() {
				family = discoveryv1.AddressTypeIPv6
			}
			ports := targetPorts(&service, &pod)
			for _, port := range ports {
				name += fmt.Sprint("-", *port.Port)
			}
			if all[name] == nil {
				all[name] = &discoveryv1.EndpointSlice{AddressType: family, Ports: ports, ObjectMeta: metav1.ObjectMeta{
					Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: manager},
				}}
			}
			all[name].Endpoints = append(all[name].Endpoints, endpointOf(&pod))
		}
	}
	return all
}

func targetPorts(service *v1.Service, pod *v1.Pod) []discoveryv1.EndpointPort {
	var ports []discoveryv1.EndpointPort
	for _, port := range service.Spec.Ports {
		number := port.TargetPort.IntVal
		for _, candidate := range portsOf(pod) {
			if candidate.Name != "" && candidate.Name == port.TargetPort.StrVal {
				number = candidate.ContainerPort
			}
		}
		if number != 0 {
			ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &number})
		}
	}
	return ports
}

func endpointOf(pod *v1.Pod) discoveryv1.Endpoint {
	serving, terminating := isReady(pod), pod.DeletionTimestamp != nil
	return discoveryv1.Endpoint{
		Addresses: []string{pod.Status.PodIP}, NodeName: &pod.Spec.NodeName,
		Conditions: discoveryv1.EndpointConditions{Ready: new(serving && !terminating), Serving: &serving, Terminating: &terminating},
		TargetRef:  &v1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
	}
}
