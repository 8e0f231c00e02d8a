package trace

import (
	"net/netip"
	"slices"
)

// Ranges is a set of addresses. Its prefixes may overlap.
type Ranges []netip.Prefix

// Sets of addresses that the clouds name. Never change them.
var (
	AllIPv4  = Ranges{netip.MustParsePrefix("0.0.0.0/0")}
	AllIPv6  = Ranges{netip.MustParsePrefix("::/0")}
	Everyone = slices.Concat(AllIPv4, AllIPv6)
	// Private addresses are not routed on the internet.
	Private = Ranges{
		netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16"),
		netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("fc00::/7"),
	}
)

func only(address netip.Addr) Ranges { return Ranges{netip.PrefixFrom(address, address.BitLen())} }

// within returns the addresses that are in both.
func (r Ranges) within(other Ranges) (both Ranges) {
	for _, a := range r {
		for _, b := range other {
			if a.Overlaps(b) && a.Bits() >= b.Bits() {
				both = append(both, a)
			} else if a.Overlaps(b) {
				both = append(both, b)
			}
		}
	}
	return both
}

// without returns the addresses that are not in other.
func (r Ranges) without(other Ranges) (rest Ranges) {
	for _, prefix := range r {
		holes := Ranges{prefix}.within(other)
		if len(holes) == 0 {
			rest = append(rest, prefix)
		} else if !slices.Contains(holes, prefix) {
			rest = append(rest, halves(prefix).without(holes)...)
		}
	}
	return rest
}

func (r Ranges) covers(other Ranges) bool { return len(other.without(r)) == 0 }

func halves(prefix netip.Prefix) Ranges {
	low, bits := prefix.Masked().Addr(), prefix.Bits()
	bytes := low.AsSlice()
	bytes[bits/8] |= 0x80 >> (bits % 8)
	high, _ := netip.AddrFromSlice(bytes) // They are an address's.
	return Ranges{netip.PrefixFrom(low, bits+1), netip.PrefixFrom(high, bits+1)}
}

func (r Ranges) texts() []string {
	texts := make([]string, len(r))
	for i, prefix := range r {
		texts[i] = prefix.String()
	}
	return texts
}
