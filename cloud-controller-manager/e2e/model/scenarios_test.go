package model

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// sweepScenario is a few phases, each of which ends at rest.
type sweepScenario struct {
	name   string
	clouds []string
	// prepare, if set, leads up to the first phase on an instant cloud, and is not swept.
	prepare func(*modelRig)
	phases  []sweepPhase
	// lodges is set if a group or a replacement is involved.
	lodges bool
	// focus is part of the name of the cloud writes that get every fault, though the scenario is a change.
	focus string
	// extra leaves it out of the smallest sample, for the sake of time.
	extra bool
}

// isChange tells one change to what already serves from the whole life of an object.
func (s sweepScenario) isChange() bool { return s.prepare != nil }

type sweepPhase struct {
	name string
	act  func(*modelRig)
}

var (
	onlyAWS          = []string{sandbox.AWSName}
	onlyDigitalOcean = []string{sandbox.DigitalOceanName}
	restricted       = harness.WithSourceRanges(harness.SomeonesRange)

	sweepScenarios = slices.Concat(lifeScenarios, switchScenarios, ownerScenarios, classicScenarios, lodgingScenarios, asExtras(arrivalScenarios), asExtras(addonScenarios))
)

func asExtras(scenarios []sweepScenario) []sweepScenario {
	return lists.Map(scenarios, func(s sweepScenario) sweepScenario { s.extra = true; return s })
}

// life sweeps an object from its creation to its deletion.
func life(name string, clouds []string, create, update, remove func(*modelRig)) sweepScenario {
	return sweepScenario{name: name, clouds: clouds, phases: []sweepPhase{{"create", create}, {"update", update}, {"delete", remove}}}
}

var lifeScenarios = []sweepScenario{
	life("service", harness.Clouds,
		func(m *modelRig) {
			m.addService("web", harness.OnPorts(80, 443), harness.Annotated(m.Words.NameAnnotation, "shop"))
		},
		func(m *modelRig) {
			m.editWeb(harness.TogglePort(443), harness.TogglePort(8443), restricted)
			m.toggleLabel("node-2", v1.LabelNodeExcludeBalancers)
		},
		func(m *modelRig) { m.deleteService(m.services[0]) }),
	life("class", harness.Clouds,
		func(m *modelRig) { m.addService("web", harness.OfClass(harness.FairleadClass)) },
		func(m *modelRig) { m.editWeb(toggleTrafficPolicy) },
		func(m *modelRig) { m.deleteService(m.services[0]) }),
	life("pods", onlyAWS,
		func(m *modelRig) { m.addService("web", modelTogglePodTargets) },
		func(m *modelRig) {
			m.editWeb(harness.TogglePort(443))
			m.addPod("second-pod")
			m.removePod(m.pods[0])
		},
		func(m *modelRig) { m.deleteService(m.services[0]) }),
	life("binding", onlyAWS,
		func(m *modelRig) { m.addBinding("web", m.foreign.sharedGroup) },
		func(m *modelRig) { m.editResource(m.bindings[0], func() { m.aim(m.bindings[0], 1, modelOtherRange) }) },
		func(m *modelRig) { m.deleteResource(m.bindings[0]) }),
	life("rule", harness.Clouds,
		func(m *modelRig) { m.addRule("game", modelAnchor, 7777) },
		func(m *modelRig) {
			m.editResource(m.rules[0], func() { m.rules[0].Spec.IPRanges = []v1alpha1.IPRange{{CIDR: modelOtherRange}} })
		},
		func(m *modelRig) { m.deleteResource(m.rules[0]) }),
}

func (m *modelRig) editWeb(edits ...harness.Edit) { m.editService(m.services[0], edits...) }

// change sweeps one change to a Service that serves.
func change(name string, clouds []string, create, update func(*modelRig)) sweepScenario {
	return sweepScenario{name: name, clouds: clouds, prepare: func(m *modelRig) { create(m); m.converge() }, phases: []sweepPhase{{"update", update}}}
}

func addRestricted(m *modelRig) { m.addService("web", restricted) }

func addExact(m *modelRig) { m.addService("web", restricted, m.exactRules) }

var switchScenarios = []sweepScenario{
	change("port", harness.Clouds,
		func(m *modelRig) { m.addService("web", harness.OnPorts(80, 443), restricted) },
		func(m *modelRig) { m.editWeb(renumberPort(443, 8443), harness.WithSourceRanges(widerRange)) }),
	change("node-port", onlyAWS, addRestricted, func(m *modelRig) { m.editWeb(m.newNodePort()) }),
	change("protocol", onlyAWS, addRestricted, func(m *modelRig) { m.editWeb(m.toggleTLS) }),
	change("to-pods", onlyAWS, addRestricted, func(m *modelRig) { m.editWeb(modelTogglePodTargets) }),
	change("to-nodes", onlyAWS,
		func(m *modelRig) { m.addService("web", restricted, modelTogglePodTargets) },
		func(m *modelRig) { m.editWeb(modelTogglePodTargets) }),
	change("exact-policy", harness.Clouds, addExact, func(m *modelRig) { m.editWeb(toggleTrafficPolicy, harness.WithSourceRanges(widerRange)) }),
	// Port 80 must outlive the change to its neighbour, and on AWS a change of who checks it.
	change("exact-node-port", harness.Clouds,
		func(m *modelRig) { m.addService("web", harness.OnPorts(80, 443), m.exactRules) },
		func(m *modelRig) { m.editWeb(m.newNodePort(), restricted) }),
	change("exact-protocol", onlyDigitalOcean, addExact, func(m *modelRig) { m.editWeb(toggleHTTP) }),
	change("exact-to-pods", onlyAWS,
		func(m *modelRig) {
			m.addService("web", restricted, m.exactRules, harness.AWSSet("target-group-attributes", quickDrain+",preserve_client_ip.enabled=true"))
		},
		func(m *modelRig) { m.editWeb(harness.AWSSet("nlb-target-type", "ip")) }),
	change("new-nodes", onlyAWS, addRestricted, func(m *modelRig) {
		m.joinNode("node-3")
		m.awaitRunning("the new node is initialized", func() error { return m.Initialized(m.Ctx) })
		m.toggleLabel("node-2", v1.LabelNodeExcludeBalancers)
		m.toggleLabel(modelAnchor, v1.LabelNodeExcludeBalancers)
	}),
	change("invalid", harness.Clouds, addExact, func(m *modelRig) {
		m.invalidate(m.services[0], m.numberKey(), harness.WithSourceRanges(), restricted)
		m.toggleLabel("node-2", v1.LabelNodeExcludeBalancers)
	}),
}

func serveElsewhere(m *modelRig) {
	m.startOldCluster()
	m.serveInOldCluster("web")
}

var ownerScenarios = []sweepScenario{
	{name: "adoption", clouds: harness.Clouds,
		prepare: func(m *modelRig) { m.awaitServing(m.account().address(m.foreign.adoptable)) },
		phases: []sweepPhase{{"adopt", func(m *modelRig) {
			m.addService("web", restricted, harness.Annotated(m.Words.IDAnnotation, m.foreign.adoptable))
		}}}},
	{name: "take-over", clouds: harness.Clouds, prepare: serveElsewhere, phases: []sweepPhase{{"take", func(m *modelRig) { m.takeOver(false) }}}},
	{name: "take-over-in-place", clouds: onlyAWS, prepare: serveElsewhere, phases: []sweepPhase{{"take", func(m *modelRig) { m.takeOver(true) }}}},
	{name: "predecessor", clouds: harness.Clouds,
		prepare: func(m *modelRig) {
			if m.inherited = m.inherit("web"); !m.onAWS() {
				m.inheritFirewall(m.inherited)
			}
		},
		phases: []sweepPhase{{"start", func(m *modelRig) {
			m.succeed(m.inherited)
			m.editWeb(restricted, toggleTrafficPolicy)
		}}}},
}
