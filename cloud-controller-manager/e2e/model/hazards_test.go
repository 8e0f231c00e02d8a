package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// The moves here take an input or a record away, or invite an opening. Some need the cloud as the specs have it, and rest first.

func modelAnswerWithNothing(m *modelRig, step modelStep) string {
	nth := 1 + step.who%5
	m.arm(m.Cloud.Tap(), func(call tap.Call) bool { return !call.Write }, nth, modelEmptied, nil)
	return fmt.Sprintf("cloud read %d from now: %s", nth, modelEmptied)
}

// modelLoseSlices lasts until the next check of the pods puts the slices right.
func modelLoseSlices(m *modelRig, step modelStep) string {
	if m.app == nil {
		return ""
	}
	endpointSlices := m.Kube.DiscoveryV1().EndpointSlices(m.app.Namespace)
	if step.how%2 == 0 {
		require.NoError(m.T, endpointSlices.DeleteCollection(m.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		return "delete the EndpointSlices"
	}
	all, err := endpointSlices.List(m.Ctx, metav1.ListOptions{})
	require.NoError(m.T, err)
	for _, slice := range all.Items {
		for i := range slice.Endpoints {
			slice.Endpoints[i].Conditions.Ready, slice.Endpoints[i].Conditions.Serving = new(false), new(false)
		}
		_, err := endpointSlices.Update(m.Ctx, &slice, metav1.UpdateOptions{})
		require.NoError(m.T, err)
	}
	return "mark all endpoints unready, as when their kubelets are lost"
}

func modelTaintNodes(m *modelRig, _ modelStep) string {
	if len(m.targetMachines(false)) > 1 {
		return "" // The others would rightly take over.
	}
	taint := v1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Effect: v1.TaintEffectNoSchedule}
	m.converge()
	m.EditNode(modelAnchor, func(node *v1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) })
	m.running.Load().Kill()
	m.passOverServices()
	m.EditNode(modelAnchor, func(node *v1.Node) { node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, modelIs(taint)) })
	return "taint the last node for a while"
}

// passOverServices returns when each Service has had a pass, whatever its outcome.
func (m *modelRig) passOverServices() {
	m.askForPasses()
	for _, s := range m.services {
		m.awaitRunning(s.Name+" has had a pass", func() error { return harness.Same(true, !s.served() || harness.HasAllConditions(m.Get(s.Service))) })
	}
}

func modelMisspell(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return s.served() && !s.invalid && !s.arriving }, func(s *modelService) string {
		key, _ := m.Restriction()
		m.invalidate(s, strings.TrimSuffix(key, "s"), harness.WithSourceRanges())
		return "replace its ranges with a misspelt annotation"
	})
}

// modelMistypeTLS and modelMistypeBinding keep their edit from the specs, so the guard wants everything as it was.
func modelMistypeTLS(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return s.served() && hasTLS(s.Service) }, func(s *modelService) string {
		m.converge()
		key := harness.AWSKey("ssl-ports")
		m.Update(s.Service, harness.Annotated(key, "htps"))
		m.passOverServices()
		m.Update(s.Service, harness.Unannotated(key))
		return "mistype its TLS ports for a while"
	})
}

func modelMistypeBinding(m *modelRig, step modelStep) string {
	if len(m.bindings) == 0 {
		return ""
	}
	m.converge()
	binding := modelChoose(step.who, m.bindings...)
	aim := func(port string) {
		require.NoError(m.T, m.resources.Patch(m.Ctx, binding.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"serviceRef":{"port":`+port+`}}}`))))
	}
	aim(`"htp"`)
	m.AwaitBinding(binding, "ServiceNotFound")
	aim(binding.Spec.ServiceRef.Port.String())
	return binding.Name + ": mistype its port for a while"
}

// modelAdoptSilently states no ranges at first. The guard holds the Service to those that the load balancer has.
func modelAdoptSilently(m *modelRig, step modelStep) string {
	if slices.ContainsFunc(m.services, func(s *modelService) bool { return s.loadBalancer == m.foreign.adoptable }) {
		return ""
	}
	if m.converge(); !m.onAWS() {
		require.NoError(m.T, m.DOAPI().EditLoadBalancer(m.Ctx, m.foreign.adoptable, func(r *godo.LoadBalancerRequest) {
			r.Firewall = &godo.LBFirewall{Allow: []string{"cidr:" + harness.SomeonesRange}}
		}))
	}
	silent := harness.NewService(step.name, harness.Annotated(m.Words.IDAnnotation, m.foreign.adoptable), m.drainQuickly)
	service := &modelService{Service: silent.DeepCopy(), loadBalancer: m.foreign.adoptable}
	restricted(service.Service)
	m.admit(service)
	silent = m.Submit(silent)
	m.awaitRunning(step.name+" has adopted", func() error { return checkConditions(m.Get(silent)) })
	service.Service = silent
	m.editService(service, restricted)
	return "adopt a restricted load balancer without stating ranges, and then state them"
}

// modelFillGroup asks for more ranges than a security group takes. Someone's is among those that fit.
func modelFillGroup(m *modelRig, step modelStep) string {
	able := func(s *modelService) bool {
		return m.onAWS() && m.isSettled(s) && s.served() && !s.withoutGroups && !s.invalid
	}
	return m.withService(step, able, func(s *modelService) string {
		m.converge()
		m.editService(s, restricted)
		m.converge()
		// Path MTU discovery has to make room.
		m.excuse(func(p modelPassage) bool { return p.owner == s.Name && p.kind == "icmp" })
		m.editService(s, harness.WithSourceRanges(append(harness.Ranges(70), harness.SomeonesRange)...))
		m.awaitRunning(s.Name+" has met the quota", func() error {
			condition := meta.FindStatusCondition(m.Get(s.Service).Status.Conditions, harness.FirewallSynced)
			return harness.Same(true, condition != nil && condition.Reason == "QuotaExceeded")
		})
		m.editService(s, harness.WithSourceRanges(harness.SomeonesRange, modelOtherRange))
		return "fill its security group, and then replace the ranges"
	})
}

func modelMistypeID(m *modelRig, step modelStep) string {
	if len(m.services) >= modelCrowd {
		return ""
	}
	m.addService(step.name, harness.Annotated(m.Words.IDAnnotation, m.UnknownID()))
	return "create a Service with an unknown ID"
}

// modelLoseRecords spares those of shared target groups, whose targets carry no mark to rebuild them from.
func modelLoseRecords(m *modelRig, step modelStep) string {
	return m.loseRecords(step, modelChoose(step.who, []string{"claim"}, []string{"needs"}, []string{"firewall"}, []string{"claim", "needs", "firewall"}))
}

func (m *modelRig) loseRecords(step modelStep, kinds []string) string {
	m.converge()
	m.running.Load().Kill()
	modelChoose(step.how, m.LoseRecords, m.DamageRecords)(kinds...)
	m.converge()
	return fmt.Sprint(modelChoose(step.how, "delete", "damage"), " the records of kind ", kinds)
}

func modelForceOut(m *modelRig, step modelStep) string {
	if len(m.services) >= modelCrowd {
		return ""
	}
	// Only a running controller sees a Service vanish.
	m.converge()
	if m.onAWS() && step.who%2 == 0 {
		m.addService(step.name, harness.AWSClassic)
	} else {
		m.addService(step.name)
	}
	service := m.services[len(m.services)-1]
	m.awaitCalls(step.how % 7)
	m.deleteService(service)
	_, err := m.Kube.CoreV1().Services(service.Namespace).Patch(m.Ctx, service.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	require.NoError(m.T, client.IgnoreNotFound(err))
	m.converge()
	return "force a Service out while its load balancer is being made"
}

// modelCreateLate is for DigitalOcean. On AWS a name is unique, so the second create finds the first.
func modelCreateLate(m *modelRig, step modelStep) string {
	if m.onAWS() || len(m.services) >= modelCrowd {
		return ""
	}
	m.converge()
	takeEffect := m.Inject(tap.Fault{Match: m.Words.Create, Times: 1, Late: true})
	m.addService(step.name, m.exactRules)
	m.converge()
	m.locked(func() { m.guard.lateCreate = true })
	takeEffect()
	m.awaitAgreement()
	m.locked(func() { m.guard.lateCreate = false })
	return "create a Service whose first create takes effect after its second"
}

func modelPauseLeader(m *modelRig, step modelStep) string {
	return m.withService(step, func(s *modelService) bool { return s.served() && m.isSettled(s) }, func(s *modelService) string {
		m.converge()
		m.running.Load().Kill()
		leader := m.PauseLeader(func() { m.Reconcile(s.Service) })
		m.editService(s, harness.TogglePort(8443))
		require.Empty(m.T, leader.Resume().Writes())
		return "edit it while the leader is paused beyond its Lease"
	})
}
