package reconcile

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// replacementPolicy says what becomes of an edit that needs another load balancer.
type replacementPolicy string

const (
	refuseReplacement  replacementPolicy = "Refuse"
	overlapReplacement replacementPolicy = "Overlap"

	dnsLabel = `[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?`
)

var (
	keyGroup = annotations.Declare(annotations.EveryCloud, model.GroupKey,
		annotations.Matching(`(`+dnsLabel+`/)?`+dnsLabel, "`GROUP` or `NAMESPACE/GROUP`, in lower-case letters, digits and dashes"), annotations.Unset("a load balancer of its own"),
		"Services that name the same group share one load balancer. To leave a group, set the empty value. See [Sharing and replacing](sharing.md).")
	keyAllowedNamespaces = annotations.Declare(annotations.EveryCloud, model.AllowedNamespacesKey,
		annotations.List(annotations.Matching(dnsLabel+`|\*`, "a namespace or `*`")), annotations.None,
		"The other namespaces whose Services may join this Service's group.")
	keyReplacementPolicy = annotations.Declare(annotations.EveryCloud, model.ReplacementPolicyKey, annotations.OneOf(refuseReplacement, overlapReplacement),
		annotations.Is(string(refuseReplacement)), "What becomes of an edit that needs another load balancer, and so another address.")
	keyOverlap = annotations.Declare(annotations.EveryCloud, model.OverlapKey, annotations.Duration, annotations.Is("1h"),
		"How long the old load balancer goes on serving once the new address is published.")
)

// lodging is what a Service says about which load balancer it is to use.
type lodging struct {
	// group is the key of a roster. alone is set if the Service states that it has no group.
	group string
	alone bool
	// allows is sorted.
	allows  []string
	replace replacementPolicy
	overlap time.Duration
}

func readLodging(service *v1.Service, r *annotations.Reader) lodging {
	l := lodging{
		group: keyGroup.Get(r), alone: r.Has(keyGroup) && !r.States(keyGroup),
		allows: model.Unique(keyAllowedNamespaces.Get(r)), replace: keyReplacementPolicy.Get(r), overlap: keyOverlap.Get(r),
	}
	if l.group != "" && !strings.Contains(l.group, "/") {
		l.group = service.Namespace + "/" + l.group
	}
	if !r.Bad(keyGroup) && !strings.HasPrefix(l.group, service.Namespace+"/") {
		r.NoEffect(keyAllowedNamespaces, "it counts only on a member of a group, in that group's own namespace; set it on such a member, or remove it")
	}
	return l
}

func groupOf(service *v1.Service) string {
	if service.Annotations[model.GroupKey] == "" {
		return ""
	}
	return readLodging(service, annotations.NewReader(service.Annotations)).group
}

// NamesGroup reports whether the Service asks to share a load balancer.
func NamesGroup(service *v1.Service) bool { return groupOf(service) != "" }

// Lodges reports whether the Service uses, or asks for, a load balancer other than one of its own.
func (r *Reconciler) Lodges(service *v1.Service) bool {
	return groupOf(service) != "" || len(r.Records.RostersWith(service.UID)) > 0 || claimedGroup(service) != ""
}

// claimedGroup is the group that Fairlead has recorded on this very Service.
func claimedGroup(service *v1.Service) string {
	if claim := model.ClaimOn(service); claim.UID == service.UID {
		return claim.Group
	}
	return ""
}

// hasOwn reports whether the Service has, or may have, a load balancer of its own. That of a roster is not its own
// even while it holds the record: the transfer is under way.
func (r *Reconciler) hasOwn(service *v1.Service) bool {
	rosters, group, claim := r.Records.RostersWith(service.UID), groupOf(service), model.ClaimOn(service)
	isOwn := func(id string) bool {
		return id == "" || !slices.ContainsFunc(rosters, func(roster model.Roster) bool { return roster.LoadBalancer.ID == id })
	}
	switch record := r.recorded(service.UID); {
	case record.UID != "":
		return isOwn(record.ID)
	case claim.UID == service.UID:
		return claim.Group == "" && isOwn(claim.ID)
	case len(rosters) > 0:
		return false
	case group == "":
		return true
	case claim.Group == group:
		return false // It is a copy, or was restored.
	}
	roster, _ := r.Records.Roster(group)
	if id := strings.TrimSpace(service.Annotations[r.conventions.ID.Name()]); id != "" {
		return !strings.EqualFold(id, roster.LoadBalancer.ID)
	}
	published := model.Published(service)
	return len(published) > 0 && !slices.ContainsFunc(r.naming(group), func(other *v1.Service) bool {
		return other.UID != service.UID && claimedGroup(other) == group && model.Publishes(other, published...)
	})
}

// naming lists the Services that ask for a group.
func (r *Reconciler) naming(group string) []*v1.Service {
	all, _ := r.Services.List(labels.Everything()) // Listing a cache cannot fail.
	return slices.DeleteFunc(all, func(service *v1.Service) bool { return groupOf(service) != group })
}

// residence returns the roster whose address the Service publishes, if any.
func (r *Reconciler) residence(service types.UID) (latest model.Roster, found bool) {
	for _, roster := range r.Records.RostersWith(service) {
		if seat := roster.SeatOf(service); seat.Publishes() && (!found || seat.PublishedAt.After(latest.SeatOf(service).PublishedAt)) {
			latest, found = roster, true
		}
	}
	return latest, found
}

// homeOf returns the claim on the load balancer that the Service's clients use now, and whether there is one.
func (r *Reconciler) homeOf(service *v1.Service) (model.Claim, bool) {
	if roster, found := r.residence(service.UID); found {
		claim, seat := roster.LoadBalancer, roster.SeatOf(service.UID)
		claim.Ignored, claim.Kept = seat.Ignored, seat.Kept
		return claim, true
	}
	return r.boundTo(service).Claim, r.hasOwn(service)
}

// standInWith returns the stand-in with that UID, if it has a member that exists.
func (r *Reconciler) standInWith(uid types.UID) *v1.Service {
	roster, _ := r.Records.RosterOf(uid)
	if !slices.ContainsFunc(roster.Seats, func(seat model.Seat) bool { return r.listed(seat) != nil }) {
		return nil
	}
	return &v1.Service{ObjectMeta: roster.StandIn()}
}

// listed returns nil if the cache does not have the seat's Service.
func (r *Reconciler) listed(seat model.Seat) *v1.Service {
	if service, err := r.Services.Services(seat.Namespace).Get(seat.Name); err == nil && service.UID == seat.UID {
		return service
	}
	return nil
}
