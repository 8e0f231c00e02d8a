package model

import (
	"fmt"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
)

func modelSwitchTargets(m *modelRig, step modelStep) string {
	// Without groups, the ranges of one Service would open the pods' port for all.
	able := func(s *modelService) bool {
		return m.onAWS() && s.served() && !s.withoutGroups && !hasUDP(s.Service) && !m.isClassic(s.Service)
	}
	return m.withService(step, able, func(s *modelService) string {
		m.editService(s, modelTogglePodTargets)
		return fmt.Sprint("switch its targets; pods: ", modelHasPodTargets(s.Service))
	})
}

func modelSwitchPort(m *modelRig, step modelStep) string {
	able := func(s *modelService) bool { return s.served() && hasPort(s.Service, 443) != hasPort(s.Service, 8443) }
	return m.withService(step, able, func(s *modelService) string {
		from, to := int32(443), int32(8443)
		if hasPort(s.Service, to) {
			from, to = to, from
		}
		m.editService(s, renumberPort(from, to))
		return fmt.Sprintf("renumber port %d to %d", from, to)
	})
}

func modelSwitchNodePort(m *modelRig, step modelStep) string {
	return m.withService(step, (*modelService).served, func(s *modelService) string {
		m.editService(s, m.newNodePort())
		return fmt.Sprint("move port 80 to node port ", s.Spec.Ports[0].NodePort)
	})
}

func modelSwitchPolicy(m *modelRig, step modelStep) string {
	return m.withService(step, (*modelService).served, func(s *modelService) string {
		m.editService(s, toggleTrafficPolicy)
		return fmt.Sprint("switch its traffic policy to ", s.Spec.ExternalTrafficPolicy)
	})
}

// modelSwitchProtocol leaves out the NLBs on which AWS gives no way to check the new
// target group first: those without security groups, or with someone else's.
func modelSwitchProtocol(m *modelRig, step modelStep) string {
	able := func(s *modelService) bool {
		return s.served() && (!m.onAWS() || !s.withoutGroups && !m.isAdoptable(s.loadBalancer))
	}
	return m.withService(step, able, func(s *modelService) string {
		switch {
		case m.isClassic(s.Service):
			m.editService(s, modelChoose(step.how, m.toggleTLS, toggleClassicHTTP))
			return "switch its listeners to " + classicProtocols(s.Service, 80)
		case m.isRegional(s):
			m.editService(s, toggleHTTP)
		case !m.onAWS() || hasUDP(s.Service) || step.how%2 == 0 && !hasTLS(s.Service) && !modelHasPodTargets(s.Service):
			m.editService(s, toggleUDP)
		default:
			m.editService(s, m.toggleTLS)
		}
		return fmt.Sprintf("switch its protocol; HTTP: %t, UDP: %t, TLS: %t", hasHTTP(s.Service), hasUDP(s.Service), hasTLS(s.Service))
	})
}

func modelInvalidate(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return s.served() && !s.invalid && !s.arriving }, func(s *modelService) string {
		m.invalidate(s, m.numberKey(), modelChoose(step.how, harness.WithSourceRanges(), harness.TogglePort(443)))
		return "give it a bad annotation, and " + modelChoose(step.how, "no ranges", "other ports")
	})
}

func modelTakeOver(m *modelRig, step modelStep) string {
	if len(m.services) > modelCrowd || m.old.service != nil {
		return ""
	}
	if m.onAWS() && step.how%4 == 0 {
		// All instances share a listener's node port, so a Classic load balancer moves only with it.
		m.serveInOldCluster(step.name, harness.AWSClassic)
	} else {
		m.serveInOldCluster(step.name)
	}
	m.takeOver(step.how%2 == 0)
	return fmt.Sprintf("take %s over from another cluster; same node port: %t", m.old.IDOf(m.old.service), step.how%2 == 0)
}

func modelInherit(m *modelRig, step modelStep) string {
	if len(m.services) > modelCrowd {
		return ""
	}
	m.succeed(m.inherit(step.name))
	return "restart over a load balancer of the previous controller"
}
