package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// listenerSettings are comparable. The TLS ones are empty for other protocols.
type listenerSettings struct {
	protocol                  elbtypes.ProtocolEnum
	certificate, policy, alpn string
}

func settingsOf(listener *elbtypes.Listener) listenerSettings {
	s := listenerSettings{protocol: listener.Protocol}
	if s.protocol == tls {
		s.policy, s.alpn = sdk.ToString(listener.SslPolicy), noALPN
		if len(listener.Certificates) > 0 {
			s.certificate = sdk.ToString(listener.Certificates[0].CertificateArn)
		}
		if len(listener.AlpnPolicy) > 0 {
			s.alpn = listener.AlpnPolicy[0]
		}
	}
	return s
}

func (s listenerSettings) String() string {
	if s.protocol != tls {
		return string(s.protocol)
	}
	return fmt.Sprintf("TLS (certificate %s, policy %s, ALPN %s)", s.certificate, s.policy, s.alpn)
}

func (s listenerSettings) input(group *targetGroup) *elb.ModifyListenerInput {
	input := &elb.ModifyListenerInput{
		Protocol:       s.protocol,
		DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: group.TargetGroupArn}},
	}
	if s.protocol == tls {
		input.Certificates = []elbtypes.Certificate{{CertificateArn: &s.certificate}}
		input.SslPolicy, input.AlpnPolicy = &s.policy, []string{s.alpn}
	}
	return input
}

// planListener changes an existing listener in place, so its port is never closed.
func (p *planner) planListener(ctx context.Context, r *route, existing *elbtypes.Listener) {
	var actual listenerSettings
	listener := &elbtypes.Listener{Port: &r.port.port.Port}
	if existing != nil {
		listener, actual = existing, settingsOf(existing)
	}
	wanted := listenerSettings{protocol: r.port.listener}
	if t := p.spec.tls; wanted.protocol == tls {
		wanted.certificate, wanted.policy, wanted.alpn = t.certificates[0], cmp.Or(t.policy, actual.policy, defaultSSLPolicy), cmp.Or(t.alpn, actual.alpn, noALPN)
	}

	chain := r.group.label()
	switch {
	case existing == nil:
		p.finish(p.createListener(listener, wanted, r.group))
	case wanted != actual || !slices.Equal(groupsBehind(*existing), []string{r.group.arn()}):
		p.finish(converge.Change{Summary: fmt.Sprintf("forward port %d as %s to %s", *listener.Port, wanted, r.group.label()), Chain: chain,
			Detail: listenerDetail(existing, wanted, r.group), NeedsRules: r.successor,
			Apply: func(ctx context.Context) error {
				input := wanted.input(r.group)
				input.ListenerArn = listener.ListenerArn
				return p.onceVisible(ctx, func() error { return write(ctx, p.client, p.elb.ModifyListener, input) }, r.group.arn())
			}})
	}
	// CPA knows one certificate, so its users have added further ones by hand.
	if wanted.protocol == tls && (p.tags.mark().by != cpa || len(p.spec.tls.certificates) > 1) {
		p.planCertificates(ctx, listener, actual.protocol == tls, chain)
	}
	p.planListenerAttributes(ctx, listener, r.port.listenerAttributes, chain)
}

func (p *planner) createListener(listener *elbtypes.Listener, wanted listenerSettings, group *targetGroup) converge.Change {
	return converge.Change{Summary: fmt.Sprintf("listen on port %d as %s for %s", *listener.Port, wanted, group.label()), Chain: group.label(),
		Apply: func(ctx context.Context) error {
			s := wanted.input(group)
			input := &elb.CreateListenerInput{
				LoadBalancerArn: &p.arn, Port: listener.Port, Tags: p.creationTags().forELB(),
				Protocol: s.Protocol, DefaultActions: s.DefaultActions, Certificates: s.Certificates, SslPolicy: s.SslPolicy, AlpnPolicy: s.AlpnPolicy,
			}
			return p.onceVisible(ctx, func() error {
				out, err := call(ctx, p.client, p.elb.CreateListener, input)
				if err != nil {
					return err
				}
				if len(out.Listeners) == 0 {
					return calls.NoReply("CreateListener", errors.New("the reply is empty"))
				}
				listener.ListenerArn = out.Listeners[0].ListenerArn
				p.memory.noteCreated(*listener.ListenerArn)
				return nil
			}, p.arn, group.arn())
		}}
}

func (a *account) deleteListener(listener elbtypes.Listener, chain string) converge.Change {
	return converge.Change{Summary: fmt.Sprint("stop listening on port ", sdk.ToInt32(listener.Port)), Chain: chain, Apply: func(ctx context.Context) error {
		return calls.Ignore(write(ctx, a.client, a.elb.DeleteListener, &elb.DeleteListenerInput{ListenerArn: listener.ListenerArn}), calls.NotFound)
	}}
}

// planCertificates keeps the certificates that are offered besides the default.
func (p *planner) planCertificates(ctx context.Context, listener *elbtypes.Listener, mayHaveSome bool, chain string) {
	var actual []string
	if mayHaveSome {
		all, err := listAll(func(token *string) ([]elbtypes.Certificate, *string, error) {
			out, err := call(ctx, p.client, p.elb.DescribeListenerCertificates, &elb.DescribeListenerCertificatesInput{ListenerArn: listener.ListenerArn, Marker: token})
			if err != nil {
				return nil, nil, err
			}
			return out.Certificates, out.NextMarker, nil
		})
		if p.failed(err) {
			return
		}
		for _, certificate := range all.Items {
			if !sdk.ToBool(certificate.IsDefault) {
				actual = append(actual, sdk.ToString(certificate.CertificateArn))
			}
		}
	}
	wanted := p.spec.tls.certificates
	for i, arn := range wanted {
		if slices.Contains(wanted[:i], arn) || i == 0 || slices.Contains(actual, arn) {
			continue
		}
		p.finish(converge.Change{Summary: fmt.Sprintf("offer certificate %s on port %d", arn, *listener.Port), Chain: chain, Apply: func(ctx context.Context) error {
			input := &elb.AddListenerCertificatesInput{ListenerArn: listener.ListenerArn, Certificates: []elbtypes.Certificate{{CertificateArn: &arn}}}
			return p.onceVisible(ctx, func() error { return write(ctx, p.client, p.elb.AddListenerCertificates, input) }, *listener.ListenerArn)
		}})
	}
	for _, arn := range slices.DeleteFunc(actual, func(arn string) bool { return slices.Contains(wanted, arn) }) {
		p.finish(converge.Change{Summary: fmt.Sprintf("withdraw certificate %s from port %d", arn, *listener.Port), Chain: chain, Apply: func(ctx context.Context) error {
			return write(ctx, p.client, p.elb.RemoveListenerCertificates,
				&elb.RemoveListenerCertificatesInput{ListenerArn: listener.ListenerArn, Certificates: []elbtypes.Certificate{{CertificateArn: &arn}}})
		}})
	}
}

func (p *planner) planListenerAttributes(ctx context.Context, listener *elbtypes.Listener, wanted attributes, chain string) {
	actual := attributes{}
	if len(wanted) > 0 && listener.ListenerArn != nil {
		out, err := call(ctx, p.client, p.elb.DescribeListenerAttributes, &elb.DescribeListenerAttributesInput{ListenerArn: listener.ListenerArn})
		if p.failed(err) {
			return
		}
		for _, attribute := range out.Attributes {
			actual[sdk.ToString(attribute.Key)] = sdk.ToString(attribute.Value)
		}
	}
	p.finish(p.attributeChange(fmt.Sprint("port ", *listener.Port), chain, actual, wanted, func(ctx context.Context, changed attributes) error {
		input := &elb.ModifyListenerAttributesInput{ListenerArn: listener.ListenerArn}
		for _, key := range slices.Sorted(maps.Keys(changed)) {
			input.Attributes = append(input.Attributes, elbtypes.ListenerAttribute{Key: &key, Value: new(changed[key])})
		}
		return p.onceVisible(ctx, func() error { return write(ctx, p.client, p.elb.ModifyListenerAttributes, input) }, *listener.ListenerArn)
	})...)
}
