package balancer

import "github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"

// Offers follows one listener's certificates through the operations of a plan.
type Offers struct {
	all []plan.Offer
	// current and listed lead to those that are on the listener so far, by their place in all, from one.
	current int
	listed  map[string]int
}

func (o *Offers) begin(certificate string, op plan.ID) int {
	o.all = append(o.all, plan.Offer{Certificate: certificate, From: op})
	return len(o.all)
}

func (o *Offers) end(place int, op plan.ID) {
	if place > 0 && o.all[place-1].Until == 0 {
		o.all[place-1].Until = op
	}
}

// Default notes the operation that sets the default, or zero for the one that is there. An empty one ends TLS.
func (o *Offers) Default(certificate string, op plan.ID) {
	switch {
	case certificate == "":
		for place := range o.all {
			o.end(place+1, op)
		}
		o.current = 0
	case o.current == 0 || o.all[o.current-1].Certificate != certificate:
		o.end(o.current, op)
		o.current = o.begin(certificate, op)
	}
}

// List is Default for one that is served by name.
func (o *Offers) List(certificate string, op plan.ID) {
	if o.listed == nil {
		o.listed = map[string]int{}
	}
	o.listed[certificate] = o.begin(certificate, op)
}

// Withdraw undoes List.
func (o *Offers) Withdraw(certificate string, op plan.ID) { o.end(o.listed[certificate], op) }

// AddTo tells the plan of them all, as those of the listener on a port.
func (o *Offers) AddTo(p *plan.Plan, port int32) {
	for _, offer := range o.all {
		offer.Port = port
		p.Offer(offer)
	}
}
