package digitalocean

import (
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/digitalocean/godo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const (
	opCreateCertificate = "create certificate"
	opDeleteCertificate = "delete certificate"
)

var markInName = regexp.MustCompile(`^([0-9a-f]{20})-([0-9a-f]{20})$`)

// uploads implements certificates.Cloud. A certificate takes no tags, so its name is the only mark. Names are stored: never change them.
type uploads struct {
	*account
	prefix string
}

func (a *account) Certificates(clusterID string) certificates.Cloud {
	return uploads{a, "fairlead-" + model.Digest([]byte(clusterID))[:12] + "-"}
}

func (u uploads) nameOf(mark model.UploadMark) string {
	return u.prefix + mark.Secret + "-" + mark.Content
}

func (u uploads) search(ctx context.Context, match func(godo.Certificate) bool) ([]godo.Certificate, error) {
	return calls.SearchAll(ctx, u.certificates.Do, match, func(c godo.Certificate) string { return c.ID })
}

func (u uploads) Uploads(ctx context.Context) (all []model.Upload, _ error) {
	found, err := u.search(ctx, func(c godo.Certificate) bool { return strings.HasPrefix(c.Name, u.prefix) })
	if err != nil {
		return nil, err
	}
	for _, c := range found {
		if mark := markInName.FindStringSubmatch(strings.TrimPrefix(c.Name, u.prefix)); mark != nil {
			created, _ := time.Parse(time.RFC3339, c.Created) // The zero time proves nothing, as it should.
			all = append(all, model.Upload{ID: c.ID, Name: c.Name, UploadMark: model.UploadMark{Secret: mark[1], Content: mark[2]}, CreatedAt: created})
		}
	}
	return all, nil
}

func (u uploads) Upload(ctx context.Context, _ types.NamespacedName, mark model.UploadMark, pem certificates.PEM) (string, error) {
	name := u.nameOf(mark)
	made, err := one(ctx, u.client, opCreateCertificate, func(ctx context.Context) (*godo.Certificate, *godo.Response, error) {
		return u.api.Certificates.Create(ctx, &godo.CertificateRequest{
			Name: name, Type: "custom", PrivateKey: pem.Key(), LeafCertificate: pem.Leaf, CertificateChain: pem.Chain,
		})
	})
	if err == nil {
		return made.ID, nil
	}
	if calls.Is(err, calls.Rejected) {
		// Names are unique, and an earlier request may have arrived late. If the search fails, the refusal stands.
		if found, _ := u.search(ctx, func(c godo.Certificate) bool { return c.Name == name }); len(found) > 0 {
			return found[0].ID, nil
		}
	}
	return "", err
}

func (u uploads) InUse(ctx context.Context) (sets.Set[string], error) {
	all, err := u.loadBalancersByID(ctx)
	used := sets.New[string]()
	for _, lb := range all {
		for _, rule := range lb.ForwardingRules {
			used.Insert(rule.CertificateID)
		}
		for _, domain := range lb.Domains {
			used.Insert(domain.CertificateID)
		}
	}
	return used.Delete(""), err
}

func (u uploads) Remove(ctx context.Context, id string) error {
	return calls.Ignore(u.do(ctx, opDeleteCertificate, func(ctx context.Context) (*godo.Response, error) {
		return u.api.Certificates.Delete(ctx, url.PathEscape(id))
	}), calls.NotFound)
}

func (u uploads) Expiries(ctx context.Context, ids []string) (map[string]time.Time, error) {
	found, err := u.search(ctx, func(c godo.Certificate) bool { return slices.Contains(ids, c.ID) })
	expiries := map[string]time.Time{}
	for _, c := range found {
		if end, err := time.Parse(time.RFC3339, c.NotAfter); err == nil {
			expiries[c.ID] = end
		}
	}
	return expiries, err
}
