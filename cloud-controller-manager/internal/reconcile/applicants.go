package reconcile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ownership"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/sharing"
)

// applicant is a Service that wants a place on a roster, read for that load balancer.
type applicant struct {
	sharing.Applicant
	service *v1.Service
	// asIs is the Service with all its annotations, for what does not bear on its listeners.
	asIs member
	// wanted is the version that it asks for, and served its last good one.
	wanted, served *model.Version
	// unusable is why Wanted is nil.
	unusable error
	// has describes the load balancer that it is on now. moving is set if that is another.
	has    model.Claim
	moving bool
}

// services returns the Services that have a seat, in their order, and then the others that ask for one, the oldest first.
func (r *Reconciler) services(ctx context.Context, roster model.Roster) ([]*v1.Service, error) {
	var all, newcomers []*v1.Service
	for _, seat := range roster.Seats {
		service := r.listed(seat)
		if service == nil {
			// A lagging cache is no proof that it has gone.
			var err error
			if service, err = r.live(ctx, seat.Namespace, seat.Name, seat.UID); err != nil {
				return nil, err
			}
		}
		switch {
		case service == nil:
		case seat.State == model.Seated && service.Spec.Type == v1.ServiceTypeLoadBalancer && !r.Serves(service) && !r.Holds(service) && !r.Contested(service):
			return nil, model.Explained(model.Refuse(model.OwnershipConflict, "group %s has Service %s, whose class another process serves", roster.Key(), nameOf(service)),
				"Until that is resolved, Fairlead does not update the group's load balancer, so new members, nodes and pods get no traffic",
				"Give all members one loadBalancerClass, or use another group")
		case r.Wants(service), r.Holds(service), r.Contested(service):
			all = append(all, service) // Any other gets no further pass, so it counts as gone.
		}
	}
	if roster.Group() != "" {
		newcomers = slices.DeleteFunc(r.naming(roster.Key()), func(service *v1.Service) bool {
			return roster.SeatOf(service.UID) != nil || !r.Wants(service) || r.otherFinalizer(service) != "" || r.unguarded(service)
		})
	}
	slices.SortFunc(newcomers, bySeniority)
	return append(all, newcomers...), nil
}

func bySeniority(a, b *v1.Service) int {
	if ownership.Senior(a, b) {
		return -1
	}
	return 1
}

// recovered rebuilds a group's lost roster from the claims on its members. Only one in the group's own namespace can name the load balancer.
func (r *Reconciler) recovered(key string) model.Roster {
	var roster model.Roster
	roster.Namespace, roster.Name, _ = strings.Cut(key, "/")
	all, _ := r.Services.List(labels.Everything()) // Listing a cache cannot fail.
	all = slices.DeleteFunc(all, func(service *v1.Service) bool {
		claimed := strings.Contains(service.Annotations[model.ClaimKey], key) && (claimedGroup(service) == key || model.ClaimOn(service).Group == key && groupOf(service) == key)
		return !claimed || !r.Wants(service) && !r.Holds(service)
	})
	// One whose edit was refused must not win by the loss.
	slices.SortFunc(all, bySeniority)
	slices.SortStableFunc(all, func(a, b *v1.Service) int { return doubtAbout(a) - doubtAbout(b) })
	host := slices.IndexFunc(all, func(service *v1.Service) bool { return service.Namespace == roster.Namespace })
	if host < 0 {
		return roster
	}

	claim := model.ClaimOn(all[host])
	if claim.UID != all[host].UID {
		claim.Origin = model.Adopted // It came with a backup, and the original may be in use.
	}
	roster.Founder, roster.LoadBalancer = claim.Founder, claim.WithoutHolder()
	arrived := r.arrivedAt(key, all[host])
	all = slices.DeleteFunc(all, func(service *v1.Service) bool { return model.ClaimOn(service).ID != claim.ID })
	holders := map[int32]types.UID{}
	for _, service := range append(all, arrived...) {
		own := model.ClaimOn(service)
		seat := newSeat(service, own)
		if own.UID != service.UID || len(service.Status.LoadBalancer.Ingress) > 0 {
			seat.Served, seat.ServedAt, seat.PublishedAt = r.versionOf(roster, parse(r.Cloud, service, own)), time.Now(), time.Now()
			seat.Served.Spec.Ports = slices.DeleteFunc(seat.Served.Spec.Ports, func(port v1.ServicePort) bool {
				holders[port.Port] = cmp.Or(holders[port.Port], service.UID)
				return holders[port.Port] != service.UID
			})
			if len(seat.Served.Spec.Ports) == 0 {
				seat.Served = nil
			}
		}
		roster.Seats = append(roster.Seats, seat)
	}
	return roster
}

// arrivedAt lists the Services that have moved to a member's address, and whose claim is still about the load balancer that they are leaving.
func (r *Reconciler) arrivedAt(group string, member *v1.Service) []*v1.Service {
	addresses := model.Published(member)
	return slices.DeleteFunc(r.naming(group), func(service *v1.Service) bool {
		moves := readLodging(service, annotations.NewReader(service.Annotations)).replace == overlapReplacement
		return !moves || !r.Wants(service) || model.ClaimOn(service).Group == group || !model.Publishes(service, addresses[:min(1, len(addresses))]...)
	})
}

// doubtAbout grows with the odds that a member's spec is not what its load balancer has. A failure may be one that all members share.
func doubtAbout(member *v1.Service) int {
	switch failing, _ := report.FailingCondition(member); {
	case failing == nil:
		return 0
	case failing.Reason != string(model.SharingConflict):
		return 1
	default:
		return 2
	}
}

func newSeat(service *v1.Service, home model.Claim) model.Seat {
	return model.Seat{Namespace: service.Namespace, Name: service.Name, UID: service.UID, Ignored: home.Ignored, Kept: home.Kept}
}

// versionOf takes what a roster's load balancer reads from a Service.
func (r *Reconciler) versionOf(roster model.Roster, m member) *model.Version {
	version := &model.Version{Annotations: maps.Clone(m.inForce), Spec: *m.Service.Spec.DeepCopy()}
	maps.DeleteFunc(version.Annotations, func(key, _ string) bool {
		return key == m.IDKey || !r.conventions.Annotations.Declares(key) &&
			key != v1.AnnotationLoadBalancerSourceRangesKey && key != model.AllowedNamespacesKey && key != certificates.KeySecrets.Name()
	})
	if roster.Replaces != nil && strings.EqualFold(m.Name, roster.Replaces.Name) {
		delete(version.Annotations, r.conventions.Name.Name()) // The old load balancer has that name.
	}
	return version
}

// onRoster reads a version as the stand-in's own, or as that of a member with the given name.
func (r *Reconciler) onRoster(roster model.Roster, namespace, name string, version *model.Version) member {
	owner := roster.StandIn()
	claim := roster.LoadBalancer
	claim.Namespace, claim.Name, claim.UID, claim.Cluster = owner.Namespace, owner.Name, owner.UID, cmp.Or(claim.Cluster, r.ClusterID)
	encoded, _ := json.Marshal(claim) // Strings always marshal.
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: owner.UID, Annotations: maps.Clone(version.Annotations)}, Spec: version.Spec}
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, model.ClaimKey, string(encoded))
	if group := roster.Group(); group != "" {
		service.Annotations[model.GroupKey] = group
	}
	return r.read(service, model.Claim{})
}

// readApplicant reads a Service that wants a load balancer.
func (r *Reconciler) readApplicant(roster model.Roster, service *v1.Service) *applicant {
	a := &applicant{service: service, Applicant: sharing.Applicant{NamespacedName: nameOf(service), UID: service.UID}}
	a.has, a.moving = r.homeOf(service)
	claim := a.has
	if seat := roster.SeatOf(service.UID); seat != nil {
		a.Seat, claim.Ignored, claim.Kept = new(*seat), seat.Ignored, seat.Kept
		if home, _ := r.residence(service.UID); !a.moving || seat.Publishes() && home.Key() == roster.Key() {
			a.has, a.moving = roster.LoadBalancer, false
		}
	}
	a.asIs = parse(r.Cloud, service, claim)
	a.wanted, a.Allows = r.versionOf(roster, a.asIs), a.asIs.allows
	if roster.LoadBalancer.ID == "" {
		roster.LoadBalancer.Immutable = a.has.Immutable // Its kind changes only by a stated value.
	}

	wanted := r.onRoster(roster, a.Namespace, a.Name, a.wanted)
	terms := wanted.spec.Terms(a.has.Immutable)
	if a.unusable = cmp.Or(a.asIs.invalidAnywhere, wanted.Invalid, r.obstacle(roster, a, terms)); a.unusable == nil {
		a.Wanted = &terms
	}
	if a.Seat == nil || a.Seat.Served == nil {
		return a
	}
	a.served = withPortsOf(service, a.Seat.Served)
	served := r.onRoster(roster, a.Namespace, a.Name, a.served)
	if served.Invalid != nil || len(a.served.Spec.Ports) == 0 {
		a.served = a.Seat.Served
		served = r.onRoster(roster, a.Namespace, a.Name, a.served)
	}
	// The others are held to the settings as they were, not as the nodes now force them to be.
	a.Served = new(served.spec.Terms(roster.LoadBalancer.Immutable))
	a.Served.Settings = r.onRoster(roster, a.Namespace, a.Name, a.Seat.Served).spec.Terms(roster.LoadBalancer.Immutable).Settings
	if a.Allowed = readLodging(service, annotations.NewReader(a.served.Annotations)).allows; a.asIs.badAllows {
		a.Allows = a.Allowed
	}
	return a
}

// obstacle is why a valid Service cannot be on the roster, whoever else is.
func (r *Reconciler) obstacle(roster model.Roster, a *applicant, terms model.Terms) error {
	m := a.asIs
	switch {
	case roster.Group() != "" && terms.Unshareable != nil:
		return model.Refuse(model.InvalidConfiguration, "%w", terms.Unshareable)
	case a.Seat == nil && a.moving:
		return m.mayMove(a.has.ID, "the Service has another load balancer than group "+roster.Key())
	case !a.moving && m.Pinned() && roster.LoadBalancer.ID != "" && !strings.EqualFold(m.ID, roster.LoadBalancer.ID):
		return model.Refuse(model.IDChangeRefused, "the Service uses load balancer %s, so %s cannot be %q; remove the annotation", roster.LoadBalancer.ID, m.IDKey, m.ID)
	default:
		return nil
	}
}

// withPortsOf keeps a stored version from leading to node ports that the Service has given up, and that can pass to another.
func withPortsOf(service *v1.Service, stored *model.Version) *model.Version {
	version := *stored
	version.Spec.Ports = slices.DeleteFunc(slices.Clone(service.Spec.Ports), func(port v1.ServicePort) bool {
		return !slices.ContainsFunc(stored.Spec.Ports, func(had v1.ServicePort) bool { return had.Port == port.Port && had.Protocol == port.Protocol })
	})
	version.Spec.ExternalTrafficPolicy, version.Spec.HealthCheckNodePort = service.Spec.ExternalTrafficPolicy, service.Spec.HealthCheckNodePort
	return &version
}

// policyOf is what a member asks for the load balancer when the last one goes.
func policyOf(m member) model.DeletionPolicy {
	if m.Disowned || m.Keep || m.Policy == "" && m.Pinned() {
		return model.Retain
	}
	return m.Policy
}

// digestOf sums up all that a pass over a roster reads from the cluster. It leaves out what Fairlead itself writes on the members.
func (r *Reconciler) digestOf(roster model.Roster, services []*v1.Service) [sha256.Size]byte {
	sum := sha256.New()
	out := json.NewEncoder(sum)
	_ = out.Encode(roster) // Records and API objects always marshal.
	for _, service := range services {
		home, housed := r.homeOf(service)
		_ = out.Encode(struct {
			Service  string
			Inputs   [sha256.Size]byte
			Home     string
			Housed   bool
			MayFound bool
		}{string(service.UID), r.statedBy(service), home.ID, housed, roster.LoadBalancer.ID == "" && r.mayFound(service)})
	}
	return [sha256.Size]byte(sum.Sum(nil))
}

// statedBy digests what the Service's author has written.
func (r *Reconciler) statedBy(service *v1.Service) [sha256.Size]byte {
	stated := *service
	stated.Finalizers, stated.Annotations = nil, maps.Clone(service.Annotations)
	if idKey := r.conventions.ID.Name(); stated.Annotations[idKey] == model.ClaimedID(service) {
		delete(stated.Annotations, idKey)
	}
	delete(stated.Annotations, model.ClaimKey)
	return inputsOf(&stated)
}

// Restated reports whether a Service's author has changed it.
func (r *Reconciler) Restated(before, after *v1.Service) bool {
	return r.statedBy(before) != r.statedBy(after)
}

// mayFound reports whether the Service's own load balancer could become that of the group that it names.
func (r *Reconciler) mayFound(service *v1.Service) bool {
	final := []model.Reason{model.InvalidConfiguration, model.ReplacementRefused, model.OwnershipConflict, model.AdoptionRefused, model.LoadBalancerNotFound}
	if failing, _ := report.FailingCondition(service); failing != nil && slices.Contains(final, model.Reason(failing.Reason)) {
		return false
	}
	if _, lodged := r.residence(service.UID); lodged || !r.hasOwn(service) || !strings.HasPrefix(groupOf(service), service.Namespace+"/") {
		return false
	}
	claim := r.boundTo(service).Claim
	m := parse(r.Cloud, service, claim)
	return m.Invalid == nil && m.spec.Terms(claim.Immutable).Unshareable == nil
}
