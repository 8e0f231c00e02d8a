package converge

import (
	"encoding/json"
	"maps"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
)

type deletionPolicy string

const (
	policyDelete deletionPolicy = "Delete"
	policyRetain deletionPolicy = "Retain"
)

// Annotations are the keys that mean the same on every cloud.
var Annotations = &annotations.Registry{Title: "Every cloud", Prefixes: []string{"fairlead.dev/"}}

var (
	keyDeletionPolicy = annotations.Declare(Annotations, "deletion-policy", annotations.OneOf(policyDelete, policyRetain),
		annotations.Unset("delete only what was created for this Service"),
		"What becomes of the load balancer when the Service goes. An invalid value acts as `Retain`.")
	keyTakeOverFrom = annotations.Declare(Annotations, "take-over-from", annotations.Text("a cluster ID"), annotations.None,
		"Allows the Service to take its load balancer from that cluster. Remove it after the move.")
	keyClaim = annotations.Declare(Annotations, "claim", annotations.Text("JSON"), annotations.Unset("written by Fairlead"),
		"Which Service in which cluster holds the load balancer, and whether it was created or adopted. Tells a copy or a restored backup from the original.")
)

// spec is a Service, parsed.
type spec struct {
	request      Request
	id           string
	policy       deletionPolicy
	takeOverFrom string
	// stamp is the claim as written on the Service, which may be another's copy.
	stamp ledger.Claim
	// invalid joins everything that keeps the spec from being applied.
	invalid error
	notices []Notice
}

func parse(cloud Cloud, service *v1.Service, dormant []ledger.Dormant) spec {
	var s spec
	values := maps.Clone(service.Annotations)
	for _, d := range dormant {
		if value, ok := values[d.Key]; ok && value == d.Value {
			delete(values, d.Key)
			s.notices = append(s.notices, Notice{AnnotationIgnored, d.Key +
				" has no effect: the previous controller ignored it. To apply it, change its value, or remove it and add it again"})
		}
	}

	conventions := cloud.Conventions()
	reader := annotations.NewReader(values)
	s.request = cloud.Parse(service, reader)
	s.id = conventions.ID.Get(reader)
	s.takeOverFrom = keyTakeOverFrom.Get(reader)
	if s.policy = keyDeletionPolicy.Get(reader); reader.Bad(keyDeletionPolicy) {
		s.policy = policyRetain
	}
	s.stamp = stampOf(service)

	if err := reader.Err(); err != nil {
		s.invalid = Refuse(InvalidConfiguration, "%w", err)
	}
	for _, message := range reader.Unknown(conventions.Annotations, Annotations) {
		s.notices = append(s.notices, Notice{UnknownAnnotation, message})
	}
	for _, message := range reader.Ignored() {
		s.notices = append(s.notices, Notice{AnnotationIgnored, message})
	}
	return s
}

// stampOf returns the claim that is written on the Service, or none if it is unreadable.
func stampOf(service *v1.Service) ledger.Claim {
	var stamp ledger.Claim
	if json.Unmarshal([]byte(service.Annotations[keyClaim.Name()]), &stamp) != nil {
		return ledger.Claim{}
	}
	return stamp
}

// StampedID returns the load balancer that is recorded on the Service, even if
// the record came with a copy or a backup.
func StampedID(service *v1.Service) string { return stampOf(service).ID }
