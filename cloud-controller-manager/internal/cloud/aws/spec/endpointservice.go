package spec

import (
	"slices"
	"strconv"
	"strings"

	a "github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// AnyPrincipal lets every AWS account ask for a connection.
const AnyPrincipal = "*"

var (
	principal = a.Matching(`\*|arn:[a-z-]+:iam::\d{12}:(root|(user|role)/[\w+=.@-]+)`, "`*`, or the ARN of an account's root, a user or a role, without a path")
	// privateDNSName may be a wildcard.
	privateDNSName = a.Lower(a.Verbatim(a.After(`(\*\.)?`, a.Except(a.Except(a.Subdomain, a.Address), a.Matching(`[^.]*`, ""))))).Described("a domain name")
)

// PrivateLink.
var (
	KeyEndpointService = a.Declare(Annotations, "fairlead.dev/endpoint-service", a.Bool, a.Is("false"),
		"Offers a Network Load Balancer to other VPCs through [PrivateLink](privatelink.md).")
	KeyPrincipals = a.Declare(Annotations, "fairlead.dev/endpoint-service-allowed-principals", a.List(principal), a.Unset("nobody"),
		"Who may ask for a connection. Taking one off the list leaves its connections.")
	keyAcceptance = a.Declare(Annotations, "fairlead.dev/endpoint-service-acceptance-required", a.Bool, a.Is("true"),
		"Whether a new connection waits until you accept it in AWS.")
	keyPrivateDNS = a.Declare(Annotations, "fairlead.dev/endpoint-service-private-dns-name", privateDNSName, a.None,
		"A name that consumers can use inside their VPCs, once you have [shown that you own it](privatelink.md#a-private-dns-name).")
)

// EndpointService is what a Service asks of PrivateLink. The zero value asks for none, and lets nobody in.
type EndpointService struct {
	Wanted bool
	// Principals are sorted.
	Principals []string
	AcceptsAll bool
	DNSName    string
}

func parseEndpointService(r *a.Reader) EndpointService {
	if KeyEndpointService.Get(r) {
		return EndpointService{Wanted: true, Principals: model.Unique(KeyPrincipals.Get(r)), AcceptsAll: !keyAcceptance.Get(r), DNSName: keyPrivateDNS.Get(r)}
	}
	for _, key := range []a.Named{KeyPrincipals, keyAcceptance, keyPrivateDNS} {
		r.NoEffect(key, KeyEndpointService.Name()+" is not true; set that, or remove this annotation")
	}
	return EndpointService{}
}

// settings are for the whole load balancer, since a consumer reaches all its ports.
func (e EndpointService) settings() []model.Annotation {
	if !e.Wanted {
		return nil
	}
	return slices.DeleteFunc([]model.Annotation{
		{Key: KeyEndpointService.Name(), Value: "true"}, {Key: KeyPrincipals.Name(), Value: strings.Join(e.Principals, ",")},
		{Key: keyAcceptance.Name(), Value: strconv.FormatBool(!e.AcceptsAll)}, {Key: keyPrivateDNS.Name(), Value: e.DNSName},
	}, func(setting model.Annotation) bool { return setting.Value == "" })
}
