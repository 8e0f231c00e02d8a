package localaws

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	acmtypes "github.com/aws/aws-sdk-go-v2/service/acm/types"
	elbv1 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// classicProtocol is that of a listener's either end, or of a health check.
type classicProtocol string

const (
	classicTCP   classicProtocol = "TCP"
	classicSSL   classicProtocol = "SSL"
	classicHTTP  classicProtocol = "HTTP"
	classicHTTPS classicProtocol = "HTTPS"
)

// parseClassicProtocol takes any case. AWS answers in capitals.
func parseClassicProtocol(text string) (classicProtocol, error) {
	p := classicProtocol(strings.ToUpper(text))
	if p != classicTCP && p != classicSSL && !p.isHTTP() {
		return p, invalid("The protocol '%s' must be HTTP, HTTPS, TCP or SSL", text)
	}
	return p, nil
}

func (p classicProtocol) isHTTP() bool   { return p == classicHTTP || p == classicHTTPS }
func (p classicProtocol) isSecure() bool { return p == classicSSL || p == classicHTTPS }

// route is what a listener is created with. Only its certificate can change.
type route struct {
	port, instancePort         int32
	protocol, instanceProtocol classicProtocol
	certificate                string
}

type classicListener struct {
	route
	policies []*classicPolicy
	// turn counts connections, to take the instances in turn.
	turn int
}

func (s *session) parseRoute(in elbv1types.Listener) (route, error) {
	r := route{port: in.LoadBalancerPort, instancePort: aws.ToInt32(in.InstancePort)}
	var err error
	if r.protocol, err = parseClassicProtocol(aws.ToString(in.Protocol)); err != nil {
		return r, err
	}
	plain := classicTCP
	if r.protocol.isHTTP() {
		plain = classicHTTP
	}
	r.instanceProtocol, err = parseClassicProtocol(valueOr(in.InstanceProtocol, string(plain)))
	if err = cmp.Or(err, checkRange("LoadBalancerPort", r.port, 1, 65535), checkRange("InstancePort", r.instancePort, 1, 65535)); err != nil {
		return r, err
	}
	if r.protocol.isHTTP() != r.instanceProtocol.isHTTP() {
		return r, invalid("A %s listener cannot speak %s to its instances", r.protocol, r.instanceProtocol)
	}
	// A listener that is not secure drops its certificate without a word.
	if r.protocol.isSecure() {
		r.certificate = aws.ToString(in.SSLCertificateId)
		err = s.checkClassicCertificate(r.certificate)
	}
	return r, err
}

func (s *session) checkClassicCertificate(arn string) error {
	switch c, known := s.certificates.visible(s, arn); {
	case arn == "":
		return invalid("A secure listener needs an SSLCertificateId")
	case !known:
		return refuse("CertificateNotFound", "The certificate '%s' was not found", arn)
	case c.isECDSA() || c.algorithm == acmtypes.KeyAlgorithmRsa4096:
		// Unconfirmed [classic-certificate-keys]: only older documentation says so, and it gives no code.
		return misconfigured("A Classic Load Balancer cannot use a certificate whose key is %s", c.algorithm)
	}
	return nil
}

// addClassicListeners passes over one that is there already. Unconfirmed [classic-listeners]: it adds all or none.
func (s *session) addClassicListeners(lb *classic, listeners []elbv1types.Listener) error {
	if len(listeners) == 0 {
		return invalid("At least one listener must be specified")
	}
	ports := maps.Clone(lb.ports)
	for _, in := range listeners {
		r, err := s.parseRoute(in)
		if err != nil {
			return err
		}
		if existing := ports[r.port]; existing != nil && existing.route != r {
			return refuse("DuplicateListener", "A listener on port %d exists with another instance port, protocol or certificate", r.port)
		}
		for _, other := range ports {
			if other.instancePort == r.instancePort && other.instanceProtocol.isSecure() != r.instanceProtocol.isSecure() {
				return misconfigured("Listeners cannot speak both secure and insecure protocols to the instance port %d", r.instancePort)
			}
		}
		ports[r.port] = cmp.Or(ports[r.port], &classicListener{route: r})
	}
	if limit := s.quotas().ClassicListeners; len(ports) > max(limit, len(lb.ports)) {
		return misconfigured("A load balancer may have at most %d listeners", limit)
	}
	for port, l := range ports {
		if lb.ports[port] == nil && l.protocol.isSecure() {
			l.policies = []*classicPolicy{lb.defaultPolicy()}
		}
	}
	lb.ports = ports
	return nil
}

func (s *session) createClassicListeners(lb *classic, in *elbv1.CreateLoadBalancerListenersInput) (*elbv1.CreateLoadBalancerListenersOutput, error) {
	return &elbv1.CreateLoadBalancerListenersOutput{}, s.addClassicListeners(lb, in.Listeners)
}

// deleteClassicListeners passes over a port without one.
func (*session) deleteClassicListeners(lb *classic, in *elbv1.DeleteLoadBalancerListenersInput) (*elbv1.DeleteLoadBalancerListenersOutput, error) {
	for _, port := range in.LoadBalancerPorts {
		delete(lb.ports, port)
	}
	return &elbv1.DeleteLoadBalancerListenersOutput{}, nil
}

func (lb *classic) findListener(port int32) (*classicListener, error) {
	if l := lb.ports[port]; l != nil {
		return l, nil
	}
	return nil, refuse("ListenerNotFound", "The load balancer '%s' has no listener on port %d", lb.name, port)
}

func (s *session) setClassicCertificate(lb *classic, in *elbv1.SetLoadBalancerListenerSSLCertificateInput) (*elbv1.SetLoadBalancerListenerSSLCertificateOutput, error) {
	l, err := lb.findListener(in.LoadBalancerPort)
	if err != nil {
		return nil, err
	}
	if !l.protocol.isSecure() {
		return nil, misconfigured("A %s listener cannot have a certificate", l.protocol)
	}
	arn := aws.ToString(in.SSLCertificateId)
	if err := s.checkClassicCertificate(arn); err != nil {
		return nil, err
	}
	l.certificate = arn
	return &elbv1.SetLoadBalancerListenerSSLCertificateOutput{}, nil
}

func (lb *classic) describeListeners() []elbv1types.ListenerDescription {
	return lists.Map(slices.Sorted(maps.Keys(lb.ports)), func(port int32) elbv1types.ListenerDescription {
		l := lb.ports[port]
		return elbv1types.ListenerDescription{PolicyNames: policyNames(l.policies), Listener: &elbv1types.Listener{
			LoadBalancerPort: port,
			Protocol:         new(string(l.protocol)),
			InstancePort:     new(l.instancePort),
			InstanceProtocol: new(string(l.instanceProtocol)),
			SSLCertificateId: optional(l.certificate),
		}}
	})
}
