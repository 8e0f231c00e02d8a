package model

import (
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
)

// addonDeck has the moves with TLS Secrets and, on AWS, endpoint services.
var addonDeck = []modelMove{
	addonCreate, addonDelete, addonEditRanges, addonInvalidate,
	addonRenew, addonRenew, addonBreakSecret, addonDeleteSecret, addonSwapSecrets, addonSwapSecrets, addonRemoveListener,
	addonOffer, addonWithdraw, addonConnect, addonDisconnect, addonTamperWithOffer,
	modelJoinNode, modelLabelNode, modelTamperWithLoadBalancer, modelTamperWithRule,
	addonLoseRecords, modelAnswerWithNothing, modelLag, modelRestart, modelFailCloud, modelFailCloud, modelFailKubernetes,
}

const addonCrowd = 3

// There are so few Secrets that Services often share one.
var addonSecrets = []string{"shop", "blog", "wiki"}

func addonOpen(m *modelRig, rest func(did ...string)) {
	m.issue("shop", authority.P256)
	m.issue("blog", authority.P256)
	if !m.onAWS() {
		m.addSecure("first", []string{"shop"})
		rest()
		return
	}
	m.addSecure("first", []string{"shop", "blog"}, openToConsumers, harness.OfferedTo(harness.Partner))
	rest()
	m.connect(m.services[0], harness.Partner)
}

func (m *modelRig) isNLB(s *modelService) bool { return m.onAWS() && !m.isClassic(s.Service) }

// someSecrets has the order that the number gives, and several only for an NLB.
func someSecrets(n int, several bool) []string {
	secrets := []string{modelChoose(n, addonSecrets...)}
	if others := slices.DeleteFunc(slices.Clone(addonSecrets), modelIs(secrets[0])); several && n/3%3 > 0 {
		secrets = append(secrets, modelChoose(n/3, others...))
	}
	return secrets
}

// someSecret is mostly one that a Service names.
func (m *modelRig) someSecret(n int) string {
	all := []string{modelChoose(n, addonSecrets...)}
	for _, s := range m.services {
		all = append(all, secretsOf(s.Service)...)
	}
	return modelChoose(n/3, all...)
}

func addonCreate(m *modelRig, step modelStep) string {
	if len(m.services) >= addonCrowd {
		return ""
	}
	classic := m.onAWS() && step.who%3 == 0
	secrets, edits := someSecrets(step.how, m.onAWS() && !classic), []harness.Edit{sharingRanges(step.who)}
	if classic {
		edits = append(edits, harness.AWSClassic)
	} else if m.onAWS() {
		edits = append(edits, openToConsumers, modelChoose(step.who, harness.NotOffered, harness.OfferedTo(harness.Outsider)))
	}
	m.addSecure(step.name, secrets, edits...)
	return fmt.Sprintf("create a Service with Secrets %v; Classic: %t, offered: %t", secrets, classic, isOffered(m.services[len(m.services)-1]))
}

// addonDelete lets the consumers leave just before the next rest.
func addonDelete(m *modelRig, step modelStep) string {
	return m.withService(step, func(*modelService) bool { return len(m.services) > 1 }, func(s *modelService) string {
		if len(m.consumersOf(s)) == 0 {
			m.deleteService(s)
			return "delete it"
		}
		m.startLeaving(s)
		m.beforeRest = append(m.beforeRest, func() {
			m.awaitRunning(s.Name+" waits for its consumers", func() error {
				return checkRefusal(m.Get(s.Service), harness.LoadBalancerReady, stillInUse, "vpce-")
			})
			m.deleteService(s)
		})
		return "delete it while it has consumers"
	})
}

func addonEditRanges(m *modelRig, step modelStep) string {
	return m.withService(step, (*modelService).served, func(s *modelService) string {
		m.editService(s, sharingRanges(step.how))
		return fmt.Sprint("give it the ranges ", s.Spec.LoadBalancerSourceRanges)
	})
}

func addonInvalidate(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return !s.invalid }, func(s *modelService) string {
		m.invalidate(s, m.numberKey(), harness.WithSourceRanges())
		return "give it a bad annotation, and no ranges"
	})
}

func addonRenew(m *modelRig, step modelStep) string {
	secret := m.someSecret(step.who)
	m.issue(secret, modelChoose(step.how, authority.RSA2048, authority.P256))
	return fmt.Sprintf("%s: issue it with an %s key", secret, m.secrets[secret].PublicKeyAlgorithm)
}

func addonBreakSecret(m *modelRig, step modelStep) string {
	secret := m.someSecret(step.who)
	issue := func(key authority.KeyType, end time.Time) authority.Issued {
		return authority.Issue(authority.Request{Names: []string{serverOf(secret)}, Key: key, NotAfter: end})
	}
	expired, unservable := issue(authority.P256, time.Now().Add(-time.Hour)), issue(authority.Ed25519, time.Time{})
	mismatched := issue(authority.P256, time.Time{})
	mismatched.Key = expired.Key
	broken := modelChoose(step.how, expired, unservable, mismatched)
	delete(m.secrets, secret)
	m.PutSecret(metav1.NamespaceDefault, secret, broken.Certificates(), broken.PrivateKey())
	return secret + ": give it " + modelChoose(step.how, "an expired certificate", "an Ed25519 key", "another's key")
}

func addonDeleteSecret(m *modelRig, step modelStep) string {
	secret := m.someSecret(step.who)
	m.deleteSecret(secret)
	return secret + ": delete the Secret"
}

// addonSwapSecrets sometimes names none, so that a later swap turns a plain port into a secure one.
func addonSwapSecrets(m *modelRig, step modelStep) string {
	return m.withService(step, (*modelService).served, func(s *modelService) string {
		secrets := someSecrets(step.how, m.isNLB(s))
		if step.how/9%5 == 4 {
			secrets = nil
		}
		m.nameSecrets(s, secrets...)
		return fmt.Sprint("name the Secrets ", secrets)
	})
}

func addonRemoveListener(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return m.isSettled(s) && !s.uncertified }, func(s *modelService) string {
		m.excuse(func(p modelPassage) bool { return p.owner == s.Name })
		return fmt.Sprint("remove its secure port in the console: ", m.Cloud.RemovePort(m.Ctx, s.loadBalancer, securePort))
	})
}

func addonOffer(m *modelRig, step modelStep) string {
	return m.withService(step, m.isNLB, func(s *modelService) string {
		principals := modelChoose(step.how, []string{harness.Partner}, []string{harness.Outsider}, []string{harness.Partner, harness.Outsider}, nil)
		m.editService(s, harness.OfferedTo(principals...), harness.Annotated(harness.AcceptanceKey, modelChoose(step.how/4, "true", "false")))
		return "offer it to " + offerOf(s.Service).String()
	})
}

func addonWithdraw(m *modelRig, step modelStep) string {
	return m.withService(step, isOffered, func(s *modelService) string {
		m.editService(s, harness.NotOffered)
		return "stop offering it"
	})
}

func addonConnect(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return len(offerOf(s.Service).principals) > 0 }, func(s *modelService) string {
		m.converge()
		m.connect(s, modelChoose(step.how, sets.List(offerOf(s.Service).principals)...))
		return "a consumer connects"
	})
}

func addonDisconnect(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return len(m.consumersOf(s)) > 0 }, func(s *modelService) string {
		m.disconnect(s)
		return "its consumers leave"
	})
}

func addonTamperWithOffer(m *modelRig, step modelStep) string {
	return m.withService(step, isOffered, func(s *modelService) string {
		m.converge()
		id := m.AWSEndpointServiceOn(s.loadBalancer).ServiceId
		if step.how%2 == 0 && len(m.consumersOf(s)) == 0 {
			m.AWSDeleteEndpointService(*id)
			return "delete its endpoint service in the console"
		}
		m.locked(func() {
			t := m.guard.traffic[s.key()]
			t.allowed = t.allowed.with(offer{sets.New("*"), true})
		})
		harness.AWSCall(m.World, m.AWSEC2().ModifyVpcEndpointServicePermissions, ec2.ModifyVpcEndpointServicePermissionsInput{ServiceId: id, AddAllowedPrincipals: []string{"*"}})
		harness.AWSCall(m.World, m.AWSEC2().ModifyVpcEndpointServiceConfiguration, ec2.ModifyVpcEndpointServiceConfigurationInput{ServiceId: id, AcceptanceRequired: new(false)})
		return "open its endpoint service to all in the console"
	})
}

func addonLoseRecords(m *modelRig, step modelStep) string {
	return m.loseRecords(step, modelChoose(step.who, []string{"certificate"}, []string{"certificate", "claim"}, []string{"certificate", "claim", "needs", "firewall"}))
}
