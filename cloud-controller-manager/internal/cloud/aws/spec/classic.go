package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// The protocols of Classic listeners, besides TCP and SSL.
const (
	HTTP  = elbtypes.ProtocolEnumHttp
	HTTPS = elbtypes.ProtocolEnumHttps
)

// Classic is what a Service asks of a Classic load balancer, beyond what both kinds take.
type Classic struct {
	Listeners   []ClassicListener
	Check       ClassicCheck
	Attributes  ClassicAttributes
	ExtraGroups []string
	Proxy       bool
}

// ClassicListener forwards one port to the same port on all instances.
type ClassicListener struct {
	Port, InstancePort         int32
	Protocol, InstanceProtocol elbtypes.ProtocolEnum
	// Certificate is empty in a spec that takes it from a Secret.
	Certificate string
}

// Secure reports whether the listener ends TLS.
func (l ClassicListener) Secure() bool { return l.Protocol == SSL || l.Protocol == HTTPS }

func (l ClassicListener) String() string {
	text := fmt.Sprintf("%s to %s:%d", l.Protocol, l.InstanceProtocol, l.InstancePort)
	if l.Secure() {
		text += " (certificate " + l.Certificate + ")"
	}
	return text
}

// ClassicCheck is the one health check of all ports.
type ClassicCheck struct {
	Protocol                              elbtypes.ProtocolEnum
	Port                                  int32
	Path                                  string
	Interval, Timeout, Healthy, Unhealthy int32
}

// Target is the protocol, port and path in AWS's notation.
func (c ClassicCheck) Target() string { return fmt.Sprint(c.Protocol, ":", c.Port, c.Path) }

func (c ClassicCheck) String() string {
	return fmt.Sprintf("%s (every %ds, timeout %ds, thresholds %d up and %d down)", c.Target(), c.Interval, c.Timeout, c.Healthy, c.Unhealthy)
}

// ClassicAttributes are zero where the Service leaves them open.
type ClassicAttributes struct {
	CrossZone, Draining, Logging           *bool
	IdleTimeout, DrainTimeout, LogInterval int32
	LogBucket, LogPrefix                   string
}

// ParseClassic reads a Service for a Classic load balancer.
func ParseClassic(service *v1.Service, r *annotations.Reader, settings *Settings) (LoadBalancer, Classic) {
	s := parseCommon(service, r, resource.CPA, settings)
	s.Placement.Subnets = KeySubnets.Get(r)
	s.Targets = Targets{Kind: InstanceTarget, NodeLabels: keyNodeLabels.Get(r), Unknown: r.Bad(keyNodeLabels)}
	if asked := onlyForNLB(service, r); asked != "" {
		r.Refuse("a Classic load balancer cannot have %s, which takes a Network Load Balancer", asked)
	}
	for _, key := range IgnoredByClassic(r) {
		r.NoEffect(key, "it applies only to Network Load Balancers, and this one is Classic; remove it")
	}
	if service.Spec.LoadBalancerIP != "" {
		r.Unused("spec.loadBalancerIP", "a Classic load balancer has no fixed address; remove the field, and use the host name")
	}
	c := Classic{Listeners: parseClassicListeners(service, r, s.TLS), Attributes: parseClassicAttributes(r), ExtraGroups: KeyExtraGroups.Get(r), Proxy: keyProxy.Get(r) != ""}
	if len(c.Listeners) == 0 {
		r.Refuse("a Classic load balancer needs a TCP port that has a node port")
		return s, c
	}
	c.Check = parseClassicCheck(service, r, c.Listeners[0], settings.SharedProbe)
	s.TLS.dropUnservedSecrets(r, slices.ContainsFunc(c.Listeners, ClassicListener.Secure))
	return s, c
}

// IgnoredByClassic lists the keys that neither change a Classic load balancer nor rule one out.
func IgnoredByClassic(r *annotations.Reader) []annotations.Named {
	keys := []annotations.Named{
		KeyIPv6Addresses, keySourceNAT, KeyNATPrefixes, KeyNoGroup, KeyPrivateLink, keyALPN, KeyMergePorts, keyAttributes,
		KeyGroupAttributes, keyProxyPorts, keyMultiCluster, keyCheckCodes, keyQUIC, keyCapacity,
	}
	for _, family := range []annotations.Family[map[string]string]{KeyListenerAttributes, KeyPortTGAttrs} {
		for _, key := range family.Members(r) {
			keys = append(keys, key)
		}
	}
	return keys
}

// IgnoredByCPAOnClassic lists further keys, which Fairlead would act on and cloud-provider-aws never does.
func IgnoredByCPAOnClassic(r *annotations.Reader) []annotations.Named {
	keys := []annotations.Named{KeyName, KeyTargetType, KeyEIPs, KeyPrivateIPs, keyAddressType, keyPrefixLists, keyManageBackend, keyPathMTU}
	for _, key := range keyActions.Members(r) {
		keys = append(keys, key)
	}
	// It makes a Classic load balancer for any type that it does not know, such as "NLB".
	if KeyType.Get(r) != classicType {
		keys = append(keys, KeyType)
	}
	return keys
}

func parseClassicListeners(service *v1.Service, r *annotations.Reader, tls TLSSettings) (listeners []ClassicListener) {
	backend, understood := keyBackendProtocol.Lookup(r)
	endsTLS := parseSSLPorts(r, tls)
	for _, port := range service.Spec.Ports {
		l := ClassicListener{Port: port.Port, InstancePort: port.NodePort, Protocol: TCP, InstanceProtocol: TCP}
		switch {
		case port.Protocol == v1.ProtocolSCTP:
			r.Refuse("port %d: a Classic load balancer forwards TCP, not %s", port.Port, port.Protocol)
			continue
		case port.Protocol != v1.ProtocolTCP:
			continue
		case port.NodePort == 0:
			r.Unused(fmt.Sprint("port ", port.Port), "it has no node port, so it gets no traffic; give it one")
			continue
		case endsTLS(port):
			if !understood && r.States(keyBackendProtocol) {
				r.Invalid(keyBackendProtocol, "want tcp, ssl, http or https; a guess could send plain text to the nodes")
			}
			l.Protocol, l.InstanceProtocol, l.Certificate = SSL, elbtypes.ProtocolEnum(strings.ToUpper(backend)), cmp.Or(tls.Certificates...)
			if l.InstanceProtocol == HTTP || l.InstanceProtocol == HTTPS {
				l.Protocol = HTTPS
			}
		case backend == "http":
			l.Protocol, l.InstanceProtocol = HTTP, HTTP
		}
		listeners = append(listeners, l)
	}
	return listeners
}

func parseClassicCheck(service *v1.Service, r *annotations.Reader, first ClassicListener, sharedProbe *Probe) ClassicCheck {
	const longestTimeout = 60
	c := ClassicCheck{Protocol: TCP, Port: first.InstancePort}
	switch backend := keyBackendProtocol.Get(r); {
	case service.Spec.HealthCheckNodePort != 0:
		c.Protocol, c.Port, c.Path = HTTP, service.Spec.HealthCheckNodePort, "/healthz"
	case sharedProbe != nil:
		c.Protocol, c.Port, c.Path = HTTP, int32(sharedProbe.Port), sharedProbe.Path
	case backend == "ssl", backend == "https":
		c.Protocol = SSL
	}
	if port := parseCheckPort(service, r, InstanceTarget); port == TrafficPort && service.Spec.HealthCheckNodePort != 0 {
		c.Port = first.InstancePort
	} else if number, err := annotations.Port.Parse(port); err == nil {
		c.Port = int32(number)
	}
	if c.Protocol = cmp.Or(KeyCheckProtocol.Get(r), c.Protocol); c.Protocol == HTTP || c.Protocol == HTTPS {
		c.Path = cmp.Or(keyCheckPath.Get(r), c.Path, "/")
	} else {
		c.Path = ""
		r.NoEffect(keyCheckPath, "the check's protocol is "+string(c.Protocol)+"; remove it, or check with HTTP")
	}
	c.Interval = int32(cmp.Or(keyCheckInterval.Get(r), 10))
	c.Timeout = cmp.Or(int32(keyCheckTimeout.Get(r)), min(5, c.Interval-1))
	c.Healthy, c.Unhealthy = int32(cmp.Or(keyHealthy.Get(r), 2)), int32(cmp.Or(keyUnhealthy.Get(r), 6))
	if c.Timeout >= c.Interval || c.Timeout > longestTimeout {
		r.Invalid(keyCheckTimeout, fmt.Sprintf("a Classic load balancer takes at most %d, and less than the interval of %d", longestTimeout, c.Interval))
	}
	return c
}

func parseClassicAttributes(r *annotations.Reader) ClassicAttributes {
	stated := func(key annotations.Key[bool]) *bool {
		if value, set := key.Lookup(r); set {
			return &value
		}
		return nil
	}
	a := ClassicAttributes{
		CrossZone: stated(keyCrossZone), Draining: stated(keyDraining), Logging: stated(keyAccessLog),
		IdleTimeout: int32(keyIdleTimeout.Get(r)), DrainTimeout: int32(keyDrainTimeout.Get(r)),
	}
	if !ptr.Deref(a.Logging, false) {
		for _, key := range []annotations.Named{keyLogBucket, keyLogPrefix, keyLogInterval} {
			r.NoEffect(key, keyAccessLog.Name()+" is not true, so this sets up no access log; set that, or remove this annotation")
		}
		return a
	}
	interval, _ := strconv.Atoi(keyLogInterval.Get(r)) // Only an unset one is no number.
	if a.LogBucket, a.LogPrefix, a.LogInterval = keyLogBucket.Get(r), keyLogPrefix.Get(r), int32(interval); a.LogBucket == "" {
		r.Invalid(keyAccessLog, "it needs "+keyLogBucket.Name())
	}
	return a
}

// EndingOnClassic returns the annotations that give these secure listeners. It reports false if they differ in what is set for all.
func EndingOnClassic(listeners []ClassicListener) (_ []model.Annotation, alike bool) {
	first := listeners[0]
	var ports []int32
	for _, l := range listeners {
		if ports = append(ports, l.Port); l.Certificate != first.Certificate || l.InstanceProtocol != first.InstanceProtocol {
			return nil, false
		}
	}
	kept := Ending(ports, TLSSettings{Certificates: []string{first.Certificate}}, false)
	if first.InstanceProtocol != TCP {
		kept = append(kept, model.ListAnnotation(keyBackendProtocol.Name(), strings.ToLower(string(first.InstanceProtocol)))...)
	}
	return kept, true
}
