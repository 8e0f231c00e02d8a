package digitalocean

import (
	"crypto/sha1"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const (
	doCreateCertificate = "POST /v2/certificates"
	doDeleteCertificate = "DELETE /v2/certificates/{id}"
	doUpdate            = "PUT /v2/load_balancers/{id}"
)

// doAwaitCertificates waits until the account has exactly these.
func doAwaitCertificates(w *harness.World, issued ...authority.Issued) {
	w.T.Helper()
	want := lists.Map(issued, func(i authority.Issued) string { return fmt.Sprintf("%x", sha1.Sum(i.Leaf.Raw)) })
	w.Await("the account has no other certificates", func() error {
		return harness.Same(want, lists.Map(w.DOAPI().Certificates(), func(c godo.Certificate) string { return c.SHA1Fingerprint }))
	})
}

func TestDigitalOceanSecretIsServedThroughRenewalsAndMistakes(t *testing.T) {
	w := harness.DOWorld(t)
	w.Start(harness.NoDriftChecks)
	bought := authority.Issue(authority.Request{})
	own, _, err := w.DOAPI().Console().Certificates.Create(w.Ctx, &godo.CertificateRequest{
		Name: "bought", PrivateKey: string(bought.PrivateKey()), LeafCertificate: string(authority.Encode(bought.Leaf)),
	})
	require.NoError(t, err)
	web := w.Serve("web", harness.OnPorts(80, 443), harness.DOSet("certificate-id", own.ID))
	secure := harness.TLSRouteTo(web, 443)
	w.AwaitLeaf(secure, bought.Leaf)
	requireUnharmed := w.KeepAskingOver(secure, harness.RouteTo(web))

	current, seen := bought, []*x509.Certificate{bought.Leaf}
	renew := func(w *harness.World, key authority.KeyType) (chain []*x509.Certificate) {
		current = w.Issue("shop", authority.Request{Key: key})
		seen = append(seen, current.Leaf)
		return w.AwaitLeaf(secure, current.Leaf)
	}

	w.Subtest("the cloud's certificate stays until the Secret is there", func(t *testing.T, _ *harness.World) {
		w.Update(web, harness.DOUnset("certificate-id"), harness.WithTLSSecrets("shop"))
		w.AwaitNotReady(web, harness.CertificateUnavailable, "default/shop", "does not exist")
		require.NoError(t, w.Presents(secure, bought.Leaf))

		chain := renew(w, authority.RSA2048)
		assert.Equal(t, []*x509.Certificate{current.Leaf, current.Intermediate}, chain)
		w.AwaitReady(web)
		assert.Equal(t, []string{"GET /v2/certificates", "GET /v2/load_balancers/{id}"}, w.CostOfAPass(web))
	})

	w.Subtest("a renewal, to another key type, takes three writes", func(t *testing.T, w *harness.World) {
		calls := w.CallsDuring(func() {
			renew(w, authority.P256)
			doAwaitCertificates(w, bought, current)
		})
		assert.Equal(t, []string{doCreateCertificate, doUpdate, doDeleteCertificate}, calls.Writes().Ops())
		t.Log(calls.Ops())
	})

	w.Subtest("a lost reply leaves no duplicate", func(t *testing.T, w *harness.World) {
		w.Inject(tap.Fault{Match: tap.Op(doCreateCertificate), Times: 1, LoseReply: true})
		calls := w.CallsDuring(func() {
			renew(w, authority.P256)
			doAwaitCertificates(w, bought, current)
		})
		assert.Equal(t, []string{doCreateCertificate, doUpdate, doDeleteCertificate}, calls.Writes().Ops())
	})

	w.Subtest("an upload that the load balancer refuses holds up no edit", func(t *testing.T, w *harness.World) {
		served := strings.TrimPrefix(w.AwaitUploads(1)[0], "certificate ")
		lift := w.Inject(tap.Fault{
			Match:  func(call tap.Call) bool { return call.Op == doUpdate && !strings.Contains(call.Body, served) },
			Refuse: &tap.Refusal{Status: http.StatusUnprocessableEntity, Message: "this certificate cannot be served"},
		})
		refused := w.Issue("shop", authority.Request{Key: authority.P256})
		w.AwaitWarning(web, "LoadBalancerFailed", "this certificate cannot be served")
		w.Update(web, harness.WithPort(8080, v1.ProtocolTCP))
		w.AwaitTraffic(web, 8080, "node-1", "node-2")
		require.NoError(t, w.Presents(secure, current.Leaf))

		lift()
		w.AskForAPass(web)
		current, seen = refused, append(seen, refused.Leaf)
		w.AwaitLeaf(secure, current.Leaf)
		doAwaitCertificates(w, bought, current)
	})

	w.Subtest("an unusable Secret changes nothing", func(t *testing.T, _ *harness.World) {
		calls := w.CallsDuring(func() {
			w.Issue("shop", authority.Request{Key: authority.P256, NotAfter: time.Now().Add(-time.Hour)})
			w.AwaitWarning(web, harness.CertificateUnavailable, "expired")
			w.Issue("shop", authority.Request{Key: authority.Ed25519})
			w.AwaitWarning(web, harness.CertificateUnavailable, "Ed25519", "DigitalOcean")
			w.PutSecret(metav1.NamespaceDefault, "shop", current.Certificates(), bought.PrivateKey())
			w.AwaitWarning(web, harness.CertificateUnavailable, "is not the key of")
			w.DeleteSecret(metav1.NamespaceDefault, "shop")
			w.AwaitNotReady(web, harness.CertificateUnavailable, "does not exist")
		})
		assert.Empty(t, calls.Writes())
	})

	w.Subtest("and holds up neither ranges nor targets", func(t *testing.T, _ *harness.World) {
		w.Reconcile(web, harness.WithSourceRanges(harness.SomeonesRange))
		w.RequireRestricted(web)
		w.JoinNode("node-3")
		w.AwaitTargets(web, "node-1", "node-2", "node-3")
		require.NoError(t, w.Presents(secure, current.Leaf))
	})

	w.Subtest("renewals go on in spite of a typo", func(t *testing.T, w *harness.World) {
		w.Update(web, harness.DOSet("size-unit", "many"))
		w.AwaitNotReady(web, "InvalidConfiguration", "size-unit")
		renew(w, authority.P384)
		_, err := w.Fetch(web, harness.Stranger, 80)
		require.Error(t, err)
		w.Change(web, harness.DOUnset("size-unit"))
	})

	w.Change(web, harness.Unannotated(harness.TLSSecretKey), harness.DOSet("certificate-name", "bought"))
	w.AwaitLeaf(secure, bought.Leaf)
	doAwaitCertificates(w, bought)
	t.Log(requireUnharmed(seen...), "requests")
}

func TestDigitalOceanPortWithoutACertificateIsNotServed(t *testing.T) {
	w := harness.DOWorld(t)
	w.Start(harness.NoDriftChecks)
	awaitAddress := func(w *harness.World, service *v1.Service) *v1.Service {
		w.Await(service.Name+" has an address", func() error {
			service = w.Get(service)
			return harness.Same(true, harness.AddressOf(service) != "" && w.Proxy.Routes(service))
		})
		return service
	}

	w.Subtest("until its Secret comes", func(t *testing.T, w *harness.World) {
		late := harness.WithTLSSecrets("late")
		both := w.Create("both", harness.OnPorts(80, 443), late)
		only := w.Create("only", harness.OnPorts(443), late)
		redirected := w.Create("redirected", harness.OnPorts(80, 443), late, harness.DOSet("redirect-http-to-https", "true"))
		plain := w.AwaitAnswering(w.Create("plain", harness.OnPorts(443), harness.DORegional))
		w.Update(plain, late)

		var routes []harness.Route
		services := []*v1.Service{both, only, redirected, plain}
		for _, service := range services {
			w.AwaitNotReady(service, harness.CertificateUnavailable, "default/late")
			routes = append(routes, harness.TLSRouteTo(awaitAddress(w, service), 443))
			w.RequireClosed(routes[len(routes)-1])
		}
		assert.Empty(t, doLoadBalancerWrites(w.CallsDuring(func() { w.Reconcile(only); w.Reconcile(redirected) })))
		w.AwaitTraffic(both, 80, "node-1", "node-2")
		w.RequireClosed(harness.RouteTo(w.Get(redirected)))
		w.AwaitWarning(redirected, "Caveat", "port 80 stays closed")

		requireNeverPlain := w.CheckAfterEachWrite(func() error { return errors.Join(lists.Map(routes, w.NoPlainText)...) })
		issued := w.Issue("late", authority.Request{Key: authority.P256})
		for i, service := range services {
			w.AwaitLeaf(routes[i], issued.Leaf)
			w.AwaitReady(service)
		}
		requireNeverPlain()
		state, _, err := w.DOAPI().Console().LoadBalancers.Get(w.Ctx, w.IDOf(redirected))
		require.NoError(t, err)
		assert.True(t, state.RedirectHttpToHttps)
		assert.Len(t, state.ForwardingRules, 2)

		w.Remove(services...)
		doAwaitCertificates(w)
	})

	w.Subtest("until the token may upload", func(t *testing.T, w *harness.World) {
		w.DOWithoutScopes("certificate:create", "certificate:delete")
		issued := w.Issue("denied", authority.Request{Key: authority.P256})
		alone := w.Create("alone", harness.OnPorts(80, 443), harness.WithTLSSecrets("denied"))
		member := w.Create("member", harness.OnPorts(80, 443), harness.WithTLSSecrets("denied"), harness.InGroup("edge"))
		for _, service := range []*v1.Service{alone, member} {
			w.AwaitNotReady(service, "LoadBalancerFailed", "certificate:create")
			w.AwaitTraffic(service, 80, "node-1", "node-2")
			w.RequireClosed(harness.TLSRouteTo(w.Get(service), 443))
		}
		assert.NotContains(t, w.CallsDuring(func() { w.Reconcile(alone) }).Ops(), doUpdate)
		w.Reconcile(alone, harness.WithSourceRanges(harness.SomeonesRange))
		w.RequireRestricted(alone)

		w.DOWithoutScopes()
		for _, service := range []*v1.Service{alone, member} {
			w.AwaitLeaf(harness.TLSRouteTo(w.Change(service), 443), issued.Leaf)
		}
	})

	w.Subtest("a load balancer that cannot end TLS is replaced only on request", func(t *testing.T, w *harness.World) {
		direct := w.AwaitAnswering(w.Create("direct", harness.OnPorts(80, 443), w.QuickChecks()))
		requireUnharmed := w.KeepAskingAt(direct)
		w.Update(direct, harness.WithTLSSecrets("direct"))
		w.AwaitNotReady(direct, "ReplacementRefused", harness.TLSSecretKey, "REGIONAL")
		w.Update(direct, harness.Overlapping(time.Hour))
		w.AwaitWarning(direct, harness.CertificateUnavailable, "default/direct")
		assert.Equal(t, harness.AddressOf(direct), harness.AddressOf(w.Reconcile(direct)))
		issued := w.Issue("direct", authority.Request{Key: authority.P256})
		require.NoError(t, w.Presents(harness.TLSRouteTo(w.AwaitMove(direct), 443), issued.Leaf))
		requireUnharmed()
	})
}
