package loadbalancer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const (
	mostForwardingRules = 40
	// http3Claim is stored: never reword it.
	http3Claim = "the HTTP/3 rule"
)

// Terms implements reconcile.Spec.
func (r *Member) Terms(has model.Immutable) model.Terms {
	s := r.spec
	terms := model.Terms{
		Fixed:         model.Immutable{Type: string(s.requiredType()), Exposure: cmp.Or(string(s.network), has.Exposure, string(external)), Families: string(s.stack)},
		Settings:      slices.DeleteFunc(append(r.settingTerms(), r.checkTerms()...), func(setting model.Annotation) bool { return setting.Value == "" }),
		MostListeners: mostForwardingRules,
		WarmUp:        time.Duration(s.health.CheckIntervalSeconds*s.health.HealthyThreshold) * time.Second,
		Unshareable:   r.openByMistake(),
	}
	// Where packets already pass through, the annotations have no effect to lose.
	if s.kind == "" && s.impliedType() == Regional && Type(has.Type) != RegionalNetwork {
		terms.Fixed.Type = string(Regional)
	}
	rules := s.proxied.withCertificate("")
	if Type(cmp.Or(terms.Fixed.Type, has.Type)) == RegionalNetwork {
		rules = s.passthroughRules
	}
	for _, rule := range rules {
		if terms.Claims = append(terms.Claims, model.PortClaim(int32(rule.EntryPort))); protocol(rule.EntryProtocol) == protocolHTTP3 {
			terms.Claims = append(terms.Claims, http3Claim)
		}
	}
	terms.Claims, terms.Listeners = model.Unique(terms.Claims), len(rules)
	if s.ip.IsValid() {
		terms.Addresses = []string{s.ip.String()}
	}
	if s.options.Disowned {
		terms.Unshareable = model.Refuse(model.InvalidConfiguration, "a Service with %s cannot share a load balancer; remove it or %s", keyDisown.Name(), model.GroupKey)
	}
	return terms
}

// term leaves the value empty if it is the usual one.
func term[T comparable](key annotations.Named, value, usual T) model.Annotation {
	if value == usual {
		return model.Annotation{Key: key.Name()}
	}
	return model.Annotation{Key: key.Name(), Value: fmt.Sprint(value)}
}

func (r *Member) settingTerms() []model.Annotation {
	s, allowed := r.spec, describeAccess(r.spec.allow)
	if peers := allowedPeers(&godo.LBFirewall{Allow: s.allow}); slices.Contains(peers, model.AnyIPv4) && slices.Contains(peers, model.AnyIPv6) {
		allowed = ""
	}
	return []model.Annotation{
		{Key: model.SourceRangesField, Value: allowed},
		term(keyDeny, describeAccess(s.deny), ""),
		term(KeyName, s.options.Name, ""),
		term(keyIP, s.ip, spec{}.ip),
		term(keySubnet, s.subnet, ""),
		term(keySizeUnit, cmp.Or(s.sizeUnit, int(slugUnits[s.sizeSlug])), 0),
		term(keyTargetBy, map[bool]string{true: targetByTag}[s.byTag], ""),
		term(keySticky, describeStickiness(s.sticky), ""),
		term(keyIdleTimeout, s.idleTimeout, defaultIdleTimeout),
		term(keyRedirect, s.redirect, false),
		term(keyProxy, s.proxyProtocol, false),
		term(keyKeepalive, s.keepalive, false),
		term(keyNoDNS, s.noDNSRecords, false),
	}
}

// checkTerms describe the load balancer's one health check. If that asks a port of one member, it follows
// that member's pods, and would take the others down with them. So the pods are part of the setting.
func (r *Member) checkTerms() []model.Annotation {
	check, unset := r.spec.health, annotations.NewReader(nil)
	terms := []model.Annotation{
		term(keyCheckInterval, check.CheckIntervalSeconds, keyCheckInterval.Get(unset)),
		term(keyCheckTimeout, check.ResponseTimeoutSeconds, keyCheckTimeout.Get(unset)),
		term(keyHealthy, check.HealthyThreshold, keyHealthy.Get(unset)),
		term(keyUnhealthy, check.UnhealthyThreshold, keyUnhealthy.Get(unset)),
	}
	local := r.Service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal
	if local {
		terms = append(terms, model.Annotation{Key: "spec.externalTrafficPolicy", Value: "Local for " + r.pods()})
	}
	i := slices.IndexFunc(r.Service.Spec.Ports, func(port v1.ServicePort) bool {
		return port.Protocol == v1.ProtocolTCP && int(port.NodePort) == check.Port
	})
	switch {
	case i < 0:
	case r.spec.checkOverridden:
		port := r.Service.Spec.Ports[i]
		target := cmp.Or(port.TargetPort.StrVal, strconv.Itoa(int(cmp.Or(port.TargetPort.IntVal, port.Port))))
		terms = append(terms, term(keyOverrideCheck, fmt.Sprintf("%s:%s%s of %s", check.Protocol, target, check.Path, r.pods()), ""))
	case !local:
		terms = append(terms, model.Annotation{Key: "the health check of " + CheckVariable + "=" + string(checkNodePort), Value: r.pods()})
	}
	return terms
}

// pods is the same for two Services only if their endpoints are sure to be.
func (r *Member) pods() string {
	service := r.Service
	if len(service.Spec.Selector) == 0 {
		return "the endpoints of " + service.Namespace + "/" + service.Name
	}
	pods := fmt.Sprintf("pods %s in namespace %s", labels.Set(service.Spec.Selector), service.Namespace)
	if service.Spec.PublishNotReadyAddresses {
		pods += ", ready or not"
	}
	return pods
}
