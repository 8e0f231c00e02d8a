package model

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func modelChoose[T any](n int, choices ...T) T { return choices[n%len(choices)] }

// withService runs a move on one of the matching Services.
func (m *modelRig) withService(step modelStep, match func(*modelService) bool, move func(*modelService) string) string {
	matching := slices.DeleteFunc(slices.Clone(m.services), func(s *modelService) bool { return s.leaving || !match(s) })
	if len(matching) == 0 {
		return ""
	}
	service := modelChoose(step.who, matching...)
	return service.Name + ": " + move(service)
}

// isSettled holds for a Service whose load balancer is known and was made for it.
func (m *modelRig) isSettled(s *modelService) bool {
	return s.loadBalancer != "" && !m.isAdoptable(s.loadBalancer) && !s.inherited
}

func modelCreateService(m *modelRig, step modelStep) string {
	if len(m.services) >= modelCrowd {
		return ""
	}
	kind := modelChoose(step.how, harness.OnPorts(80), harness.OnPorts(80, 443), harness.OfClass(harness.FairleadClass),
		harness.Annotated(m.Words.NameAnnotation, step.name), m.exactRules, m.exactRules)
	m.addService(step.name, kind, modelChoose(step.how/6, harness.WithSourceRanges(), restricted))
	return "create a Service: " + modelChoose(step.how, "one port", "two ports", "with a class", "with a name", "with exact rules", "with exact rules") +
		modelChoose(step.how/6, "", ", restricted")
}

func modelAdopt(m *modelRig, step modelStep) string { return m.adopt(step, m.foreign.adoptable) }

func (m *modelRig) adopt(step modelStep, id string) string {
	if slices.ContainsFunc(m.services, func(s *modelService) bool { return s.loadBalancer == id }) {
		return ""
	}
	m.addService(step.name, harness.Annotated(m.Words.IDAnnotation, id))
	return "create a Service that adopts " + id
}

func modelCopy(m *modelRig, step modelStep) string {
	return m.withService(step, m.isSettled, func(s *modelService) string {
		m.addService(step.name, harness.ExportOf(s.Service), harness.OnPorts(8080), harness.Annotated(harness.PolicyKey, "Delete"))
		return "copy it"
	})
}

func modelEditService(m *modelRig, step modelStep) string {
	return m.withService(step, (*modelService).served, func(s *modelService) string {
		m.editService(s, modelChoose(step.how, harness.TogglePort(443), restricted, harness.WithSourceRanges(widerRange),
			harness.TogglePort(8443), harness.WithSourceRanges(harness.SomeonesRange, modelOtherRange), harness.WithSourceRanges()))
		return fmt.Sprintf("edit it to %d ports, ranges %v", len(s.Spec.Ports), s.Spec.LoadBalancerSourceRanges)
	})
}

func modelSwitchType(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return !s.isCopy && !s.inherited }, func(s *modelService) string {
		if s.served() {
			m.editService(s, harness.OfType(v1.ServiceTypeClusterIP), harness.WithSourceRanges())
		} else {
			m.editService(s, harness.OfType(v1.ServiceTypeLoadBalancer))
		}
		return "make it a " + string(s.Spec.Type)
	})
}

func modelDeleteService(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return !s.isCopy && !s.arriving }, func(s *modelService) string {
		m.deleteService(s)
		return "delete it"
	})
}

func modelDeleteCopy(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return s.isCopy }, func(s *modelService) string {
		m.deleteService(s)
		return "delete the copy"
	})
}

func modelStartPod(m *modelRig, step modelStep) string {
	if m.app == nil || len(m.pods) >= modelCrowd {
		return ""
	}
	m.addPod(step.name)
	return "start a pod"
}

func modelStopPod(m *modelRig, step modelStep) string {
	if len(m.pods) < 2 {
		return ""
	}
	name := modelChoose(step.who, m.pods...)
	m.removePod(name)
	return name + ": delete the pod"
}

func modelBind(m *modelRig, step modelStep) string {
	free := []string{m.foreign.ownGroup, m.foreign.sharedGroup}
	for _, binding := range m.bindings {
		free = slices.DeleteFunc(free, modelIs(binding.Spec.TargetGroupARN))
	}
	if !m.onAWS() || len(free) == 0 {
		return ""
	}
	return "bind " + m.addBinding(step.name, modelChoose(step.who, free...)).Spec.TargetGroupARN
}

func modelEditBinding(m *modelRig, step modelStep) string {
	if len(m.bindings) == 0 {
		return ""
	}
	binding, port, source := modelChoose(step.who, m.bindings...), step.how%2, modelChoose(step.how/2, modelOtherRange, harness.SomeonesRange)
	m.editResource(binding, func() {
		m.aim(binding, port, source)
		binding.Spec.NodeSelector = modelChoose(step.how/4, nil, modelPool.DeepCopy())
	})
	return fmt.Sprintf("%s: aim it at port %s from %s, nodes %v", binding.Name, &binding.Spec.ServiceRef.Port, source, binding.Spec.NodeSelector)
}

func modelUnbind(m *modelRig, step modelStep) string {
	if len(m.bindings) == 0 {
		return ""
	}
	binding := modelChoose(step.who, m.bindings...)
	m.deleteResource(binding)
	return binding.Name + ": delete the binding"
}

func modelCreateRule(m *modelRig, step modelStep) string {
	if len(m.rules) >= modelCrowd {
		return ""
	}
	// With so few ports, rules often ask for the same thing.
	rule := m.addRule(step.name, modelChoose(step.who, m.nodeNames()...), modelChoose[int32](step.how, 7777, 7778))
	return fmt.Sprintf("create a rule for port %d of %s", rule.Spec.FromPort, rule.Spec.NodeName)
}

func modelEditRule(m *modelRig, step modelStep) string {
	if len(m.rules) == 0 {
		return ""
	}
	rule := modelChoose(step.who, m.rules...)
	spec := &rule.Spec
	m.editResource(rule, modelChoose(step.how,
		func() { spec.NodeName, spec.NodeSelector = "", modelPool.DeepCopy() },
		func() { spec.NodeName, spec.NodeSelector = modelChoose(step.how/5, m.nodeNames()...), nil },
		func() { spec.FromPort++ },
		func() { spec.IPRanges = []v1alpha1.IPRange{{CIDR: harness.SomeonesRange}, {CIDR: "2001:db8:1::/48"}} },
		func() { spec.IPRanges = []v1alpha1.IPRange{{CIDR: modelOtherRange}} },
	))
	return fmt.Sprintf("%s: edit the rule to port %d of %s from %v", rule.Name, spec.FromPort, cmp.Or(spec.NodeName, "the pool"), spec.IPRanges)
}

func modelDeleteRule(m *modelRig, step modelStep) string {
	if len(m.rules) == 0 {
		return ""
	}
	rule := modelChoose(step.who, m.rules...)
	m.deleteResource(rule)
	return rule.Name + ": delete the rule"
}

func modelJoinNode(m *modelRig, step modelStep) string {
	if len(m.nodes) >= modelCrowd {
		return ""
	}
	return "join a node, on " + m.joinNode(step.name).ID
}

// withNode runs a move on a node other than the anchor.
func (m *modelRig) withNode(step modelStep, move func(node string) string) string {
	others := slices.DeleteFunc(m.nodeNames(), modelIs(modelAnchor))
	if len(others) == 0 {
		return ""
	}
	node := modelChoose(step.who, others...)
	return node + ": " + move(node)
}

func modelLabelNode(m *modelRig, step modelStep) string {
	return m.withNode(step, func(node string) string {
		m.toggleLabel(node, modelChoose(step.how, modelPoolLabel, v1.LabelNodeExcludeBalancers))
		return fmt.Sprintf("label it {%s}", m.nodes[node])
	})
}

func modelRemoveNode(m *modelRig, step modelStep) string {
	return m.withNode(step, func(node string) string {
		delete(m.nodes, node)
		machine := m.Machines[node].ID
		delete(m.Machines, node)
		m.locked(func() {
			m.followSpecs()
			m.noteRemoved(machine)
		})
		if m.DeleteNode(node); step.how%2 == 0 {
			return "delete the node"
		}
		m.locked(func() { m.Cloud.DeleteMachine(machine) })
		return "delete the node and its machine"
	})
}

// modelTamperWithLoadBalancer may lose a race with the controller, so the console's error is only logged.
func modelTamperWithLoadBalancer(m *modelRig, step modelStep) string {
	return m.withService(step, m.isSettled, func(s *modelService) string {
		m.excuse(func(p modelPassage) bool { return p.owner == s.Name })
		switch id := s.loadBalancer; step.how % 3 {
		case 0:
			return fmt.Sprint("remove port 80 in the console: ", m.Cloud.RemovePort(m.Ctx, id, 80))
		case 1:
			s.loadBalancer = ""
			m.relaxGuard()
			return fmt.Sprint("delete its load balancer in the console: ", m.Cloud.DeleteLoadBalancer(m.Ctx, id))
		default:
			if len(m.LoadBalancer(id).Ports) == 0 {
				return "it has no port to take a target from"
			}
			return fmt.Sprint("remove a target in the console: ", m.Cloud.RemoveTarget(m.Ctx, id, m.Machines[modelAnchor].ID))
		}
	})
}

func modelTamperWithRule(m *modelRig, step modelStep) string {
	rules := slices.DeleteFunc(m.account().grants, func(g modelGrant) bool {
		// The controller would not put these back.
		return g.revoke == nil || g.first == modelPersonsPort || g.in != m.foreign.nodeFirewall && slices.Contains(m.foreign.ids, g.in)
	})
	if len(rules) == 0 {
		return ""
	}
	rule := modelChoose(step.who, rules...)
	// The rule goes with all its sources.
	m.excuse(func(p modelPassage) bool {
		return p.owner != modelPerson && rule.covers(p)
	})
	return fmt.Sprintf("revoke %s in the console: %v", rule, rule.revoke(m.Ctx))
}

func modelLag(m *modelRig, step modelStep) string {
	lag := modelChoose(step.how, 300*time.Millisecond, time.Second)
	m.lag(lag)
	m.lifts = append(m.lifts, func() { m.lag(0) })
	return fmt.Sprint("delay the watches by ", lag)
}

func modelRestart(m *modelRig, _ modelStep) string {
	m.running.Load().Kill()
	m.tend()
	return "kill the controller"
}

func modelFailCloud(m *modelRig, step modelStep) string {
	nth, fault, writesOnly := 1+step.who%5, modelChoose(step.how, modelFaults...), step.how/3%3 < 2
	m.arm(m.Cloud.Tap(), func(call tap.Call) bool { return call.Write || !writesOnly }, nth, fault, modelChoose(step.how/9, harness.Denial, harness.Outage))
	return fmt.Sprintf("cloud call %d from now (writes only: %t): %s", nth, writesOnly, fault)
}

func modelFailKubernetes(m *modelRig, step modelStep) string {
	nth, fault := 1+step.who%5, modelChoose(step.how, modelFaults...)
	m.arm(m.kubeTap, modelKubeWrite, nth, fault, modelKubeRefusal)
	return fmt.Sprintf("Kubernetes write %d from now: %s", nth, fault)
}
