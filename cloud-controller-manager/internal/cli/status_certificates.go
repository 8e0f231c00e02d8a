package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// certificateView is a certificate that a Service's load balancer presents.
type certificateView struct {
	ID string `json:"id"`
	// Secret is left out for one that the cloud manages.
	Secret string `json:"secret,omitempty"`
	// Expires is left out if the cloud does not tell.
	Expires time.Time `json:"expires,omitzero"`
}

func (c certificateView) String() string {
	text := "serves certificate " + c.ID
	if c.Secret != "" {
		text = "serves the certificate of Secret " + c.Secret
	}
	if c.Expires.IsZero() {
		return text
	}
	if c.Expires.Before(time.Now()) {
		return fmt.Sprintf("%s, which expired at %s", text, c.Expires.UTC().Format(time.RFC3339))
	}
	return fmt.Sprintf("%s, valid until %s", text, c.Expires.UTC().Format(time.RFC3339))
}

// addCertificates gives each Service's status the certificates that its entry's run has found. It returns what tells when they expire.
func (r statusResult) addCertificates(ctx context.Context, cloud certificates.Cloud, entries []*serviceEntry) func(id string) (time.Time, error) {
	var ids []string
	for _, e := range entries {
		for _, served := range e.run.Certificates {
			ids = append(ids, served.ID)
		}
	}
	var expiries model.Read[map[string]time.Time]
	if len(ids) > 0 {
		expiries = model.ReadOf(cloud.Expiries(ctx, model.Unique(ids)))
	}
	for i, e := range entries {
		for _, served := range e.run.Certificates {
			r.Services[i].Certificates = append(r.Services[i].Certificates, certificateView{served.ID, served.Secret, expiries.Value[served.ID]})
		}
	}
	return func(id string) (time.Time, error) { return expiries.Value[id], expiries.Err }
}
