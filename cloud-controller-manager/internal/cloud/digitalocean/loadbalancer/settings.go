package loadbalancer

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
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
	wanted.Name = cmp.Or(s.options.Name, lb.Name)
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

// applied returns the load balancer as a request would leave it.
func applied(lb godo.LoadBalancer, r *godo.LoadBalancerRequest, backends []model.Node) *godo.LoadBalancer {
	if r.Tag == "" {
		lb.DropletIDs = r.DropletIDs
	} else if r.Tag != lb.Tag {
		lb.DropletIDs = MemberIDs(backends)
	}
	lb.Name, lb.Tag, lb.SizeSlug, lb.SizeUnit = r.Name, r.Tag, r.SizeSlug, r.SizeUnit
	lb.ForwardingRules, lb.HealthCheck, lb.StickySessions, lb.Firewall = r.ForwardingRules, r.HealthCheck, r.StickySessions, r.Firewall
	lb.RedirectHttpToHttps, lb.EnableProxyProtocol, lb.EnableBackendKeepalive = r.RedirectHttpToHttps, r.EnableProxyProtocol, r.EnableBackendKeepalive
	lb.DisableLetsEncryptDNSRecords, lb.HTTPIdleTimeoutSeconds = r.DisableLetsEncryptDNSRecords, r.HTTPIdleTimeoutSeconds
	return &lb
}

// setting is one governed setting, in a form in which equal means the same.
type setting struct{ name, value string }

func describeSettings(r *godo.LoadBalancerRequest) []setting {
	access := cmp.Or(r.Firewall, &godo.LBFirewall{})
	return []setting{
		{"name", r.Name},
		{"size", fmt.Sprint(cmp.Or(r.SizeUnit, slugUnits[r.SizeSlug], 1))},
		{"backend tag", r.Tag},
		{"forwarding rules", describeRules(r.ForwardingRules)},
		{"health check", describeCheck(*cmp.Or(r.HealthCheck, &godo.HealthCheck{}))},
		{"sticky sessions", describeStickiness(*cmp.Or(r.StickySessions, &godo.StickySessions{}))},
		{"redirect to HTTPS", strconv.FormatBool(r.RedirectHttpToHttps)},
		{"PROXY protocol", strconv.FormatBool(r.EnableProxyProtocol)},
		{"backend keepalive", strconv.FormatBool(r.EnableBackendKeepalive)},
		{"no Let's Encrypt DNS records", strconv.FormatBool(*cmp.Or(r.DisableLetsEncryptDNSRecords, new(false)))},
		{"idle timeout", fmt.Sprint(cmp.Or(*cmp.Or(r.HTTPIdleTimeoutSeconds, new(uint64)), defaultIdleTimeout))},
		{"allowed sources", cmp.Or(describeAccess(access.Allow), "everyone")},
		{"denied sources", describeAccess(access.Deny)},
	}
}

// changedSettings returns what a PUT of wanted would change.
func changedSettings(lb *godo.LoadBalancer, wanted *godo.LoadBalancerRequest) []plan.Setting {
	var changed []plan.Setting
	before := describeSettings(currentSettings(lb))
	for i, after := range describeSettings(wanted) {
		if before[i] != after {
			changed = append(changed, plan.Setting{Name: after.name, From: cmp.Or(before[i].value, "none"), To: cmp.Or(after.value, "none")})
		}
	}
	// Replies may leave this one out, so it counts only when both sides state it.
	if lb.HealthCheck != nil && lb.HealthCheck.ProxyProtocol != nil && wanted.HealthCheck.ProxyProtocol != nil {
		if was, is := *lb.HealthCheck.ProxyProtocol, *wanted.HealthCheck.ProxyProtocol; was != is {
			changed = append(changed, plan.Setting{Name: "PROXY protocol in health checks", From: strconv.FormatBool(was), To: strconv.FormatBool(is)})
		}
	}
	return changed
}

// Differences is changedSettings in words.
func Differences(lb *godo.LoadBalancer, wanted *godo.LoadBalancerRequest) []string {
	return inWords(changedSettings(lb, wanted))
}

func inWords(settings []plan.Setting) (changes []string) {
	for _, s := range settings {
		changes = append(changes, fmt.Sprintf("%s from %s to %s", s.Name, s.From, s.To))
	}
	return changes
}

func describeDroplets(ids []int) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(id)
	}
	return cmp.Or(calls.Summarize(texts), "none")
}

func describeNodes(nodes []model.Node) string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Node.Name
	}
	return cmp.Or(calls.Summarize(names), "none")
}

func describeRules(rules []godo.ForwardingRule) string {
	texts := make([]string, len(rules))
	for i, rule := range rules {
		texts[i] = strings.ToLower(fmt.Sprintf("%s:%d>%s:%d", rule.EntryProtocol, rule.EntryPort, rule.TargetProtocol, rule.TargetPort))
		if rule.CertificateID != "" {
			texts[i] += " with certificate " + rule.CertificateID
		}
		if rule.TlsPassthrough {
			texts[i] += " with passthrough"
		}
	}
	return describeSet(texts)
}

func describeCheck(check godo.HealthCheck) string {
	path := cmp.Or(check.Path, "/")
	if protocol(check.Protocol) == protocolTCP {
		path = ""
	}
	return fmt.Sprintf("%s:%d%s (every %ds, timeout %ds, thresholds %d up and %d down)", check.Protocol, check.Port, path,
		check.CheckIntervalSeconds, check.ResponseTimeoutSeconds, check.HealthyThreshold, check.UnhealthyThreshold)
}

func describeStickiness(sticky godo.StickySessions) string {
	if sticky.Type != stickyCookies {
		return ""
	}
	return fmt.Sprintf("cookie %q for %ds", sticky.CookieName, sticky.CookieTtlSeconds)
}

func describeAccess(rules []string) string {
	texts := make([]string, len(rules))
	for i, rule := range rules {
		if prefix, ok := accessRange(rule); ok {
			rule = prefix.String()
		}
		texts[i] = rule
	}
	return describeSet(texts)
}

func describeSet(texts []string) string { return strings.Join(model.Unique(texts), ", ") }
