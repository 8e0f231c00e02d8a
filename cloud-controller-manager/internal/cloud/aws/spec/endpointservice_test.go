package spec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

func TestEndpointServiceAnnotations(t *testing.T) {
	const root, role = "arn:aws:iam::111111111111:root", "arn:aws-cn:iam::222222222222:role/app"
	for _, c := range []struct {
		key   annotations.Named
		value string
		// want is zero for a value that is refused.
		want EndpointService
	}{
		{KeyPrincipals, " ", EndpointService{Wanted: true}},
		{KeyPrincipals, root + ", " + role + "," + root, EndpointService{Wanted: true, Principals: []string{role, root}}},
		{KeyPrincipals, "111111111111", EndpointService{}},
		{KeyPrincipals, "arn:aws:iam::*:root", EndpointService{}},
		{KeyPrincipals, "arn:aws:iam::111111111111:role/team/app", EndpointService{}},
		{keyAcceptance, "False", EndpointService{Wanted: true, AcceptsAll: true}},
		{keyAcceptance, "no", EndpointService{}},
		{keyPrivateDNS, "*.Example.com", EndpointService{Wanted: true, DNSName: "*.example.com"}},
		{keyPrivateDNS, "https://example.com", EndpointService{}},
		{keyPrivateDNS, "api", EndpointService{}},
		{KeyEndpointService, "yes", EndpointService{}},
	} {
		values := map[string]string{KeyEndpointService.Name(): "true"}
		values[c.key.Name()] = c.value
		r := annotations.NewReader(values)
		if got := parseEndpointService(r); c.want.Wanted {
			assert.Equal(t, c.want, got)
		}
		assert.Equal(t, !c.want.Wanted, r.Bad(c.key), c.value)
	}
}

func TestAnEndpointServiceGetsAnNLBWhereClassicIsTheDefault(t *testing.T) {
	for value, want := range map[string]Kind{"true": KindNLB, "false": KindClassic} {
		r := annotations.NewReader(map[string]string{KeyEndpointService.Name(): value})
		assert.Equal(t, want, KindFor(&v1.Service{}, r, &Settings{DefaultKind: KindClassic}))
	}
}
