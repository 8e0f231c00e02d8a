// Package certificates takes TLS Secrets to the cloud. It reads and checks them, uploads
// each version once for all its Services, and removes the uploads that nothing uses.
package certificates

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Cloud is one cluster's view of a cloud's certificates. A refusal for want of a permission names that permission.
type Cloud interface {
	// Uploads lists those that bear the cluster's mark. Concurrent callers share its calls, and so does a snapshot.
	Uploads(ctx context.Context) ([]model.Upload, error)
	// Upload makes one, marked from the start. It sends its request once, since a repeat could make a second.
	Upload(ctx context.Context, secret types.NamespacedName, mark model.UploadMark, pem PEM) (id string, _ error)
	// InUse returns the IDs of the certificates that any load balancer in the account has.
	InUse(ctx context.Context) (sets.Set[string], error)
	// Remove fails with calls.InUse while a load balancer has the certificate.
	Remove(ctx context.Context, id string) error
	// Expiries tells when certificates end, whoever made them. It leaves out those that the cloud does not list,
	// and has the zero time for those of a kind that it never tells of.
	Expiries(ctx context.Context, ids []string) (map[string]time.Time, error)
}
