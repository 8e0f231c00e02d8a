package localaws_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/acm"
	acmtypes "github.com/aws/aws-sdk-go-v2/service/acm/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	manifests "github.com/fairlead-ccm/fairlead/manifests/aws"
)

func importOf(request authority.Request, tagKeys ...string) *acm.ImportCertificateInput {
	issued := authority.Issue(request)
	in := &acm.ImportCertificateInput{Certificate: authority.Encode(issued.Leaf), CertificateChain: authority.Encode(issued.Intermediate), PrivateKey: issued.PrivateKey()}
	for _, key := range tagKeys {
		in.Tags = append(in.Tags, acmtypes.Tag{Key: &key})
	}
	return in
}

var ecdsaKey = authority.Request{Key: authority.P256}

func TestImportsAreCheckedAndListedByKeyType(t *testing.T) {
	f := start(t, localaws.Options{VisibilityDelay: time.Hour})
	client := acm.NewFromConfig(f.config)
	wholeChain, wrongChain := importOf(ecdsaKey), importOf(ecdsaKey)
	wholeChain.Certificate, wrongChain.CertificateChain = append(wholeChain.Certificate, wholeChain.CertificateChain...), authority.Encode(authority.Root())
	for _, in := range []*acm.ImportCertificateInput{
		wholeChain, wrongChain, importOf(authority.Request{Key: authority.Ed25519}),
		importOf(authority.Request{Key: authority.P256, NotBefore: time.Now().Add(time.Hour)}), importOf(authority.Request{Key: authority.P256, NotAfter: time.Now().Add(-time.Hour)}),
	} {
		f.refused("ValidationException", errorOf(client.ImportCertificate(ctx, in)))
	}
	arn := must(client.ImportCertificate(ctx, importOf(ecdsaKey))).CertificateArn
	f.refused("ResourceNotFoundException", errorOf(client.DescribeCertificate(ctx, &acm.DescribeCertificateInput{CertificateArn: arn})))
	assert.NotContains(t, f.Tap().Calls()[0].Body, "PrivateKey")

	f.Configure(func(o *localaws.Options) { o.VisibilityDelay = 0 })
	issued := f.AddCertificate()
	assert.Len(t, must(client.ListCertificates(ctx, &acm.ListCertificatesInput{})).CertificateSummaryList, 1)
	all := &acm.ListCertificatesInput{MaxItems: new(int32(1)), Includes: &acmtypes.Filters{KeyTypes: acmtypes.KeyAlgorithm("").Values()}}
	first := must(client.ListCertificates(ctx, all))
	all.NextToken = first.NextToken
	assert.Equal(t, []string{*arn, issued}, []string{*first.CertificateSummaryList[0].CertificateArn, *must(client.ListCertificates(ctx, all)).CertificateSummaryList[0].CertificateArn})

	f.Configure(func(o *localaws.Options) { o.Buckets.ACMImports = localaws.Bucket{Burst: 1} })
	must(client.ImportCertificate(ctx, importOf(ecdsaKey)))
	f.refused("ThrottlingException", errorOf(client.ImportCertificate(ctx, importOf(ecdsaKey))))
}

func TestThePolicyCoversOnlyTaggedCertificates(t *testing.T) {
	f := start(t, localaws.Options{AllowedActions: manifests.AllowedActions(), RequiredTags: manifests.RequiredTags()})
	client := acm.NewFromConfig(f.config)
	f.refused("AccessDeniedException", errorOf(client.ImportCertificate(ctx, importOf(ecdsaKey, "team"))))
	f.refused("AccessDeniedException", errorOf(client.DeleteCertificate(ctx, &acm.DeleteCertificateInput{CertificateArn: new(f.AddCertificate())})))
	ours := must(client.ImportCertificate(ctx, importOf(ecdsaKey, "fairlead.dev/cluster"))).CertificateArn
	must(client.DeleteCertificate(ctx, &acm.DeleteCertificateInput{CertificateArn: ours}))
}

func TestALargeKeyBreaksAListenerAndStaysInUse(t *testing.T) {
	f := start(t, localaws.Options{CertificateReleaseTime: time.Hour})
	lb, group := f.nlb("web"), f.targetGroup("web")
	require.NoError(t, f.register(group, f.instance(f.subnetA, f.web("node", http.StatusOK), f.openGroup())))
	imported := func(request authority.Request) []elbtypes.Certificate {
		return []elbtypes.Certificate{{CertificateArn: must(f.ACM().ImportCertificate(ctx, importOf(request))).CertificateArn}}
	}
	get := func() error {
		_, _, err := f.Network().GetTLS(ctx, network.Flow{From: visitor, To: *lb.DNSName, Port: listenerPort}, "", "/name")
		return err
	}
	in := listenerInput(lb, "TLS", listenerPort, group)
	in.Certificates = imported(authority.Request{Key: authority.RSA4096})
	listener := must(f.elb.CreateListener(ctx, in)).Listeners[0].ListenerArn
	require.ErrorIs(t, get(), network.ErrRefused)
	must(f.elb.ModifyListener(ctx, &elb.ModifyListenerInput{ListenerArn: listener, Certificates: imported(ecdsaKey)}))
	require.NoError(t, get())

	large := in.Certificates[0].CertificateArn
	assert.Equal(t, []string{*lb.LoadBalancerArn}, must(f.ACM().DescribeCertificate(ctx, &acm.DescribeCertificateInput{CertificateArn: large})).Certificate.InUseBy)
	f.refused("ResourceInUseException", errorOf(f.ACM().DeleteCertificate(ctx, &acm.DeleteCertificateInput{CertificateArn: large})))
	f.Configure(func(o *localaws.Options) { o.CertificateReleaseTime = 0 })
	must(f.ACM().DeleteCertificate(ctx, &acm.DeleteCertificateInput{CertificateArn: large}))
}
