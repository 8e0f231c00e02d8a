package model

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const (
	// FieldManager names Fairlead in a Service's managedFields.
	FieldManager = "fairlead"
	// These annotations mean the same on every cloud.
	ClaimKey             = "fairlead.dev/claim"
	DeletionPolicyKey    = "fairlead.dev/deletion-policy"
	TakeOverFromKey      = "fairlead.dev/take-over-from"
	GroupKey             = "fairlead.dev/shared-load-balancer"
	AllowedNamespacesKey = "fairlead.dev/allowed-namespaces"
	ReplacementPolicyKey = "fairlead.dev/replacement-policy"
	OverlapKey           = "fairlead.dev/replacement-overlap"
)

// DeletionPolicy says what becomes of a load balancer when its Service goes.
type DeletionPolicy string

// Without a policy, only what was created for the Service is deleted.
const (
	Delete DeletionPolicy = "Delete"
	Retain DeletionPolicy = "Retain"
)

// Options are the parts of a cloud's annotations that the core acts on.
type Options struct {
	// Name is the load balancer's name, if the user chose one.
	Name string
	// Disowned Services leave their load balancer alone, and do not hold it.
	Disowned bool
	// Keep forbids deletion.
	Keep bool
	// PodTargets is set if the targets are pods, not nodes.
	PodTargets bool
	// TLSSecrets are those whose certificates some listener is to serve.
	TLSSecrets []types.NamespacedName
	// CloudCertificates are the IDs and names of those that it takes from the cloud.
	CloudCertificates []string
}

// Member is a Service as a user of a load balancer, in the terms that all clouds share.
type Member struct {
	Service *v1.Service
	Options
	// ID is the value of the annotation IDKey, which names the load balancer.
	ID, IDKey    string
	Policy       DeletionPolicy
	TakeOverFrom string
	// Protections are all that the cloud has.
	Protections []Protection
	// Invalid joins everything that keeps the spec from being applied.
	Invalid error
}

// Pinned reports whether the ID annotation is the user's own, not one that a controller wrote.
func (m Member) Pinned() bool {
	if m.ID == "" {
		return false
	}
	a := AuthorsOf(m.Service, m.IDKey)
	return a.User || !a.Us && !a.Predecessor && ClaimedID(m.Service) != m.ID
}

// Authors says who has written an annotation.
type Authors struct{ Us, Predecessor, User bool }

// AuthorsOf goes by the Service's managed fields.
func AuthorsOf(service *v1.Service, key string) Authors {
	var a Authors
	path := fieldpath.MakePathOrDie("metadata", "annotations", key)
	for _, entry := range service.ManagedFields {
		// Parsing is costly, and most entries do not mention the key.
		if entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(key)) {
			continue
		}
		var fields fieldpath.Set
		if fields.FromJSON(entry.FieldsV1.GetRawReader()) != nil || !fields.Has(path) {
			continue
		}
		switch {
		case entry.Manager == FieldManager:
			a.Us = true
		case strings.Contains(entry.Manager, "cloud-controller-manager"):
			a.Predecessor = true
		default:
			a.User = true
		}
	}

	// A client-side apply that repeats the current value leaves no other trace.
	var applied struct {
		Metadata struct{ Annotations map[string]string }
	}
	if json.Unmarshal([]byte(service.Annotations[v1.LastAppliedConfigAnnotation]), &applied) == nil {
		value := applied.Metadata.Annotations[key]
		a.User = a.User || value != "" && value == service.Annotations[key]
	}
	return a
}

// ClaimOn returns the claim that is written on the Service, or none if it is unreadable.
// It may have come with a copy or a backup.
func ClaimOn(service *v1.Service) Claim {
	var claim Claim
	if json.Unmarshal([]byte(service.Annotations[ClaimKey]), &claim) != nil {
		return Claim{}
	}
	return claim
}

// ClaimedID returns the load balancer that Fairlead has recorded on this very Service.
func ClaimedID(service *v1.Service) string {
	if claim := ClaimOn(service); claim.UID == service.UID {
		return claim.ID
	}
	return ""
}

// Publishes reports whether one of the addresses is in the Service's status.
// Unlike an annotation, that is not for a Service's author to write.
func Publishes(service *v1.Service, addresses ...string) bool {
	return slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(ingress v1.LoadBalancerIngress) bool {
		return slices.ContainsFunc(addresses, func(address string) bool {
			return address != "" && (address == ingress.IP || strings.EqualFold(address, ingress.Hostname))
		})
	})
}

// Published returns the addresses in the Service's status.
func Published(service *v1.Service) (addresses []string) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addresses = append(addresses, ingress.IP+ingress.Hostname)
	}
	return addresses
}

// KubeProxyHealthPort is where kube-proxy reports the health of a node.
const KubeProxyHealthPort = 10256

// NodeHealthPort is the port that says whether a node can serve the Service.
func NodeHealthPort(service *v1.Service) int {
	if service.Spec.HealthCheckNodePort != 0 {
		return int(service.Spec.HealthCheckNodePort)
	}
	return KubeProxyHealthPort
}

// DefaultName is the name that Kubernetes' cloud providers give a Service's load
// balancer. It comes from the UID, so it proves whom one was made for.
func DefaultName(service *v1.Service) string {
	const length = 32
	name := "a" + strings.ReplaceAll(string(service.UID), "-", "")
	return name[:min(len(name), length)]
}

// MayUse reports whether a rule opens a port that the Service's load balancer
// could be using on the nodes.
func MayUse(service *v1.Service, rule Rule) bool {
	opens := func(protocol Protocol, port int32) bool {
		return !rule.Outbound && rule.Protocol == protocol && port != 0 && rule.Ports.Contains(Port(int(port)))
	}
	return opens(TCP, int32(NodeHealthPort(service))) || slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool {
		protocol := ProtocolOf(port.Protocol)
		return opens(protocol, port.Port) || opens(protocol, port.NodePort)
	})
}

// WasServed reports whether Fairlead's last word on the Service was that its
// firewall rules are in place. Unlike annotations, that survives kubectl replace.
func WasServed(service *v1.Service) bool {
	return len(service.Status.LoadBalancer.Ingress) > 0 && meta.IsStatusConditionTrue(service.Status.Conditions, "FirewallSynced")
}
