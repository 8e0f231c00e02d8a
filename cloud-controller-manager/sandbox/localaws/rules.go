package localaws

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

type direction int

const (
	ingress direction = iota
	egress
)

// ipProtocol is a name where EC2 has one, else a number.
type ipProtocol string

const (
	anyProtocol ipProtocol = "-1"
	tcp         ipProtocol = "tcp"
	udp         ipProtocol = "udp"
	icmp        ipProtocol = "icmp"
	icmpv6      ipProtocol = "icmpv6"
)

var protocolNames = map[string]ipProtocol{
	"-1": anyProtocol, "6": tcp, "17": udp, "1": icmp, "58": icmpv6,
	"tcp": tcp, "udp": udp, "icmp": icmp, "icmpv6": icmpv6,
}

func (p ipProtocol) hasPorts() bool { return p == tcp || p == udp || p == icmp || p == icmpv6 }

// permit is the identity of a rule. It has one peer: a range, a group or a prefix list.
type permit struct {
	protocol     ipProtocol
	from, to     int32
	cidr         netip.Prefix
	groupID      string
	prefixListID string
}

type rule struct {
	permit
	id          string
	description string
}

func newRule(p permit) rule { return rule{permit: p, id: newEC2ID("sgr")} }

func (p permit) rangeOfFamily(ipv6 bool) string {
	if !p.cidr.IsValid() || p.cidr.Addr().Is6() != ipv6 {
		return ""
	}
	return p.cidr.String()
}

func (p permit) String() string {
	peer := p.rangeOfFamily(false) + p.rangeOfFamily(true) + p.groupID + p.prefixListID
	return fmt.Sprintf("peer: %s, %s, from port: %d, to port: %d, ALLOW", peer, strings.ToUpper(string(p.protocol)), p.from, p.to)
}

// parseRules splits permissions into one rule for each peer.
func parseRules(permissions []ec2types.IpPermission) ([]rule, error) {
	if len(permissions) == 0 {
		return nil, refuse("MissingParameter", "The request must contain IpPermissions")
	}
	var rules []rule
	for _, permission := range permissions {
		parsed, err := parsePermission(permission)
		if err != nil {
			return nil, err
		}
		rules = append(rules, parsed...)
	}
	return rules, nil
}

func parsePermission(permission ec2types.IpPermission) ([]rule, error) {
	traffic, err := parseTraffic(permission)
	if err != nil {
		return nil, err
	}
	var rules []rule
	add := func(peer permit, description *string) {
		peer.protocol, peer.from, peer.to = traffic.protocol, traffic.from, traffic.to
		r := newRule(peer)
		r.description = aws.ToString(description)
		rules = append(rules, r)
	}
	for _, r := range permission.IpRanges {
		cidr, err := parseRange(r.CidrIp, false)
		if err != nil {
			return nil, err
		}
		add(permit{cidr: cidr}, r.Description)
	}
	for _, r := range permission.Ipv6Ranges {
		cidr, err := parseRange(r.CidrIpv6, true)
		if err != nil {
			return nil, err
		}
		add(permit{cidr: cidr}, r.Description)
	}
	for _, pair := range permission.UserIdGroupPairs {
		add(permit{groupID: aws.ToString(pair.GroupId)}, pair.Description)
	}
	for _, list := range permission.PrefixListIds {
		add(permit{prefixListID: aws.ToString(list.PrefixListId)}, list.Description)
	}
	peerless := func(r rule) bool { return r.permit == traffic }
	if len(rules) == 0 || slices.ContainsFunc(rules, peerless) {
		return nil, refuse("MissingParameter", "A permission must name a range, a group ID or a prefix list")
	}
	return rules, nil
}

// parseRange clears the host bits, as EC2 does.
func parseRange(text *string, ipv6 bool) (netip.Prefix, error) {
	cidr, err := netip.ParsePrefix(aws.ToString(text))
	if err != nil || cidr.Addr().Is6() != ipv6 {
		return cidr, malformedRange(aws.ToString(text))
	}
	return cidr.Masked(), nil
}

func malformedRange(cidr string) error { return invalidParameter("CIDR block %s is malformed", cidr) }

// parseTraffic reads protocol and ports. For ICMP the ports are type and code.
func parseTraffic(permission ec2types.IpPermission) (permit, error) {
	name := strings.ToLower(aws.ToString(permission.IpProtocol))
	protocol, named := protocolNames[name]
	if !named {
		if _, err := strconv.ParseUint(name, 10, 8); err != nil {
			return permit{}, invalidParameter("Invalid value '%s' for IP protocol", name)
		}
		protocol = ipProtocol(name)
	}
	if !protocol.hasPorts() {
		return permit{protocol: protocol}, nil
	}
	from, to := valueOr(permission.FromPort, -1), valueOr(permission.ToPort, -1)
	valid := 0 <= from && from <= to && to <= 65535
	if protocol == icmp || protocol == icmpv6 {
		valid = min(from, to) >= -1 && max(from, to) <= 255 && (from != -1 || to == -1)
	}
	if !valid {
		return permit{}, invalidParameter("Invalid port range %d to %d for the protocol %s", from, to, protocol)
	}
	return permit{protocol: protocol, from: from, to: to}, nil
}

// permissionsOf gathers the rules that share protocol and ports, as EC2 reports them.
func permissionsOf(rules []rule) []ec2types.IpPermission {
	var permissions []ec2types.IpPermission
	positions := map[permit]int{}
	for _, r := range rules {
		traffic := permit{protocol: r.protocol, from: r.from, to: r.to}
		if _, ok := positions[traffic]; !ok {
			positions[traffic] = len(permissions)
			permissions = append(permissions, ec2types.IpPermission{IpProtocol: new(string(r.protocol))})
		}
		p, description := &permissions[positions[traffic]], optional(r.description)
		if r.protocol.hasPorts() {
			p.FromPort, p.ToPort = new(r.from), new(r.to)
		}
		switch {
		case r.groupID != "":
			p.UserIdGroupPairs = append(p.UserIdGroupPairs, ec2types.UserIdGroupPair{GroupId: new(r.groupID), UserId: new(AccountID), Description: description})
		case r.prefixListID != "":
			p.PrefixListIds = append(p.PrefixListIds, ec2types.PrefixListId{PrefixListId: new(r.prefixListID), Description: description})
		case r.cidr.Addr().Is6():
			p.Ipv6Ranges = append(p.Ipv6Ranges, ec2types.Ipv6Range{CidrIpv6: new(r.cidr.String()), Description: description})
		default:
			p.IpRanges = append(p.IpRanges, ec2types.IpRange{CidrIp: new(r.cidr.String()), Description: description})
		}
	}
	return permissions
}

// peer is the other end of a connection, as a security group sees it.
type peer struct {
	address netip.Addr
	groups  []*securityGroup
}

func (a *account) permitsTCP(groups []*securityGroup, dir direction, other peer, port int32) bool {
	return a.permits(groups, dir, other, tcp, port)
}

// permits is true without any group: only an NLB can lack them, and it is then open.
func (a *account) permits(groups []*securityGroup, dir direction, other peer, protocol ipProtocol, port int32) bool {
	matches := func(r rule) bool {
		if r.protocol != anyProtocol && (r.protocol != protocol || port < r.from || port > r.to) {
			return false
		}
		return r.cidr.Contains(other.address) || anyContains(a.prefixLists[r.prefixListID], other.address) ||
			slices.ContainsFunc(other.groups, func(g *securityGroup) bool { return g.id == r.groupID })
	}
	return len(groups) == 0 || slices.ContainsFunc(groups, func(g *securityGroup) bool { return slices.ContainsFunc(g.rules[dir], matches) })
}

func anyContains(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}
