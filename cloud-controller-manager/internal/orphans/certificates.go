package orphans

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Certificates returns the uploads of the Secrets that no Service names. A running controller removes
// them by itself, unless it has lost their records or a load balancer still has them.
func (f Finder) Certificates(ctx context.Context) (orphans []Orphan, _ error) {
	keeper := f.Cluster.Certificates
	uploads, err := keeper.Cloud.Uploads(ctx)
	if err != nil || len(uploads) == 0 {
		return nil, err
	}
	cluster, err := f.readCluster(ctx)
	if err != nil {
		return nil, err
	}
	uploads = slices.DeleteFunc(slices.Clone(uploads), func(upload model.Upload) bool { return slices.ContainsFunc(cluster.secrets, upload.IsOf) })
	if len(uploads) == 0 {
		return nil, nil
	}
	inUse, err := keeper.Cloud.InUse(ctx)
	for _, upload := range uploads {
		orphan := Orphan{
			Secret: cmp.Or(keeper.SecretOf(upload), unknownSecret), CreatedAt: upload.CreatedAt, upload: upload,
			Resources: []Resource{{Kind: Certificate, ID: upload.ID, Name: upload.Name}},
		}
		if inUse.Has(upload.ID) {
			orphan.Spared = CertificateInUse
		} else if time.Since(upload.CreatedAt) < f.MinAge {
			orphan.Spared = TooYoung
		}
		orphans = append(orphans, orphan)
	}
	slices.SortFunc(orphans, func(a, b Orphan) int {
		return cmp.Or(cmp.Compare(a.Secret, b.Secret), cmp.Compare(a.upload.ID, b.upload.ID))
	})
	return orphans, err
}

// unknownSecret is for an upload whose record is lost. Its mark has only a digest of the name.
const unknownSecret = "unknown"

// Describe names what it was made for.
func (o Orphan) Describe() string {
	if o.Secret != "" {
		return "Secret " + o.Secret
	}
	return o.Service.Describe()
}

// removeCertificate looks at the cluster again. The cloud itself refuses while a load balancer has the certificate.
func (f Finder) removeCertificate(ctx context.Context, upload model.Upload) error {
	cluster, err := f.readCluster(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(cluster.secrets, upload.IsOf) {
		return errChanged
	}
	if err = f.Cluster.Certificates.Remove(ctx, upload); calls.Is(err, calls.InUse) {
		return fmt.Errorf("%w: %w", errChanged, err)
	}
	return err
}
