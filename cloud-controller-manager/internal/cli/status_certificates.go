package cli

import (
	"context"
	"fmt"
	"time"

	"k8s.io/klog/v2"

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
	return fmt.Sprintf("%s, valid until %s", text, c.Expires.UTC().Format(time.RFC3339))
}

// addCertificates gives each Service's status the certificates that its entry's run has found.
func (r statusResult) addCertificates(ctx context.Context, cloud certificates.Cloud, entries []*serviceEntry) {
	var ids []string
	for _, e := range entries {
		for _, served := range e.run.Certificates {
			ids = append(ids, served.ID)
		}
	}
	if len(ids) == 0 {
		return
	}
	expiries, err := cloud.Expiries(ctx, model.Unique(ids))
	if err != nil {
		klog.InfoS("Going on without the certificates' expiries", "err", err)
	}
	for i, e := range entries {
		for _, served := range e.run.Certificates {
			r.Services[i].Certificates = append(r.Services[i].Certificates, certificateView{served.ID, served.Secret, expiries[served.ID]})
		}
	}
}
