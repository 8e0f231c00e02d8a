package e2e

import (
	"context"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The container ports of the model's pods: port 80 leads to the first, and any other to the second.
const (
	modelHTTPPort  = 8080
	modelAdminPort = modelHTTPPort + 1
)

// modelPods are gated, and all run on the anchor. Every Service with pod targets selects them all.
type modelPods struct {
	app *podApp
	// pods is never empty once there is an app.
	pods []string
}

func modelHasPodTargets(s *v1.Service) bool { return s.Annotations[awsKey("nlb-target-type")] == "ip" }

// modelTogglePodTargets switches between pods and nodes as targets.
func modelTogglePodTargets(s *v1.Service) {
	if modelHasPodTargets(s) {
		awsSet("nlb-target-type", "instance")(s)
	} else {
		podTargets(s)
		// The annotation "type: external" would turn this off.
		awsSet("enable-icmp-for-path-mtu-discovery", "on")(s)
	}
}

// selectPods is the last edit of every Service. It starts the app when that is first needed.
func (m *modelRig) selectPods(s *v1.Service) {
	if !modelHasPodTargets(s) {
		return
	}
	if m.app == nil {
		m.app = m.podApp(nil)
		m.app.Namespace = metav1.NamespaceDefault
		m.t.Cleanup(func() {
			endpointSlices := m.kube.DiscoveryV1().EndpointSlices(m.app.Namespace)
			require.NoError(m.t, endpointSlices.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		})
		m.addPod("first-pod")
	}
	m.app.behind(s)
}

func (m *modelRig) addPod(name string) {
	m.pods = append(m.pods, name)
	m.app.run(name, podSpec{node: modelAnchor, http: modelHTTPPort, gated: true})
}

func (m *modelRig) removePod(name string) {
	m.pods = slices.DeleteFunc(m.pods, modelIs(name))
	m.relaxGuard()
	require.NoError(m.t, m.kube.CoreV1().Pods(m.app.Namespace).Delete(m.ctx, name, *metav1.NewDeleteOptions(0)))
	m.app.sync()
}

// checkPods also moves the EndpointSlices on, which nothing else does.
func (m *modelRig) checkPods() error {
	awaited := slices.ContainsFunc(m.services, func(s *modelService) bool { return s.served() && modelHasPodTargets(s.Service) })
	for _, name := range m.pods {
		if !m.app.isReady(name) && awaited {
			return fmt.Errorf("the gate of pod %s is closed", name)
		}
	}
	return nil
}

func (m *modelRig) podPassages(service *modelService, port v1.ServicePort) []modelPassage {
	target := int32(modelAdminPort)
	if port.Port == 80 {
		target = modelHTTPPort
	}
	all := []modelPassage{{service.Name, m.machines[modelAnchor].ID, "tcp", int(target), service.loadBalancer}}
	for _, name := range m.pods {
		all = append(all, modelPassage{service.Name, service.loadBalancer, modelForward, int(port.Port), modelTarget(m.app.addresses[name].String(), target)})
	}
	return all
}
