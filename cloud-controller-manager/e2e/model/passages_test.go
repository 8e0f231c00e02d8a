package model

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// passages works out from the specs alone what must be open.
func (m *modelRig) passages() []modelPassage {
	all := slices.Clone(m.foreign.passages)
	for _, service := range m.lodgers() {
		if service.loadBalancer != "" {
			all = append(all, m.servicePassages(service)...)
		}
	}
	for _, binding := range m.bindings {
		ingress := binding.Spec.Networking.Ingress[0]
		nodePort := ingress.Ports[0].Port.IntVal
		for _, machine := range m.targetMachines(binding.Spec.NodeSelector != nil) {
			all = append(all,
				modelPassage{binding.Name, binding.Spec.TargetGroupARN, modelForward, 0, modelTarget(machine, nodePort)},
				modelPassage{binding.Name, machine, "tcp", int(nodePort), ingress.From[0].IPBlock.CIDR})
		}
	}
	for _, rule := range m.rules {
		for _, machine := range m.ruleMachines(rule) {
			for _, source := range rule.Spec.IPRanges {
				all = append(all, modelPassage{rule.Name, machine, rule.Spec.Protocol, int(rule.Spec.FromPort), source.CIDR})
			}
		}
	}
	return all
}

func (m *modelRig) servicePassages(service *modelService) (all []modelPassage) {
	lb, spec := service.loadBalancer, service.Spec
	add := func(at, kind string, port int32, peers ...string) {
		for _, peer := range peers {
			all = append(all, modelPassage{service.key(), at, kind, int(port), peer})
		}
	}
	sources, seenByNodes, checkedFrom := spec.LoadBalancerSourceRanges, []string{lb}, []string{lb}
	open := len(sources) == 0
	if open {
		sources = []string{modelAnywhere}
	}
	// DigitalOcean's default type leaves a packet's source and port as they are.
	passesThrough := !m.onAWS() && !m.isRegional(service)
	switch {
	case passesThrough && open:
		seenByNodes = []string{modelAnywhere, "::/0"}
	case passesThrough:
		seenByNodes = sources
	case service.withoutGroups:
		seenByNodes, checkedFrom = sources, m.foreign.subnetRanges
	case m.onAWS():
		add(lb, "icmp", modelUnreachable, sources...)
	}

	machines, toPods := m.targetMachines(false), modelHasPodTargets(service.Service)
	if toPods {
		machines = []string{m.Machines[modelAnchor].ID}
	}
	for _, port := range spec.Ports {
		if service.uncertified && port.Port == securePort {
			continue
		}
		protocol, target := strings.ToLower(string(port.Protocol)), port.NodePort
		switch {
		case passesThrough:
			target = port.Port
		case toPods:
			target = modelPodPort(port)
		}
		switch {
		case hasHTTP(service.Service) && port.Port == 80:
			add(lb, "http", port.Port, sources...)
		case !m.onAWS() && isSecure(service.Service, port.Port):
			add(lb, "https", port.Port, sources...)
		case !service.withoutGroups:
			add(lb, protocol, port.Port, sources...)
		}
		if m.onAWS() {
			add(lb, modelListener, port.Port, m.listenerProtocols(service.Service, port.Port))
		}
		targets := machines
		if toPods {
			targets = m.podAddresses()
		}
		for _, id := range targets {
			add(lb, modelForward, port.Port, modelTarget(id, target))
		}
		for _, machine := range machines {
			add(machine, protocol, target, seenByNodes...)
			switch {
			case spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal && !toPods:
				add(machine, "tcp", spec.HealthCheckNodePort, checkedFrom...)
			case !m.onAWS():
				add(machine, "tcp", modelProxyPort, checkedFrom...)
			case service.withoutGroups && !open:
				add(machine, "tcp", target, checkedFrom...)
			}
			if service.withoutGroups {
				add(machine, "icmp", modelUnreachable, sources...)
			}
		}
	}
	return all
}

func (m *modelRig) listenerProtocols(service *v1.Service, port int32) string {
	switch {
	case m.isClassic(service):
		return classicProtocols(service, port)
	case isSecure(service, port):
		return "TLS to TCP"
	case hasTLS(service):
		return "TLS to TLS"
	case hasUDP(service) && port == 80:
		return "TCP_UDP to TCP_UDP"
	default:
		return "TCP to TCP"
	}
}

// ownGroups counts the firewalls, security groups and target groups that the specs call for.
func (m *modelRig) ownGroups() int {
	groups := map[string]bool{}
	for _, rule := range m.rules {
		for _, machine := range m.ruleMachines(rule) {
			groups[machine] = true
		}
	}
	for _, service := range m.lodgers() {
		if m.isClassic(service.Service) {
			groups["frontend of "+service.owner()] = true
		} else if m.onAWS() {
			if !service.withoutGroups {
				groups["backend"], groups["frontend of "+service.owner()] = true, true
			}
			for _, port := range service.Spec.Ports {
				if !service.uncertified || port.Port != securePort {
					groups[fmt.Sprint(service.key(), ":", port.Port)] = true
				}
			}
		}
	}
	return len(groups)
}
