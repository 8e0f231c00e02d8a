package plan

import "k8s.io/apimachinery/pkg/types"

// Offer is a certificate that a listener presents to clients, before the plan or after it.
type Offer struct {
	// Certificate is the cloud's ID, or a model.Placeholder for it.
	Certificate string
	Port        int32
	// From is the operation that puts it on the listener, or zero if it is there. Until is the one that takes it off, if any.
	From, Until ID
	// Member is set by Plan.Offer.
	Member types.NamespacedName
}

// Offer tells of one certificate on one listener, whoever manages it.
func (p *Plan) Offer(offer Offer) {
	offer.Member = p.member
	p.Offers = append(p.Offers, offer)
}

// Member is the one that For has chosen, if any.
func (p *Plan) Member() types.NamespacedName { return p.member }
