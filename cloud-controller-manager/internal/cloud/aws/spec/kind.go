package spec

import (
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Kind is a kind of load balancer.
type Kind string

// The kinds, as --default-load-balancer-kind spells them.
const (
	KindNLB     Kind = "nlb"
	KindClassic Kind = "classic"
)

// types spell the kinds as model.Immutable does.
var types = map[Kind]string{KindNLB: "network", KindClassic: string(KindClassic)}

func kindOfType(text string) Kind {
	for kind, spelling := range types {
		if spelling == text {
			return kind
		}
	}
	return ""
}

const (
	classicType = "elb"
	region      = `[a-z]+(-[a-z]+)+-\d+`
	// A Classic load balancer has no ARN, and its name can pass to another. Its DNS name cannot, so that is its ID.
	classicHostname = `[a-z0-9-]+\.` + region + `\.elb(\.[a-z0-9-]+)+`
)

var (
	classicID = regexp.MustCompile(`(?i)^` + classicHostname + `$`)
	nlbID     = regexp.MustCompile(`(?i)^arn:|\.elb\.` + region + `\.`)
)

// KindOfID goes by the form of an ID or a host name. It is empty for anything else.
func KindOfID(id string) Kind {
	switch id = strings.TrimSpace(id); {
	case classicID.MatchString(id):
		return KindClassic
	case nlbID.MatchString(id):
		return KindNLB
	default:
		return ""
	}
}

// KindFor returns the kind that the Service has, or else the one that it is to get.
func KindFor(service *v1.Service, r *annotations.Reader, settings *Settings) Kind {
	claim, ids := model.ClaimOn(service), slices.Concat([]string{model.ClaimedID(service), KeyID.Get(r)}, model.Published(service))
	if claim.UID != service.UID {
		claim = model.Claim{}
	}
	if model.IsStandIn(claim.Name) {
		ids = ids[:1] // The others may be of the load balancer that the Service is leaving.
	}
	for _, id := range ids {
		if kind := KindOfID(id); kind != "" {
			return kind
		}
	}
	switch stated, inherited := StatedKind(service, r), kindOfType(claim.Immutable.Type); {
	case stated != "":
		return stated
	case Shares(service):
		return KindNLB
	case inherited != "":
		return inherited
	case (speaksHTTP(r) || settings.DefaultKind == KindClassic) && onlyForNLB(service, r) == "":
		return KindClassic
	default:
		return KindNLB
	}
}

// Shares reports whether the Service names a group.
func Shares(service *v1.Service) bool {
	return strings.TrimSpace(service.Annotations[model.GroupKey]) != ""
}

func speaksHTTP(r *annotations.Reader) bool {
	backend := keyBackendProtocol.Get(r)
	return backend == "http" || backend == "https"
}

// StatedKind is empty unless the Service's type or class names a kind.
func StatedKind(service *v1.Service, r *annotations.Reader) Kind {
	switch kind, stated := KeyType.Lookup(r); {
	case kind == classicType:
		return KindClassic
	case stated, ptr.Deref(service.Spec.LoadBalancerClass, "") == lbcClass:
		return KindNLB
	default:
		return ""
	}
}

// onlyForNLB names something that the Service asks for and no Classic load balancer does. It is empty if there is nothing.
func onlyForNLB(service *v1.Service, r *annotations.Reader) string {
	switch {
	case KeyTargetType.Get(r) == IPTarget:
		return "pods as targets"
	case slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool { return port.Protocol == v1.ProtocolUDP }):
		return "UDP"
	case len(KeyEIPs.Get(r))+len(KeyPrivateIPs.Get(r)) > 0:
		return "static addresses"
	case keyAddressType.Get(r) == DualStack, slices.Equal(service.Spec.IPFamilies, []v1.IPFamily{v1.IPv6Protocol}):
		return "IPv6"
	case len(KeyCertificates.Get(r)) > 1, len(certificates.SecretsIn(service, r)) > 1:
		return "several certificates"
	case KeyEndpointService.Get(r):
		return "an endpoint service"
	case HasActions(r):
		return "weighted target groups"
	default:
		return ""
	}
}
