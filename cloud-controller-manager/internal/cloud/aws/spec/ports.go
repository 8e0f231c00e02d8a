package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
)

const (
	TCP    = elbtypes.ProtocolEnumTcp
	UDP    = elbtypes.ProtocolEnumUdp
	TCPUDP = elbtypes.ProtocolEnumTcpUdp
	TLS    = elbtypes.ProtocolEnumTls

	// SSL is the word of Classic load balancers for TLS.
	SSL elbtypes.ProtocolEnum = "SSL"

	NoALPN = "None"
)

type TLSSettings struct {
	// A valid Service has Certificates or Secrets, not both.
	Certificates []string
	Secrets      []k8stypes.NamespacedName
	// An empty policy or alpn stays as it is.
	Policy, ALPN string
	// Unmatched is an entry of ssl-ports that names no port, if there is one.
	Unmatched string
}

func (t TLSSettings) stated() bool { return len(t.Certificates)+len(t.Secrets) > 0 }

// Port is one listener and its target group.
type Port struct {
	Port               v1.ServicePort
	Listener, Backend  elbtypes.ProtocolEnum
	Check              HealthCheck
	ListenerAttributes Attributes
	GroupAttributes    Attributes
	// Weight is the Service's own share of the connections, beside those of the Backends.
	Weight   int32
	Backends []Backend
	// Sticky keeps a client on one of their target groups.
	Sticky bool
	// Of is the backend Service that has Port. It is nil for the load balancer's own.
	Of *v1.Service
	// Alone is the port without its Twin of the other protocol, if it has one.
	Alone *Port
	Twin  v1.ServicePort
}

func parseTLS(service *v1.Service, r *annotations.Reader, defaults resource.Controller) TLSSettings {
	t := TLSSettings{Certificates: KeyCertificates.Get(r), Secrets: certificates.SecretsIn(service, r), Policy: keySSLPolicy.Get(r), ALPN: keyALPN.Get(r)}
	if len(t.Certificates) > 0 && len(t.Secrets) > 0 {
		r.Invalid(certificates.KeySecrets, "it contradicts "+KeyCertificates.Name()+"; remove one of them")
	}
	if defaults == resource.LBC {
		// The policy is not reset: LBC's --default-ssl-policy may have chosen a stricter one.
		t.ALPN = cmp.Or(t.ALPN, NoALPN)
	}
	for _, entry := range KeySSLPorts.Get(r) {
		if !slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool { return namesPort(entry, port) }) {
			r.Unused(fmt.Sprintf("%q in %s", entry, KeySSLPorts.Name()), "the Service has no such port, so that entry encrypts nothing; correct or remove it")
			if t.stated() {
				t.Unmatched = entry
			}
		}
	}
	if !t.stated() && !r.Bad(KeyCertificates) && !r.Bad(certificates.KeySecrets) {
		for _, key := range []annotations.Named{KeySSLPorts, keySSLPolicy, keyALPN} {
			r.NoEffect(key, KeyCertificates.Name()+" is not set, so the Service asks for no TLS; name a certificate, or remove this annotation")
		}
	}
	return t
}

// dropUnservedSecrets spares the reads and uploads that no port needs. After what may be a slip, renewals go on.
func (t *TLSSettings) dropUnservedSecrets(r *annotations.Reader, served bool) {
	if !served && len(t.Secrets) > 0 && t.Unmatched == "" && r.Err() == nil {
		r.NoEffect(certificates.KeySecrets, "no port terminates TLS, so the load balancer encrypts nothing; list a TCP port in "+KeySSLPorts.Name())
		t.Secrets = nil
	}
}

func parsePorts(service *v1.Service, r *annotations.Reader, s LoadBalancer) []Port {
	check := parseHealthCheck(service, r, s, s.sharedProbe)
	endsTLS := parseSSLPorts(r, s.TLS)
	backend := keyBackendProtocol.Get(r)
	if backend == "http" || backend == "https" {
		r.NoEffect(keyBackendProtocol, "a Network Load Balancer speaks tcp or ssl, so it neither reads HTTP nor encrypts traffic to the targets; set one of those")
	}
	merge, chosen := KeyMergePorts.Lookup(r)

	var ports []Port
	for _, port := range service.Spec.Ports {
		p := Port{Port: port, Listener: elbtypes.ProtocolEnum(port.Protocol), Backend: elbtypes.ProtocolEnum(port.Protocol), Check: check, Weight: 1}
		if p.Listener != TCP && p.Listener != UDP {
			r.Refuse("port %d: a Network Load Balancer forwards TCP and UDP, not %s", port.Port, port.Protocol)
			continue
		}
		if port.NodePort == 0 && s.Targets.Kind == InstanceTarget {
			r.Refuse("port %d has no node port, which instance targets need; set spec.allocateLoadBalancerNodePorts: true, or use ip targets", port.Port)
		}
		if p.Listener == TCP && endsTLS(port) {
			if p.Listener = TLS; backend == "ssl" {
				p.Backend = TLS
			}
		}
		p.GroupAttributes = parseGroupAttributes(r, port)

		i := slices.IndexFunc(ports, func(other Port) bool { return other.Port.Port == port.Port })
		switch {
		case i < 0:
			ports = append(ports, p)
		case chosen && !merge:
			r.Unused(fmt.Sprintf("port %d/%s", port.Port, port.Protocol), KeyMergePorts.Name()+" is false, so that port gets no traffic; set it to true")
		case p.Listener == TLS || ports[i].Listener == TLS:
			r.Refuse("port %d: one listener cannot serve both TLS and UDP; leave it out of %s", port.Port, KeySSLPorts.Name())
		case s.Targets.Kind == InstanceTarget && port.NodePort != ports[i].Port.NodePort:
			r.Refuse("port %d: TCP and UDP share a listener, so they need the same node port", port.Port)
		default:
			alone := ports[i]
			ports[i].Listener, ports[i].Backend, ports[i].Alone, ports[i].Twin = TCPUDP, TCPUDP, &alone, port
		}
	}
	parseQUIC(r, s, ports)
	for i := range ports {
		ports[i].dropRefusedAttributes(r)
		if alone := ports[i].Alone; alone != nil {
			alone.dropRefusedAttributes(r)
		}
	}
	parsePerPortKeys(r, ports)
	return ports
}

var (
	fixedForUDP = Attributes{AttributeClientIP: "true", "target_health_state.unhealthy.connection_termination.enabled": "false"}
	// fixedAttributes are those for which AWS takes only one value, by the target group's protocol.
	fixedAttributes = map[elbtypes.ProtocolEnum]Attributes{UDP: fixedForUDP, TCPUDP: fixedForUDP, QUIC: fixedForUDP, TCPQUIC: fixedForUDP, TLS: {AttributeSticky: "false"}}
)

// dropRefusedAttributes keeps an attribute that suits the other ports from leaving this one without a listener.
func (p *Port) dropRefusedAttributes(r *annotations.Reader) {
	p.GroupAttributes = maps.Clone(p.GroupAttributes)
	for key, only := range fixedAttributes[p.Backend] {
		if value, set := p.GroupAttributes[key]; set && value != only {
			delete(p.GroupAttributes, key)
			r.Unused(fmt.Sprintf("%s on port %d", key, p.Port.Port), fmt.Sprintf("for %s, AWS allows only %s; set the attribute only for the other ports", p.Backend, only))
		}
	}
}

func namesPort(entry string, port v1.ServicePort) bool {
	return entry == "*" || strings.EqualFold(entry, port.Name) || entry == fmt.Sprint(port.Port)
}

func parseSSLPorts(r *annotations.Reader, t TLSSettings) func(v1.ServicePort) bool {
	listed := KeySSLPorts.Get(r)
	return func(port v1.ServicePort) bool {
		return t.stated() && (len(listed) == 0 || slices.ContainsFunc(listed, func(entry string) bool { return namesPort(entry, port) }))
	}
}

func parseGroupAttributes(r *annotations.Reader, port v1.ServicePort) Attributes {
	wanted := Attributes{}
	maps.Copy(wanted, KeyGroupAttributes.Get(r))
	if key, ok := KeyPortTGAttrs.Members(r)[fmt.Sprint(port.Port)]; ok {
		maps.Copy(wanted, key.Get(r))
	}
	if ports, set := keyProxyPorts.Lookup(r); set {
		wanted[AttributeProxy] = strconv.FormatBool(slices.Contains(ports, int(port.Port)))
	}
	if keyProxy.Get(r) != "" {
		wanted[AttributeProxy] = "true"
	}
	return wanted.normalized()
}

// parsePerPortKeys reads the keys that name a port or a listener.
func parsePerPortKeys(r *annotations.Reader, ports []Port) {
	for suffix, key := range KeyListenerAttributes.Members(r) {
		if p := listenerNamed(ports, suffix); p != nil {
			p.ListenerAttributes = Attributes(key.Get(r)).normalized()
		} else {
			r.NoEffect(key, "the Service has no such listener; correct the protocol and port in the key, or remove it")
		}
	}
	for suffix, key := range keyActions.Members(r) {
		if p := listenerNamed(ports, suffix); p != nil {
			p.applyAction(r, key)
		} else {
			r.NoEffect(key, "the Service has no such listener; correct the protocol and port in the key, or remove it")
		}
	}
	for suffix, key := range KeyPortTGAttrs.Members(r) {
		// The key may be for a backend's port.
		if !slices.ContainsFunc(ports, func(p Port) bool { return fmt.Sprint(p.Port.Port) == suffix || len(p.Backends) > 0 }) {
			r.NoEffect(key, "the Service has no such port; correct the port in the key, or remove it")
		}
	}
}

// listenerNamed finds PROTOCOL-PORT, also as it is where TCP and UDP do not share a listener.
func listenerNamed(ports []Port, name string) *Port {
	for i := range ports {
		for _, p := range []*Port{&ports[i], ports[i].Alone} {
			if p != nil && strings.EqualFold(name, fmt.Sprint(p.Listener, "-", p.Port.Port)) {
				return p
			}
		}
	}
	return nil
}

type HealthCheck struct {
	Protocol          elbtypes.ProtocolEnum
	Port, Path, Codes string
	// A timeout of zero is left to AWS.
	Interval, Timeout, Healthy, Unhealthy int32
}

func parseHealthCheck(service *v1.Service, r *annotations.Reader, s LoadBalancer, sharedProbe *Probe) HealthCheck {
	check := HealthCheck{Protocol: TCP, Port: TrafficPort, Path: "/", Interval: 10, Timeout: 10, Healthy: 3, Unhealthy: 3}
	local := s.Targets.Kind == InstanceTarget && service.Spec.HealthCheckNodePort != 0
	if local {
		check = HealthCheck{Protocol: elbtypes.ProtocolEnumHttp, Port: fmt.Sprint(service.Spec.HealthCheckNodePort), Path: "/healthz",
			Interval: 10, Timeout: 6, Healthy: 2, Unhealthy: 2}
	}
	if s.Defaults == resource.CPA {
		if check.Timeout = 0; !local {
			check.Interval = 30
		}
	}

	if sharedProbe != nil && !local && s.Targets.Kind == InstanceTarget {
		check.Protocol, check.Port, check.Path = elbtypes.ProtocolEnumHttp, fmt.Sprint(sharedProbe.Port), sharedProbe.Path
		for _, key := range []annotations.Named{KeyCheckProtocol, KeyCheckPort, keyCheckPath} {
			r.NoEffect(key, "the cloud config chooses the shared health probe; remove the annotation, or change the cloud config")
		}
	} else {
		if check.Protocol = cmp.Or(KeyCheckProtocol.Get(r), check.Protocol); check.Protocol == SSL {
			r.Invalid(KeyCheckProtocol, "a Network Load Balancer checks with TCP, HTTP or HTTPS")
		}
		check.Port = cmp.Or(parseCheckPort(service, r, s.Targets.Kind), check.Port)
		if check.Protocol != TCP {
			check.Path = cmp.Or(keyCheckPath.Get(r), check.Path)
		}
	}
	if check.Protocol != TCP {
		check.Codes = strings.TrimSuffix(strings.Join(strings.Fields(keyCheckCodes.Get(r)), ""), ",")
	} else {
		check.Path = ""
		r.NoEffect(keyCheckPath, "the check's protocol is TCP; remove it, or check with HTTP")
		r.NoEffect(keyCheckCodes, "the check's protocol is TCP; remove it, or check with HTTP")
	}

	check.Interval = cmp.Or(int32(keyCheckInterval.Get(r)), check.Interval)
	check.Timeout = cmp.Or(int32(keyCheckTimeout.Get(r)), min(check.Timeout, check.Interval))
	if check.Timeout > check.Interval && !r.Bad(keyCheckInterval) {
		r.Wrong(keyCheckTimeout, "%d seconds is longer than the interval of %d. AWS refuses the health check, so a new port gets no traffic and one that serves keeps its old check; "+
			"lower the timeout, or raise %s", check.Timeout, check.Interval, keyCheckInterval.Name())
	}
	check.Healthy = cmp.Or(int32(keyHealthy.Get(r)), check.Healthy)
	check.Unhealthy = cmp.Or(int32(keyUnhealthy.Get(r)), check.Unhealthy)
	return check
}

func parseCheckPort(service *v1.Service, r *annotations.Reader, kind elbtypes.TargetTypeEnum) string {
	text := KeyCheckPort.Get(r)
	if number, err := annotations.Port.Parse(text); err == nil {
		return fmt.Sprint(number)
	}
	if text == "" || text == TrafficPort {
		return text
	}
	for _, port := range service.Spec.Ports {
		switch {
		case port.Name != text:
		case kind == InstanceTarget:
			return fmt.Sprint(port.NodePort)
		case port.TargetPort.IntValue() != 0:
			return fmt.Sprint(port.TargetPort.IntValue())
		}
	}
	r.Invalid(KeyCheckPort, "want a port number, traffic-port, or the name of a Service port that leads to a numbered port")
	return ""
}

func (c HealthCheck) String() string {
	text := fmt.Sprintf("%s:%s%s (every %ds", c.Protocol, c.Port, c.Path, c.Interval)
	if c.Timeout != 0 {
		text += fmt.Sprintf(", timeout %ds", c.Timeout)
	}
	text += fmt.Sprintf(", thresholds %d up and %d down", c.Healthy, c.Unhealthy)
	if c.Codes != "" {
		text += ", codes " + c.Codes
	}
	return text + ")"
}

// Probe is the health check that all Services share, if the cloud config asks for one.
type Probe struct {
	Port int
	Path string
}
