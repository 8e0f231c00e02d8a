package loadbalancer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// NeedsCertificates saves the listing unless the plan has to choose one.
func (o *Observation) NeedsCertificates() bool {
	lb := o.blank()
	if o.LB != nil {
		lb = o.LB.State
	}
	return o.Goal == plan.Serve && !o.Frozen && typeOf(lb) != RegionalNetwork &&
		slices.ContainsFunc(o.Members, func(m *Member) bool { return o.choosesCertificate(m, lb) })
}

func (o *Observation) choosesCertificate(m *Member, lb *godo.LoadBalancer) bool {
	wanted := m.spec.proxied
	return wanted.endsTLS() && !wanted.namesSecret() && (wanted.certificateID == "" || wanted.certificateID != o.certificateOf(m, lb))
}

// certificateOf returns the one that a member has in use. Rules bear no names, so on a shared load balancer the ports tell.
func (o *Observation) certificateOf(m *Member, lb *godo.LoadBalancer) string {
	for _, rule := range lb.ForwardingRules {
		its := func(port v1.ServicePort) bool {
			return int(port.Port) == rule.EntryPort || int(port.NodePort) == rule.TargetPort
		}
		if rule.CertificateID != "" && (!o.standsIn() || slices.ContainsFunc(m.Service.Spec.Ports, its)) {
			return rule.CertificateID
		}
	}
	return ""
}

// forwardingRules returns all members' rules for a load balancer of lb's type. One write sets them all,
// so there are none if any member's cannot be worked out.
func (o *Observation) forwardingRules(p *plan.Plan, lb *godo.LoadBalancer) (all []godo.ForwardingRule, _ error) {
	if len(o.Members) == 0 {
		return nil, errors.New("a load balancer needs a forwarding rule, and no Service asks for one")
	}
	if err := o.CloudCertificates.Err; err != nil {
		return nil, fmt.Errorf("find the certificate: %w", err)
	}
	for _, m := range o.Members {
		rules, notices, err := o.rulesOf(p, m, lb)
		if err == nil {
			err = m.endsTLSUnasked(lb, rules)
		}
		if m.tell(p, notices); err != nil {
			return nil, o.blame(m, err)
		}
		all = append(all, rules...)
	}
	return all, nil
}

func (o *Observation) rulesOf(p *plan.Plan, m *Member, lb *godo.LoadBalancer) ([]godo.ForwardingRule, []model.Notice, error) {
	switch wanted := m.spec.proxied; {
	case typeOf(lb) == RegionalNetwork && wanted.namesSecret():
		return nil, nil, model.Refuse(model.InvalidConfiguration, "%s: %s", certificates.KeySecrets.Name(), needsRegional)
	case typeOf(lb) == RegionalNetwork:
		return m.spec.passthroughRules, nil, nil
	case wanted.invalid != nil:
		return nil, nil, model.Refuse(model.InvalidConfiguration, "%w", wanted.invalid)
	case wanted.namesSecret():
		return wanted.withCertificate(cmp.Or(o.chooseUpload(p, m).ID, noCertificate)), nil, nil
	case !o.choosesCertificate(m, lb):
		return wanted.withCertificate(wanted.certificateID), nil, nil
	default:
		id, notices, err := chooseCertificate(wanted, o.certificateOf(m, lb), o.CloudCertificates.Value)
		return wanted.withCertificate(id), notices, err
	}
}

// blame names the member, and makes its error a refusal, so that a group can go on without its change.
func (o *Observation) blame(m *Member, err error) error {
	if !o.standsIn() {
		return err
	}
	what := "forward the ports of Service " + m.Service.Namespace + "/" + m.Service.Name
	if model.NeedsEdit(err) {
		return fmt.Errorf("%s: %w", what, err)
	}
	// A missing certificate may turn up without an edit.
	return &calls.Error{Op: what, Kind: calls.Rejected, Message: err.Error()}
}

// tell adds notices that are for this member alone.
func (r *Member) tell(p *plan.Plan, notices []model.Notice) {
	defer p.For(r.Service)()
	for _, notice := range notices {
		p.Warn(notice.Reason, "%s", notice.Message)
	}
}

// openByMistake refuses a Service whose only restriction is one that DigitalOcean does not read.
func (r *Member) openByMistake() error {
	ranges := r.Service.Annotations[v1.AnnotationLoadBalancerSourceRangesKey]
	if strings.TrimSpace(ranges) == "" || strings.Contains(ranges, model.AnyIPv4.ID) || len(r.spec.allow) > 0 {
		return nil
	}
	return model.Refuse(model.InvalidConfiguration, "%s has no effect on DigitalOcean, so the load balancer would be open to all; use %s",
		v1.AnnotationLoadBalancerSourceRangesKey, model.SourceRangesField)
}

// Forwards reports whether the load balancer uses the ports that the request does, and no others. The
// health check's counts too: it may be that of a member which is leaving, and closes once that has gone.
func Forwards(lb *godo.LoadBalancer, wanted *godo.LoadBalancerRequest) bool {
	return describeRules(lb.ForwardingRules) == describeRules(wanted.ForwardingRules) && lb.HealthCheck != nil && lb.HealthCheck.Port == wanted.HealthCheck.Port
}
