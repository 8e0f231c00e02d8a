package spec

import (
	"math"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

var capacityUnits = annotations.Convert(
	annotations.List(annotations.After(`CapacityUnits[`+annotations.Spaces+`]*=[`+annotations.Spaces+`]*`, annotations.Int(0, math.MaxInt32))),
	func(units []int) *int32 { return new(int32(units[len(units)-1])) },
).Described("`CapacityUnits=N`")

// ReservesWithTLS reports whether the Service asks for a reservation that AWS does not offer.
func (s LoadBalancer) ReservesWithTLS() bool {
	return s.Capacity != nil && *s.Capacity > 0 && slices.ContainsFunc(s.Ports, func(p Port) bool { return p.Listener == TLS })
}
