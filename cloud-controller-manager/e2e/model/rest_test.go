package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// converge waits until the controller, with no prompting, has made the cloud equal
// the specs. It then flushes out the passes under way, and ends all disturbances.
func (m *modelRig) converge() {
	m.T.Helper()
	m.finishChanges()
	for i, service := range m.passOverAll() {
		*m.services[i] = service
	}
	for _, lift := range m.lifts {
		lift()
	}
	m.tightenGuard()
	m.lifts = nil
}

func (m *modelRig) finishChanges() {
	m.T.Helper()
	for _, finish := range slices.Backward(m.beforeRest) {
		finish()
	}
	m.beforeRest = nil
	m.awaitAgreement()
}

// requireIdle shows that a further pass writes nothing.
func (m *modelRig) requireIdle() {
	m.T.Helper()
	// No pass removes an upload. Beside a Secret that is lacking, checkUploads may not have waited for that.
	collects := tap.Op("DeleteCertificate", "DELETE /v2/certificates/{id}")
	require.Empty(m.T, m.CallsDuring(func() { m.passOverAll() }).Writes().Where(func(call tap.Call) bool { return !collects(call) }), "a pass at rest wrote to the cloud")
}

func (m *modelRig) passOverAll() []modelService {
	m.T.Helper()
	m.askForPasses()
	return m.awaitAgreement()
}

// askForPasses takes the conditions off, which only a pass puts back.
func (m *modelRig) askForPasses() {
	m.T.Helper()
	var objects []client.Object
	for _, service := range m.services {
		if service.Spec.Type == v1.ServiceTypeLoadBalancer {
			objects = append(objects, service.DeepCopy())
		}
	}
	for _, binding := range m.bindings {
		objects = append(objects, binding.DeepCopy())
	}
	for _, rule := range m.rules {
		objects = append(objects, rule.DeepCopy())
	}
	for _, object := range objects {
		require.NoError(m.T, m.resources.Status().Patch(m.Ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":null}}`))))
		require.NoError(m.T, m.resources.Patch(m.Ctx, object, client.RawPatch(types.MergePatchType, poke())))
	}
}

// poke is a patch that changes nothing of importance.
func poke() []byte {
	return fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/poke":"%d"}}}`, harness.Serial.Add(1))
}

// awaitAgreement returns the Services as they then are.
func (m *modelRig) awaitAgreement() (settled []modelService) {
	m.T.Helper()
	m.AwaitSlowing("the cloud equals the specs", m.longestPause, func() (err error) {
		m.tend()
		if err := m.checkPods(); err != nil {
			return err
		}
		if settled, err = m.checkServices(); err != nil {
			return err
		}
		if err := m.checkResources(); err != nil {
			return err
		}
		// A deletion may still be under way, so these IDs are only on trial.
		known := m.services
		defer func() { m.services = known }()
		m.services = nil
		for i := range settled {
			m.services = append(m.services, &settled[i])
		}
		// This is cheap, and the last to come true.
		if err := m.checkUploads(); err != nil {
			return err
		}
		account := m.account()
		m.locked(func() { err = errors.Join(m.checkCertificates(account), m.checkOffers()) })
		return errors.Join(err, m.checkAccount(account), m.checkLeases())
	})
	m.tend()
	return settled
}

// checkServices returns the Services as they are now, with their load balancers.
func (m *modelRig) checkServices() (current []modelService, _ error) {
	list, err := m.Kube.CoreV1().Services(metav1.NamespaceDefault).List(m.Ctx, metav1.ListOptions{FieldSelector: "metadata.name!=kubernetes,metadata.name!=backend"})
	require.NoError(m.T, err)
	live := map[string]*v1.Service{}
	for _, service := range list.Items {
		waits := slices.ContainsFunc(m.services, func(s *modelService) bool { return s.Name == service.Name && s.leaving })
		if live[service.Name] = &service; service.DeletionTimestamp != nil && !waits {
			return nil, fmt.Errorf("%s is held by %v: %+v", service.Name, service.Finalizers, service.Status.Conditions)
		}
	}
	for _, known := range m.services {
		s := *known
		s.Service = live[s.Name]
		require.NotNil(m.T, s.Service, "%s is gone", known.Name)
		if err := m.checkService(&s); err != nil {
			return nil, fmt.Errorf("%s: %w: %+v", s.Name, err, s.Status)
		}
		current = append(current, s)
	}
	return current, nil
}

func (m *modelRig) checkService(s *modelService) error {
	id := s.Annotations[m.Words.IDAnnotation]
	switch {
	case s.keptOut:
		return m.checkKeptOut(s)
	case s.isCopy && (!meta.IsStatusConditionFalse(s.Status.Conditions, harness.LoadBalancerReady) || harness.AddressOf(s.Service) != ""):
		return errors.New("the copy is not refused")
	case s.isCopy:
	case !s.served() && (len(s.Finalizers) > 0 || harness.AddressOf(s.Service) != ""):
		return fmt.Errorf("it is no load balancer, but has an address or finalizers %v", s.Finalizers)
	case !s.served():
	case m.checkReadiness(s) != nil:
		return m.checkReadiness(s)
	case len(s.Finalizers) == 0:
		return errors.New("it has no finalizer")
	case s.former != nil:
		return m.checkOverlap(s)
	case id == "" || s.loadBalancer != "" && id != s.loadBalancer:
		return fmt.Errorf("its load balancer was %q and is %q", s.loadBalancer, id)
	default:
		s.loadBalancer, s.anchored, s.rested = id, true, true
	}
	return nil
}

// checkConditions wants a Service ready, with nothing left to drain.
func checkConditions(s *v1.Service) error {
	for _, kind := range harness.AllConditions {
		if c := meta.FindStatusCondition(s.Status.Conditions, kind); c == nil || c.Status != metav1.ConditionTrue || c.Reason == "Draining" {
			return fmt.Errorf("%s is %+v", kind, c)
		}
	}
	return nil
}

func (m *modelRig) checkResources() error {
	var bindings v1alpha1.TargetGroupBindingList
	var rules v1alpha1.FirewallRuleList
	require.NoError(m.T, errors.Join(m.resources.List(m.Ctx, &bindings), m.resources.List(m.Ctx, &rules)))
	var errs []error
	check := func(object client.Object, conditions []metav1.Condition, wantReady bool) {
		ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
		if object.GetDeletionTimestamp() != nil {
			errs = append(errs, fmt.Errorf("%s is held by %v: %+v", object.GetName(), object.GetFinalizers(), conditions))
		} else if ready == nil || ready.ObservedGeneration != object.GetGeneration() || (ready.Status == metav1.ConditionTrue) != wantReady {
			errs = append(errs, fmt.Errorf("%s, at generation %d, has %+v", object.GetName(), object.GetGeneration(), conditions))
		}
	}
	for _, binding := range bindings.Items {
		check(&binding, binding.Status.Conditions, true)
	}
	for _, rule := range rules.Items {
		check(&rule, rule.Status.Conditions, len(m.ruleMachines(&rule)) > 0)
	}
	return errors.Join(errs...)
}

// checkAccount compares both ways: all that is needed is there, and all that is there is needed.
func (m *modelRig) checkAccount(account *modelAccount) error {
	var errs []error
	own := slices.DeleteFunc(account.ids(), func(id string) bool { return slices.Contains(m.foreign.ids, id) })
	for _, service := range m.lodgers() {
		own = slices.DeleteFunc(own, modelIs(service.loadBalancer))
		name := service.Annotations[m.Words.NameAnnotation]
		if !slices.ContainsFunc(account.loadBalancers, func(lb sandbox.LoadBalancer) bool {
			return lb.ID == service.loadBalancer && lb.Address == harness.AddressOf(service.Service) && (name == "" || lb.Name == name)
		}) {
			errs = append(errs, fmt.Errorf("%s has %s at %q, but there are %+v", service.Name, service.loadBalancer, harness.AddressOf(service.Service), account.loadBalancers))
		}
	}
	if len(own) != m.ownGroups() {
		errs = append(errs, fmt.Errorf("want %d groups beside the Services' load balancers, got %v", m.ownGroups(), own))
	}

	passages := m.passages()
	for _, passage := range passages {
		if !account.opens(passage) {
			errs = append(errs, fmt.Errorf("closed: %s", passage))
		}
	}
	passages = append(passages, m.readyPassages()...)
	for _, grant := range account.grants {
		// A load balancer keeps its rules when it is released.
		theirs := slices.Contains(m.foreign.ids, grant.in) && grant.kind != modelForward && grant.revoke == nil ||
			m.isAdoptable(grant.in) || slices.Contains(m.foreign.adoptableParts, grant.in)
		if isNodePortRange := grant.first == 30000 && grant.last == 32767; grant.first != grant.last && grant.kind != "icmp" && !isNodePortRange {
			errs = append(errs, fmt.Errorf("%s is wider than it needs to be", grant))
		}
		inUse := slices.ContainsFunc(passages, func(p modelPassage) bool { return p.at == grant.in })
		if (inUse || !theirs) && !slices.ContainsFunc(passages, grant.serves) {
			errs = append(errs, fmt.Errorf("nobody needs %s", grant))
		}
	}
	return errors.Join(errs...)
}

// checkLeases wants a claim for each load balancer in use, and no record of anything that nobody uses.
func (m *modelRig) checkLeases() error {
	var claims []string
	standIns := 0
	for _, service := range m.lodgers() {
		if claim := service.Namespace + "/" + service.owner(); !slices.Contains(claims, claim) {
			if claims = append(claims, claim); service.owner() != service.Name {
				standIns++
			}
		}
	}
	// DigitalOcean's public-access firewall always has our outbound rules.
	most := map[string]int{"claim": len(claims), "roster": standIns, "firewall": 1}
	if m.onAWS() && len(claims)+len(m.bindings) == 0 {
		most["firewall"] = 0
	}
	// A Service that is refused records that it needs nothing.
	most["creation"], most["needs"] = len(claims), len(m.services)+standIns+len(m.bindings)+len(m.rules)
	if len(claims) > 0 {
		// What goes at the end of an overlap keeps an empty record until the next check for drift.
		most["needs"] += m.standInsLeft
	}
	opened := map[string]bool{}
	for _, rule := range m.rules {
		for _, machine := range m.ruleMachines(rule) {
			opened[machine] = true
		}
	}
	most["firewall"] += len(opened)
	for _, binding := range m.bindings {
		if binding.Spec.MultiClusterTargetGroup {
			most["targets"]++
		}
	}

	// The record of a create that got no answer stays for ten minutes.
	most["unanswered"] = len(m.Cloud.Tap().Calls().Where(m.Words.Create)) + m.restarts
	holders := map[string][]string{}
	for _, lease := range m.Records() {
		kind := lease.Labels["fairlead.dev/record"]
		holders[kind] = append(holders[kind], ptr.Deref(lease.Spec.HolderIdentity, lease.Name))
	}
	delete(holders, "released")    // One outlasts its load balancer until the next count of orphans.
	delete(holders, "certificate") // checkUploads judges these.
	for kind, held := range holders {
		if len(held) > most[kind] {
			return fmt.Errorf("want at most %d %s Leases, got those of %v", most[kind], kind, held)
		}
	}
	return harness.Same(slices.Sorted(slices.Values(claims)), slices.Sorted(slices.Values(holders["claim"])))
}
