package localdo

import (
	"net/http"
	"time"

	"github.com/digitalocean/godo"
	"github.com/google/uuid"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

const certificateLifetime = 90 * 24 * time.Hour

// AddCertificate stores a verified certificate of kind "custom" or
// "lets_encrypt" and returns its ID. It panics if the name is taken.
func (c *Cloud) AddCertificate(name, kind string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if lists.First(c.certificates, func(other *godo.Certificate) bool { return other.Name == name }) != nil {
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
