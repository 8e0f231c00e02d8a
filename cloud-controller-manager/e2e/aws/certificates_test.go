package aws

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
	manifests "github.com/fairlead-ccm/fairlead/manifests/aws"
)

const shopName, blogName = "shop.example.com", "blog.example.com"

var (
	isImport     = tap.Op("ImportCertificate")
	tlsOn443Only = harness.AWSSet("ssl-ports", "443")
)

func certificateFor(name string, key authority.KeyType) authority.Request {
	return authority.Request{Names: []string{name}, Key: key}
}

// trusted checks what a browser would: that the route serves a certificate for its name, with the chain to the root.
func trusted(w *harness.World, routes ...harness.Route) func() error {
	return func() error {
		for _, route := range routes {
			_, chain, err := w.AskAndSee(route)
			if err != nil {
				return err
			}
			options := x509.VerifyOptions{DNSName: route.ServerName, Roots: authority.Roots(), Intermediates: x509.NewCertPool()}
			for _, issuer := range chain[1:] {
				options.Intermediates.AddCert(issuer)
			}
			if _, err := chain[0].Verify(options); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestAWSSecretsAreServedByNameAndRenewed(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Start(harness.NoDriftChecks, "--default-tags=team=web")
	shop, blog := w.Issue("shop", certificateFor(shopName, authority.RSA2048)), w.Issue("blog", certificateFor(blogName, authority.P256))
	byHand := authority.Issue(certificateFor(shopName, authority.P256))
	byHandARN := w.AWSImport(byHand)
	web := w.Serve("web", harness.OnPorts(80, 443), tlsOn443Only, harness.AWSSet("ssl-cert", byHandARN))
	unnamed := harness.TLSRouteTo(web, 443)
	toShop, toBlog := unnamed.Naming(shopName), unnamed.Naming(blogName)
	w.AwaitLeaf(toShop, byHand.Leaf)

	// A renewal needs one free place in the quota. ELB sees an import only after a moment, and ACM keeps what it has let go of.
	w.AWSAPI().Configure(func(o *localaws.Options) {
		o.VisibilityDelay, o.CertificateReleaseTime, o.Quotas.CertificatesPerLoadBalancer = 300*time.Millisecond, time.Hour, 2
	})
	requireUnharmed := w.KeepAskingOver(unnamed, toShop)
	web = w.Change(web, harness.AWSUnset("ssl-cert"), harness.WithTLSSecrets("shop", "blog"))
	w.AwaitLeaf(unnamed, shop.Leaf)
	w.AwaitLeaf(toBlog, blog.Leaf)
	requireTrusted := w.CheckAfterEachWrite(trusted(w, toShop, toBlog))

	shop2, blog2 := w.Issue("shop", certificateFor(shopName, authority.P384)), w.Issue("blog", certificateFor(blogName, authority.RSA2048))
	w.AwaitLeaf(toShop, shop2.Leaf)
	w.AwaitLeaf(toBlog, blog2.Leaf)
	w.AWSAwaitUploads("default/shop", "default/shop", "default/blog", "default/blog")
	w.AWSAPI().Configure(func(o *localaws.Options) { o.VisibilityDelay, o.CertificateReleaseTime = 0, 0 })
	w.AWSAwaitUploads("default/shop", "default/blog")
	w.RequireSettled(web)
	assert.Empty(t, w.Warnings(web))

	w.AWSQuotas(localaws.Quotas{})
	web = w.Change(web, harness.WithTLSSecrets("blog", "shop"))
	w.AwaitLeaf(unnamed, blog2.Leaf)
	web = w.Change(web, harness.WithTLSSecrets("shop", "blog"))

	// One Secret that is gone, and then a slip in another annotation, hold up no renewal.
	w.DeleteSecret(metav1.NamespaceDefault, "shop")
	w.AwaitWarning(web, harness.CertificateUnavailable, "default/shop", "does not exist")
	w.AwaitLeaf(toBlog, w.Issue("blog", certificateFor(blogName, authority.P256)).Leaf)
	w.AwaitWarning(w.Update(web, harness.AWSSet("healthcheck-interval", "often")), "InvalidConfiguration", "healthcheck-interval")
	shop3 := w.Issue("shop", certificateFor(shopName, authority.P256))
	w.AwaitLeaf(toShop, shop3.Leaf)
	w.AwaitLeaf(toBlog, w.Issue("blog", certificateFor(blogName, authority.P256)).Leaf)
	w.AWSAwaitUploads("default/shop", "default/blog")
	requireTrusted()
	requireUnharmed(byHand.Leaf, shop.Leaf, shop2.Leaf, blog2.Leaf, shop3.Leaf)
	assert.Len(t, w.Cloud.Tap().Calls().Where(isImport), 7)
	assert.Empty(t, w.Cloud.Tap().Calls().Where(func(call tap.Call) bool { return call.Op == "ListTagsForCertificate" && call.Resource != byHandARN }))
	for _, tags := range w.AWSAPI().ImportedCertificates() {
		assert.True(t, len(tags) == 0 || tags["team"] == "web", tags)
	}

	w.Remove(web)
	w.AWSAwaitUploads()
	assert.Len(t, w.AWSAPI().ImportedCertificates(), 1, "the one that a person imported stays")
	w.RequireNothingLeft()
}

func TestAWSClassicServesASecretAndItsRenewal(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Start(harness.NoDriftChecks)

	// Its only port waits for the Secret, and its address does not.
	web := w.Create("web", harness.AWSClassic, harness.OnPorts(443), harness.WithTLSSecrets("shop"), harness.AWSSet("backend-protocol", "http"))
	web = awaitAddressWithout(w, web, "does not exist")
	route := harness.TLSRouteTo(web, 443).Naming(shopName)
	w.AwaitTargets(web, "node-1", "node-2")
	assert.Empty(t, classicListeners(w.AWSClassicOf(web)))

	w.AWSAPI().Configure(func(o *localaws.Options) { o.VisibilityDelay = 300 * time.Millisecond })
	first := w.Issue("shop", certificateFor(shopName, authority.RSA2048))
	w.AwaitLeaf(route, first.Leaf)
	require.NoError(t, w.NoPlainText(route))
	requireUnharmed, requireTrusted := w.KeepAskingOver(route), w.CheckAfterEachWrite(trusted(w, route))

	w.Issue("shop", certificateFor(shopName, authority.P256))
	w.AwaitWarning(web, harness.CertificateUnavailable, "ECDSA P-256", "Classic")
	second := w.Issue("shop", certificateFor(shopName, authority.RSA3072))
	w.AwaitLeaf(route, second.Leaf)
	w.AWSAwaitUploads("default/shop")
	w.RequireSettled(w.AwaitReady(web))

	// A second Secret is refused, and the first goes on being renewed.
	w.AwaitWarning(w.Update(web, harness.WithTLSSecrets("shop", "blog")), "InvalidConfiguration", "several certificates")
	third := w.Issue("shop", certificateFor(shopName, authority.RSA2048))
	w.AwaitLeaf(route, third.Leaf)
	w.AWSAwaitUploads("default/shop")
	assert.Len(t, w.Cloud.Tap().Calls().Where(isImport), 3)

	// Its replacement has the same upload.
	w.AWSAPI().Configure(func(o *localaws.Options) { o.VisibilityDelay = 0 })
	web = w.Change(web, harness.WithTLSSecrets("shop"))
	moved := w.AwaitNewAddress(w.Update(web, harness.Overlapping(time.Hour), harness.AWSSet("type", "nlb")))
	require.NoError(t, w.Presents(harness.TLSRouteTo(moved, 443), third.Leaf))
	fourth := w.Issue("shop", certificateFor(shopName, authority.RSA2048))
	w.AwaitLeaf(route, fourth.Leaf)
	w.AwaitLeaf(harness.TLSRouteTo(moved, 443), fourth.Leaf)
	w.AWSAwaitUploads("default/shop")
	requireTrusted()
	requireUnharmed(first.Leaf, second.Leaf, third.Leaf, fourth.Leaf)

	w.Remove(web)
	w.AWSAwaitUploads()
}

// awaitAddressWithout waits for the address of a Service that has been told why it lacks its certificate.
func awaitAddressWithout(w *harness.World, service *v1.Service, cause string) *v1.Service {
	w.T.Helper()
	w.AwaitWarning(service, harness.CertificateUnavailable, cause)
	w.Await("it has an address", func() error {
		service = w.Get(service)
		return harness.Same(1, len(service.Status.LoadBalancer.Ingress))
	})
	return service
}

func TestAWSMembersWaitForTheirSecretsAlone(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Start(harness.NoDriftChecks)
	plain := w.ServeIn("edge", "plain", 8443)
	web := awaitAddressWithout(w, w.Create("web", harness.InGroup("edge"), harness.OnPorts(80, 443), tlsOn443Only, harness.WithTLSSecrets("shop")), "does not exist")
	toWeb, toPlain := harness.TLSRouteTo(web, 443), harness.TLSRouteTo(plain, 8443)
	w.AwaitTraffic(web, 80, "node-1", "node-2")
	w.RequireClosed(toWeb)
	assert.Empty(t, w.Warnings(plain))

	// A port that has served plain text closes.
	w.AwaitWarning(w.Update(plain, harness.WithTLSSecrets("shop")), harness.CertificateUnavailable, "does not exist")
	w.RequireClosed(toPlain)
	requireNoPlainText := w.CheckAfterEachWrite(func() error { return errors.Join(w.NoPlainText(toWeb), w.NoPlainText(toPlain)) })

	// Two Services share one upload, whose reply is lost.
	w.Inject(tap.Fault{Match: isImport, Times: 1, LoseReply: true})
	good := w.Issue("shop", certificateFor(shopName, authority.P256))
	w.AwaitLeaf(toWeb, good.Leaf)
	w.AwaitLeaf(toPlain, good.Leaf)
	w.AwaitReady(web)
	w.AWSAwaitUploads("default/shop")
	requireUnharmed := w.KeepAskingOver(toWeb, toPlain)

	other := authority.Issue(certificateFor(shopName, authority.P256))
	expired := authority.Issue(authority.Request{Key: authority.P256, NotAfter: time.Now().Add(-time.Hour)})
	large := authority.Issue(certificateFor(shopName, authority.RSA4096))
	for cause, entries := range map[string][2][]byte{
		"is not the key of": {other.Certificates(), good.PrivateKey()},
		"expired at":        {expired.Certificates(), expired.PrivateKey()},
		"RSA 4096":          {large.Certificates(), large.PrivateKey()},
	} {
		w.PutSecret(metav1.NamespaceDefault, "shop", entries[0], entries[1])
		w.AwaitWarning(web, harness.CertificateUnavailable, cause)
	}
	assert.Len(t, w.Cloud.Tap().Calls().Where(isImport), 1)

	w.PutSecret(metav1.NamespaceDefault, "shop", other.Certificates(), other.PrivateKey())
	w.AwaitLeaf(toWeb, other.Leaf)
	w.AwaitLeaf(toPlain, other.Leaf)
	w.AWSAwaitUploads("default/shop")
	assert.Len(t, w.Cloud.Tap().Calls().Where(isImport), 2)
	requireUnharmed(good.Leaf, other.Leaf)
	requireNoPlainText()

	w.Remove(web, plain)
	w.AWSAwaitUploads()
	w.RequireNothingLeft()
}

func TestAWSWithoutPermissionsForACMOnlySecretsAreHeldUp(t *testing.T) {
	w := harness.AWSWorld(t)
	deny := func(prefix string) {
		w.AWSAPI().Configure(func(o *localaws.Options) {
			o.AllowedActions = slices.DeleteFunc(manifests.AllowedActions(), func(action string) bool { return strings.HasPrefix(action, prefix) })
		})
	}
	deny("acm:")
	w.Start(harness.NoDriftChecks)
	byHand, issued := authority.Issue(certificateFor(shopName, authority.P256)), w.Issue("shop", certificateFor(shopName, authority.RSA2048))
	web := w.Serve("web", harness.OnPorts(443), harness.AWSSet("ssl-cert", w.AWSImport(byHand)))
	route := harness.TLSRouteTo(web, 443)
	w.AwaitLeaf(route, byHand.Leaf)
	assert.Empty(t, w.Warnings(web))

	// The old certificate stays, and the other settings follow.
	requireUnharmed := w.KeepAskingOver(route)
	awsAwaitFailure(w, w.Update(web, harness.AWSUnset("ssl-cert"), harness.WithTLSSecrets("shop"), harness.AWSSet("alpn-policy", "HTTP1Only")), "grant acm:ListCertificates")
	assert.Equal(t, []string{"HTTP1Only"}, w.AWSListener(w.IDOf(web), 443).AlpnPolicy)

	// A refused import closes a plain port of either kind, and no other.
	deny("acm:AddTags")
	var services []*v1.Service
	for name, kind := range map[string]harness.Edit{"network": harness.AWSSet(), "classic": harness.AWSClassic} {
		service := w.AwaitAnswering(w.Create(name, kind, harness.OnPorts(80, 443)))
		awsAwaitFailure(w, w.Update(service, tlsOn443Only, harness.WithTLSSecrets("shop")), "acm:AddTagsToCertificate")
		services = append(services, service)
		w.RequireClosed(harness.TLSRouteTo(service, 443))
		w.AwaitTraffic(service, 80, "node-1", "node-2")
	}

	// A refusal that quotes the request keeps the key to itself.
	quoted := base64.StdEncoding.EncodeToString(issued.PKCS8())
	lift := w.Inject(tap.Fault{Match: isImport, Refuse: &tap.Refusal{Message: "Value '" + quoted + "' failed to satisfy a constraint"}})
	w.AskForAPass(web)
	awsAwaitFailure(w, web, "ValidationException")
	assert.NotContains(t, fmt.Sprint(w.Log(), w.Events(web), w.Get(web).Status), quoted[100:140])

	lift()
	deny("none")
	w.Restart()
	for _, service := range append(services, web) {
		w.AwaitLeaf(harness.TLSRouteTo(service, 443), issued.Leaf)
	}
	w.AWSAwaitUploads("default/shop")
	requireUnharmed(byHand.Leaf, issued.Leaf)

	// An import that succeeds turns a plain port to TLS, and an NLB keeps its listener for that.
	calls := w.CallsDuring(func() {
		for _, service := range services {
			own := w.Issue(service.Name, certificateFor(blogName, authority.RSA2048))
			w.AwaitLeaf(harness.TLSRouteTo(w.Update(service, harness.AWSUnset("ssl-ports"), harness.WithTLSSecrets(service.Name)), 80), own.Leaf)
		}
	})
	assert.NotContains(t, calls.Ops(), "DeleteListener")
}
