package contract

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	acmtypes "github.com/aws/aws-sdk-go-v2/service/acm/types"
	elbv1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// certificateAssumptions leave the load balancers as they found them.
func (a *AWS) certificateAssumptions() []assumption {
	return []assumption{
		{"certificate-chain", "An import takes a PKCS #8 key, and a chain without the leaf whose keys are of another algorithm", true, a.withCertificate(authority.RSA2048,
			func(string, authority.Issued) error { return nil })},
		{"certificate-listing", "A listing of all key types shows an import's type and expiry, and its tags can be read", true, a.withCertificate(authority.P256, a.listsCertificate)},
		{"certificate-repeat", "A repeated import makes a second certificate, and one with another's key is refused", false, a.withCertificate(authority.P256,
			func(arn string, issued authority.Issued) error {
				again, err := a.importCertificate(issued)
				issued.Key = authority.Issue(authority.Request{Key: authority.P256}).Key
				return cmp.Or(err, expect(again != arn, "it has the same ARN"), refusedWith(errorOf(a.importCertificate(issued)), "ValidationException"))
			})},
		{"certificate-renewal", "A listener changes to another key type by its certificate alone, and ACM keeps one that is in use", true, a.withCertificate(authority.RSA2048,
			func(first string, _ authority.Issued) error {
				return a.withCertificate(authority.P256, func(second string, _ authority.Issued) error { return a.renewsListener(first, second) })()
			})},
		{"classic-certificate-keys", "A Classic load balancer refuses an ECDSA key", false, a.withCertificate(authority.P256, func(arn string, _ authority.Issued) error {
			err := a.addClassicListeners(elbv1types.Listener{LoadBalancerPort: 443, Protocol: new("SSL"), InstancePort: new(int32(443)), SSLCertificateId: &arn})
			return errors.Join(refusedWith(err), a.deleteClassicListener(443))
		})},
	}
}

// importCertificate has the tag that the policy asks for, but not those by which a cluster knows its own.
func (a *AWS) importCertificate(issued authority.Issued) (string, error) {
	out, err := a.acm.ImportCertificate(a.calls, &acm.ImportCertificateInput{
		Certificate: authority.Encode(issued.Leaf), CertificateChain: authority.Encode(issued.Intermediate), PrivateKey: issued.PKCS8(),
		Tags: []acmtypes.Tag{{Key: new(runTag), Value: &a.Name}, {Key: new("fairlead.dev/cluster"), Value: &a.Name}},
	})
	if err != nil {
		return "", err
	}
	return *out.CertificateArn, nil
}

// withCertificate is for a check that needs one of its own, which ACM lists by then.
func (a *AWS) withCertificate(key authority.KeyType, check func(arn string, issued authority.Issued) error) func() error {
	return func() error {
		issued := authority.Issue(authority.Request{Names: []string{a.Name + ".example.com"}, Key: key})
		arn, err := a.importCertificate(issued)
		if err != nil {
			return err
		}
		return inTurn(
			func() error { return a.await(func() error { return errorOf(a.summaryOf(arn)) }) },
			func() error { return check(arn, issued) })
	}
}

// certificates lists those of the run.
func (a *AWS) certificates() (all []acmtypes.CertificateSummary, _ error) {
	input := &acm.ListCertificatesInput{MaxItems: new(int32(1000)), Includes: &acmtypes.Filters{KeyTypes: acmtypes.KeyAlgorithm("").Values()}}
	for pages := acm.NewListCertificatesPaginator(a.acm, input); pages.HasMorePages(); {
		page, err := pages.NextPage(a.calls)
		if err != nil {
			return nil, err
		}
		all = append(all, page.CertificateSummaryList...)
	}
	return lists.Where(all, func(c acmtypes.CertificateSummary) bool { return strings.HasPrefix(aws.ToString(c.DomainName), a.Name) }), nil
}

func (a *AWS) summaryOf(arn string) (acmtypes.CertificateSummary, error) {
	all, err := a.certificates()
	if i := slices.IndexFunc(all, func(c acmtypes.CertificateSummary) bool { return *c.CertificateArn == arn }); i >= 0 {
		return all[i], nil
	}
	return acmtypes.CertificateSummary{}, cmp.Or(err, errors.New("it is not listed"))
}

func (a *AWS) listsCertificate(arn string, issued authority.Issued) error {
	summary, err := a.summaryOf(arn)
	if err != nil {
		return err
	}
	tagged, err := a.acm.ListTagsForCertificate(a.calls, &acm.ListTagsForCertificateInput{CertificateArn: &arn})
	if err != nil {
		return err
	}
	return cmp.Or(same("the type", acmtypes.CertificateTypeImported, summary.Type), same("the expiry", issued.Leaf.NotAfter.Unix(), aws.ToTime(summary.NotAfter).Unix()),
		expect(summary.ImportedAt != nil, "it has no time of import"), same("the number of tags", 2, len(tagged.Tags)))
}

func (a *AWS) deleteCertificate(arn string) error {
	return errorOf(a.acm.DeleteCertificate(a.calls, &acm.DeleteCertificateInput{CertificateArn: &arn}))
}

func (a *AWS) renewsListener(first, second string) error {
	group, err := a.newGroup(nil)
	if err != nil {
		return err
	}
	var created *elb.CreateListenerOutput
	if err := a.await(func() (err error) {
		created, err = a.elb.CreateListener(a.calls, &elb.CreateListenerInput{
			LoadBalancerArn: a.lb.LoadBalancerArn, Port: new(int32(443)), Protocol: elbtypes.ProtocolEnumTls, DefaultActions: forward(group), Tags: a.tags(),
			Certificates: []elbtypes.Certificate{{CertificateArn: &first}},
		})
		return err
	}); err != nil {
		return err
	}
	listener := created.Listeners[0]
	renew := func() error {
		changed, err := a.elb.ModifyListener(a.calls, &elb.ModifyListenerInput{ListenerArn: listener.ListenerArn, Certificates: []elbtypes.Certificate{{CertificateArn: &second}}})
		if err != nil {
			return err
		}
		now := changed.Listeners[0]
		return cmp.Or(same("the certificate", second, *now.Certificates[0].CertificateArn), same("the policy", *listener.SslPolicy, *now.SslPolicy))
	}
	shownInUse := func() error {
		summary, err := a.summaryOf(second)
		return cmp.Or(err, expect(aws.ToBool(summary.InUse), "it is not listed as in use"))
	}
	return errors.Join(inTurn(
		func() error { return a.await(renew) },
		func() error { return a.await(shownInUse) },
		func() error { return refusedWith(a.deleteCertificate(second), "ResourceInUseException") },
	), errorOf(a.elb.DeleteListener(a.calls, &elb.DeleteListenerInput{ListenerArn: listener.ListenerArn})))
}

// removeCertificates returns the outcome of each deletion.
func (a *AWS) removeCertificates() ([]error, error) {
	all, err := a.certificates()
	return lists.Map(all, func(c acmtypes.CertificateSummary) error { return a.deleteCertificate(*c.CertificateArn) }), err
}
