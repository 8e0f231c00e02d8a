package classic

import (
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// Policy has one attribute. The names are cloud-provider-aws's, so that either controller finds the other's.
type Policy struct{ Name, Type, Attribute, Value string }

var proxyPolicy = Policy{"k8s-proxyprotocol-enabled", "ProxyProtocolPolicyType", "ProxyProtocol", "true"}

func securityPolicy(reference string) Policy {
	return Policy{"k8s-SSLNegotiationPolicy-" + reference, "SSLNegotiationPolicyType", "Reference-Security-Policy", reference}
}

func (l *LoadBalancer) policies() v1types.Policies {
	return ptr.Deref(l.State.Policies, v1types.Policies{})
}

// ensurePolicy returns zero for one that exists.
func (p *planner) ensurePolicy(policy Policy) plan.ID {
	if slices.Contains(p.policies().OtherPolicies, policy.Name) {
		return 0
	}
	return p.plan.Add(plan.Op{Action: plan.Add, Summary: "create policy " + policy.Name, Request: CreatePolicy{p.resource(), policy}})
}

func (p *planner) planSecurityPolicy() plan.ID {
	if p.Spec.TLS.Policy == "" || !slices.ContainsFunc(p.Classic.Listeners, spec.ClassicListener.Secure) {
		return 0
	}
	return p.ensurePolicy(securityPolicy(p.Spec.TLS.Policy))
}

// policiesFor keeps those of a port's policies that still suit it, and that the Service does not replace.
func (l *LoadBalancer) policiesFor(wanted spec.ClassicListener, old Listener) (names []string) {
	replaces := wanted.Secure() && l.Spec.TLS.Policy != ""
	for _, name := range old.Policies {
		if forTLS := slices.Contains(l.policies().OtherPolicies, name); forTLS && wanted.Secure() && !replaces ||
			!forTLS && (wanted.Protocol == spec.HTTP || wanted.Protocol == spec.HTTPS) || !replaces && old.Protocol == wanted.Protocol {
			names = append(names, name)
		}
	}
	if replaces {
		names = append(names, securityPolicy(l.Spec.TLS.Policy).Name)
	}
	return names
}

// recordPolicies keeps a listener's policies on record until it has them. They would be lost with it if its replacement were cut short.
func (p *planner) recordPolicies(l Listener) {
	for _, name := range l.Policies {
		p.plan.Parts.Put(model.Part{Kind: partPolicy, Name: fmt.Sprint(l.Port, "/", name), ID: name, Port: l.Port})
	}
}

// beforeReplacement returns the listener with the policies on record for its port, if any of those exist.
func (p *planner) beforeReplacement(port int32, l Listener) Listener {
	known := p.policies()
	var recorded []string
	for _, part := range p.Record.Parts.OfKind(partPolicy) {
		exists := slices.Contains(known.OtherPolicies, part.ID) ||
			slices.ContainsFunc(known.LBCookieStickinessPolicies, func(s v1types.LBCookieStickinessPolicy) bool { return sdk.ToString(s.PolicyName) == part.ID }) ||
			slices.ContainsFunc(known.AppCookieStickinessPolicies, func(s v1types.AppCookieStickinessPolicy) bool { return sdk.ToString(s.PolicyName) == part.ID })
		if part.Port == port && exists {
			recorded = append(recorded, part.ID)
		}
	}
	if len(recorded) > 0 {
		l.Policies = recorded
	}
	return l
}

// planProxyProtocol returns the operations that turn the header on, by instance port.
// An instance port keeps its policies after its listener has gone, so those are cleared too.
func (p *planner) planProxyProtocol() map[int32]plan.ID {
	ops := map[int32]plan.ID{}
	policies, wanted := map[int32][]string{}, sets.New[int32]()
	for _, backend := range p.State.BackendServerDescriptions {
		policies[sdk.ToInt32(backend.InstancePort)] = backend.PolicyNames
	}
	var created plan.ID
	if p.Classic.Proxy {
		created = p.ensurePolicy(proxyPolicy)
		for _, l := range p.Classic.Listeners {
			wanted.Insert(l.InstancePort)
		}
	}
	for _, port := range sets.List(wanted.Union(sets.KeySet(policies))) {
		others := slices.DeleteFunc(slices.Clone(policies[port]), func(name string) bool { return name == proxyPolicy.Name })
		switch has := len(others) < len(policies[port]); {
		case wanted.Has(port) && !has:
			ops[port] = p.plan.Add(plan.Op{Action: plan.Add, Summary: fmt.Sprint("send PROXY headers to port ", port),
				Request: SetBackendPolicies{p.resource(), port, append(others, proxyPolicy.Name)}}, created)
		case has && !wanted.Has(port) && !p.servesOthersAlone():
			p.plan.Add(plan.Op{Action: plan.Remove, Summary: fmt.Sprint("stop sending PROXY headers to port ", port), Request: SetBackendPolicies{p.resource(), port, others}})
		}
	}
	return ops
}
