package store

import (
	"context"
	"time"

	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Upload is the record of a certificate that the cloud has, or may have. It outlives the Services and
// the Secret. It is stored as JSON: add fields, but never rename or reinterpret one.
type Upload struct {
	model.UploadMark
	// From is the Secret's NAMESPACE/NAME. It is empty if the record was rebuilt after its Secret had lost its last Service.
	From string `json:"from,omitempty"`
	// ID is empty until the cloud has answered the request that was sent at SentAt.
	ID     string    `json:"id,omitempty"`
	SentAt time.Time `json:"sentAt,omitzero"`
	// UnansweredAt is when an earlier request was sent, which may yet take effect.
	UnansweredAt time.Time `json:"unansweredAt,omitzero"`
}

func (u Upload) key() string    { return u.Secret + u.Content }
func (u Upload) holder() string { return u.From }
func (u Upload) owner() string  { return u.Secret }

// Uploads holds a record for each version of each Secret that was sent to the cloud.
type Uploads struct{ table *table[Upload] }

// LoadUploads reads the records.
func LoadUploads(ctx context.Context, client coordinationclient.LeasesGetter) (*Uploads, error) {
	t, err := loadTable[Upload](ctx, client, uploadKind)
	return &Uploads{t}, err
}

// All returns the records in no order.
func (u *Uploads) All() []Upload { return u.table.all() }

// Get returns the record of a mark.
func (u *Uploads) Get(mark model.UploadMark) (Upload, bool) {
	row, ok := u.table.get(Upload{UploadMark: mark}.key())
	return row.value, ok
}

// Put adds or replaces a record.
func (u *Uploads) Put(ctx context.Context, upload Upload) error {
	row, _ := u.table.get(upload.key())
	return u.table.put(ctx, upload, row.resourceVersion)
}

// Drop removes the record of a mark, if there is one.
func (u *Uploads) Drop(ctx context.Context, mark model.UploadMark) error {
	key := Upload{UploadMark: mark}.key()
	if row, ok := u.table.get(key); ok {
		return u.table.remove(ctx, row)
	}
	return u.table.removeUnreadable(ctx, key)
}
