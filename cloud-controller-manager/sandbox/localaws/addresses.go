package localaws

import "net/netip"

// reservedAddresses counts the first four addresses of a subnet and its last.
const reservedAddresses = 5

var (
	allIPv4 = netip.MustParsePrefix("0.0.0.0/0")
	allIPv6 = netip.MustParsePrefix("::/0")
	// carrierRange is the shared address space of RFC 6598.
	carrierRange = netip.MustParsePrefix("100.64.0.0/10")
)

func isPrivate(address netip.Addr) bool { return address.IsPrivate() || carrierRange.Contains(address) }

// addressPool is a subnet's range in one address family.
type addressPool struct {
	block netip.Prefix
	used  map[netip.Addr]bool
	// cursor moves on, so that an address comes back only after all the others.
	cursor netip.Addr
}

func newAddressPool(block netip.Prefix) addressPool {
	return addressPool{block: block.Masked(), used: map[netip.Addr]bool{}}
}

func (p *addressPool) assignable(address netip.Addr) bool {
	return p.block.Contains(address.Prev().Prev().Prev().Prev()) && p.block.Contains(address.Next())
}

// take claims wanted or, if that is zero, the next free address. The caller
// has made sure that there is one.
func (p *addressPool) take(wanted netip.Addr) netip.Addr {
	for !p.assignable(wanted) || p.used[wanted] {
		if p.cursor = p.cursor.Next(); !p.block.Contains(p.cursor) {
			p.cursor = p.block.Addr()
		}
		wanted = p.cursor
	}
	p.used[wanted] = true
	return wanted
}

func (a *account) newPublicAddress() netip.Addr {
	a.lastPublic = a.lastPublic.Next()
	return a.lastPublic
}

// AddElasticIP allocates an address and returns its allocation ID.
func (c *Cloud) AddElasticIP() string {
	a := c.account.lock()
	defer a.unlock()
	id := newEC2ID("eipalloc")
	a.elasticIPs[id] = a.newPublicAddress()
	return id
}
