// Package ownership decides what a Service may do to a load balancer. It only
// weighs the evidence that it is given, and reads nothing.
package ownership

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Evidence is all that bears on a Service's right to one load balancer.
type Evidence struct {
	Cluster string
	Member  model.Member
	// Leaving is set if the Service no longer wants a load balancer.
	Leaving bool
	// Bound is the record that the Service holds, of this or another load balancer.
	Bound model.Record
	// Recorded is the stored record of this load balancer, whoever holds it.
	Recorded model.Record
	// Holder is the other Service in Recorded, if that still lays claim to it.
	Holder *v1.Service
	// Rivals are the other Services that hold no record, and have ties to the load balancer.
	Rivals []Rival

	Candidate
	// Searched is set if the load balancer was found other than by its ID.
	Searched bool
	// Replaces is set if the Service still names a load balancer that has vanished.
	Replaces bool
	Foreign  model.ForeignOwner
	// Protections are read only if NeedsProtections.
	Protections []model.Annotation
	// MayAdopt is why the Service's namespace may not adopt, or nil.
	MayAdopt error
	// Unusable is why the spec cannot be applied to the load balancer, or nil.
	Unusable error
}

// Candidate is a load balancer, with what the cloud proves about how a Service came by it.
type Candidate struct {
	Info model.Info
	// Origin is empty if the cloud proves nothing.
	Origin model.Origin
}

func (c Candidate) isProof() bool { return c.Origin != "" && c.Origin != model.SeemsCreated }

// Rival is another Service with ties to a load balancer.
type Rival struct {
	Service *v1.Service
	Rank    Rank
}

// Rank orders the evidence that ties a Service to a load balancer, apart from the records.
type Rank int

// The ranks.
const (
	Stranger Rank = iota
	// Claimed means that a Service with some address seems to have been served with it. Its author could have forged that.
	Claimed
	// Served means that a controller has been serving the Service with it.
	Served
	// Proven means that the cloud itself ties it to the Service.
	Proven
)

// RankOf ranks a Service. idKey is the annotation that names its load balancer.
func RankOf(service *v1.Service, idKey string, c Candidate) Rank {
	id := strings.TrimSpace(service.Annotations[idKey])
	switch {
	case id != "" && !strings.EqualFold(id, c.Info.ID):
		return Stranger
	case c.isProof():
		return Proven
	case model.Publishes(service, c.Info.Addresses...):
		return Served
	case id == "" || len(service.Status.LoadBalancer.Ingress) == 0:
		return Stranger
	}
	// The status may hold a host name of the user's instead of the address.
	if a := model.AuthorsOf(service, idKey); (a.Us || a.Predecessor) && !a.User || model.ClaimedID(service) == c.Info.ID {
		return Claimed
	}
	return Stranger
}

// Senior breaks ties the same way in every process.
func Senior(a, b *v1.Service) bool {
	if !a.CreationTimestamp.Equal(&b.CreationTimestamp) {
		return a.CreationTimestamp.Before(&b.CreationTimestamp)
	}
	return a.UID < b.UID
}

// Choose returns the index of the search result that is the Service's: the oldest
// that is tied to it, or else the only one.
func Choose(m model.Member, candidates []Candidate) (int, error) {
	rank := func(c Candidate) Rank {
		if c.isProof() {
			return Proven // The Service's annotation may still name a vanished one.
		}
		return RankOf(m.Service, m.IDKey, c)
	}
	best := 0
	for i, c := range candidates {
		if cmp.Or(cmp.Compare(rank(candidates[best]), rank(c)), c.Info.CreatedAt.Compare(candidates[best].Info.CreatedAt)) < 0 {
			best = i
		}
	}
	if len(candidates) > 1 && rank(candidates[best]) == Stranger {
		return 0, model.Refuse(model.OwnershipConflict, "%d load balancers match the name %q; choose one with %s",
			len(candidates), candidates[best].Info.Name, m.IDKey)
	}
	return best, nil
}

// Verdict is what a Service may do to a load balancer.
type Verdict int

// The verdicts.
const (
	// Refuse writes nothing to it.
	Refuse Verdict = iota
	// Manage applies the spec.
	Manage
	// Hold keeps its settings, and lets only its targets follow.
	Hold
	Delete
	// Release takes off what is the Service's, and keeps the load balancer.
	Release
	// LeaveAlone lets the Service go without a write to the load balancer.
	LeaveAlone
)

// Decision is a verdict and what follows from it.
type Decision struct {
	Verdict Verdict
	// Err is the cause of Refuse and Hold.
	Err error
	// Record is to be stored before any write. It is zero if the load balancer is someone else's.
	Record model.Record
	// Adoption is set if the load balancer is new to the Service.
	Adoption  bool
	TakenFrom string
	// Kept explains Release and LeaveAlone, for an event.
	Kept string
	// ClosePorts is set if a refusal shows that no load balancer sends the Service's traffic to this cluster.
	ClosePorts bool
}

// Decide weighs the evidence.
func Decide(e Evidence) Decision {
	d, err := e.claim()
	if err != nil {
		d = Refusal(e, err)
		// A take-over may be unfinished, or impossible to tell from a second ID of this cluster.
		d.ClosePorts = d.ClosePorts && !e.Foreign.Unconfirmed && (!e.Foreign.UsesOurNodes || e.Bound.ID != e.Info.ID)
		// A claim that cannot be proved may still be true.
		d.ClosePorts = d.ClosePorts && (!errors.Is(err, e.MayAdopt) || e.rank() != Claimed)
		return d
	}
	switch why := whyKept(e.Member, d.Record, d.Adoption && e.Bound.ID != e.Info.ID); {
	case e.Leaving && why == "":
		d.Verdict, d.Record.Phase = Delete, model.Deleting
	case e.Leaving:
		d.Verdict, d.Record.Phase = Release, model.Releasing
		if d.Kept = "Released load balancer " + e.Info.ID + " without deleting it: " + why; d.Adoption {
			d.Verdict = LeaveAlone
		}
	case e.Unusable == nil:
		d.Verdict = Manage
	case d.Adoption || d.TakenFrom != "":
		// New targets under its old rules would break whatever it serves now.
		d.Err, d.ClosePorts = e.Unusable, Refusal(e, e.Unusable).ClosePorts && e.Bound.ID != e.Info.ID
	default:
		d.Verdict, d.Err = Hold, e.Unusable
	}
	return d
}

// Refusal is the decision for a Service that err keeps from a load balancer.
func Refusal(e Evidence, err error) Decision {
	reason := model.ReasonOf(err, "")
	if e.Leaving && (reason == model.OwnershipConflict || reason == model.AdoptionRefused) {
		return Decision{Verdict: LeaveAlone, Kept: "Left the load balancer alone: " + err.Error()}
	}
	// A failed call shows nothing, and a load balancer that was claimed under this cluster's previous ID is still in service.
	inDoubt := reason == "" || reason == model.QuotaExceeded || e.Bound.ID != "" && e.Bound.Cluster != e.Cluster
	return Decision{Err: err, ClosePorts: !inDoubt}
}

// HeldBy is the refusal of a load balancer that another Service holds.
func HeldBy(id string, holder *v1.Service) error {
	return model.Explained(model.Refuse(model.OwnershipConflict, "load balancer %s is owned by %s", id, model.DescribeOwner(holder.Namespace, holder.Name)),
		"Until that is resolved, Fairlead does not set the load balancer up for this Service, which may get no traffic",
		"If this Service is a copy, remove the annotation with the load balancer's ID or name. To share a load balancer, use "+model.GroupKey)
}

// claim returns an error unless the Service may write to the load balancer.
func (e Evidence) claim() (d Decision, err error) {
	service, id := e.Member.Service, e.Info.ID
	if e.Holder != nil {
		return d, HeldBy(id, e.Holder)
	}
	held, rank := e.Recorded.UID == service.UID, e.rank()
	// Before anyone has a record, the original must win over a copy whichever is reconciled first.
	for _, rival := range e.Rivals {
		if !held && (rival.Rank > rank || rival.Rank == rank && rank != Stranger && Senior(rival.Service, service)) {
			return d, HeldBy(id, rival.Service)
		}
	}
	if d.TakenFrom, err = e.otherCluster(); err != nil {
		return d, model.Lasting(err)
	}
	if e.Searched && rank == Stranger && e.Foreign.Backends && d.TakenFrom == "" {
		return d, model.Refuse(model.OwnershipConflict,
			"load balancer %s is named %q but serves machines outside this cluster; to adopt it, set %s", id, e.Info.Name, e.Member.IDKey)
	}
	d.Adoption = !held && rank == Stranger
	if d.Record = e.record(d.Adoption); d.Adoption || d.TakenFrom != "" {
		d.Record.Phase = model.TakingOver
		return d, e.MayAdopt
	}
	if !held && rank == Claimed {
		return d, e.MayAdopt
	}
	return d, nil
}

func (e Evidence) rank() Rank {
	if e.Replaces && e.isProof() {
		return Proven
	}
	return RankOf(e.Member.Service, e.Member.IDKey, e.Candidate)
}

// NeedsProtections reports whether the decision gives the Service a load balancer that was not made
// for it, and nothing says what that came with.
func (e Evidence) NeedsProtections(d Decision) bool {
	return (d.Verdict == Manage || d.Verdict == Hold) && !e.Member.Disowned && d.Record.Origin == model.Adopted &&
		e.Bound.ID != e.Info.ID && model.ClaimOn(e.Member.Service).ID != e.Info.ID
}

// AddressTaken reports whether a refusal shows that an address of the Service's leads to another.
func (e Evidence) AddressTaken(d Decision) bool {
	addresses := e.Info.Addresses
	if e.Holder != nil {
		addresses = slices.Concat(addresses, model.Published(e.Holder))
	}
	return d.ClosePorts && model.ReasonOf(d.Err, "") == model.OwnershipConflict && model.Publishes(e.Member.Service, addresses...)
}

// otherCluster refuses a load balancer that another cluster uses, unless the Service names that cluster.
func (e Evidence) otherCluster() (takenFrom string, _ error) {
	others := []string{e.Foreign.Cluster, e.Recorded.Cluster}
	if claim := model.ClaimOn(e.Member.Service); claim.ID == e.Info.ID && e.Recorded.Cluster != e.Cluster {
		others = append(others, claim.Cluster)
	}
	others = slices.DeleteFunc(others, func(cluster string) bool { return cluster == "" || cluster == e.Cluster })
	switch {
	case len(others) == 0:
		return "", nil
	case slices.Contains(others, e.Member.TakeOverFrom):
		return e.Member.TakeOverFrom, nil
	case e.Foreign.Unconfirmed && len(others) == 1:
		return "", model.Refuse(model.OwnershipConflict,
			"load balancer %s shows signs of cluster %q, and this cluster has no node to tell whether that ID is its own; if it belongs here, set %s: %q",
			e.Info.ID, others[0], model.TakeOverFromKey, others[0])
	default:
		return "", model.Refuse(model.OwnershipConflict, "load balancer %s is owned by cluster %q; to move it here, set %s: %q",
			e.Info.ID, others[0], model.TakeOverFromKey, others[0])
	}
}

func (e Evidence) record(adoption bool) model.Record {
	service := e.Member.Service
	record := NewRecord(e.Cluster, e.Member, e.Info.ID)
	record.Origin, record.Immutable = cmp.Or(e.Origin, model.Adopted), e.Info.Immutable
	if record.Origin == model.SeemsCreated {
		record.Origin = model.Created
	}
	if record.Kept = e.Protections; e.Bound.ID == e.Info.ID || e.Replaces && e.isProof() {
		record.Kept = e.Bound.Kept
	} else if restored := model.ClaimOn(service); restored.ID == e.Info.ID {
		record.Kept = restored.Kept
	}
	// Parts can outlast a load balancer that has vanished.
	record.Parts, record.DropsPods = e.Bound.Parts, e.Bound.DropsPods
	switch {
	case e.Bound.ID == e.Info.ID:
		record.Origin, record.Ignored, record.CreatedAt = e.Bound.Origin, StillIgnored(service, e.Bound.Ignored), e.Bound.CreatedAt
		if e.Bound.Phase == model.TakingOver {
			record.Phase = model.TakingOver
		}
	case !adoption:
		for _, key := range e.Info.IgnoredKeys {
			if value, ok := service.Annotations[key]; ok {
				record.Ignored = append(record.Ignored, model.Annotation{Key: key, Value: value})
			}
		}
	}
	return record
}

// NewRecord is the record of a load balancer that was created for the member.
func NewRecord(cluster string, m model.Member, id string) model.Record {
	claim := model.Claim{ID: id, Cluster: cluster, Namespace: m.Service.Namespace, Name: m.Service.Name, UID: m.Service.UID, Origin: model.Created}
	// Retained is stored in case the Service goes without a pass.
	return model.Record{Claim: claim, Phase: model.Owned, Retained: Keeps(m, model.Record{Claim: claim})}
}

// StillIgnored returns those of the annotations that still have their value.
func StillIgnored(service *v1.Service, ignored []model.Annotation) (still []model.Annotation) {
	for _, annotation := range ignored {
		if value, ok := service.Annotations[annotation.Key]; ok && value == annotation.Value {
			still = append(still, annotation)
		}
	}
	return still
}

// Keeps reports whether a load balancer that the member holds would outlive it.
func Keeps(m model.Member, record model.Record) bool { return whyKept(m, record, false) != "" }

// whyKept is empty if the load balancer is to be deleted with the Service.
func whyKept(m model.Member, record model.Record, neverUsed bool) string {
	switch {
	case m.Keep:
		return "the Service may have meant to disown it"
	case m.Policy == model.Retain:
		return model.DeletionPolicyKey + " is not " + string(model.Delete)
	case neverUsed:
		return "the Service never used it"
	case m.Policy == model.Delete:
		return ""
	case record.Origin != model.Created:
		return "it was adopted, not created for this Service"
	case strings.EqualFold(m.ID, record.ID) && m.Pinned():
		return "the Service's own manifest names its ID"
	default:
		return ""
	}
}
