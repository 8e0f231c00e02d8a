package spec

import (
	"cmp"
	"maps"
	"net/netip"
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

const (
	lbcClass = "service.k8s.aws/nlb"

	AttributeCrossZone = "load_balancing.cross_zone.enabled"
	AttributeAccessLog = "access_logs.s3.enabled"
	attributeLogBucket = "access_logs.s3.bucket"
	attributeLogPrefix = "access_logs.s3.prefix"
	AttributeProxy     = "proxy_protocol_v2.enabled"
	AttributeDrain     = "deregistration_delay.timeout_seconds"
	AttributeSticky    = "stickiness.enabled"
	AttributeClientIP  = "preserve_client_ip.enabled"
)

// Attributes are those of a load balancer, listener or target group.
type Attributes map[string]string

// LoadBalancer is what a Service asks for. Fields are zero where it leaves the choice open.
type LoadBalancer struct {
	// Kind is the one that its type or class names, which may not be the one that it has.
	Kind Kind
	// Defaults is the controller whose defaults apply: cpa or lbc.
	Defaults resource.Controller
	Name     string
	Scheme   elbtypes.LoadBalancerSchemeEnum
	// schemeInDoubt is set if the scheme comes from a value that the previous controllers read in opposite ways.
	schemeInDoubt bool
	Tags          resource.Tags
	// ExternalTags are keys that are neither written nor removed.
	ExternalTags  []string
	defaultScheme elbtypes.LoadBalancerSchemeEnum

	Placement  Placement
	Access     access
	Attributes Attributes
	// Capacity is the number of units to reserve.
	Capacity        *int32
	EndpointService EndpointService

	Targets Targets
	TLS     TLSSettings
	Ports   []Port
	// MergeChosen is set if the Service says whether TCP and UDP share listeners.
	MergeChosen bool
	sharedProbe *Probe
}

type Placement struct {
	Subnets, EIPs             []string
	PrivateIPs, IPv6Addresses []netip.Addr
	NATPrefixes               []string
	AddressType               elbtypes.IpAddressType
	SourceNAT                 elbtypes.EnablePrefixForIpv6SourceNatEnum
}

func (p Placement) HasFixedAddresses() bool {
	return len(p.EIPs)+len(p.PrivateIPs)+len(p.IPv6Addresses)+len(p.NATPrefixes) > 0
}

type access struct {
	Ranges       []netip.Prefix
	PrefixLists  []string
	Groups       []string
	NoGroup      bool
	LeaveTargets bool
	PathMTU      bool
	PrivateLink  elbtypes.EnforceSecurityGroupInboundRulesOnPrivateLinkTrafficEnum
}

func (a access) Restricted() bool {
	return len(a.PrefixLists)+len(a.Ranges) > 0 && !slices.ContainsFunc(a.Ranges, func(p netip.Prefix) bool { return p.Bits() == 0 })
}

type Targets struct {
	Kind elbtypes.TargetTypeEnum
	// Unstated is set if Kind is only a default. A load balancer that has targets keeps their kind.
	Unstated   bool
	Family     elbtypes.TargetGroupIpAddressTypeEnum
	NodeLabels map[string]string
	// Unknown is set if a bad annotation leaves it open which nodes are meant.
	Unknown bool
	Shared  bool
}

// parseCommon reads what both kinds of load balancer take.
func parseCommon(service *v1.Service, r *annotations.Reader, defaults resource.Controller, settings *Settings) LoadBalancer {
	s := LoadBalancer{Kind: StatedKind(service, r), Defaults: defaults, Name: KeyName.Enforce(r), Tags: settings.tagsFor(KeyTags.Enforce(r), r)}
	s.ExternalTags, s.defaultScheme = settings.ExternalTags, settings.DefaultScheme
	s.Scheme = parseScheme(r, defaults)
	s.schemeInDoubt = !r.States(KeyScheme) && InternalScheme(KeyInternal.Get(r), resource.CPA) != InternalScheme(KeyInternal.Get(r), resource.LBC)
	s.Access, s.EndpointService = parseAccess(service, r, defaults), parseEndpointService(r)
	s.TLS = parseTLS(service, r, defaults)
	checkAttributes(r)
	return s
}

// Parse reads a Service for a Network Load Balancer.
func Parse(service *v1.Service, r *annotations.Reader, settings *Settings) LoadBalancer {
	defaults, kind := resource.CPA, KeyType.Get(r)
	if kind == "external" || kind == "nlb-ip" || ptr.Deref(service.Spec.LoadBalancerClass, "") == lbcClass {
		defaults = resource.LBC
	}
	s := parseCommon(service, r, defaults, settings)
	s.Placement = parsePlacement(r, s.Scheme)
	s.Attributes, s.Capacity = parseAttributes(r), keyCapacity.Get(r)
	s.Targets = parseTargets(service, r, s, kind == "nlb-ip", settings.DefaultTargetType)
	s.TLS.Policy = cmp.Or(s.TLS.Policy, settings.DefaultSSLPolicy)
	if _, stated := keyManageBackend.Lookup(r); settings.ManageBackendRules && !stated {
		s.Access.LeaveTargets = false
	}
	if s.Defaults != resource.LBC {
		s.sharedProbe = settings.SharedProbe
	}
	s.Ports = parsePorts(service, r, s)
	s.TLS.dropUnservedSecrets(r, slices.ContainsFunc(s.Ports, func(p Port) bool { return p.Listener == TLS }))
	_, s.MergeChosen = KeyMergePorts.Lookup(r)

	if Shares(service) && s.Kind == "" && speaksHTTP(r) && onlyForNLB(service, r) == "" {
		r.Invalid(keyBackendProtocol, "only a Classic load balancer speaks HTTP, and that cannot be shared; use tcp or ssl, or remove "+model.GroupKey)
	}
	for _, key := range classicKeys {
		r.NoEffect(key, classicOnly)
	}
	if service.Spec.LoadBalancerIP != "" {
		r.Unused("spec.loadBalancerIP", "it does not choose the load balancer's address; use "+KeyEIPs.Name()+" or "+KeyPrivateIPs.Name())
	}
	return s
}

// SchemeAtCreation applies the default. A load balancer that exists keeps its own.
func (s LoadBalancer) SchemeAtCreation() elbtypes.LoadBalancerSchemeEnum {
	if s.Defaults == resource.LBC {
		return cmp.Or(s.Scheme, s.defaultScheme, Internal)
	}
	return cmp.Or(s.Scheme, s.defaultScheme, InternetFacing)
}

// Replacing passes on a mismatch that could start a replacement, unless it is unclear which scheme the new load balancer is to have.
func (s LoadBalancer) Replacing(mismatch error) error {
	if !s.schemeInDoubt {
		return mismatch
	}
	return model.Refuse(model.ReplacementRefused, "%w. What %s means here depends on the type: undo the edit, or set %s instead", mismatch, KeyInternal.Name(), KeyScheme.Name())
}

func parseScheme(r *annotations.Reader, defaults resource.Controller) elbtypes.LoadBalancerSchemeEnum {
	scheme, older := KeyScheme.Get(r), InternalScheme(KeyInternal.Get(r), defaults)
	if scheme != "" && older != "" && scheme != older {
		r.Invalid(KeyScheme, "it contradicts "+KeyInternal.Name())
	}
	return cmp.Or(scheme, older)
}

// InternalScheme errs towards internal: old manifests say "0.0.0.0/0" for yes.
func InternalScheme(text string, defaults resource.Controller) elbtypes.LoadBalancerSchemeEnum {
	switch value, err := annotations.Bool.Parse(text); {
	case text == "":
		return ""
	case strings.EqualFold(text, "false"), defaults == resource.LBC && err == nil && !value:
		return InternetFacing
	default:
		return Internal
	}
}

func parsePlacement(r *annotations.Reader, scheme elbtypes.LoadBalancerSchemeEnum) Placement {
	p := Placement{
		Subnets: KeySubnets.Get(r), EIPs: KeyEIPs.Get(r),
		PrivateIPs: KeyPrivateIPs.Enforce(r), IPv6Addresses: KeyIPv6Addresses.Enforce(r), NATPrefixes: KeyNATPrefixes.Get(r),
	}
	if value, set := keyAddressType.Lookup(r); set {
		p.AddressType = value
	}
	if value, set := keySourceNAT.Lookup(r); set {
		p.SourceNAT = elbtypes.EnablePrefixForIpv6SourceNatEnum(value)
	}
	if len(p.EIPs) > 0 && scheme == Internal {
		r.Invalid(KeyEIPs, "an internal load balancer has no Elastic IPs")
	}
	if len(p.PrivateIPs) > 0 && scheme == InternetFacing {
		r.Invalid(KeyPrivateIPs, "only an internal load balancer takes private addresses")
	}
	if p.AddressType != DualStack && !r.Bad(keyAddressType) {
		r.NoEffect(KeyIPv6Addresses, keyAddressType.Name()+" is not dualstack; set that, or remove this annotation")
		if p.SourceNAT == elbtypes.EnablePrefixForIpv6SourceNatEnumOn {
			r.Invalid(keySourceNAT, "it needs "+keyAddressType.Name()+": dualstack")
		}
		p.IPv6Addresses = nil
	}
	if p.SourceNAT != elbtypes.EnablePrefixForIpv6SourceNatEnumOn {
		r.NoEffect(KeyNATPrefixes, keySourceNAT.Name()+" is not on; set that, or remove this annotation")
		p.NATPrefixes = nil
	}
	return p
}

func parseAccess(service *v1.Service, r *annotations.Reader, defaults resource.Controller) access {
	a := access{
		PrefixLists: keyPrefixLists.Get(r), Groups: KeyGroups.Get(r), NoGroup: KeyNoGroup.Get(r),
		PrivateLink: elbtypes.EnforceSecurityGroupInboundRulesOnPrivateLinkTrafficEnum(KeyPrivateLink.Get(r)),
	}
	if len(service.Spec.LoadBalancerSourceRanges) > 0 {
		a.Ranges = annotations.SourceRanges(service, r)
		r.NoEffect(keySourceRanges, "spec.loadBalancerSourceRanges replaces it; remove the annotation")
	} else {
		a.Ranges = keySourceRanges.Get(r)
	}
	mtu, set := keyPathMTU.Lookup(r)
	a.PathMTU = mtu == "on" || !set && defaults == resource.CPA

	manage, set := keyManageBackend.Lookup(r)
	a.LeaveTargets = set && !manage || !set && defaults == resource.LBC && len(a.Groups) > 0
	if len(a.Groups) > 0 && a.NoGroup {
		r.Invalid(KeyNoGroup, "it contradicts "+KeyGroups.Name())
	}
	return a
}

func parseAttributes(r *annotations.Reader) Attributes {
	wanted := Attributes{}
	maps.Copy(wanted, keyAttributes.Get(r))
	if value, set := keyCrossZone.Lookup(r); set {
		wanted[AttributeCrossZone] = strconv.FormatBool(value)
	}
	logging, set := keyAccessLog.Lookup(r)
	if set {
		wanted[AttributeAccessLog] = strconv.FormatBool(logging)
	}
	if !logging {
		r.NoEffect(keyLogBucket, keyAccessLog.Name()+" is not true, so this sets up no access log; set that, or remove this annotation")
		r.NoEffect(keyLogPrefix, keyAccessLog.Name()+" is not true, so this sets up no access log; set that, or remove this annotation")
		return wanted.normalized()
	}
	wanted[attributeLogPrefix] = cmp.Or(keyLogPrefix.Get(r), wanted[attributeLogPrefix])
	if wanted[attributeLogBucket] = cmp.Or(keyLogBucket.Get(r), wanted[attributeLogBucket]); wanted[attributeLogBucket] == "" {
		r.Invalid(keyAccessLog, "it needs "+keyLogBucket.Name())
	}
	return wanted.normalized()
}

// normalized spells booleans as AWS reads them back.
func (a Attributes) normalized() Attributes {
	for key, value := range a {
		if strings.EqualFold(value, "true") || strings.EqualFold(value, "false") {
			a[key] = strings.ToLower(value)
		}
	}
	return a
}

func parseTargets(service *v1.Service, r *annotations.Reader, s LoadBalancer, ipByType bool, byDefault elbtypes.TargetTypeEnum) Targets {
	t := Targets{Kind: KeyTargetType.Get(r), Family: elbtypes.TargetGroupIpAddressTypeEnumIpv4, NodeLabels: keyNodeLabels.Get(r), Shared: keyMultiCluster.Get(r)}
	t.Unknown = r.Bad(keyNodeLabels)
	t.Shared = t.Shared || r.Bad(keyMultiCluster)
	if _, stated := KeyTargetType.Lookup(r); ipByType {
		if stated && t.Kind != IPTarget {
			r.NoEffect(KeyTargetType, "the type nlb-ip means IP targets, so traffic goes straight to the pods; remove it, or use the type external")
		}
		t.Kind = IPTarget
	} else if !stated {
		t.Kind, t.Unstated = cmp.Or(byDefault, t.Kind), true
	}
	if t.Kind == IPTarget {
		r.NoEffect(keyNodeLabels, "the targets are pods, on whichever node they run; remove it")
	}
	families, policy := service.Spec.IPFamilies, ptr.Deref(service.Spec.IPFamilyPolicy, v1.IPFamilyPolicyRequireDualStack)
	switch hasIPv6 := slices.Contains(families, v1.IPv6Protocol); {
	case hasIPv6 && s.Placement.AddressType == DualStack:
		t.Family = elbtypes.TargetGroupIpAddressTypeEnumIpv6
	case hasIPv6 && (s.Defaults == resource.LBC && policy != v1.IPFamilyPolicyPreferDualStack || len(families) == 1) && !r.Bad(keyAddressType):
		r.Refuse("a Service with the IPv6 family needs %s: dualstack", keyAddressType.Name())
	}
	return t
}
