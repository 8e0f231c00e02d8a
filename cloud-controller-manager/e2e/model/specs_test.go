package model

import (
	"crypto/x509"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

const (
	modelAnywhere   = "0.0.0.0/0"
	modelOtherRange = "203.0.113.0/24"
	// modelAnchor is always there, eligible and in the pool, since an empty node list has rules of its own.
	modelAnchor    = "node-1"
	modelPoolLabel = "example.com/pool"
	modelProxyPort = 10256
	// modelUnreachable is the ICMP type that path MTU discovery needs.
	modelUnreachable = 3
)

var modelPool = &metav1.LabelSelector{MatchLabels: map[string]string{modelPoolLabel: "true"}}

// modelSpecs is what the cluster asks for. Each method that changes it tells the
// guard first, and Kubernetes second.
type modelSpecs struct {
	services []*modelService
	bindings []*v1alpha1.TargetGroupBinding
	rules    []*v1alpha1.FirewallRule
	nodes    map[string]labels.Set
	// secrets has the leaf of each TLS Secret that exists and is sound.
	secrets map[string]*x509.Certificate
	modelPods
	nodePortsGiven, portsGiven int32
	// standInsLeft counts the overlaps that have ended with a Service giving up a group or a successor.
	standInsLeft int
}

type modelService struct {
	*v1.Service
	// loadBalancer is empty until it has been seen at rest.
	loadBalancer string
	// isCopy marks a Service that names another's load balancer, or none that exists, and so must get nothing.
	isCopy bool
	// inherited marks one whose load balancer came from another cluster or controller, and arriving one that is still coming.
	inherited, arriving bool
	// withoutGroups marks an NLB that has no security groups.
	withoutGroups bool
	// invalid is set while it has a bad annotation.
	invalid bool
	// uncertified is set while its secure port is not known to have a certificate, and so may be closed.
	uncertified bool
	// leaving is set while its deletion waits for consumers.
	leaving bool
	lodging
}

func (m *modelRig) isRegional(s *modelService) bool {
	return !m.onAWS() && (s.loadBalancer == m.foreign.adoptable || s.Annotations[harness.DOKey("type")] == "REGIONAL")
}

func (s *modelService) served() bool {
	return s.Spec.Type == v1.ServiceTypeLoadBalancer && !s.isCopy && !s.keptOut
}

func modelIs[T comparable](wanted T) func(T) bool {
	return func(other T) bool { return other == wanted }
}

func (m *modelRig) addService(name string, edits ...harness.Edit) {
	service := &modelService{Service: harness.NewService(name, append(edits, m.drainQuickly, m.stateRanges, m.selectPods)...)}
	service.withoutGroups = service.Annotations[harness.AWSKey("disable-nlb-sg")] == "true"
	if id := service.Annotations[m.Words.IDAnnotation]; id == "" || m.isAdoptable(id) {
		service.loadBalancer = id
	} else {
		service.isCopy = true
	}
	m.admit(service)
	service.Service = m.Submit(service.Service)
	m.relaxGuard()
}

// admit adds a Service to the specs.
func (m *modelRig) admit(service *modelService) {
	m.locked(func() {
		if service.loadBalancer != "" {
			m.noteExistingTraffic(service)
		}
		m.services = append(m.services, service)
		m.followSpecs()
	})
}

func (m *modelRig) editService(service *modelService, edits ...harness.Edit) {
	edits = append(edits, m.stateRanges, m.selectPods)
	before := service.DeepCopy()
	for _, edit := range edits {
		edit(service.Service)
	}
	if !service.served() && !m.isAdoptable(service.loadBalancer) {
		service.loadBalancer = ""
	}
	// No write is judged until the nodes have heard of the edit.
	m.locked(func() {
		m.followSpecs()
		m.noteRemoved(releasedPorts(before, service.Service)...)
		service.Service = m.Update(service.Service, edits...)
		m.followSpecs()
		m.Await("the nodes have heard of the edit", func() error { return harness.Same(true, m.Proxy.Routes(m.Get(service.Service))) })
	})
}

// stateRanges keeps an adopter from inheriting the restrictions that the load balancer happens to have.
func (m *modelRig) stateRanges(s *v1.Service) {
	if m.isAdoptable(s.Annotations[m.Words.IDAnnotation]) && s.Spec.Type == v1.ServiceTypeLoadBalancer && len(s.Spec.LoadBalancerSourceRanges) == 0 {
		s.Spec.LoadBalancerSourceRanges = []string{modelAnywhere}
	}
}

func (m *modelRig) deleteService(service *modelService) {
	m.services = slices.DeleteFunc(m.services, modelIs(service))
	m.relaxGuard()
	if m.disconnect(service); !service.leaving {
		m.StartDeleting(service.Service)
	}
}

func (m *modelRig) addBinding(name, group string) *v1alpha1.TargetGroupBinding {
	binding := &v1alpha1.TargetGroupBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec:       v1alpha1.TargetGroupBindingSpec{TargetGroupARN: group, MultiClusterTargetGroup: group == m.foreign.sharedGroup},
	}
	m.aim(binding, 0, harness.SomeonesRange)
	m.bindings = append(m.bindings, binding)
	m.relaxGuard()
	require.NoError(m.T, m.resources.Create(m.Ctx, binding))
	return binding
}

// aim points a binding at one of the backend's ports, and opens that to a range.
func (m *modelRig) aim(binding *v1alpha1.TargetGroupBinding, portIndex int, source string) {
	port := m.foreign.backend.Spec.Ports[portIndex]
	binding.Spec.ServiceRef = v1alpha1.ServiceReference{Name: m.foreign.backend.Name, Port: intstr.FromInt32(port.Port)}
	binding.Spec.Networking = &v1alpha1.Networking{Ingress: []v1alpha1.IngressRule{{
		From:  []v1alpha1.Source{{IPBlock: &v1alpha1.IPBlock{CIDR: source}}},
		Ports: []v1alpha1.IngressPort{{Port: new(intstr.FromInt32(port.NodePort))}},
	}}}
}

func (m *modelRig) addRule(name, node string, port int32) *v1alpha1.FirewallRule {
	rule := &v1alpha1.FirewallRule{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.FirewallRuleSpec{
		NodeName: node, Direction: v1alpha1.DirectionIngress, Protocol: "udp", FromPort: port, IPRanges: []v1alpha1.IPRange{{CIDR: harness.SomeonesRange}},
	}}
	m.rules = append(m.rules, rule)
	require.NoError(m.T, m.resources.Create(m.Ctx, rule))
	return rule
}

// editResource sends what change does to a binding or a rule.
func (m *modelRig) editResource(object client.Object, change func()) {
	before := object.DeepCopyObject().(client.Object)
	change()
	m.relaxGuard()
	require.NoError(m.T, m.resources.Patch(m.Ctx, object, client.MergeFrom(before)))
}

func (m *modelRig) deleteResource(object client.Object) {
	m.bindings = slices.DeleteFunc(m.bindings, func(b *v1alpha1.TargetGroupBinding) bool { return b.UID == object.GetUID() })
	m.rules = slices.DeleteFunc(m.rules, func(r *v1alpha1.FirewallRule) bool { return r.UID == object.GetUID() })
	m.relaxGuard()
	require.NoError(m.T, m.resources.Delete(m.Ctx, object))
}

func (m *modelRig) toggleLabel(node, label string) {
	set := m.nodes[node]
	if set.Has(label) {
		delete(set, label)
	} else {
		set[label] = "true"
	}
	m.relaxGuard()
	m.EditNode(node, func(n *v1.Node) {
		if delete(n.Labels, label); set.Has(label) {
			metav1.SetMetaDataLabel(&n.ObjectMeta, label, set[label])
		}
	})
}

func (m *modelRig) joinNode(name string) sandbox.Machine {
	m.nodes[name] = labels.Set{}
	return m.JoinNode(name)
}

func (m *modelRig) nodeNames() []string { return slices.Sorted(maps.Keys(m.nodes)) }

// machinesWhere returns the machines of the matching nodes.
func (m *modelRig) machinesWhere(match func(name string, set labels.Set) bool) (ids []string) {
	for _, name := range m.nodeNames() {
		if match(name, m.nodes[name]) {
			ids = append(ids, m.Machines[name].ID)
		}
	}
	return ids
}

func (m *modelRig) targetMachines(poolOnly bool) []string {
	return m.machinesWhere(func(_ string, set labels.Set) bool {
		return !set.Has(v1.LabelNodeExcludeBalancers) && (!poolOnly || set.Has(modelPoolLabel))
	})
}

func (m *modelRig) ruleMachines(rule *v1alpha1.FirewallRule) []string {
	return m.machinesWhere(func(name string, set labels.Set) bool {
		return name == rule.Spec.NodeName || rule.Spec.NodeSelector != nil && set.Has(modelPoolLabel)
	})
}
