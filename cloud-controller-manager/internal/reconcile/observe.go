package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ownership"
)

// observation is a Service's load balancer, and the evidence of whose it is.
type observation struct {
	// lb is nil if the Service has none, or if decision refuses it.
	lb LoadBalancer
	// vanished is the ID of a load balancer that the Service had and the cloud has lost.
	vanished string
	evidence ownership.Evidence
	decision ownership.Decision
	// idChange is the refusal of an edit of the ID, which holds up nothing.
	idChange error
	// addressTaken is set if the Service publishes the address of a load balancer that is now another's.
	addressTaken bool
}

// absent reports whether the Service is certain to have no load balancer.
func (o *observation) absent() bool {
	return o.lb == nil && o.decision.Verdict == ownership.Refuse && o.decision.Err == nil
}

// boundTo returns the record that the Service holds: the stored one, or failing
// that what its own annotation says.
func (r *Reconciler) boundTo(service *v1.Service) model.Record {
	if record, ok := r.Records.By(service.UID); ok {
		return record
	}
	if claim := model.ClaimOn(service); claim.UID == service.UID && claim.Group == "" {
		return model.Record{Claim: claim}
	}
	return model.Record{}
}

func (p *pass) bound() model.Record { return p.boundTo(p.service) }

// observe finds the load balancer, gathers the evidence, and has that decided.
func (p *pass) observe(ctx context.Context) *observation {
	o := &observation{evidence: ownership.Evidence{Cluster: p.ClusterID, Member: p.member.Member, Leaving: p.removing, Bound: p.bound()}}
	err := p.find(ctx, o)
	if err == nil && o.lb != nil {
		err = p.gatherEvidence(ctx, o)
	}
	if err == nil && o.lb != nil {
		err = p.decide(ctx, o)
	}
	if err != nil {
		o.decision = ownership.Refusal(o.evidence, err)
	}
	if o.decision.Verdict == ownership.Refuse {
		o.lb, o.addressTaken = nil, o.evidence.AddressTaken(o.decision)
	}
	return o
}

// decide reads the spec again if the claim changes it, and then decides again.
func (p *pass) decide(ctx context.Context, o *observation) (err error) {
	e := &o.evidence
	if o.decision = ownership.Decide(*e); e.NeedsProtections(o.decision) {
		if e.Protections, err = p.driver.Protections(ctx, o.lb); err != nil {
			return err
		}
		o.decision = ownership.Decide(*e)
	}
	claim := o.decision.Record.Claim
	if claim.ID == "" || slices.Equal(claim.Ignored, p.member.ignored) && slices.Equal(p.member.Unstated(claim), p.member.kept) {
		return nil
	}
	p.parse(claim)
	if o.lb, err = p.driver.Lookup(ctx, claim.ID, nil); err == nil {
		e.Member, e.Unusable = p.member.Member, p.unusable(o.lb)
		o.decision = ownership.Decide(*e)
	}
	return err
}

// find leaves o.lb nil only if that is certain.
func (p *pass) find(ctx context.Context, o *observation) (err error) {
	m, bound := p.member, o.evidence.Bound
	if !p.removing && m.Invalid != nil && m.ID == "" && bound.ID == "" && len(p.service.Status.LoadBalancer.Ingress) == 0 {
		return m.Invalid // Nothing is in service, so there are no targets to keep.
	}
	if bound.ID != "" {
		// An ID that a controller wrote is stale, not edited.
		if o.lb, err = p.lookup(ctx, bound.ID, &o.evidence); o.lb != nil && !strings.EqualFold(m.ID, bound.ID) && m.Pinned() {
			o.idChange = model.Explained(model.Refuse(model.IDChangeRefused,
				"the Service already uses load balancer %s, so %s cannot change to %q; remove the annotation, or re-create the Service", bound.ID, m.IDKey, m.ID),
				"Traffic is not affected")
		}
		if o.lb != nil || err != nil {
			return err
		}
		if err := p.awaitVisibility(bound); err != nil {
			return err
		}
		o.vanished = bound.ID
	}
	if m.ID != "" && m.ID != bound.ID {
		if o.lb, err = p.lookup(ctx, m.ID, &o.evidence); o.lb != nil || err != nil {
			return err
		}
	}
	if m.Pinned() || m.ID != "" && m.ID == bound.ID && bound.Origin == model.Adopted {
		return model.Refuse(model.LoadBalancerNotFound, "load balancer %q does not exist; correct %s, or remove it to get a new load balancer", m.ID, m.IDKey)
	}
	o.vanished = cmp.Or(m.ID, o.vanished)

	found, err := p.driver.Search(calls.WithReadsSince(ctx, p.searchSince(o)), p.nodes)
	if err != nil || len(found) == 0 {
		creating, _ := p.Records.Creating(p.service.UID)
		return cmp.Or(err, p.awaitVisibility(creating))
	}
	candidates := make([]ownership.Candidate, len(found))
	for i, lb := range found {
		candidates[i] = ownership.Candidate{Info: lb.Info(), Origin: lb.OriginFor(p.service)}
	}
	i, err := ownership.Choose(m.Member, candidates)
	o.lb, o.evidence.Searched = found[i], true
	return err
}

// searchSince lets a new Service that had to queue use the listings made meanwhile. Any other
// may have had a load balancer created for it since those began, and anyone can make one of a chosen name.
func (p *pass) searchSince(o *observation) time.Time {
	_, creating := p.Records.Creating(p.service.UID)
	if creating || p.member.Name != "" || o.vanished != "" || p.removing || p.standIn != nil || !p.cache.lastPass.IsZero() {
		return time.Now()
	}
	return p.caches.askedAt(p.cache, p.service)
}

// awaitVisibility keeps a load balancer that is too new to be seen from passing for absent.
func (p *pass) awaitVisibility(record model.Record) error {
	if time.Since(record.CreatedAt) < p.conventions.VisibleWithin {
		return &calls.Error{Op: "find the load balancer", Kind: calls.Busy, Message: "a recent create may not be visible yet"}
	}
	return nil
}

// lookup returns nil for one that does not exist. Another Service's costs no call.
func (p *pass) lookup(ctx context.Context, id string, e *ownership.Evidence) (_ LoadBalancer, err error) {
	recorded, _ := p.Records.On(id)
	if e.Holder, err = p.holderOf(ctx, recorded); err != nil {
		return nil, err
	} else if e.Holder != nil {
		return nil, ownership.HeldBy(id, e.Holder)
	}
	var last LoadBalancer
	if cached := p.cache.unchanged; cached != nil && p.depth == targetsOnly && cached.Info().ID == id {
		last = cached
	}
	var lb LoadBalancer
	if poller, polls := p.driver.(Poller); polls && p.depth == stateOnly && !p.removing && id == e.Bound.ID {
		lb, err = poller.Poll(ctx, id)
	} else {
		lb, err = p.driver.Lookup(ctx, id, last)
	}
	if err != nil {
		return nil, calls.Ignore(err, calls.NotFound)
	}
	return lb, nil
}

func (p *pass) gatherEvidence(ctx context.Context, o *observation) (err error) {
	e := &o.evidence
	e.Candidate = ownership.Candidate{Info: o.lb.Info(), Origin: o.lb.OriginFor(p.service)}
	e.Replaces, e.Unusable = o.vanished != "", p.unusable(o.lb)
	// A claim that is made after this read fails the later Put, instead of being overwritten.
	e.Recorded, _ = p.Records.On(e.Info.ID)
	if e.Holder, err = p.holderOf(ctx, e.Recorded); err != nil {
		return err
	}
	held := e.Recorded.UID == p.service.UID
	if !held || p.gone {
		for _, other := range p.otherServices() {
			if _, bound := p.Records.By(other.UID); bound {
				continue
			}
			if p.gone && p.Wants(other) && strings.EqualFold(strings.TrimSpace(other.Annotations[p.member.IDKey]), e.Info.ID) {
				e.Holder = other // Someone has re-created the Service to keep the address.
			}
			if rank := ownership.RankOf(other, p.member.IDKey, ownership.Candidate{Info: e.Info, Origin: o.lb.OriginFor(other)}); rank != ownership.Stranger && p.competes(other) {
				e.Rivals = append(e.Rivals, ownership.Rival{Service: other, Rank: rank})
			}
		}
	}
	if e.Foreign, err = p.driver.ForeignOwner(ctx, o.lb, p.nodes); err != nil {
		return fmt.Errorf("check who else uses load balancer %s: %w", e.Info.ID, err)
	}
	switch {
	case p.standIn != nil && e.Bound.ID != e.Info.ID:
		// Only a Service's own adoption keeps what the load balancer came with.
		e.MayAdopt = model.Refuse(model.OwnershipConflict, "load balancer %s has the name %q already; choose another, or let one Service adopt it with %s first",
			e.Info.ID, e.Info.Name, p.member.IDKey)
	case !held || p.member.TakeOverFrom != "":
		e.MayAdopt = p.MayAdopt(ctx, p.service.Namespace, "load balancer "+e.Info.ID)
	}
	return nil
}

// holderOf returns the Service in a record, if it is another and still lays claim to the load balancer.
func (p *pass) holderOf(ctx context.Context, record model.Record) (*v1.Service, error) {
	if record.UID == "" || record.UID == p.service.UID {
		return nil, nil
	}
	if model.IsStandIn(record.Name) {
		return p.standInWith(record.UID), nil
	}
	holder, err := p.Services.Services(record.Namespace).Get(record.Name)
	if err == nil && holder.UID == record.UID && p.competes(holder) {
		return holder, nil
	}
	// A lagging cache is no proof that the holder has let go.
	if holder, err = p.live(ctx, record.Namespace, record.Name, record.UID); holder == nil || !p.competes(holder) {
		return nil, err
	}
	return holder, nil
}

// checkName keeps two Services from creating load balancers that would end up with one name.
func (p *pass) checkName(reserver types.UID) error {
	for _, rival := range p.otherServices() {
		if !p.competes(rival) || p.OptionsOf(rival).Name != p.member.Name {
			continue
		}
		if _, bound := p.Records.By(rival.UID); bound || reserver == rival.UID || reserver != p.service.UID && p.Serves(rival) && ownership.Senior(rival, p.service) {
			return model.Refuse(model.OwnershipConflict, "the name %q belongs to Service %s/%s; choose another name", p.member.Name, rival.Namespace, rival.Name)
		}
	}
	return nil
}

// unusable explains why the spec cannot be applied to the load balancer, or is nil.
func (p *pass) unusable(lb LoadBalancer) error {
	err := cmp.Or(p.member.Invalid, lb.Mismatch())
	switch {
	case err == nil || model.ReasonOf(err, "") != "":
		return err
	case p.standIn != nil && p.standIn.roster.Group() != "":
		return model.Refuse(model.ReplacementRefused, "%w. That needs a new load balancer at a new address: undo the edit, or name another group and set %s: Overlap",
			err, model.ReplacementPolicyKey)
	}
	return replacementRefused(err)
}

// competes reports whether another Service is in a position to hold a load balancer.
func (p *pass) competes(service *v1.Service) bool {
	return (service.Spec.Type == v1.ServiceTypeLoadBalancer || p.Holds(service)) && !p.outlook.releases(service.UID) && !p.OptionsOf(service).Disowned
}

func (p *pass) otherServices() []*v1.Service {
	all, _ := p.Services.List(labels.Everything()) // Listing a cache cannot fail.
	return slices.DeleteFunc(all, func(service *v1.Service) bool {
		return service.UID == p.service.UID || p.standIn != nil && slices.Contains(p.standIn.services, service.UID)
	})
}
