package spec

import (
	"net/netip"
	"regexp"
	"strings"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	a "github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
)

// Annotations are the keys that apply on AWS.
var Annotations = &a.Registry{
	Title:    "AWS",
	Prefixes: []string{"service.beta.kubernetes.io/aws-load-balancer-"},
	Note: "Some defaults depend on `type`. *CPA* is the default with `nlb` or no type, as under cloud-provider-aws. " +
		"*LBC* is the default with `external`, `nlb-ip` or the class `service.k8s.aws/nlb`, as under the AWS Load Balancer Controller. " +
		"*Local* is the default for instance targets with `externalTrafficPolicy: Local`. " +
		"[Flags](aws.md#settings-for-all-services) change some defaults for the whole cluster. " +
		"[Classic load balancers](classic.md) take fewer keys, and have some defaults of their own.",
}

const (
	Internal       = elbtypes.LoadBalancerSchemeEnumInternal
	InternetFacing = elbtypes.LoadBalancerSchemeEnumInternetFacing
	InstanceTarget = elbtypes.TargetTypeEnumInstance
	IPTarget       = elbtypes.TargetTypeEnumIp
	DualStack      = elbtypes.IpAddressTypeDualstack
	IPv6Targets    = elbtypes.TargetGroupIpAddressTypeEnumIpv6

	DefaultSSLPolicy = "ELBSecurityPolicy-2016-08"
	TrafficPort      = "traffic-port"
	autoAssigned     = "auto_assigned"

	// The short names of keys that plans speak of.
	QUICPorts       = "quic-enabled-ports"
	MinimumCapacity = "minimum-load-balancer-capacity"
)

// itemStart matches up to the first character of an item in a list.
const itemStart = `(^|,)[` + a.Spaces + `]*`

var (
	onOff      = a.OneOf("on", "off")
	names      = a.List(a.Text("an ID or a `Name` tag"))
	addresses  = a.List(a.Address)
	schemes    = a.OneOf(Internal, InternetFacing)
	targetType = a.OneOf(InstanceTarget, IPTarget)
	sslPolicy  = a.Matching(`[A-Za-z0-9_.-]+`, "a security policy's name")
	nlbARN     = a.Matching(`arn:[a-z-]+:elasticloadbalancing:[a-z0-9-]+:\d+:loadbalancer/[a-z]+/[A-Za-z0-9/-]+`, "")

	loadBalancerID = a.Either(a.Convert(a.Matching(`(?i)`+classicHostname, ""), strings.ToLower), nlbARN).
			Described("a Network Load Balancer's ARN, or a Classic load balancer's DNS name")
	natPrefix = a.Either(a.Convert(a.CIDR, netip.Prefix.String), a.OneOf(autoAssigned))

	loadBalancerName = a.Matching(`[A-Za-z0-9]([A-Za-z0-9-]{0,30}[A-Za-z0-9])?`, "up to 32 letters, digits and inner dashes").
				Refusing(`^internal-`, `AWS allows no name that starts with "internal-"`)
	// A length is counted from the first character that is no space to the last.
	tagList = a.Map.
		Refusing(itemStart+`([Aa][Ww][Ss]:|`+regexp.QuoteMeta(resource.OwnTagPrefix)+`)`, "a key that starts with aws: or "+resource.OwnTagPrefix+" is reserved").
		Refusing(itemStart+`[^,=`+a.Spaces+`][^,=]{127,}[^,=`+a.Spaces+`]`, "AWS allows keys of up to 128 characters").
		Refusing(`=[`+a.Spaces+`]*[^,`+a.Spaces+`][^,]{255,}[^,`+a.Spaces+`]`, "AWS allows values of up to 256 characters")
)

// Identity and placement.
var (
	KeyID = a.Declare(Annotations, "fairlead.dev/load-balancer-id", loadBalancerID, a.Unset("written by Fairlead"),
		"Names the load balancer. Set it on a new Service to adopt one.")
	KeyType = a.DeclareRestriction(Annotations, "type", a.OneOf("nlb", "external", "nlb-ip", classicType), a.Unset("see [the choice of kind](classic.md#which-kind-a-service-gets)"),
		"`elb` gets a Classic load balancer. The others get a Network Load Balancer, and choose its defaults. `nlb-ip` also means IP targets.")
	KeyName = a.Declare(Annotations, "name", loadBalancerName,
		a.Unset("from the Service's UID"), "The load balancer's name. Used only at creation.")
	KeyScheme = a.DeclareRestriction(Annotations, "scheme", schemes, a.Unset("CPA: `internet-facing`; LBC: `internal`"),
		"Fixed at creation.")
	KeyInternal = a.DeclareRestriction(Annotations, "internal", a.Text("`false`, or anything else for internal"), a.None,
		"The older way to set the scheme. If both are set, they must agree.")
	KeyTargetType = a.Declare(Annotations, "nlb-target-type", targetType, a.Is("instance"),
		"`instance` sends traffic to node ports, `ip` straight to pods.")
	KeySubnets = a.Declare(Annotations, "subnets", names, a.Unset("discovered"),
		"One subnet for each zone. Removing one cuts the connections through it.")
	KeyEIPs = a.Declare(Annotations, "eip-allocations", a.List(a.Matching(`eipalloc-[0-9a-f]+`, "an allocation ID")), a.None,
		"One Elastic IP for each subnet, in order. Internet-facing only. Applied when a subnet is added.")
	KeyPrivateIPs = a.Declare(Annotations, "private-ipv4-addresses", addresses.Refusing(`:`, "want IPv4 addresses"), a.None,
		"One address in each subnet. Internal only. Applied when a subnet is added.")
	keyAddressType = a.Declare(Annotations, "ip-address-type", a.OneOf(elbtypes.IpAddressTypeIpv4, DualStack), a.Is("ipv4"),
		"`dualstack` adds IPv6. A Service with an IPv6 family then gets IPv6 targets.")
	KeyIPv6Addresses = a.Declare(Annotations, "ipv6-addresses", addresses.Refusing(itemStart+`\d+\.`, "want IPv6 addresses"), a.None,
		"One address in each subnet, for `dualstack`.")
	keySourceNAT   = a.Declare(Annotations, "enable-prefix-for-ipv6-source-nat", onOff, a.Is("off"), "UDP on `dualstack` needs it, and a Service with the IPv6 family.")
	KeyNATPrefixes = a.Declare(Annotations, "source-nat-ipv6-prefixes", a.List(natPrefix), a.Unset("assigned by AWS"),
		"One entry for each subnet, in order.")
	KeyTags = a.Declare(Annotations, "additional-resource-tags", tagList, a.None,
		"Tags for everything that is created; kept up to date on the load balancer and its target groups. A tag taken off the list is removed where Fairlead put it.")
)

// Access.
var (
	keySourceRanges = a.DeclareRestriction(Annotations, "service.beta.kubernetes.io/load-balancer-source-ranges", a.List(a.CIDR), a.Unset("everyone"),
		"The only sources admitted. `spec.loadBalancerSourceRanges` replaces it.")
	keyPrefixLists = a.DeclareRestriction(Annotations, "security-group-prefix-lists", a.List(a.Matching(`pl-[0-9a-f]+`, "a prefix list's ID")), a.None,
		"Further sources to admit. With it, everyone else is no longer admitted by default.")
	KeyGroups = a.DeclareRestriction(Annotations, "security-groups", names, a.Unset("one made for the Service"),
		"Your own security groups for the load balancer. They then decide who is admitted.")
	keyManageBackend = a.Declare(Annotations, "manage-backend-security-group-rules", a.Bool, a.Unset("`true`; LBC with `security-groups`: `false`"),
		"Whether Fairlead opens the targets' security groups. Always so with the group made for the Service.")
	KeyNoGroup = a.Declare(Annotations, "disable-nlb-sg", a.Bool, a.Is("false"),
		"Creates the load balancer without security groups, for good. Source ranges are then enforced at the targets.")
	KeyPrivateLink = a.Declare(Annotations, "inbound-sg-rules-on-private-link-traffic", onOff, a.Unset("left as it is"),
		"Whether the security groups also filter PrivateLink traffic.")
	keyPathMTU = a.Declare(Annotations, "enable-icmp-for-path-mtu-discovery", onOff, a.Unset("CPA: `on`; LBC: `off`"),
		"Admits the ICMP messages of path MTU discovery from the source ranges.")
)

// Listeners.
var (
	KeyCertificates = a.DeclareRestriction(Annotations, "ssl-cert", a.List(a.Matching(`arn:\S+`, "a certificate's ARN")), a.None,
		"Terminates TLS with these certificates; the first is the default.")
	KeySSLPorts = a.DeclareRestriction(Annotations, "ssl-ports", a.List(a.Text("a Service port's number or name, or `*`")), a.Unset("all TCP ports"),
		"The ports that terminate TLS.")
	keySSLPolicy = a.Declare(Annotations, "ssl-negotiation-policy", sslPolicy,
		a.Unset("`"+DefaultSSLPolicy+"` at first, then left as it is"), "The TLS versions and ciphers on offer.")
	keyALPN = a.Declare(Annotations, "alpn-policy", a.OneOf("HTTP1Only", "HTTP2Only", "HTTP2Optional", "HTTP2Preferred", NoALPN),
		a.Unset("CPA: left as it is; LBC: `None`"), "The protocols offered in the TLS handshake.")
	keyBackendProtocol = a.Declare(Annotations, "backend-protocol", a.OneOf("tcp", "ssl", "http", "https").Lenient(), a.Is("tcp"),
		"`ssl` encrypts again between a TLS listener and the targets. `http` and `https` need a [Classic load balancer](classic.md#listeners).")
	KeyMergePorts = a.Declare(Annotations, "enable-tcp-udp-listener", a.Bool, a.Unset("`true`; on a load balancer that LBC made, left as it is"),
		"Serves TCP and UDP on one port number with one listener. Otherwise only the first of the two is served.")
	keyQUIC = a.Declare(Annotations, QUICPorts, a.List(a.Text("a Service port's number or name")), a.None,
		"The UDP port whose packets go to pods by their [QUIC server ID](aws.md#quic).")
	KeyListenerAttributes = a.DeclareFamily(Annotations, "listener-attributes", "PROTOCOL-PORT", a.Map,
		"Attributes of one listener, such as `TCP-80`. Keys left out stay as they are.")
	keyActions = a.DeclareFamily(Annotations, "service.beta.kubernetes.io/actions", "PROTOCOL-PORT", forwardAction,
		"Shares one listener's connections by weight with [other Services or target groups](aws.md#weighted-target-groups).")
)

// Attributes.
var (
	keyAttributes = a.Declare(Annotations, "attributes", a.Map, a.None,
		"Load balancer attributes. Keys left out stay as they are, and the next four annotations win.")
	keyCrossZone = a.Declare(Annotations, "cross-zone-load-balancing-enabled", a.Bool, a.Unset("CPA: `false`; LBC: left as it is"),
		"Spreads each zone's traffic over the targets of all zones.")
	keyAccessLog       = a.Declare(Annotations, "access-log-enabled", a.Bool, a.Unset("CPA: `false`; LBC: left as it is"), "Writes access logs to S3.")
	keyLogBucket       = a.Declare(Annotations, "access-log-s3-bucket-name", a.Text("a bucket's name"), a.None, "The bucket for them.")
	keyLogPrefix       = a.Declare(Annotations, "access-log-s3-bucket-prefix", a.Text("a prefix"), a.None, "Their place in the bucket.")
	KeyGroupAttributes = a.Declare(Annotations, "target-group-attributes", a.Map, a.None, "Attributes of every target group. Keys left out stay as they are.")
	KeyPortTGAttrs     = a.DeclareFamily(Annotations, "target-group-attributes", "PORT", a.Map, "The same for one Service port; it wins.")
	keyProxy           = a.Declare(Annotations, "proxy-protocol", a.OneOf("*"), a.None, "Sends a PROXY header on every port: v2 from a Network Load Balancer, health checks included, and v1 from a Classic one.")
	keyProxyPorts      = a.Declare(Annotations, "proxy-protocol-per-target-group", a.List(a.Port), a.None, "The same on these Service ports alone.")
	keyNodeLabels      = a.Declare(Annotations, "target-node-labels", a.Map, a.Unset("all nodes"),
		"Only nodes with these labels are targets. A key without a value matches any value.")
	keyMultiCluster = a.Declare(Annotations, "multi-cluster-target-group", a.Bool, a.Is("false"),
		"Deregisters only the targets that this cluster registered.")
	keyCapacity = a.Declare(Annotations, MinimumCapacity, capacityUnits, a.Unset("left as it is"),
		"[Reserves capacity](aws.md#capacity-reservations), which AWS charges for. 0 ends the reservation.")
)

// Health checks.
var (
	KeyCheckProtocol = a.Declare(Annotations, "healthcheck-protocol",
		a.OneOf(elbtypes.ProtocolEnumTcp, elbtypes.ProtocolEnumHttp, elbtypes.ProtocolEnumHttps, SSL), a.Unset("`TCP`; Local: `HTTP`"), "The check's protocol. `SSL` is for Classic load balancers.")
	KeyCheckPort = a.Declare(Annotations, "healthcheck-port", a.Lower(a.Text("a port number, `traffic-port`, or a Service port's name")),
		a.Unset("`traffic-port`; Local: `healthCheckNodePort`"), "The port that is checked on each target.")
	keyCheckPath     = a.Declare(Annotations, "healthcheck-path", a.Matching(`/\S*`, "a path that starts with `/`"), a.Unset("`/`; Local: `/healthz`"), "The path of an HTTP or HTTPS check.")
	keyCheckCodes    = a.Declare(Annotations, "healthcheck-success-codes", a.Matching(`\d{3}(\s*[,-]\s*\d{3})*,?`, "status codes such as `200,204` or `200-299`"), a.Is("200-399"), "The answers that count as healthy.")
	keyCheckInterval = a.Declare(Annotations, "healthcheck-interval", a.Int(5, 300), a.Unset("CPA: 30; LBC and Local: 10"), "Seconds between checks.")
	keyCheckTimeout  = a.Declare(Annotations, "healthcheck-timeout", a.Int(2, 120), a.Unset("CPA: AWS's default; LBC: 10, Local: 6"), "Seconds that a check may take.")
	keyHealthy       = a.Declare(Annotations, "healthcheck-healthy-threshold", a.Int(2, 10), a.Unset("3; Local: 2"), "Passed checks before a target gets traffic.")
	keyUnhealthy     = a.Declare(Annotations, "healthcheck-unhealthy-threshold", a.Int(2, 10), a.Unset("3; Local: 2"), "Failed checks before it gets none.")
)

const classicOnly = "it applies only to Classic load balancers"

// Classic load balancers.
var (
	KeyExtraGroups  = a.Declare(Annotations, "extra-security-groups", names, a.None, "Classic only. Further security groups, which can admit more than the source ranges.")
	keyIdleTimeout  = a.Declare(Annotations, "connection-idle-timeout", a.Int(1, 4000), a.Unset("60"), "Classic only. Seconds until an idle connection is closed.")
	keyDraining     = a.Declare(Annotations, "connection-draining-enabled", a.Bool, a.Unset("`false`"), "Classic only. Lets the connections of a node that is removed finish.")
	keyDrainTimeout = a.Declare(Annotations, "connection-draining-timeout", a.Int(1, 3600), a.Unset("left as it is"), "Classic only. Seconds that they may take.")
	keyLogInterval  = a.Declare(Annotations, "access-log-emit-interval", a.OneOf("5", "60"), a.Unset("left as it is"), "Classic only. Minutes between access logs.")

	classicKeys = []a.Named{KeyExtraGroups, keyIdleTimeout, keyDraining, keyDrainTimeout, keyLogInterval}
)

// FamiliesIgnoredByCPA returns the keys of the families that cloud-provider-aws never acts on.
func FamiliesIgnoredByCPA(r *a.Reader) (keys []a.Named) {
	for _, family := range []a.Family[map[string]string]{KeyListenerAttributes, KeyPortTGAttrs} {
		for _, key := range family.Members(r) {
			keys = append(keys, key)
		}
	}
	for _, key := range keyActions.Members(r) {
		keys = append(keys, key)
	}
	return keys
}

// IgnoredByCPA are the keys that cloud-provider-aws never acts on for an NLB.
var IgnoredByCPA = []a.Named{
	KeyTargetType, keyAddressType, KeyIPv6Addresses, keySourceNAT, KeyNATPrefixes, keyPrefixLists, keyManageBackend, KeyNoGroup,
	KeyPrivateLink, keyPathMTU, keyALPN, keyAttributes, keyProxy, keyProxyPorts, keyMultiCluster, keyCheckCodes, keyCheckTimeout,
	keyCapacity, keyQUIC,
}
