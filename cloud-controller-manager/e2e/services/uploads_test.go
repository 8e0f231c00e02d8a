package services

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
)

func TestServicesShareAndMoveWithTheirSecrets(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		portsKey, replaced := harness.DOKey("tls-ports"), harness.DOSet("network-stack", "IPV4")
		if w.Cloud.Name() == sandbox.AWSName {
			portsKey, replaced = harness.AWSKey("ssl-ports"), harness.AWSClassic
		}

		w.Subtest("two that name one Secret share an upload, which goes with the last", func(t *testing.T, w *harness.World) {
			issued := w.Issue("common", authority.Request{})
			pair := w.ServeMany("common", 2, harness.OnPorts(443), harness.WithTLSSecrets("common"))
			routes := []harness.Route{harness.TLSRouteTo(pair[0], 443), harness.TLSRouteTo(pair[1], 443)}
			for _, route := range routes {
				w.AwaitLeaf(route, issued.Leaf)
			}
			assert.Len(t, w.Uploads(), 1)

			requireUnharmed := w.KeepAskingOver(routes...)
			renewed := w.Issue("common", authority.Request{Key: authority.P256})
			for _, route := range routes {
				w.AwaitLeaf(route, renewed.Leaf)
			}
			shared := w.AwaitUploads(1)
			requireUnharmed(issued.Leaf, renewed.Leaf)

			w.Remove(pair[0])
			w.RequireSettled(pair[1])
			assert.Equal(t, shared, w.Uploads())
			require.NoError(t, w.Presents(routes[1], renewed.Leaf))
			w.Remove(pair[1])
			w.AwaitUploads(0)
		})

		w.Subtest("a member whose Secret is late holds up no other", func(t *testing.T, w *harness.World) {
			early := w.Issue("early", authority.Request{Key: authority.P256})
			shop := w.Serve("shop", harness.InGroup("edge"), harness.OnPorts(443), harness.WithTLSSecrets("early"))
			toShop := harness.TLSRouteTo(shop, 443)
			w.AwaitLeaf(toShop, early.Leaf)
			requireUnharmed := w.KeepAskingOver(toShop)

			blog := w.Create("blog", harness.InGroup("edge"), harness.OnPorts(80, 8443), harness.WithTLSSecrets("late"), harness.Annotated(portsKey, "8443"))
			w.AwaitNotReady(blog, harness.CertificateUnavailable, "default/late")
			w.AwaitTraffic(blog, 80, "node-1", "node-2")
			toBlog := harness.TLSRouteTo(w.Get(blog), 8443)
			w.RequireClosed(toBlog)
			requireNeverPlain := w.CheckAfterEachWrite(func() error { return w.NoPlainText(toBlog) })

			renewed := w.Issue("early", authority.Request{Key: authority.P256})
			w.AwaitLeaf(toShop, renewed.Leaf)
			wiki := w.ServeIn("edge", "wiki", 81)
			w.AwaitReady(shop)
			assert.Zero(t, w.CountEvents(shop, harness.CertificateUnavailable))
			w.RequireClosed(toBlog)

			w.AwaitLeaf(toBlog, w.Issue("late", authority.Request{Key: authority.P256}).Leaf)
			w.AwaitReady(blog)
			requireNeverPlain()
			w.Remove(blog)
			w.AwaitUploads(1)
			requireUnharmed(early.Leaf, renewed.Leaf)
			w.Remove(shop, wiki)
			w.AwaitUploads(0)
		})

		w.Subtest("both load balancers of a replacement follow the Secret", func(t *testing.T, w *harness.World) {
			issued := w.Issue("moving", authority.Request{})
			web := w.Serve("web", harness.OnPorts(443), harness.WithTLSSecrets("moving"), w.QuickChecks())
			toOld := harness.TLSRouteTo(web, 443)
			w.AwaitLeaf(toOld, issued.Leaf)
			requireOldUnharmed := w.KeepAskingOver(toOld)

			w.Update(web, replaced, harness.Overlapping(time.Hour))
			toNew := harness.TLSRouteTo(w.AwaitNewAddress(web), 443)
			require.NoError(t, w.Presents(toNew, issued.Leaf), "the address was published too soon")
			assert.Len(t, w.Uploads(), 1)
			requireNewUnharmed := w.KeepAskingOver(toNew)

			renewed := w.Issue("moving", authority.Request{})
			w.AwaitLeaf(toNew, renewed.Leaf)
			w.AwaitLeaf(toOld, renewed.Leaf)
			w.AwaitUploads(1)
			requireOldUnharmed(issued.Leaf, renewed.Leaf)
			w.EndOverlap(web)
			requireNewUnharmed(issued.Leaf, renewed.Leaf)
			w.Remove(web)
		})
		w.AwaitNoTrace()
	})
}
