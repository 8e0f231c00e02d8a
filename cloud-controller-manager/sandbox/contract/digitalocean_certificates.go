package contract

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
)

// uploadNameLength is that of the names that Fairlead gives its certificates.
const uploadNameLength = 63

func (d *DigitalOcean) certificateAssumptions() []assumption {
	return []assumption{
		{"certificate-upload", "A certificate takes a name of 63 characters, and is listed at once with its expiry", true, func() error {
			issued := authority.Issue(authority.Request{})
			made, err := d.upload(issued, nil)
			if err != nil {
				return err
			}
			listed, _, err := d.API.Certificates.ListByName(d.calls, made.Name, nil)
			if err != nil || len(listed) != 1 {
				return cmp.Or(err, same("the number listed", 1, len(listed)))
			}
			expiry, err := time.Parse(time.RFC3339, listed[0].NotAfter)
			return cmp.Or(err, expect(expiry.Equal(issued.Leaf.NotAfter), "it expires at %s", expiry))
		}},
		{"certificate-names", "A certificate's name that is taken is a 422, and one leaf can have two names", true, func() error {
			issued := authority.Issue(authority.Request{})
			made, err := d.upload(issued, nil)
			if err != nil {
				return err
			}
			return cmp.Or(invalid(errorOf(d.upload(issued, func(r *godo.CertificateRequest) { r.Name = made.Name }))), errorOf(d.upload(issued, nil)))
		}},
		{"certificate-keys", "A rule takes a certificate whose key is ECDSA P-256 or P-384", true, func() error {
			for _, key := range []authority.KeyType{authority.P256, authority.P384} {
				made, err := d.upload(authority.Issue(authority.Request{Key: key}), nil)
				if err != nil {
					return err
				}
				if err := d.validate(endingTLS(made)); err != nil {
					return err
				}
			}
			return nil
		}},
		{"certificate-refusals", "Another's key, an Ed25519 key, an expired leaf and a wrong chain are each a 422", false, func() error {
			good, other := authority.Issue(authority.Request{}), authority.Issue(authority.Request{})
			return cmp.Or(
				invalid(errorOf(d.upload(good, func(r *godo.CertificateRequest) { r.PrivateKey = string(other.PKCS8()) }))),
				invalid(errorOf(d.upload(authority.Issue(authority.Request{Key: authority.Ed25519}), nil))),
				invalid(errorOf(d.upload(authority.Issue(authority.Request{NotAfter: time.Now().Add(-time.Hour)}), nil))),
				invalid(errorOf(d.upload(good, func(r *godo.CertificateRequest) { r.CertificateChain = string(authority.Encode(other.Leaf)) }))),
			)
		}},
		{"certificate-in-use", `Deleting a certificate is a 403 that says "in use", until its rule has gone`, true, d.keepsCertificateInUse},
		{"redirect", "A redirect to HTTPS needs a rule that speaks TLS on port 443", false, func() error {
			return invalid(d.validate(func(r *settings) { r.RedirectHttpToHttps = true }))
		}},
		{"only-udp", "A REGIONAL load balancer can have one UDP rule and no other, whatever its HTTP options", true, func() error {
			return d.validate(func(r *settings) {
				r.ForwardingRules, r.EnableProxyProtocol, r.EnableBackendKeepalive = []godo.ForwardingRule{forwarding("udp", 443)}, true, true
				r.StickySessions = &godo.StickySessions{Type: "cookies", CookieName: "contract", CookieTtlSeconds: 60}
			})
		}},
	}
}

func (d *DigitalOcean) upload(issued authority.Issued, edit func(*godo.CertificateRequest)) (*godo.Certificate, error) {
	d.serial++
	request := &godo.CertificateRequest{
		Name: fmt.Sprintf("%s-%0*d", d.Name, uploadNameLength-len(d.Name)-1, d.serial), Type: "custom",
		PrivateKey: string(issued.PKCS8()), LeafCertificate: string(authority.Encode(issued.Leaf)), CertificateChain: string(authority.Encode(issued.Intermediate)),
	}
	if edit != nil {
		edit(request)
	}
	made, _, err := d.API.Certificates.Create(d.calls, request)
	return made, err
}

func endingTLS(certificate *godo.Certificate) func(*settings) {
	return func(r *settings) {
		r.ForwardingRules = []godo.ForwardingRule{{EntryProtocol: "https", EntryPort: 443, TargetProtocol: "http", TargetPort: 80, CertificateID: certificate.ID}}
	}
}

func (d *DigitalOcean) keepsCertificateInUse() error {
	made, err := d.upload(authority.Issue(authority.Request{}), nil)
	if err != nil {
		return err
	}
	remove := func() error { return errorOf(d.API.Certificates.Delete(d.calls, made.ID)) }
	return inTurn(
		func() error { return d.put(endingTLS(made)) },
		func() error {
			err := remove()
			return cmp.Or(answeredWith(err, http.StatusForbidden), expect(strings.Contains(strings.ToLower(fmt.Sprint(err)), "in use"), "the answer is %v", err))
		},
		func() error { return d.put(nil) },
		func() error { return d.await(remove) },
	)
}
