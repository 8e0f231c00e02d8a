package model

import (
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
)

// addSecure creates a Service with a plain port and a secure one.
func (m *modelRig) addSecure(name string, secrets []string, edits ...harness.Edit) {
	m.addService(name, append(edits, harness.OnPorts(80, securePort), m.exactKind, m.withSecrets(secrets...))...)
}

var deletesWeb = sweepPhase{"delete", func(m *modelRig) { m.deleteService(m.services[0]) }}

// secretScenario is the life of a Service whose Secret comes late and goes early.
func secretScenario(name string, clouds []string, kind harness.Edit, renewedTo authority.KeyType, beforeRenewal ...sweepPhase) sweepScenario {
	phases := append([]sweepPhase{
		{"create", func(m *modelRig) { m.addSecure("web", []string{"shop"}, kind) }},
		{"issue", func(m *modelRig) { m.issue("shop", authority.RSA2048) }},
	}, beforeRenewal...)
	return sweepScenario{name: name, clouds: clouds, focus: "ertificate", prepare: func(*modelRig) {}, phases: append(phases,
		sweepPhase{"renew", func(m *modelRig) {
			for _, secret := range secretsOf(m.services[0].Service) {
				m.issue(secret, renewedTo)
			}
		}},
		sweepPhase{"lose", func(m *modelRig) { m.deleteSecret("shop") }},
		deletesWeb)}
}

var addonScenarios = []sweepScenario{
	secretScenario("secret", onlyDigitalOcean, restricted, authority.P256),
	secretScenario("secret", onlyAWS, restricted, authority.P256, sweepPhase{"second", func(m *modelRig) {
		m.issue("blog", authority.P384)
		m.nameSecrets(m.services[0], "shop", "blog")
	}}),
	secretScenario("classic-secret", onlyAWS, harness.AWSClassic, authority.RSA2048),
	{name: "endpoint-service", clouds: onlyAWS, focus: "VpcEndpoint",
		prepare: func(m *modelRig) { m.addService("web", restricted, openToConsumers); m.converge() },
		phases: []sweepPhase{
			{"offer", func(m *modelRig) { m.editWeb(harness.OfferedTo(harness.Partner)) }},
			// The consumer's own principal goes, which must leave its connection.
			{"narrow", func(m *modelRig) {
				m.connect(m.services[0], harness.Partner)
				m.editWeb(harness.OfferedTo(harness.Outsider))
			}},
			{"withdraw", func(m *modelRig) { m.editWeb(harness.NotOffered) }},
			{"wait", func(m *modelRig) { m.startLeaving(m.services[0]) }},
			deletesWeb,
		}},
}
