package localdo

import (
	"crypto/ed25519"
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// Unconfirmed [certificate-upload]: a name can be this long.
var certificateName = regexp.MustCompile(`^[A-Za-z0-9.-]{1,63}$`)

// createCertificate takes only custom ones, as there is no Let's Encrypt here.
//
// Unconfirmed [certificate-names]: a name that is taken is a 422, and one leaf can have two names.
func (c *Cloud) createCertificate(r *request) (reply, *apiError) {
	body, err := decode[godo.CertificateRequest](r)
	switch {
	case err != nil:
		return reply{}, err
	case body.Type != "" && body.Type != "custom":
		return reply{}, checkOneOf("type", body.Type, "custom")
	case !certificateName.MatchString(body.Name):
		return reply{}, invalid("name is not valid")
	case c.certificateNamed(body.Name) != nil:
		return reply{}, invalid("there is already a certificate with this name")
	}
	pair, err := checkKeyPair(body)
	if err != nil {
		return reply{}, err
	}
	made := c.certificate(c.issueCertificate(body.Name, "custom"))
	made.NotAfter, made.DNSNames, made.SHA1Fingerprint = timestamp(pair.Leaf.NotAfter), pair.Leaf.DNSNames, fmt.Sprintf("%x", sha1.Sum(pair.Leaf.Raw))
	c.keyPairs[made.ID] = pair
	return object(http.StatusCreated, "certificate", made), nil
}

// Unconfirmed [certificate-keys]: ECDSA keys and PKCS #8 are taken.
//
// Unconfirmed [certificate-refusals]: another's key, an Ed25519 key, an expired leaf and a chain that does not sign it are each a 422.
func checkKeyPair(body godo.CertificateRequest) (tls.Certificate, *apiError) {
	pair, err := tls.X509KeyPair([]byte(body.LeafCertificate+"\n"+body.CertificateChain), []byte(body.PrivateKey))
	if err != nil {
		return pair, invalid("private_key and leaf_certificate are not a pair in PEM")
	}
	if _, edwards := pair.PrivateKey.(ed25519.PrivateKey); edwards {
		return pair, invalid("the type of private_key is not supported")
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		return pair, invalid("leaf_certificate has expired")
	}
	signed := pair.Leaf
	for _, der := range pair.Certificate[1:] {
		issuer, err := x509.ParseCertificate(der)
		if err != nil || signed.CheckSignatureFrom(issuer) != nil {
			return pair, invalid("certificate_chain does not sign leaf_certificate")
		}
		signed = issuer
	}
	return pair, nil
}

func (c *Cloud) deleteCertificate(r *request) (reply, *apiError) {
	certificate := c.certificate(r.target())
	if certificate == nil {
		return reply{}, notFound()
	}
	for _, lb := range c.loadBalancers {
		if slices.ContainsFunc(lb.settings.ForwardingRules, func(rule godo.ForwardingRule) bool { return rule.CertificateID == certificate.ID }) {
			return reply{}, &apiError{http.StatusForbidden, "forbidden", "Make sure the certificate is not in use before deleting it"}
		}
	}
	c.certificates = lists.Without(c.certificates, certificate)
	delete(c.keyPairs, certificate.ID)
	return noContent, nil
}

func (c *Cloud) getCertificate(r *request) (reply, *apiError) {
	certificate := c.certificate(r.target())
	if certificate == nil {
		return reply{}, notFound()
	}
	return object(http.StatusOK, "certificate", certificate), nil
}

func (c *Cloud) listCertificates(r *request) (reply, *apiError) {
	name := r.URL.Query().Get("name")
	matches := lists.Where(c.certificates, func(certificate *godo.Certificate) bool { return name == "" || certificate.Name == name })
	return page(r, "certificates", matches, itself), nil
}
