package nlb

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

const (
	// AWS can take hours over a reservation. It is read again after a quarter of its age, within these bounds.
	firstCapacityPoll, slowestCapacityPoll = 2 * time.Second, 5 * time.Minute
	// capacityRetry is how long a reservation that has failed is left before it is asked for again.
	capacityRetry = 15 * time.Minute
)

// reserved is in the record while capacity is. It is stored: never change it.
var reserved = model.Part{Kind: "CapacityReservation", Name: "CapacityReservation"}

// Reservation is a load balancer's reserved capacity.
type Reservation struct {
	Units int32
	// DecreasesLeft is nil if AWS does not say.
	DecreasesLeft *int32
	Requested     time.Time
	Zones         []elbtypes.ZonalCapacityReservationState
}

// in returns the first zone that is in one of the states.
func (r Reservation) in(states ...elbtypes.CapacityReservationStateEnum) (_ elbtypes.ZonalCapacityReservationState, found bool) {
	for _, zone := range r.Zones {
		if zone.State != nil && slices.Contains(states, zone.State.Code) {
			return zone, true
		}
	}
	return elbtypes.ZonalCapacityReservationState{}, false
}

// NeedsReservation saves the read for a Service that reserves nothing, or cannot yet.
func (o *Observation) NeedsReservation() bool {
	return o.LB != nil && o.LB.Spec.Capacity != nil && o.LB.Info().State == model.StateActive && !o.reservesWithTLS()
}

func (o *Observation) reservesWithTLS() bool {
	return o.anyMember(func(m *Member) bool { return m.Spec.ReservesWithTLS() })
}

func (p *planner) planCapacity() {
	if p.Spec.Capacity == nil {
		if p.plan.Parts.Get(reserved.Name) == reserved {
			p.caveat("the capacity reservation stays, and so do its charges. To end it, set %s: CapacityUnits=0", spec.MinimumCapacity)
			p.plan.Parts.Drop(reserved.Name)
		}
		return
	}
	wanted, actual := *p.Spec.Capacity, p.Reservation.Value
	op := plan.Op{
		Summary: fmt.Sprintf("reserve %d capacity units", wanted), Title: "change the capacity reservation", Request: ReserveCapacity{plan.Resource(p.ARN), wanted},
		Settings: []plan.Setting{{Name: "capacity units", From: fmt.Sprint(actual.Units), To: fmt.Sprint(wanted)}}, Puts: []model.Part{reserved},
	}
	if wanted == 0 {
		op.Action, op.Summary, op.Title = plan.Remove, "end the capacity reservation", ""
		op.Puts, op.Drops = nil, reserved.Name
	}
	if actual.Units > 0 {
		p.plan.Parts.Put(reserved)
	}
	failed, hasFailed := actual.in(elbtypes.CapacityReservationStateEnumFailed)
	_, pending := actual.in(elbtypes.CapacityReservationStateEnumPending, elbtypes.CapacityReservationStateEnumRebalancing)

	switch age := p.Now.Sub(actual.Requested); {
	case p.reservesWithTLS():
		p.failed(model.Explained(model.Refuse(model.InvalidConfiguration, "no capacity is reserved: AWS does not offer that with a TLS listener; remove %s", spec.MinimumCapacity),
			"The load balancer serves without a reservation"))
	case !p.NeedsReservation():
		if op.Wait = plan.WaitFor("the cloud"); wanted > 0 || p.exists() {
			p.plan.Add(op)
		}
	case p.failed(p.Reservation.Err):
	case pending:
		// AWS takes no other request meanwhile.
		if op.Wait = p.awaitCapacity(actual.Units, age); wanted == actual.Units {
			op = plan.Op{Wait: op.Wait}
		}
		p.plan.Add(op)
	case wanted == actual.Units && (!hasFailed || wanted == 0):
	case wanted == actual.Units && age < capacityRetry:
		p.failed(model.Lasting(model.Explained(fmt.Errorf("AWS could not reserve %d capacity units for %s in %s (%s); Fairlead will ask again",
			wanted, p.Name(), sdk.ToString(failed.AvailabilityZone), cmp.Or(sdk.ToString(failed.State.Reason), "it gives no reason")),
			"The load balancer serves meanwhile")))
	case wanted > 0 && wanted < actual.Units && actual.DecreasesLeft != nil && *actual.DecreasesLeft == 0:
		// Whether ending a reservation counts as a decrease is for AWS to say.
		p.failed(model.Explained(model.Refuse(model.QuotaExceeded, "%s keeps its %d capacity units for now: AWS allows no further decrease today", p.Name(), actual.Units),
			"Traffic is not affected, and Fairlead retries by itself"))
	case wanted == 0:
		p.plan.Add(op)
	default:
		p.plan.Add(plan.Op{Wait: p.awaitCapacity(wanted, 0)}, p.plan.Add(op))
	}
}

func (p *planner) awaitCapacity(units int32, age time.Duration) *plan.Wait {
	wait := plan.WaitFor("AWS to reserve %d capacity units, which can take hours; the load balancer serves meanwhile", units)
	wait.Until = p.Now.Add(min(max(age/4, firstCapacityPoll), slowestCapacityPoll))
	return wait
}
