package classic

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// Listener is one with the names of its policies.
type Listener struct {
	spec.ClassicListener
	Policies []string
}

// ForAWS leaves out the policies, which take a call of their own.
func (l Listener) ForAWS() v1types.Listener {
	state := v1types.Listener{LoadBalancerPort: l.Port, Protocol: new(string(l.Protocol)), InstancePort: &l.InstancePort, InstanceProtocol: new(string(l.InstanceProtocol))}
	if l.Secure() {
		state.SSLCertificateId = &l.Certificate
	}
	return state
}

func protocolOf(text *string) elbtypes.ProtocolEnum {
	return elbtypes.ProtocolEnum(strings.ToUpper(sdk.ToString(text)))
}

func (l *LoadBalancer) listeners() (all []Listener) {
	for _, described := range l.State.ListenerDescriptions {
		state := ptr.Deref(described.Listener, v1types.Listener{})
		listener := Listener{Policies: described.PolicyNames, ClassicListener: spec.ClassicListener{
			Port: state.LoadBalancerPort, Protocol: protocolOf(state.Protocol),
			InstancePort: sdk.ToInt32(state.InstancePort), InstanceProtocol: protocolOf(state.InstanceProtocol),
		}}
		if listener.Secure() {
			listener.Certificate = sdk.ToString(state.SSLCertificateId)
		}
		all = append(all, listener)
	}
	return all
}

func (l *LoadBalancer) listenerOn(port int32) (_ Listener, exists bool) {
	for _, listener := range l.listeners() {
		if listener.Port == port {
			return listener, true
		}
	}
	return Listener{}, false
}

func (m *Member) wantsPort(port int32) bool {
	return slices.ContainsFunc(m.Classic.Listeners, func(l spec.ClassicListener) bool { return l.Port == port })
}

// planListeners returns the operations that end the use of an instance port, and one that instances must wait for.
// All listeners share the instances, so one that the Service lacks goes even from an adopted load balancer:
// it would lead to whatever the nodes have on its port.
func (p *planner) planListeners(a *access) (retiring []plan.ID, ready plan.ID) {
	for _, l := range p.listeners() {
		if !p.wantsPort(l.Port) {
			retiring = append(retiring, p.deleteListener(l.Port))
		}
	}
	p.plan.Aligned = p.plan.Add(plan.Op{}, retiring...)
	proxied := p.planProxyProtocol()
	before := slices.Concat(retiring, slices.Sorted(maps.Values(proxied)))
	policy := p.planSecurityPolicy()
	p.plan.Parts = slices.DeleteFunc(slices.Clone(p.plan.Parts), func(part model.Part) bool { return part.Kind == partPolicy })
	fromSecret := p.chooseCertificate()
	for _, wanted := range p.Classic.Listeners {
		var changed plan.ID
		var replaced bool
		if p.waitsForSecret(wanted) {
			changed, replaced = p.planListenerFor(fromSecret, a, wanted, policy, proxied[wanted.InstancePort])
		} else {
			changed, replaced = p.planListener(a, wanted, policy, proxied[wanted.InstancePort], 0)
		}
		if replaced {
			retiring = append(retiring, changed)
		}
		if !p.exists() && !p.waitsForSecret(wanted) {
			before = append(before, changed)
		}
	}
	if len(before) > 0 && (!p.exists() || p.Record.Phase == model.TakingOver) {
		ready = p.plan.Add(plan.Op{}, before...)
	}
	return retiring, ready
}

// planListener returns the listener's last operation. policy creates the security policy, and proxied
// turns on the instance port's PROXY headers. A client could send its own to a port that lacks them. uploaded makes the certificate.
func (p *planner) planListener(a *access, settings spec.ClassicListener, policy, proxied, uploaded plan.ID) (last plan.ID, replaced bool) {
	old, exists := p.listenerOn(settings.Port)
	wanted, recertified := Listener{settings, p.policiesFor(settings, p.beforeReplacement(settings.Port, old))}, old.ClassicListener
	recertified.Certificate = wanted.Certificate
	if !wanted.Secure() {
		policy = 0
	}
	change := plan.Op{Summary: fmt.Sprintf("forward port %d as %s", wanted.Port, settings), Title: fmt.Sprint("change the listener on port ", wanted.Port),
		Settings: []plan.Setting{{Name: "forwarding", From: old.String(), To: wanted.String()}}}
	if !exists || recertified != settings || !sets.New(old.Policies...).Equal(sets.New(wanted.Policies...)) {
		p.recordPolicies(wanted)
	}
	switch {
	case !exists:
		return p.plan.Add(plan.Op{Action: plan.Add, Summary: fmt.Sprintf("listen on port %d as %s", wanted.Port, settings), Request: CreateListener{p.resource(), wanted}}, policy, proxied, uploaded), false
	case recertified != settings:
		after := []plan.ID{policy, proxied, uploaded, p.tryCertificate(wanted, policy, uploaded)}
		// The old instance port may still serve, as on an adopted load balancer.
		if old.InstancePort != wanted.InstancePort {
			after = append(after, p.admitted(a, wanted.InstancePort))
		}
		if change.Request = (ReplaceListener{p.resource(), old, wanted}); p.servesOthersAlone() && old.InstancePort != wanted.InstancePort {
			change.Wait = plan.WaitFor("a node to be healthy; port %d stays on its present instances until then", wanted.Port)
		}
		return p.plan.Add(change, after...), true
	case old.Certificate != wanted.Certificate:
		change.Request = SetCertificate{p.resource(), wanted.Port, wanted.Certificate}
		last = p.plan.Add(change)
	}
	if from, to := balancer.SortedList(old.Policies), balancer.SortedList(wanted.Policies); from != to {
		last = p.plan.Add(plan.Op{Summary: fmt.Sprintf("give port %d the policies %s", wanted.Port, to), Title: change.Title,
			Settings: []plan.Setting{{Name: "policies", From: from, To: to}}, Request: SetListenerPolicies{p.resource(), wanted.Port, wanted.Policies}}, policy)
	}
	return last, false
}

// servesOthersAlone reports whether a previous owner's instances are healthy, and no node is yet.
func (p *planner) servesOthersAlone() bool {
	var others, ours bool
	for target, health := range p.Instances.Registered.Value {
		isNode := p.Nodes.Has(target.ID)
		others, ours = others || !isNode && health.MayServe(), ours || isNode && health == model.Healthy
	}
	return p.Record.Phase == model.TakingOver && (others && !ours || p.Instances.Registered.Err != nil)
}

// tryCertificate has AWS accept a new certificate on a port that no client uses. A listener is then never deleted for one that AWS refuses.
func (p *planner) tryCertificate(l Listener, after ...plan.ID) plan.ID {
	if !l.Secure() || slices.ContainsFunc(p.listeners(), func(other Listener) bool { return other.Certificate == l.Certificate }) {
		return 0
	}
	trial := p.spareListener()
	trial.Protocol, trial.Certificate = spec.SSL, l.Certificate
	tried := p.plan.Add(plan.Op{Summary: fmt.Sprintf("try the certificate for port %d on port %d", l.Port, trial.Port), Quiet: true,
		Request: CreateListener{p.resource(), Listener{ClassicListener: trial}}}, after...)
	p.plan.Add(plan.Op{Request: DeleteListener{Resource: p.resource(), Port: trial.Port}}, tried)
	return tried
}

// spareListener is on a port that no client uses. Listeners that share an instance port must agree on its protocol, so it has its own.
func (m *Member) spareListener() spec.ClassicListener {
	const highestPort = 65535
	spare := spec.ClassicListener{Port: highestPort, Protocol: spec.TCP, InstancePort: highestPort, InstanceProtocol: spec.TCP}
	for m.wantsPort(spare.Port) {
		spare.Port--
	}
	return spare
}

func (p *planner) deleteListener(port int32) plan.ID {
	return p.plan.Add(plan.Op{Action: plan.Remove, Summary: fmt.Sprint("stop listening on port ", port), Request: DeleteListener{Resource: p.resource(), Port: port}})
}
