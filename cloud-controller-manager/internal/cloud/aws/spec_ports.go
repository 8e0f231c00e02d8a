package aws

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

const (
	tcp    = elbtypes.ProtocolEnumTcp
	udp    = elbtypes.ProtocolEnumUdp
	tcpUDP = elbtypes.ProtocolEnumTcpUdp
	tls    = elbtypes.ProtocolEnumTls

	noALPN = "None"
)

type tlsSpec struct {
	certificates []string
	// An empty policy or alpn stays as it is.
	policy, alpn string
}

// portSpec is one listener and its target group.
type portSpec struct {
	port               v1.ServicePort
	listener, backend  elbtypes.ProtocolEnum
	check              healthCheck
	listenerAttributes attributes
	groupAttributes    attributes
	// handsOff ports use a feature that Fairlead lacks, so their listener is not touched.
	handsOff bool
	// alone is the port without its twin of the other protocol, if it has one.
	alone *portSpec
}

func parseTLS(r *annotations.Reader, defaults controller) tlsSpec {
	t := tlsSpec{certificates: keyCertificates.Get(r), policy: keySSLPolicy.Get(r), alpn: keyALPN.Get(r)}
	if defaults == lbc {
		// The policy is not reset: LBC's --default-ssl-policy may have chosen a stricter one.
		t.alpn = cmp.Or(t.alpn, noALPN)
	}
	if len(t.certificates) == 0 && !r.Bad(keyCertificates) {
		for _, key := range []annotations.Named{keySSLPorts, keySSLPolicy, keyALPN} {
			r.NoEffect(key, keyCertificates.Name()+" is not set")
		}
	}
	return t
}

func parsePorts(service *v1.Service, r *annotations.Reader, s spec, sharedProbe *probe) []portSpec {
	check := parseHealthCheck(service, r, s, sharedProbe)
	endsTLS := parseSSLPorts(service, r, s.tls)
	backend := keyBackendProtocol.Get(r)
	if backend == "http" || backend == "https" {
		r.NoEffect(keyBackendProtocol, "a Network Load Balancer speaks tcp or ssl")
	}
	merge, chosen := keyMergePorts.Lookup(r)

	var ports []portSpec
	for _, port := range service.Spec.Ports {
		p := portSpec{port: port, listener: elbtypes.ProtocolEnum(port.Protocol), backend: elbtypes.ProtocolEnum(port.Protocol), check: check}
		if p.listener != tcp && p.listener != udp {
			r.Refuse("port %d: a Network Load Balancer forwards TCP and UDP, not %s", port.Port, port.Protocol)
			continue
		}
		if port.NodePort == 0 && s.targets.kind == instanceTarget {
			r.Refuse("port %d has no node port, which instance targets need", port.Port)
		}
		if p.listener == tcp && endsTLS(port) {
			if p.listener = tls; backend == "ssl" {
				p.backend = tls
			}
		}
		p.groupAttributes = parseGroupAttributes(r, port)

		i := slices.IndexFunc(ports, func(other portSpec) bool { return other.port.Port == port.Port })
		switch {
		case i < 0:
			ports = append(ports, p)
		case chosen && !merge:
			r.Unused(fmt.Sprintf("port %d/%s", port.Port, port.Protocol), keyMergePorts.Name()+" is false")
		case p.listener == tls || ports[i].listener == tls:
			r.Refuse("port %d: one listener cannot serve both TLS and UDP; leave it out of %s", port.Port, keySSLPorts.Name())
		case s.targets.kind == instanceTarget && port.NodePort != ports[i].port.NodePort:
			r.Refuse("port %d: TCP and UDP share a listener, so they need the same node port", port.Port)
		default:
			alone := ports[i]
			ports[i].listener, ports[i].backend, ports[i].alone = tcpUDP, tcpUDP, &alone
		}
	}
	parsePerPortKeys(r, ports)
	return ports
}

func parseSSLPorts(service *v1.Service, r *annotations.Reader, t tlsSpec) func(v1.ServicePort) bool {
	listed := keySSLPorts.Get(r)
	names := func(port v1.ServicePort, entry string) bool {
		return entry == "*" || strings.EqualFold(entry, port.Name) || entry == fmt.Sprint(port.Port)
	}
	for _, entry := range listed {
		if !slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool { return names(port, entry) }) {
			r.Unused(fmt.Sprintf("%q in %s", entry, keySSLPorts.Name()), "the Service has no such port")
		}
	}
	return func(port v1.ServicePort) bool {
		return len(t.certificates) > 0 && (len(listed) == 0 || slices.ContainsFunc(listed, func(entry string) bool { return names(port, entry) }))
	}
}

func parseGroupAttributes(r *annotations.Reader, port v1.ServicePort) attributes {
	wanted := attributes{}
	maps.Copy(wanted, keyTGAttributes.Get(r))
	if key, ok := keyPortTGAttrs.Members(r)[fmt.Sprint(port.Port)]; ok {
		maps.Copy(wanted, key.Get(r))
	}
	if ports, set := keyProxyPorts.Lookup(r); set {
		wanted[attributeProxy] = strconv.FormatBool(slices.Contains(ports, int(port.Port)))
	}
	if keyProxy.Get(r) != "" {
		wanted[attributeProxy] = "true"
	}
	return wanted.normalized()
}

// parsePerPortKeys reads the keys that name a port or a listener.
func parsePerPortKeys(r *annotations.Reader, ports []portSpec) {
	find := func(suffix string, exact bool) *portSpec {
		for i, p := range ports {
			if strings.EqualFold(suffix, fmt.Sprint(p.listener, "-", p.port.Port)) || !exact && strings.HasSuffix("-"+suffix, fmt.Sprint("-", p.port.Port)) {
				return &ports[i]
			}
		}
		return nil
	}
	for suffix, key := range keyListenerAttributes.Members(r) {
		if p := find(suffix, true); p != nil {
			p.listenerAttributes = attributes(key.Get(r)).normalized()
		} else {
			r.NoEffect(key, "the Service has no such listener")
		}
	}
	for suffix, key := range keyPortTGAttrs.Members(r) {
		if !slices.ContainsFunc(ports, func(p portSpec) bool { return fmt.Sprint(p.port.Port) == suffix }) {
			r.NoEffect(key, "the Service has no such port")
		}
	}
	for suffix, key := range keyActions.Members(r) {
		r.NoEffect(key, unsupported)
		if p := find(suffix, false); p != nil {
			p.handsOff = true
		}
	}
	r.NoEffect(keyQUIC, unsupported)
	for _, number := range keyQUIC.Get(r) {
		if p := find(fmt.Sprint(number), false); p != nil {
			p.handsOff = true
		}
	}
}
