package localaws

import (
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

const defaultSSLPolicy = "ELBSecurityPolicy-2016-08"

var (
	// sslPolicy knows the shape of the policies' names, not each of them.
	sslPolicy    = regexp.MustCompile(`^ELBSecurityPolicy-(2015-05|2016-08|(TLS|TLS13|FS)(-\w+)*-20\d\d-\d\d)$`)
	alpnPolicies = []string{"HTTP1Only", "HTTP2Only", "HTTP2Optional", "HTTP2Preferred", "None"}
)

type tlsSettings struct {
	certificate string
	policy      string
	alpn        string
}

func (s *session) changedTLS(tls tlsSettings, protocol elbtypes.ProtocolEnum, in *elb.ModifyListenerInput) (tlsSettings, error) {
	if !isSecure(protocol) {
		if len(in.Certificates) > 0 || in.SslPolicy != nil || len(in.AlpnPolicy) > 0 {
			return tls, invalid("A %s listener cannot have a certificate, a security policy or an ALPN policy", protocol)
		}
		return tlsSettings{}, nil
	}
	var err error
	if len(in.Certificates) > 0 || tls.certificate == "" {
		if tls.certificate, err = s.knownCertificate(in.Certificates); err != nil {
			return tls, err
		}
	}
	tls.policy = valueOr(in.SslPolicy, tls.policy)
	if len(in.AlpnPolicy) > 0 {
		tls.alpn = in.AlpnPolicy[0]
	}
	switch {
	case tls.policy == "":
		return tls, invalid("A security policy must be specified when a listener changes to %s", protocol)
	case !sslPolicy.MatchString(tls.policy):
		return tls, refuse("SSLPolicyNotFound", "The security policy '%s' was not found", tls.policy)
	case len(in.AlpnPolicy) > 1:
		return tls, invalid("Only one ALPN policy can be specified")
	case len(in.AlpnPolicy) == 1 && !slices.Contains(alpnPolicies, tls.alpn):
		return tls, refuse("ALPNPolicyNotFound", "The ALPN policy '%s' was not found", tls.alpn)
	}
	return tls, nil
}

func soleCertificate(certificates []elbtypes.Certificate) (string, error) {
	if len(certificates) != 1 || certificates[0].IsDefault != nil {
		return "", invalid("Exactly one certificate must be specified, without IsDefault")
	}
	return aws.ToString(certificates[0].CertificateArn), nil
}

func (s *session) knownCertificate(certificates []elbtypes.Certificate) (string, error) {
	arn, err := soleCertificate(certificates)
	if _, known := s.certificates.visible(s, arn); err == nil && !known {
		err = refuse("CertificateNotFound", "The certificate '%s' was not found", arn)
	}
	return arn, err
}

func (s *session) addListenerCertificates(in *elb.AddListenerCertificatesInput) (*elb.AddListenerCertificatesOutput, error) {
	l, err := s.findListener(aws.ToString(in.ListenerArn))
	if err != nil {
		return nil, err
	}
	if !isSecure(l.protocol) {
		return nil, invalid("A %s listener cannot have certificates", l.protocol)
	}
	arn, err := s.knownCertificate(in.Certificates)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(l.extraCertificates, arn) {
		count := 0
		for _, sibling := range l.lb.listeners {
			count += len(sibling.extraCertificates)
		}
		if limit := s.quotas().CertificatesPerLoadBalancer; count >= limit {
			return nil, refuse("TooManyCertificates", "The quota of %d certificates for a load balancer has been reached", limit)
		}
		l.extraCertificates = append(l.extraCertificates, arn)
	}
	return &elb.AddListenerCertificatesOutput{Certificates: []elbtypes.Certificate{extraCertificate(arn)}}, nil
}

func (s *session) removeListenerCertificates(in *elb.RemoveListenerCertificatesInput) (*elb.RemoveListenerCertificatesOutput, error) {
	l, err := s.findListener(aws.ToString(in.ListenerArn))
	if err != nil {
		return nil, err
	}
	arn, err := soleCertificate(in.Certificates)
	if err != nil {
		return nil, err
	}
	if arn == l.tls.certificate && !slices.Contains(l.extraCertificates, arn) {
		return nil, refuse("OperationNotPermitted", "The default certificate cannot be removed")
	}
	l.extraCertificates = lists.Without(l.extraCertificates, arn)
	return &elb.RemoveListenerCertificatesOutput{}, nil
}

func (s *session) describeListenerCertificates(in *elb.DescribeListenerCertificatesInput) (*elb.DescribeListenerCertificatesOutput, error) {
	l, err := s.findListener(aws.ToString(in.ListenerArn))
	if err != nil {
		return nil, err
	}
	all := lists.Map(l.extraCertificates, extraCertificate)
	if isSecure(l.protocol) {
		all = slices.Insert(all, 0, elbtypes.Certificate{CertificateArn: new(l.tls.certificate), IsDefault: new(true)})
	}
	certificates, next, err := elbPage(all, in.Marker, in.PageSize)
	return &elb.DescribeListenerCertificatesOutput{Certificates: certificates, NextMarker: next}, err
}

func extraCertificate(arn string) elbtypes.Certificate {
	return elbtypes.Certificate{CertificateArn: &arn, IsDefault: new(false)}
}
