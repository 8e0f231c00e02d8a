package loadbalancer

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

const secretKey = "fairlead.dev/tls-secret"

func alsoOn(port int32) edit {
	return func(s *v1.Service) {
		s.Spec.Ports = append(s.Spec.Ports, v1.ServicePort{Protocol: v1.ProtocolTCP, Port: port, NodePort: 30000 + port})
	}
}

func TestWhatGoesWithASecret(t *testing.T) {
	network := &Cluster{Place: blue.Place, Defaults: Defaults{Type: RegionalNetwork}}
	for name, c := range map[string]struct {
		values         values
		refusal, rules string
		unused         bool
	}{
		"port 443, whatever the default type": {rules: "https:443>http:30443 with certificate x, tcp:8443>tcp:38443"},
		"the listed ports": {values: values{"tls-ports": "8443", "http2-ports": "443", "http3-port": "443"},
			rules: "http2:443>http:30443 with certificate x, http3:443>http:30443 with certificate x, https:8443>http:38443 with certificate x"},
		"a second Secret": {values: values{secretKey: "a,b"}, refusal: "only one certificate"},
		"an ID":           {values: values{"certificate-id": "x"}, refusal: "together with"},
		"a name":          {values: values{"certificate-name": "x"}, refusal: "together with"},
		"passthrough":     {values: values{"tls-passthrough": "true"}, refusal: "together with"},
		"the other type":  {values: values{"type": "REGIONAL_NETWORK"}, refusal: "only a REGIONAL"},
		"a mistyped list": {values: values{"tls-ports": "44e"}, refusal: "tls-ports"},
		"a bad name":      {values: values{secretKey: "other/a"}, refusal: "Service's namespace", unused: true},
	} {
		t.Run(name, func(t *testing.T) {
			all := values{secretKey: "a"}
			maps.Copy(all, c.values)
			service := all.member(network, "a", 443, alsoOn(8443)).Service
			reader := annotations.NewReader(service.Annotations)
			m := ParseMember(network, service, reader)
			assert.Equal(t, c.unused, len(m.Options().TLSSecrets) == 0)
			if c.refusal != "" {
				require.ErrorContains(t, reader.Err(), c.refusal)
				return
			}
			require.NoError(t, reader.Err())
			assert.Equal(t, c.rules, describeRules(m.spec.proxied.withCertificate("x")))
			assert.Equal(t, Regional, typeOf(group(m).blank()))
			assert.True(t, encryption.StatedBy(service))
		})
	}
	assert.Empty(t, values{secretKey: "a"}.member(blue, "a", 80).Options().TLSSecrets)
}

// withSecrets gives the plan the Secret "good", whose previous version is the upload "old", and the unusable "bad".
func withSecrets(o *Observation) {
	good := types.NamespacedName{Namespace: "shop", Name: "good"}
	o.Certificates.Secrets = map[types.NamespacedName]model.Read[model.Certificate]{
		good:                             {Value: model.Certificate{Digest: "new", Key: model.RSA2048, NotAfter: o.Now.Add(time.Hour)}},
		{Namespace: "shop", Name: "bad"}: {Err: errors.New("it does not exist")},
	}
	o.Certificates.Uploads.Value = []model.Upload{{ID: "old", UploadMark: model.MarkOf(good, model.Certificate{Digest: "old"})}}
}

func TestASecretHoldsUpOnlyItsOwnPorts(t *testing.T) {
	type list = []*Member
	const redirect = "redirect-http-to-https"
	on := func(v values, name string, port int32, edits ...edit) *Member {
		return v.member(blue, name, port, edits...)
	}
	good, bad, old := on(values{secretKey: "good"}, "a", 443), on(values{secretKey: "bad"}, "a", 443), on(values{"certificate-id": "old"}, "a", 443)
	plain, web := on(nil, "a", 443), on(nil, "b", 80)
	heir := on(values{secretKey: "bad"}, "c", 443, func(s *v1.Service) { s.Spec.Ports[0].NodePort = 31000 })
	goodRedirect, badRedirect := on(values{secretKey: "good", redirect: "true"}, "a", 443, alsoOn(80)), on(values{secretKey: "bad", redirect: "true"}, "a", 443, alsoOn(80))
	frozen := func(o *Observation) { o.Frozen = true }
	const (
		withOld, withNew = "https:443>http:30443 with certificate old", "https:443>http:30443 with certificate new"
		port80, nowhere  = "tcp:80>tcp:30080", "udp:443>udp:30443"
	)
	for name, c := range map[string]struct {
		before, after list
		state         func(*Observation)
		refused       bool
		rules         string
		redirects     bool
		// offers are the certificates that are served in the end, and failing the members that get an error.
		offers, failing string
		unaligned       bool
	}{
		"a renewal":                     {before: list{old}, after: list{good}, rules: withNew, offers: "a:new"},
		"that is refused":               {before: list{old}, after: list{good, web}, refused: true, rules: withOld + ", " + port80, offers: "a:old", failing: "a"},
		"an unusable Secret":            {before: list{old}, after: list{bad, web}, rules: withOld + ", " + port80, offers: "a:old", failing: "a"},
		"a pass for targets":            {before: list{old}, after: list{good}, state: func(o *Observation) { o.Certificates = model.Certificates{} }, rules: withOld, offers: "a:old"},
		"a plain port closes":           {before: list{plain, web}, after: list{bad, web}, rules: port80, failing: "a"},
		"also after a refusal":          {before: list{plain, web}, after: list{good, web}, refused: true, rules: port80, failing: "a"},
		"even if it is the last":        {before: list{plain}, after: list{bad}, rules: nowhere, failing: "a"},
		"TLS that passes through stays": {before: list{on(values{"tls-passthrough": "true"}, "a", 443)}, after: list{bad}, rules: "https:443>https:30443 with passthrough", failing: "a"},
		"no certificate is passed on":   {before: list{old, web}, after: list{heir, web}, rules: port80, failing: "c"},
		"except by a take-over": {before: list{old}, after: list{heir}, state: func(o *Observation) { o.Record.Phase = model.TakingOver },
			rules: "https:443>http:31000 with certificate old", offers: "c:old", failing: "c"},

		"a creation":      {after: list{good}, rules: withNew, offers: "a:new"},
		"with a refusal":  {after: list{good}, refused: true, rules: nowhere, failing: "a"},
		"with a redirect": {after: list{goodRedirect}, rules: withNew + ", " + port80, redirects: true, offers: "a:new"},

		"port 80 does not serve in place of a redirect": {after: list{badRedirect}, rules: nowhere, failing: "a"},
		"unless it does already":                        {before: list{web}, after: list{badRedirect}, rules: port80, failing: "a"},

		"a frozen spec is renewed": {before: list{old}, after: list{good, web}, state: frozen, rules: withNew, offers: "a:new", unaligned: true},
		"but gains no port":        {before: list{web}, after: list{good, web}, state: frozen, rules: port80, unaligned: true},
	} {
		t.Run(name, func(t *testing.T) {
			o, p, state := group(c.after...), &plan.Plan{}, &godo.LoadBalancer{}
			if c.before != nil {
				o = regrouped(t, c.before, c.after)
				state = o.LB.State
			}
			if withSecrets(o); c.state != nil {
				c.state(o)
			}
			if c.before == nil {
				created, _, err := o.PlanCreation(p)
				require.NoError(t, err)
				p.Require(created)
			}
			o.Plan(p)
			result := p.Execute(func(op plan.Op, outputs *plan.Outputs) plan.Outcome {
				switch r := op.Request.(type) {
				case certificates.Upload:
					if c.refused {
						return op.Outcome(errors.New("refused"))
					}
					outputs.IDs[r.ID()] = "new"
				case PutLoadBalancer:
					state = applied(*state, r.Fallback.Apply(r.Settings, outputs.Resolve), nil)
				}
				return op.Outcome(nil)
			})

			assert.Equal(t, c.rules, describeRules(state.ForwardingRules))
			assert.Equal(t, c.redirects, state.RedirectHttpToHttps)
			assert.False(t, *state.HealthCheck.ProxyProtocol)
			assert.Equal(t, c.unaligned, !result.Done(p.Aligned))
			var offers, failing string
			for _, offer := range p.Offers {
				if id := result.Resolve(offer.Certificate); id != "" && (offer.From == 0 || result.Done(offer.From)) && !result.Done(offer.Until) {
					offers += offer.Member.Name + ":" + id
				}
			}
			for _, name := range []string{"a", "b", "c"} {
				if steps := result.StepsOf(types.NamespacedName{Namespace: "shop", Name: name}); len(steps.Merged().Errors) > 0 {
					failing += name
				}
			}
			assert.Equal(t, c.offers, offers)
			assert.Equal(t, c.failing, failing)
			assert.Empty(t, result.StepsOf(types.NamespacedName{})[plan.LoadBalancer].Errors)
		})
	}
}

func TestARenewalKeepsPROXYHeadersFromKubeProxy(t *testing.T) {
	o := regrouped(t, []*Member{values{"certificate-id": "old"}.member(blue, "a", 443)}, []*Member{values{secretKey: "good"}.member(blue, "a", 443)})
	o.Frozen, o.LB.State.HealthCheck.ProxyProtocol = true, nil
	withSecrets(o)
	wanted, _ := o.wantedSettings(&plan.Plan{}, o.LB)
	assert.Equal(t, new(false), wanted.HealthCheck.ProxyProtocol)
}
