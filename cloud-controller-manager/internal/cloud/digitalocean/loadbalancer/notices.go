package loadbalancer

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// notices are the warnings for l.Member that depend on the load balancer's actual type.
func (l *LoadBalancer) notices(nodes model.Nodes) []model.Notice {
	if typeOf(l.State) != RegionalNetwork {
		return ignoredNotices(l.spec.proxied.ignored)
	}
	reader := annotations.NewReader(l.Service.Annotations)
	var ignored []string
	for _, key := range proxiedKeys {
		if reader.Has(key) && (key.Name() != keyProtocol.Name() || keyProtocol.Get(reader) != protocolTCP || reader.Bad(key)) {
			ignored = append(ignored, key.Name()+" is ignored, so "+l.spec.proxied.whatIsLost(key)+": set "+keyType.Name()+": REGIONAL, or remove the annotation")
		}
	}
	notices := ignoredNotices(ignored)
	if l.spec.hasHTTPOptions() {
		notices = append(notices, model.Notice{Reason: model.Caveat,
			Message: "PROXY protocol, sticky sessions and HTTP options are sent but may have no effect: a REGIONAL_NETWORK load balancer forwards packets unchanged. They need type REGIONAL"})
	}
	backends := eligible(l.State, nodes)
	if len(backends) == 0 && len(nodes.Eligible()) > 0 {
		notices = append(notices, model.Notice{Reason: model.Caveat,
			Message: "no node has a public IPv4 address, which an external REGIONAL_NETWORK load balancer needs, so no traffic reaches the pods. Private nodes need type REGIONAL"})
	}
	if l.spec.stack == dualStack && !l.hasFamily(v1.IPv6Protocol) {
		notices = append(notices, model.Notice{Reason: model.Caveat,
			Message: "the IPv6 address is not published: the nodes accept its packets only for a Service with the IPv6 family. Set spec.ipFamilyPolicy, or use type REGIONAL"})
	}
	for _, node := range backends {
		if stackOf(l.State) == dualStack && l.hasFamily(v1.IPv6Protocol) && !node.HasPublic(netip.Addr.Is6) {
			return append(notices, model.Notice{Reason: model.Caveat,
				Message: "node " + node.Node.Name + " has no public IPv6 address, so it cannot serve this load balancer's IPv6 clients. Turn IPv6 on for its droplet, or use type REGIONAL"})
		}
	}
	return notices
}

// whatIsLost says what a REGIONAL_NETWORK load balancer does not do for one of proxiedKeys.
func (p proxied) whatIsLost(key annotations.Named) string {
	var ports []string
	for _, rule := range p.rules {
		if rule.endsTLS {
			ports = append(ports, strconv.Itoa(rule.EntryPort))
		}
	}
	if len(ports) == 0 || key.Name() == keyHTTPPorts.Name() {
		return "this REGIONAL_NETWORK load balancer forwards packets unchanged. Only type REGIONAL reads HTTP or terminates TLS"
	}
	subject := "port " + ports[0] + " is"
	if ports = model.Unique(ports); len(ports) > 1 {
		subject = "ports " + strings.Join(ports, ", ") + " are"
	}
	return subject + " not encrypted by this REGIONAL_NETWORK load balancer. Only type REGIONAL terminates TLS"
}

// Forecast implements reconcile.Forecaster.
func (r *Member) Forecast() ([]model.Notice, error) {
	kind, err := r.spec.requiredType(), error(nil)
	if isNew := !annotations.NewReader(r.Service.Annotations).States(KeyID); isNew {
		kind, err = cmp.Or(kind, r.Defaults.Type, r.spec.impliedType()), r.openByMistake()
	}
	if kind == "" {
		return nil, nil // Only the cloud knows the type of the one that it names.
	}
	if invalid := r.spec.proxied.invalid; kind == Regional && invalid != nil {
		err = model.Refuse(model.InvalidConfiguration, "%w", invalid)
	}
	return (&LoadBalancer{Member: r, State: &godo.LoadBalancer{Type: string(kind)}}).notices(model.Nodes{}), err
}

func ignoredNotices(messages []string) []model.Notice {
	var notices []model.Notice
	for _, message := range messages {
		notices = append(notices, model.Notice{Reason: model.AnnotationIgnored, Message: message})
	}
	return notices
}

// checkNodes fails the targets where DigitalOcean accepts the settings, but no request would get through.
func (l *LoadBalancer) checkNodes(p *plan.Plan, nodes model.Nodes) {
	if why := model.WhyNoHealthPort(eligible(l.State, nodes)); why != "" && l.Defaults.Check != checkKubeProxy && l.spec.health.Port == model.KubeProxyHealthPort {
		fix := "set " + CheckAdvice
		if l.Defaults.Check == checkNodePort {
			fix = "give the Service a TCP port with a node port, or set externalTrafficPolicy: Local"
		}
		p.Fail(plan.Targets, model.Explained(model.Refuse(model.InvalidConfiguration, "no node can pass the health check: %s; %s", why, fix),
			"Until then the load balancer sends no traffic to the nodes"))
	}
}

// checkFamilies does the same for one member.
func (r *Member) checkFamilies(p *plan.Plan, lb *godo.LoadBalancer) {
	defer p.For(r.Service)()
	if typeOf(lb) == RegionalNetwork && !r.hasFamily(v1.IPv4Protocol) && stackOf(lb) == ipv4Only {
		p.Fail(plan.Targets, model.Explained(model.Refuse(model.InvalidConfiguration, "the load balancer has only IPv4, whose packets the nodes do not accept for a Service without that family"),
			"No traffic reaches the pods. Give the Service the IPv4 family, or use type REGIONAL"))
	}
}

// checkSpelling is for a Service that DigitalOcean's own controller sees too. That ignores the class, and is strict.
func (r *Member) checkSpelling(p *plan.Plan, nodes model.Nodes) {
	if r.Service.Spec.LoadBalancerClass == nil && !slices.ContainsFunc(nodes.All, func(node model.Node) bool { return model.OnDOKS(node.Node) }) {
		return
	}
	defer p.For(r.Service)()
	for _, setting := range [][2]string{{keyType.Name(), string(r.spec.kind)}, {keyNetwork.Name(), string(r.spec.network)}} {
		if written := r.Service.Annotations[setting[0]]; written != "" && written != setting[1] {
			p.Warn(model.Caveat, "on DOKS, %s: %q stops the firewall sync for the whole cluster, whatever the Service's class. Write %s",
				setting[0], written, cmp.Or(setting[1], "a valid value in capitals"))
		}
	}
}
