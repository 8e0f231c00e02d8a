package localdo

import (
	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

func (c *Cloud) trueState(lb *loadBalancer) godo.LoadBalancer { return deepCopy(c.sharedState(lb)) }

// sharedState points into the cloud's own state: it must not be written through, nor outlive the lock.
func (c *Cloud) sharedState(lb *loadBalancer) godo.LoadBalancer {
	s := lb.settings
	state := godo.LoadBalancer{
		ID:                           lb.id,
		Name:                         s.Name,
		Status:                       lb.status,
		Created:                      timestamp(lb.created),
		Tags:                         lb.tags,
		Type:                         s.Type,
		Region:                       findRegion(s.Region).view(),
		Network:                      s.Network,
		NetworkStack:                 s.NetworkStack,
		VPCUUID:                      s.VPCUUID,
		VPCSubnetUUID:                s.VPCSubnetUUID,
		ProjectID:                    s.ProjectID,
		SizeSlug:                     s.SizeSlug,
		SizeUnit:                     s.SizeUnit,
		Algorithm:                    "round_robin", // The setting is accepted but has no effect any more.
		ForwardingRules:              s.ForwardingRules,
		HealthCheck:                  s.HealthCheck,
		StickySessions:               s.StickySessions,
		Firewall:                     s.Firewall,
		Tag:                          s.Tag,
		DropletIDs:                   lists.Map(c.backends(lb), func(d *droplet) int { return d.id }),
		RedirectHttpToHttps:          s.RedirectHttpToHttps,
		EnableProxyProtocol:          s.EnableProxyProtocol,
		EnableBackendKeepalive:       s.EnableBackendKeepalive,
		DisableLetsEncryptDNSRecords: s.DisableLetsEncryptDNSRecords,
		HTTPIdleTimeoutSeconds:       s.HTTPIdleTimeoutSeconds,
		TLSCipherPolicy:              s.TLSCipherPolicy,
	}
	if lb.published {
		state.IP = lb.ipv4.String()
		if lb.ipv6.IsValid() {
			state.IPv6 = lb.ipv6.String()
		}
	}
	return state
}

// loadBalancerJSON spells out the empty values that the API sends and godo's
// own type would omit.
type loadBalancerJSON struct {
	godo.LoadBalancer
	IP                     string               `json:"ip"`
	Tag                    string               `json:"tag"`
	DropletIDs             []int                `json:"droplet_ids"`
	ForwardingRules        []forwardingRuleJSON `json:"forwarding_rules"`
	RedirectHTTPToHTTPS    bool                 `json:"redirect_http_to_https"`
	EnableProxyProtocol    bool                 `json:"enable_proxy_protocol"`
	EnableBackendKeepalive bool                 `json:"enable_backend_keepalive"`
}

type forwardingRuleJSON struct {
	EntryProtocol  string `json:"entry_protocol"`
	EntryPort      int    `json:"entry_port"`
	TargetProtocol string `json:"target_protocol"`
	TargetPort     int    `json:"target_port"`
	CertificateID  string `json:"certificate_id"`
	TlsPassthrough bool   `json:"tls_passthrough"` //nolint:revive // The name must match godo's for the conversion.
}

// readBack is what the API shows of a load balancer.
//
// Unconfirmed [optional-fields]: every field that may be missing from a reply is missing, unless
// an option shows it.
func (c *Cloud) readBack(r *request, lb *loadBalancer) loadBalancerJSON {
	shown := c.sharedState(lb)
	shown.HealthCheck = new(*shown.HealthCheck)
	shown.Tags = reordered(shown.Tags)
	shown.Firewall = &godo.LBFirewall{Allow: reordered(shown.Firewall.Allow), Deny: reordered(shown.Firewall.Deny)}
	if !r.fromConsole && !c.options.ShowTags {
		shown.Tags = nil
	}
	if !r.fromConsole && !c.options.ShowProxyProtocol {
		shown.HealthCheck.ProxyProtocol = nil
	}
	if !c.options.ShowDefaults {
		omitDefaults(&shown)
	}
	return loadBalancerJSON{
		LoadBalancer: shown,
		IP:           shown.IP,
		Tag:          shown.Tag,
		DropletIDs:   reordered(shown.DropletIDs),
		ForwardingRules: lists.Map(reordered(shown.ForwardingRules), func(rule godo.ForwardingRule) forwardingRuleJSON {
			return forwardingRuleJSON(rule)
		}),
		RedirectHTTPToHTTPS:    shown.RedirectHttpToHttps,
		EnableProxyProtocol:    shown.EnableProxyProtocol,
		EnableBackendKeepalive: shown.EnableBackendKeepalive,
	}
}

func omitDefaults(shown *godo.LoadBalancer) {
	if shown.Network == godo.LoadBalancerNetworkTypeExternal {
		shown.Network = ""
	}
	if shown.TLSCipherPolicy == godo.LoadBalancerTLSCipherPolicyDefault {
		shown.TLSCipherPolicy = ""
	}
	if len(shown.Firewall.Allow)+len(shown.Firewall.Deny) == 0 {
		shown.Firewall = nil
	}
}
