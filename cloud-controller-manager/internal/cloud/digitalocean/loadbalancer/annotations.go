package loadbalancer

import (
	"fmt"
	"net/netip"
	"strings"

	a "github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

type (
	Type         string
	network      string
	networkStack string
	protocol     string
)

const (
	Regional        Type = "REGIONAL"
	RegionalNetwork Type = "REGIONAL_NETWORK"

	external network = "EXTERNAL"
	internal network = "INTERNAL"

	ipv4Only  networkStack = "IPV4"
	dualStack networkStack = "DUALSTACK"

	protocolTCP   protocol = "tcp"
	protocolUDP   protocol = "udp"
	protocolHTTP  protocol = "http"
	protocolHTTPS protocol = "https"
	protocolHTTP2 protocol = "http2"
	protocolHTTP3 protocol = "http3"

	stickyNone    = "none"
	stickyCookies = "cookies"
)

// Annotations are the keys that apply on DigitalOcean.
var Annotations = &a.Registry{Title: "DigitalOcean", Prefixes: []string{
	"service.beta.kubernetes.io/do-loadbalancer-",
	"service.kubernetes.io/do-loadbalancer-",
	"kubernetes.digitalocean.com/",
}, Lacks: map[string]string{
	"fairlead.dev/endpoint-service": "DigitalOcean has nothing like AWS PrivateLink, so the load balancer is reached at its own address",
}}

var (
	TypeFormat = a.OneOf(Regional, RegionalNetwork)
	// idFormat is looser than a UUID, but keeps the ID from altering a URL's path.
	idFormat    = a.Lower(a.Matching(`[a-z0-9-]{1,64}`, "a UUID"))
	portList    = a.List(a.Port)
	accessEntry = a.Lower(a.Either(accessRule("ip", a.Address), accessRule("cidr", a.CIDR))).Described("`ip:ADDRESS` or `cidr:RANGE`")
	accessList  = a.List(accessEntry)
)

// Identity and placement.
var (
	KeyID = a.Declare(Annotations, "kubernetes.digitalocean.com/load-balancer-id", idFormat, a.Unset("written by Fairlead"),
		"The load balancer's ID. Set it on a new Service to adopt that load balancer.")
	KeyName = a.Declare(Annotations, "name",
		a.Matching(`[A-Za-z0-9]([A-Za-z0-9.-]{0,253}[A-Za-z0-9.])?`, "up to 255 letters, digits, dots and dashes, starting with a letter or digit and not ending in a dash"),
		a.Unset("from the Service's UID"), "The load balancer's name; changes rename it. A new Service adopts an unowned load balancer of this name.")
	keyDisown = a.Declare(Annotations, "service.kubernetes.io/do-loadbalancer-disown", a.Bool, a.Is("false"),
		"Leaves the load balancer alone: no create, update or delete. The status and the firewall rules stay.")
	keyType = a.Declare(Annotations, "type", TypeFormat, a.Unset("`DEFAULT_LB_TYPE`, or else the one that can do what the other annotations ask"),
		"`REGIONAL` proxies to node ports; `REGIONAL_NETWORK` passes packets through. Fixed at creation.")
	keyNetwork = a.DeclareRestriction(Annotations, "network", a.OneOf(external, internal), a.Is("EXTERNAL"),
		"`INTERNAL` is reachable only inside the VPC. Fixed at creation.")
	keyStack = a.Declare(Annotations, "network-stack", a.OneOf(ipv4Only, dualStack), a.Unset("`DUALSTACK` where possible"),
		"`DUALSTACK` needs `EXTERNAL`, and on `REGIONAL_NETWORK` also public IPv6 on every node. Fixed at creation.")
	keyIP = a.Declare(Annotations, "ip", a.Address, a.Unset("allocated"),
		"An unassigned address of your own (BYOIP). Fixed at creation.")
	keySubnet = a.Declare(Annotations, "subnet-uuid", idFormat, a.Unset("chosen by DigitalOcean"),
		"The VPC subnet. Fixed at creation.")
	keySizeUnit = a.Declare(Annotations, "size-unit", a.Int(0, 200), a.Unset("left as it is"),
		"The number of nodes in the load balancer; 0 means unset.")
	keySizeSlug = a.Declare(Annotations, "size-slug", a.OneOf("lb-small", "lb-medium", "lb-large"), a.Unset("left as it is"),
		"The older way to say 1, 3 or 6 nodes. Not together with `size-unit`.")
	keyTargetBy = a.Declare(Annotations, "fairlead.dev/target-by", a.OneOf(targetByID, targetByTag), a.Is(targetByID),
		"`tag` points the load balancer at a droplet tag that Fairlead keeps on the eligible nodes. A node change then costs the same for any number of load balancers.")
	keyHostname = a.Declare(Annotations, "hostname", a.Hostname, a.None,
		"Published in the Service's status: on `REGIONAL` instead of the addresses, and on `REGIONAL_NETWORK` before them, since the nodes need those.")
)

// Forwarding. REGIONAL_NETWORK ignores all of these.
var (
	keyProtocol = a.Declare(Annotations, "protocol", a.OneOf(protocolTCP, protocolHTTP, protocolHTTPS, protocolHTTP2, protocolHTTP3), a.Is("tcp"),
		"The protocol of TCP ports that no list below names. `REGIONAL` only.")
	keyHTTPPorts = a.Declare(Annotations, "http-ports", portList, a.None, "Service ports that speak HTTP. `REGIONAL` only.")
	keyTLSPorts  = a.DeclareRestriction(Annotations, "tls-ports", portList, a.Unset("443, given a certificate or passthrough"),
		"Service ports that speak HTTPS. `REGIONAL` only.")
	keyHTTP2Ports = a.DeclareRestriction(Annotations, "http2-ports", portList, a.None, "Service ports that speak HTTP/2 over TLS. `REGIONAL` only.")
	keyHTTP3Port  = a.Declare(Annotations, "http3-port", a.Port, a.None,
		"A Service port that also speaks HTTP/3. Needs a certificate. `REGIONAL` only.")
	keyPassthrough = a.DeclareRestriction(Annotations, "tls-passthrough", a.Bool.Lenient(), a.Is("false"),
		"Passes TLS to the pods instead of ending it. `REGIONAL` only.")
	keyCertificateID = a.DeclareRestriction(Annotations, "certificate-id", idFormat, a.None,
		"The certificate that terminates TLS. Renewals by Let's Encrypt are followed. Wins over the name. `REGIONAL` only.")
	keyCertificateName = a.DeclareRestriction(Annotations, "certificate-name", a.Text("a certificate's name"), a.None,
		"The same by name, which a renewal keeps. `REGIONAL` only.")
)

// Health checks.
var (
	keyOverrideCheck = a.Declare(Annotations, "override-health-check", a.Text("anything, even `false`"), a.None,
		"When present, the next three keys describe the check. Otherwise `externalTrafficPolicy` and `DEFAULT_LB_HEALTH_CHECK` choose it.")
	keyCheckPort = a.Declare(Annotations, "healthcheck-port", a.Port, a.Unset("the first TCP port"),
		"The Service port whose node port is checked.")
	keyCheckPath     = a.Declare(Annotations, "healthcheck-path", a.Text("a path"), a.None, "The path of an HTTP or HTTPS check.")
	keyCheckProtocol = a.Declare(Annotations, "healthcheck-protocol", a.OneOf(protocolTCP, protocolHTTP, protocolHTTPS),
		a.Unset("`http` given a path, else `tcp`"), "The check's protocol.")
	keyCheckInterval = a.Declare(Annotations, "healthcheck-check-interval-seconds", a.Int(3, 300), a.Is("3"), "The time between checks.")
	keyCheckTimeout  = a.Declare(Annotations, "healthcheck-response-timeout-seconds", a.Int(3, 300), a.Is("5"), "How long a check may take.")
	keyUnhealthy     = a.Declare(Annotations, "healthcheck-unhealthy-threshold", a.Int(2, 10), a.Is("3"), "Failed checks before a node gets no traffic.")
	keyHealthy       = a.Declare(Annotations, "healthcheck-healthy-threshold", a.Int(2, 10), a.Is("5"), "Passed checks before it gets traffic again.")
)

// Connection handling and access.
var (
	keySticky = a.Declare(Annotations, "sticky-sessions-type", a.OneOf(stickyNone, stickyCookies).Lenient(), a.Is(stickyNone),
		"`cookies` keeps a client on one node, and needs the next two keys.")
	keyCookieName = a.Declare(Annotations, "sticky-sessions-cookie-name", a.Text("a cookie name"), a.None, "The session cookie's name.")
	keyCookieTTL  = a.Declare(Annotations, "sticky-sessions-cookie-ttl", a.Int(1, 1<<31-1), a.None, "Its lifetime in seconds.")
	keyRedirect   = a.Declare(Annotations, "redirect-http-to-https", a.Bool, a.Is("false"), "Redirects HTTP on port 80 to HTTPS on 443.")
	keyProxy      = a.Declare(Annotations, "enable-proxy-protocol", a.Bool, a.Is("false"), "Sends the client's address in a PROXY header.")
	keyKeepalive  = a.Declare(Annotations, "enable-backend-keepalive", a.Bool, a.Is("false"), "Reuses HTTP connections to the nodes.")
	keyNoDNS      = a.Declare(Annotations, "disable-lets-encrypt-dns-records", a.Bool, a.Is("false"),
		"Stops DigitalOcean from making DNS records for a Let's Encrypt certificate.")
	keyIdleTimeout = a.Declare(Annotations, "http-idle-timeout-seconds", a.Int(30, 600), a.Is("60"), "How long an idle HTTP connection stays open.")
	keyAllow       = a.DeclareRestriction(Annotations, "allow-rules", accessList, a.Unset("everyone"),
		"The only sources admitted. `spec.loadBalancerSourceRanges` replaces it.")
	keyDeny      = a.DeclareRestriction(Annotations, "deny-rules", accessList, a.None, "Sources that are turned away.")
	keyAlgorithm = a.Declare(Annotations, "algorithm", a.OneOf("round_robin", "least_connections").Lenient(), a.Is("round_robin"),
		"No effect: DigitalOcean no longer offers the choice.")
	keyFirewallManaged = a.Declare(Annotations, "kubernetes.digitalocean.com/firewall-managed", a.Bool.Lenient(), a.Is("true"),
		"On a `NodePort` Service, `false` keeps its ports out of the public-access firewall.")
)

// accessRule returns a rule of one kind in the API's spelling.
func accessRule[T fmt.Stringer](kind string, format a.Format[T]) a.Format[string] {
	const spaces = `[` + a.Spaces + `]*`
	return a.Convert(a.After(kind+spaces+":"+spaces, format), func(value T) string { return kind + ":" + value.String() })
}

// accessRange returns the addresses that an allow or deny rule stands for.
func accessRange(rule string) (netip.Prefix, bool) {
	_, value, _ := strings.Cut(rule, ":")
	return ParseRange(value)
}

// ParseRange reads a range or a single address.
func ParseRange(text string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err == nil
}

const (
	targetByID  = "id"
	targetByTag = "tag"
)
