package localdo

import (
	"time"

	"github.com/digitalocean/godo"
	"github.com/google/uuid"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

const certificateLifetime = 90 * 24 * time.Hour

// AddCertificate stores a verified certificate of kind "custom" or
// "lets_encrypt" and returns its ID. It panics if the name is taken.
// It has no key, so a rule with it relays bytes untouched. One from the API ends TLS.
func (c *Cloud) AddCertificate(name, kind string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.certificateNamed(name) != nil {
		panic("localdo: there is already a certificate named " + name)
	}
	return c.issueCertificate(name, kind)
}

// RenewCertificate replaces a certificate with one of the same name, moves
// every load balancer over to it, and returns the new ID. It panics if there is
// no such certificate.
func (c *Cloud) RenewCertificate(id string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.certificate(id)
	if old == nil {
		panic("localdo: no certificate " + id)
	}
	c.certificates = lists.Without(c.certificates, old)
	renewed := c.issueCertificate(old.Name, old.Type)
	for _, lb := range c.loadBalancers {
		for i, rule := range lb.settings.ForwardingRules {
			if rule.CertificateID == id {
				lb.settings.ForwardingRules[i].CertificateID = renewed
			}
		}
	}
	return renewed
}

func (c *Cloud) issueCertificate(name, kind string) string {
	now := time.Now()
	certificate := &godo.Certificate{
		ID:       uuid.NewString(),
		Name:     name,
		Type:     kind,
		State:    "verified",
		Created:  timestamp(now),
		NotAfter: timestamp(now.Add(certificateLifetime)),
	}
	c.certificates = append(c.certificates, certificate)
	return certificate.ID
}

func (c *Cloud) certificate(id string) *godo.Certificate {
	return lists.First(c.certificates, func(certificate *godo.Certificate) bool { return certificate.ID == id })
}

func (c *Cloud) certificateNamed(name string) *godo.Certificate {
	return lists.First(c.certificates, func(certificate *godo.Certificate) bool { return certificate.Name == name })
}

// Certificates lists all that the account has.
func (c *Cloud) Certificates() []godo.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	return lists.Map(c.certificates, func(certificate *godo.Certificate) godo.Certificate { return *certificate })
}
