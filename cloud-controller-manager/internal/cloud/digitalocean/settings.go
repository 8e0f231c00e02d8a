package digitalocean

import (
	"cmp"

	"github.com/digitalocean/godo"
)

const defaultIdleTimeout = 60

var slugUnits = map[string]uint32{"lb-small": 1, "lb-medium": 3, "lb-large": 6}

// currentSettings is the request that would leave a load balancer as it is. A PUT
// resets whatever it omits, so every update starts from this.
func currentSettings(lb *godo.LoadBalancer) *godo.LoadBalancerRequest {
	// AsRequest writes through this pointer, and lb may be shared.
	own := *lb
	if own.DisableLetsEncryptDNSRecords != nil {
		own.DisableLetsEncryptDNSRecords = new(*lb.DisableLetsEncryptDNSRecords)
	}
	current := own.AsRequest()
	// Replies hold both of each pair; a request may hold only one.
	if current.SizeUnit > 0 {
		current.SizeSlug = ""
	}
	if current.Tag != "" {
		current.DropletIDs = nil
	}
	return current
}

// settings lays the spec over a load balancer, and keeps what no annotation governs.
func (s spec) settings(lb *godo.LoadBalancer, rules []godo.ForwardingRule) *godo.LoadBalancerRequest {
	wanted := currentSettings(lb)
	wanted.Name = cmp.Or(s.wishes.Name, lb.Name)
	wanted.Tag, wanted.DropletIDs = "", lb.DropletIDs
	if s.sizeSlug != "" || s.sizeUnit > 0 {
		wanted.SizeSlug, wanted.SizeUnit = s.sizeSlug, uint32(s.sizeUnit)
	}
	wanted.ForwardingRules = rules
	wanted.HealthCheck = &s.health
	wanted.StickySessions = &s.sticky
	wanted.RedirectHttpToHttps = s.redirect
	wanted.EnableProxyProtocol = s.proxyProtocol
	wanted.EnableBackendKeepalive = s.keepalive
	wanted.DisableLetsEncryptDNSRecords = &s.noDNSRecords
	if s.idleTimeout != defaultIdleTimeout || wanted.HTTPIdleTimeoutSeconds != nil {
		wanted.HTTPIdleTimeoutSeconds = new(uint64(s.idleTimeout))
	}
	wanted.Firewall = &godo.LBFirewall{Allow: s.allow, Deny: s.deny}
	return wanted
}
