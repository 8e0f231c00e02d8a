package harness

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetEndpoints gives the Service a ready endpoint on each of the nodes, and on no other. The nodes' traffic follows.
func (w *World) SetEndpoints(service *v1.Service, nodes ...string) {
	w.T.Helper()
	slice := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, ObjectMeta: metav1.ObjectMeta{
		Name: service.Name + "-endpoints", Labels: map[string]string{discoveryv1.LabelServiceName: service.Name},
	}}
	for _, port := range service.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &port.Port})
	}
	for i, node := range nodes {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("10.244.0.", i+1)}, NodeName: &node})
	}
	w.Proxy.SetLocalEndpoints(service.Namespace, service.Name, nodes...)
	client := w.Kube.DiscoveryV1().EndpointSlices(service.Namespace)
	_, err := client.Update(w.Ctx, slice, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = client.Create(w.Ctx, slice, metav1.CreateOptions{})
		w.T.Cleanup(func() { require.NoError(w.T, client.Delete(context.Background(), slice.Name, metav1.DeleteOptions{})) })
	}
	require.NoError(w.T, err)
}

// AwaitServing waits until LoadBalancerServing has the status and the reason, and a message with all the texts.
func (w *World) AwaitServing(service *v1.Service, status metav1.ConditionStatus, reason string, texts ...string) (c *metav1.Condition) {
	w.T.Helper()
	w.Await(fmt.Sprintf("%s of %s is %s, with %s and %q", LoadBalancerServing, service.Name, status, reason, texts), func() error {
		c = meta.FindStatusCondition(w.Get(service).Status.Conditions, LoadBalancerServing)
		if c == nil || c.Status != status || c.Reason != reason || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(c.Message, text) }) {
			return fmt.Errorf("it is %+v", c)
		}
		return nil
	})
	return c
}

// Unwrapped returns a command's output as one line, with single spaces.
func Unwrapped(text string) string { return strings.Join(strings.Fields(text), " ") }
