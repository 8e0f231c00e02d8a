package localaws

import (
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	acmtypes "github.com/aws/aws-sdk-go-v2/service/acm/types"
	"github.com/google/uuid"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

const issuedLifetime = 198 * 24 * time.Hour

// certificate is one in ACM. Only its tags and its use ever change.
type certificate struct {
	resource
	algorithm           acmtypes.KeyAlgorithm
	createdAt, notAfter time.Time
	// pair is nil for one that Amazon has issued.
	pair *tls.Certificate
	// formerUsers were its users at usedAt.
	formerUsers []string
	usedAt      time.Time
}

// AddCertificate adds one that Amazon has issued, and returns its ARN. It has no
// key, so a listener that has it as its default passes the bytes on as they are.
func (c *Cloud) AddCertificate() string {
	a := c.account.lock()
	defer a.unlock()
	return a.addCertificate(&certificate{algorithm: acmtypes.KeyAlgorithmRsa2048, notAfter: time.Now().Add(issuedLifetime)})
}

// ImportedCertificates returns the tags of each, by its ARN.
func (c *Cloud) ImportedCertificates() map[string]Tags {
	a := c.account.lock()
	defer a.unlock()
	imported := map[string]Tags{}
	for _, each := range a.certificates.rows {
		if each.pair != nil {
			imported[each.id] = each.tags.copy()
		}
	}
	return imported
}

func (a *account) addCertificate(c *certificate) string {
	c.id, c.createdAt = "arn:aws:acm:"+Region+":"+AccountID+":certificate/"+uuid.Must(uuid.NewRandomFromReader(a.ids)).String(), time.Now()
	a.certificates.add(c)
	return c.id
}

func invalidCertificate(format string, args ...any) error {
	return refuse("ValidationException", format, args...)
}

func (s *session) importCertificate(in *acm.ImportCertificateInput) (object, error) {
	switch {
	case in.CertificateArn != nil && len(in.Tags) > 0:
		return nil, invalidCertificate("Tagging is not permitted on re-import")
	case in.CertificateArn != nil:
		return nil, refuse("UnsupportedOperation", "The sandbox does not re-import")
	}
	c, err := parseImport(in)
	if err != nil {
		return nil, err
	}
	if c.tags, err = c.tags.withACM(in.Tags); err != nil {
		return nil, err
	}
	if limit := s.quotas().ImportedCertificates; len(lists.Where(s.certificates.rows, func(c *certificate) bool { return c.pair != nil })) >= limit {
		return nil, refuse("LimitExceededException", "The quota of %d imported certificates has been reached", limit)
	}
	s.addCertificate(c)
	s.hideAtFirst(c)
	return object{"CertificateArn": c.id}, nil
}

func parseImport(in *acm.ImportCertificateInput) (*certificate, error) {
	const longestLeaf, longestKey, longestChain = 32 << 10, 5 << 10, 2 << 20
	if len(in.Certificate) > longestLeaf || len(in.PrivateKey) > longestKey || len(in.CertificateChain) > longestChain || in.CertificateChain != nil && len(in.CertificateChain) == 0 {
		return nil, invalidCertificate("The certificate, its key or its chain is empty or too long")
	}
	pair, err := tls.X509KeyPair(in.Certificate, in.PrivateKey)
	if err != nil {
		return nil, invalidCertificate("The certificate and the private key must be unencrypted PEM, and belong together")
	}
	leaf, now := pair.Leaf, time.Now()
	c := &certificate{pair: &pair, algorithm: algorithmOf(leaf), notAfter: leaf.NotAfter}
	switch {
	case len(pair.Certificate) > 1:
		return nil, invalidCertificate("The certificate field contains more than one certificate")
	case !slices.Contains(c.algorithm.Values(), c.algorithm):
		return nil, invalidCertificate("The key algorithm is not supported")
	case now.Before(leaf.NotBefore) || now.After(leaf.NotAfter):
		return nil, invalidCertificate("The certificate is not valid at the current time")
	case leaf.Issuer.String() == "" || leaf.Subject.CommonName == "" && len(leaf.DNSNames)+len(leaf.IPAddresses) == 0:
		return nil, invalidCertificate("The certificate needs an issuer, and a domain name or an IP address")
	}
	// Unconfirmed [certificate-chain]: each must have signed the one before it, which may have a key of another algorithm.
	signed := leaf
	for block, rest := pem.Decode(in.CertificateChain); block != nil; block, rest = pem.Decode(rest) {
		issuer, err := x509.ParseCertificate(block.Bytes)
		if err != nil || signed.CheckSignatureFrom(issuer) != nil {
			return nil, invalidCertificate("The certificate chain is not valid")
		}
		signed, pair.Certificate = issuer, append(pair.Certificate, block.Bytes)
	}
	if in.CertificateChain != nil && signed == leaf {
		return nil, invalidCertificate("The certificate chain is not PEM")
	}
	return c, nil
}

func algorithmOf(leaf *x509.Certificate) acmtypes.KeyAlgorithm {
	switch key := leaf.PublicKey.(type) {
	case *rsa.PublicKey:
		return acmtypes.KeyAlgorithm(fmt.Sprint("RSA_", key.N.BitLen()))
	case *ecdsa.PublicKey:
		return map[int]acmtypes.KeyAlgorithm{
			256: acmtypes.KeyAlgorithmEcPrime256v1, 384: acmtypes.KeyAlgorithmEcSecp384r1, 521: acmtypes.KeyAlgorithmEcSecp521r1,
		}[key.Params().BitSize]
	default:
		return ""
	}
}

func (t Tags) withACM(added []acmtypes.Tag) (Tags, error) {
	merged := t.copy()
	for _, tag := range added {
		key, value := aws.ToString(tag.Key), aws.ToString(tag.Value)
		if !validTag(key, value) || !elbTagText.MatchString(key+value) {
			return nil, refuse("InvalidTagException", "The tag '%s' with the value '%s' is not valid", key, value)
		}
		merged[key] = value
	}
	if len(merged) > maxTags {
		return nil, refuse("TooManyTagsException", "A certificate may have at most %d tags", maxTags)
	}
	return merged, nil
}

func (s *session) findCertificate(arn *string) (*certificate, error) {
	if c, ok := s.certificates.visible(s, aws.ToString(arn)); ok {
		return c, nil
	}
	return nil, refuse("ResourceNotFoundException", "Could not find certificate %s", aws.ToString(arn))
}

// certificateUsers returns the load balancers that have each certificate.
func (a *account) certificateUsers() map[string][]string {
	users := map[string][]string{}
	for _, l := range a.listeners.rows {
		for _, arn := range append(one(l.tls.certificate), l.extraCertificates...) {
			users[arn] = lists.With(users[arn], l.lb.id)
		}
	}
	for _, lb := range a.classics.rows {
		for _, l := range lb.ports {
			users[l.certificate] = lists.With(users[l.certificate], ClassicARN(lb.name))
		}
	}
	return users
}

// noteCertificateUsers comes before each call, since any may take a certificate off a load balancer.
func (a *account) noteCertificateUsers() {
	if a.options.CertificateReleaseTime == 0 {
		return
	}
	for arn, users := range a.certificateUsers() {
		if c := a.certificates.byID[arn]; c != nil {
			c.formerUsers, c.usedAt = users, time.Now()
		}
	}
}

// inUseBy is what ACM believes.
func (a *account) inUseBy(c *certificate, users map[string][]string) []string {
	if time.Since(c.usedAt) < a.options.CertificateReleaseTime {
		return lists.With(users[c.id], c.formerUsers...)
	}
	return users[c.id]
}

func (c *certificate) describe() object {
	seconds := func(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
	described := object{
		"CertificateArn": c.id, "KeyAlgorithm": c.algorithm, "Type": acmtypes.CertificateTypeAmazonIssued, "Status": acmtypes.CertificateStatusIssued,
		"CreatedAt": seconds(c.createdAt), "NotAfter": c.notAfter.Unix(),
	}
	if c.pair != nil {
		described["Type"], described["ImportedAt"], described["NotBefore"] = acmtypes.CertificateTypeImported, seconds(c.createdAt), c.pair.Leaf.NotBefore.Unix()
		described["DomainName"] = c.pair.Leaf.Subject.CommonName
	}
	if time.Now().After(c.notAfter) {
		described["Status"] = acmtypes.CertificateStatusExpired
	}
	return described
}

func (s *session) listCertificates(in *acm.ListCertificatesInput) (object, error) {
	const largest = 1000
	algorithms := []acmtypes.KeyAlgorithm{acmtypes.KeyAlgorithmRsa1024, acmtypes.KeyAlgorithmRsa2048}
	if in.Includes != nil && len(in.Includes.KeyTypes) > 0 {
		algorithms = in.Includes.KeyTypes
	}
	size := valueOr(in.MaxItems, largest)
	if size < 1 || size > largest {
		return nil, invalidCertificate("MaxItems must be between 1 and %d", largest)
	}
	found, next, ok := page(lists.Where(s.certificates.allVisible(s), func(c *certificate) bool { return slices.Contains(algorithms, c.algorithm) }), in.NextToken, int(size))
	if !ok {
		return nil, refuse("InvalidArgsException", "The NextToken is not valid")
	}
	summaries, users := []object{}, s.certificateUsers()
	for _, c := range found {
		summary := c.describe()
		summary["InUse"] = len(s.inUseBy(c, users)) > 0
		summaries = append(summaries, summary)
	}
	return object{"CertificateSummaryList": summaries, "NextToken": next}, nil
}

func (s *session) describeCertificate(in *acm.DescribeCertificateInput) (object, error) {
	c, err := s.findCertificate(in.CertificateArn)
	if err != nil {
		return nil, err
	}
	details := c.describe()
	details["InUseBy"] = s.inUseBy(c, s.certificateUsers())
	return object{"Certificate": details}, nil
}

func (s *session) listCertificateTags(in *acm.ListTagsForCertificateInput) (object, error) {
	c, err := s.findCertificate(in.CertificateArn)
	if err != nil {
		return nil, err
	}
	return object{"Tags": lists.Map(slices.Sorted(maps.Keys(c.tags)), func(key string) object { return object{"Key": key, "Value": c.tags[key]} })}, nil
}

func (s *session) addCertificateTags(in *acm.AddTagsToCertificateInput) (object, error) {
	c, err := s.findCertificate(in.CertificateArn)
	if err != nil {
		return nil, err
	}
	tags, err := c.tags.withACM(in.Tags)
	if err == nil {
		c.tags = tags
	}
	return nil, err
}

func (s *session) deleteCertificate(in *acm.DeleteCertificateInput) (object, error) {
	c, err := s.findCertificate(in.CertificateArn)
	if err != nil {
		return nil, err
	}
	if len(s.inUseBy(c, s.certificateUsers())) > 0 {
		return nil, refuse("ResourceInUseException", "Certificate %s in account %s is in use", c.id, AccountID)
	}
	s.certificates.remove(c)
	return nil, nil
}

// meetsTagCondition checks what Options.RequiredTags asks of a call to ACM.
func (s *session) meetsTagCondition(req *request, action string) bool {
	condition, tagged := s.options.RequiredTags[action], Tags{}
	if c := s.certificates.byID[req.form.Get("CertificateArn")]; c != nil {
		tagged = c.tags
	}
	_, has := tagged[condition.OnResource]
	return req.service.iamPrefix != "acm:" ||
		(condition.InRequest == "" || slices.Contains(req.form["TagKey"], condition.InRequest)) && (condition.OnResource == "" || has)
}
