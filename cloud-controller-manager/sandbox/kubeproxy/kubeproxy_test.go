package kubeproxy_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/controlplane"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/kubeproxy"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

func TestNodes(t *testing.T) {
	const (
		vip, proxiedIP                         = "203.0.113.1", "203.0.113.2"
		webPort, udpPort, localPort, checkPort = 30080, 30053, 30081, 30082
	)
	plane, err := controlplane.Start(controlplane.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	services := plane.Client.CoreV1().Services("default")
	create := func(name string, spec corev1.ServiceSpec) *corev1.Service {
		spec.Type = corev1.ServiceTypeLoadBalancer
		service, err := services.Create(t.Context(), &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
		require.NoError(t, err)
		return service
	}
	create("local", corev1.ServiceSpec{
		Ports:                 []corev1.ServicePort{{Port: 80, NodePort: localPort}},
		ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal,
		HealthCheckNodePort:   checkPort,
	})
	web := create("web", corev1.ServiceSpec{Ports: []corev1.ServicePort{
		{Name: "http", Port: 80, NodePort: webPort},
		{Name: "dns", Port: 53, NodePort: udpPort, Protocol: corev1.ProtocolUDP},
	}})
	web.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: vip}, {IP: proxiedIP, IPMode: new(corev1.LoadBalancerIPModeProxy)}}
	published, err := services.UpdateStatus(t.Context(), web, metav1.UpdateOptions{})
	require.NoError(t, err)

	proxy, err := kubeproxy.Start(t.Context(), plane.Client)
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	get := func(node, to string, port int, path string) (string, error) {
		var n network.Network
		n.Attach(to, proxy.Node(node))
		return n.Get(t.Context(), network.Flow{To: to, Port: port}, path)
	}
	require.Eventually(t, func() bool { return proxy.Routes(published) }, time.Minute, 10*time.Millisecond)
	published.Status.LoadBalancer.Ingress = nil
	assert.False(t, proxy.Routes(published))
	_, err = get("b", "10.0.0.1", localPort, "/")
	require.NoError(t, err, "every node has an endpoint at first")
	proxy.SetLocalEndpoints("default", "local", "a")
	proxy.SetLocalEndpoints("default", "web", "a")

	const nodeIP, refused = "10.0.0.1", "connection refused"
	for name, test := range map[string]struct {
		node, to      string
		port          int
		path          string
		body, failure string
	}{
		"node port":                     {node: "b", to: nodeIP, port: webPort, body: "default/web on b\n"},
		"UDP node port":                 {node: "a", to: nodeIP, port: udpPort, failure: refused},
		"ingress IP":                    {node: "a", to: vip, port: 80, body: "default/web on a\n"},
		"ingress IP in Proxy mode":      {node: "a", to: proxiedIP, port: 80, failure: refused},
		"Service port on the node":      {node: "a", to: nodeIP, port: 80, failure: refused},
		"own health":                    {node: "b", to: nodeIP, port: 10256, path: "/healthz", body: "ok\n"},
		"own health at another path":    {node: "b", to: nodeIP, port: 10256, path: "/", failure: "404"},
		"Local with an endpoint":        {node: "a", to: nodeIP, port: localPort, body: "default/local on a\n"},
		"Local without an endpoint":     {node: "b", to: nodeIP, port: localPort, failure: refused},
		"health check with an endpoint": {node: "a", to: nodeIP, port: checkPort, body: "ok\n"},
		"health check without one":      {node: "b", to: nodeIP, port: checkPort, failure: "503"},
	} {
		t.Run(name, func(t *testing.T) {
			body, err := get(test.node, test.to, test.port, test.path)
			if test.failure != "" {
				require.ErrorContains(t, err, test.failure)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, test.body, body)
		})
	}

	require.NoError(t, services.Delete(t.Context(), "web", metav1.DeleteOptions{}))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := get("a", nodeIP, webPort, "/")
		assert.ErrorIs(c, err, network.ErrRefused)
	}, time.Minute, 10*time.Millisecond)
}
