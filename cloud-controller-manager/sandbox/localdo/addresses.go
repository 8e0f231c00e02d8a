package localdo

import (
	"net/netip"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// Addresses are names on the network and are never dialled. Even so they come
// from the loopback and documentation ranges, where a mistake can reach nobody.
var (
	// PrivateRange holds the private addresses of droplets and load balancers.
	// An internal load balancer accepts flows only from inside it.
	PrivateRange = netip.MustParsePrefix("127.10.0.0/16")
	// Internet is a client outside the account. A flow without a source comes from it.
	Internet = netip.MustParseAddr("127.200.0.1")
)

type addressPools struct {
	// Each is the last address handed out; none is handed out twice.
	private, public, ipv6 netip.Addr
	// broughtIn is the account's own public addresses (BYOIP).
	broughtIn []netip.Addr
}

func newAddressPools() addressPools {
	return addressPools{
		private: PrivateRange.Addr().Next(),
		public:  netip.MustParseAddr("127.20.0.1"),
		ipv6:    netip.MustParseAddr("2001:db8::1"),
	}
}

func (p *addressPools) take(last *netip.Addr) netip.Addr {
	*last = last.Next()
	for slices.Contains(p.broughtIn, *last) {
		*last = last.Next()
	}
	return *last
}

func (p *addressPools) nextPrivate() netip.Addr { return p.take(&p.private) }
func (p *addressPools) nextPublic() netip.Addr  { return p.take(&p.public) }
func (p *addressPools) nextIPv6() netip.Addr    { return p.take(&p.ipv6) }

// AddBYOIP gives the account an IPv4 address that one load balancer at a time
// may ask for. It panics if ip is malformed.
func (c *Cloud) AddBYOIP(ip string) {
	address := netip.MustParseAddr(ip)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addresses.broughtIn = lists.With(c.addresses.broughtIn, address)
}

// RejectRange makes the API answer 422 to any request that holds exactly this
// range, in a firewall rule or in a load balancer's allow or deny list. It
// panics if cidr is malformed.
func (c *Cloud) RejectRange(cidr string) {
	rejected, ok := parseRange(cidr)
	if !ok {
		panic("localdo: not an address range: " + cidr)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rejectedRanges = lists.With(c.rejectedRanges, rejected)
}

// parseRange reads a CIDR block or a single address.
func parseRange(text string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), address.Zone() == ""
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err == nil
}

func (c *Cloud) checkRange(text string) *apiError {
	prefix, ok := parseRange(text)
	if !ok {
		return invalid("%q is not an IP address or a CIDR block", text)
	}
	if slices.Contains(c.rejectedRanges, prefix) {
		return invalid("the range %s cannot be used", text)
	}
	return nil
}

func rangeHolds(text string, address netip.Addr) bool {
	prefix, ok := parseRange(text)
	return ok && prefix.Contains(address)
}
