package digitalocean

import (
	"context"
	"fmt"
	"slices"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// forwardingRules returns the rules for a load balancer of lb's type.
func (r *request) forwardingRules(ctx context.Context, lb *godo.LoadBalancer) ([]godo.ForwardingRule, []converge.Notice, error) {
	if typeOf(lb) == regionalNetwork {
		return r.spec.passthroughRules, nil, nil
	}
	wanted := r.spec.proxied
	var inUse string
	if i := slices.IndexFunc(lb.ForwardingRules, func(rule godo.ForwardingRule) bool { return rule.CertificateID != "" }); i >= 0 {
		inUse = lb.ForwardingRules[i].CertificateID
	}
	if !wanted.endsTLS() || wanted.certificateID != "" && wanted.certificateID == inUse {
		return wanted.withCertificate(inUse), nil, nil
	}

	all, err := r.certificates.Do(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("find the certificate: %w", err)
	}
	if all.Shrank {
		return nil, nil, &calls.Error{Op: "list certificates", Kind: calls.Busy, Message: "the list is changing"}
	}
	id, notices, err := chooseCertificate(wanted, inUse, all.Items)
	return wanted.withCertificate(id), notices, err
}

// chooseCertificate follows renewals. Let's Encrypt gives the certificate a new
// ID under the same name, and DigitalOcean puts that on the load balancer, while
// the manifest goes on naming the old one.
func chooseCertificate(wanted proxied, inUseID string, all []godo.Certificate) (id string, _ []converge.Notice, _ error) {
	find := func(match func(godo.Certificate) bool) *godo.Certificate {
		if i := slices.IndexFunc(all, match); i >= 0 {
			return &all[i]
		}
		return nil
	}
	byID := find(func(c godo.Certificate) bool { return c.ID == wanted.certificateID })
	byName := find(func(c godo.Certificate) bool { return c.Name == wanted.certificateName && c.Name != "" })
	renewable := find(func(c godo.Certificate) bool { return c.ID == inUseID && c.Type == "lets_encrypt" })

	switch {
	case renewable != nil && byID != nil && byID.Name == renewable.Name,
		renewable != nil && byID == nil && renewable.Name == wanted.certificateName:
		return renewable.ID, nil, nil
	case byID != nil:
		return byID.ID, nil, nil
	case byName != nil:
		return byName.ID, nil, nil
	case wanted.certificateID == "":
		return "", nil, fmt.Errorf("%s: no certificate is named %q", keyCertificateName.Name(), wanted.certificateName)
	case renewable != nil && wanted.certificateName == "":
		// A mistyped ID looks just like a renewed one, hence the notice.
		return renewable.ID, []converge.Notice{{Reason: converge.Caveat, Message: fmt.Sprintf(
			"certificate %s does not exist; keeping Let's Encrypt certificate %q as its renewal. Use %s to follow renewals without this warning",
			wanted.certificateID, renewable.Name, keyCertificateName.Name())}}, nil
	default:
		return "", nil, fmt.Errorf("%s: certificate %s does not exist", keyCertificateID.Name(), wanted.certificateID)
	}
}
