package model

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Origin says how a Service came by its load balancer.
type Origin string

// Only a load balancer that was Created for a Service is deleted with it by default.
const (
	Created Origin = "Created"
	Adopted Origin = "Adopted"
	// SeemsCreated rests on what a Service's author can write. It is stored as Created.
	SeemsCreated Origin = "SeemsCreated"
)

// Claim says which Service holds a load balancer. It is stored as JSON, as is
// everything in this file: add fields, but never rename or reinterpret one.
type Claim struct {
	ID        string    `json:"id"`
	Cluster   string    `json:"cluster"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Origin    Origin    `json:"origin"`
	// Ignored lists annotations that the previous controller ignored. Each stays
	// without effect for as long as it keeps that value.
	Ignored []Annotation `json:"dormant,omitempty"`
	// Kept lists the restrictions and TLS settings that an adopted load balancer came with. They
	// count as the Service's own annotations until it states others.
	Kept      []Annotation `json:"kept,omitempty"`
	Immutable Immutable    `json:"immutable,omitzero"`
	// Group and Founder are set on a member of a group. They are the Key and the Founder of its Roster.
	Group   string    `json:"group,omitempty"`
	Founder types.UID `json:"founder,omitempty"`
	// UnstatedPods tells the policy that adds readiness gates what only the record's parts show. Fairlead never acts on it.
	UnstatedPods bool `json:"unstatedPods,omitempty"`
}

// WithoutHolder returns what the claim says of the load balancer alone.
func (c Claim) WithoutHolder() Claim {
	return Claim{ID: c.ID, Cluster: c.Cluster, Origin: c.Origin, Immutable: c.Immutable}
}

// Annotation is a key and a value.
type Annotation struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Phase is how far Fairlead has come with a load balancer.
type Phase string

// The phases.
const (
	// Creating lasts until the load balancer's ID is known.
	Creating Phase = "Creating"
	// TakingOver lasts until nothing of the previous owner's is in use.
	TakingOver Phase = "TakingOver"
	Owned      Phase = "Owned"
	Deleting   Phase = "Deleting"
	// Releasing is the end of a load balancer that outlives its Service.
	Releasing Phase = "Releasing"
)

// Record is what Fairlead knows of a load balancer and cannot read from the cloud.
type Record struct {
	Claim
	// Retained is set while the Service asks for the load balancer to outlive it.
	Retained bool  `json:"retained,omitempty"`
	Phase    Phase `json:"phase,omitempty"`
	Parts    Parts `json:"parts,omitempty"`
	// CreatedAt is when Fairlead asked the cloud to create the load balancer.
	CreatedAt time.Time `json:"createdAt,omitzero"`

	// CleanupPending and DropsPods are only read. Format 1 has no phase, and sets the first
	// during any unfinished change and the second if that change ends the use of pod targets.
	CleanupPending bool `json:"looseEnds,omitempty"`
	DropsPods      bool `json:"dropsPods,omitempty"`
}

// Leaving reports whether the Service's deletion has begun.
func (r Record) Leaving() bool { return r.Phase == Deleting || r.Phase == Releasing }

// Immutable holds the settings that are fixed at creation, in the cloud's words.
// The replacement of a load balancer that has vanished gets the same.
type Immutable struct {
	Type string `json:"type,omitempty"`
	// Exposure says whether it is public or internal.
	Exposure string `json:"exposure,omitempty"`
	Families string `json:"families,omitempty"`
}

// PartState says what a part is for at present.
type PartState string

// The states of a part.
const (
	// PartPlanned carries no traffic yet, and may not exist.
	PartPlanned PartState = "Planned"
	// PartChecking waits for the cloud's health checks.
	PartChecking PartState = "Checking"
	PartServing  PartState = "Serving"
	// PartDraining gets no new connections, and stays until its time is over.
	PartDraining PartState = "Draining"
	PartRemoving PartState = "Removing"
)

// Part is something made for a load balancer, such as a target group. Its record
// leads to it when nothing on the load balancer does, and holds the time of a wait.
type Part struct {
	Kind string `json:"kind"`
	// Name is unique among the load balancer's parts.
	Name string `json:"name"`
	// ID is empty until the part is known to exist.
	ID    string    `json:"id,omitempty"`
	Port  int32     `json:"port,omitempty"`
	State PartState `json:"state,omitempty"`
	// A state that ends with time began at Since, and lasts for Seconds.
	Since   time.Time `json:"since,omitzero"`
	Seconds int       `json:"seconds,omitempty"`
}

// Until is when the part's state is over.
func (p Part) Until() time.Time { return p.Since.Add(time.Duration(p.Seconds) * time.Second) }

// Parts are sorted by name. The methods that change them never write to a shared array.
type Parts []Part

// Get returns the zero Part if there is none of that name.
func (ps Parts) Get(name string) Part {
	if i := slices.IndexFunc(ps, func(p Part) bool { return p.Name == name }); i >= 0 {
		return ps[i]
	}
	return Part{}
}

// OfKind returns the parts of one kind.
func (ps Parts) OfKind(kind string) Parts {
	return slices.DeleteFunc(slices.Clone(ps), func(p Part) bool { return p.Kind != kind })
}

// Put adds a part, or replaces the one of its name.
func (ps *Parts) Put(part Part) {
	ps.Drop(part.Name)
	*ps = append(*ps, part)
	slices.SortFunc(*ps, func(a, b Part) int { return strings.Compare(a.Name, b.Name) })
}

// Drop removes a part, if it is there.
func (ps *Parts) Drop(name string) {
	*ps = slices.DeleteFunc(slices.Clone(*ps), func(p Part) bool { return p.Name == name })
}

// State is a load balancer's stage of life.
type State int

// The states.
const (
	StateProvisioning State = iota
	StateActive
	StateFailed
)

// Info describes a load balancer of any kind.
type Info struct {
	ID, Name  string
	State     State
	CreatedAt time.Time
	Immutable Immutable
	// Addresses are the cloud's own; Ingress is what the Service publishes.
	Addresses []string
	Ingress   []v1.LoadBalancerIngress
	// Reserved are the static addresses that it holds, which no other load balancer can have meanwhile.
	Reserved []string
	// IgnoredKeys are annotations that the controller which made it did not act on.
	IgnoredKeys []string
}

// ForeignOwner is what the cloud shows of an owner outside this cluster.
type ForeignOwner struct {
	// Cluster is the ID of another cluster that uses the load balancer.
	Cluster string
	// Unconfirmed is set if that ID could be a second ID of this cluster, which has no node to check it against.
	Unconfirmed bool
	// Backends is set if the load balancer serves live machines, none of them our nodes.
	Backends bool
	// UsesOurNodes is set while it may still send traffic to this cluster.
	UsesOurNodes bool
}

// Read is the result of one read. With an error the value is unknown, which is not the same as absent.
type Read[T any] struct {
	Value T
	Err   error
}

// ReadOf wraps what a read returned.
func ReadOf[T any](value T, err error) Read[T] { return Read[T]{value, err} }

const placeholderSuffix = " (new)"

// Placeholder stands for the ID of a resource that the same plan creates.
func Placeholder(name string) string { return name + placeholderSuffix }

// IsPlaceholder reports whether the ID comes from Placeholder.
func IsPlaceholder(id string) bool { return strings.HasSuffix(id, placeholderSuffix) }
