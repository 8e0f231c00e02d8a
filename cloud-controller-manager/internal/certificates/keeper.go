package certificates

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/keymutex"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
)

// Keeper is the one writer of a cluster's certificates in the cloud.
type Keeper struct {
	Cloud   Cloud
	Secrets *Secrets
	// ExpiriesChanged is told of each lookup of expiries. It must be set before Tend, and must not wait.
	ExpiriesChanged func()
	records         *store.Uploads
	// visibleWithin is how long after an upload the cloud may still deny having it.
	visibleWithin time.Duration
	// marks serializes the writes for one mark.
	marks keymutex.KeyMutex
	// nudges asks for a round of Tend.
	nudges chan struct{}

	mu sync.Mutex
	// listed is the last listing. It tells Tend, at no call, whether there is anything to do.
	listed []model.Upload
	// served holds the certificates of each load balancer, by its ID.
	served map[string][]Served
	// expiries has the zero time for a certificate of which the cloud says nothing.
	expiries map[string]time.Time
	// expiriesErr is why the last lookup failed.
	expiriesErr error
}

// concurrentMarks is enough that a slow upload seldom delays another.
const concurrentMarks = 256

// NewKeeper returns a keeper that removes nothing until Tend.
func NewKeeper(cloud Cloud, secrets *Secrets, records *store.Uploads, visibleWithin time.Duration) *Keeper {
	return &Keeper{
		Cloud: cloud, Secrets: secrets, ExpiriesChanged: func() {}, records: records, visibleWithin: visibleWithin,
		marks: keymutex.NewHashed(concurrentMarks), nudges: make(chan struct{}, 1), served: map[string][]Served{}, expiries: map[string]time.Time{},
	}
}

func (k *Keeper) lock(mark model.UploadMark) (unlock func()) {
	key := mark.Secret + mark.Content
	k.marks.LockKey(key)
	return func() { _ = k.marks.UnlockKey(key) } // It never fails.
}

// Observe reads what a plan needs to know of the Secrets. It lists the uploads even if no Secret can be
// used: listeners may still have earlier ones, and if their records are lost, only a listing finds them again.
func (k *Keeper) Observe(ctx context.Context, secrets []types.NamespacedName) model.Certificates {
	observed := model.Certificates{Secrets: map[types.NamespacedName]state{}}
	for _, secret := range secrets {
		observed.Secrets[secret] = k.Secrets.Read(ctx, secret)
	}
	observed.Uploads = model.ReadOf(k.list(ctx))
	return observed
}

// list adds the uploads that are too new to be listed. Of several with one mark, the recorded one comes first, and then the oldest.
func (k *Keeper) list(ctx context.Context) ([]model.Upload, error) {
	began := time.Now()
	listed, err := k.Cloud.Uploads(ctx)
	if err != nil {
		return nil, err
	}
	uploads, recorded := slices.Clone(listed), map[string]int{}
	for _, record := range k.records.All() {
		recorded[record.ID] = 1
		if record.ID != "" && began.Sub(record.SentAt) < k.visibleWithin && !slices.ContainsFunc(listed, func(u model.Upload) bool { return u.ID == record.ID }) {
			uploads = append(uploads, model.Upload{ID: record.ID, UploadMark: record.UploadMark, CreatedAt: record.SentAt})
		}
	}
	slices.SortFunc(uploads, func(a, b model.Upload) int {
		return cmp.Or(recorded[b.ID]-recorded[a.ID], a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})

	k.mu.Lock()
	defer k.mu.Unlock()
	if !slices.EqualFunc(k.listed, uploads, func(a, b model.Upload) bool { return a.ID == b.ID }) {
		k.Nudge()
	}
	k.listed = uploads
	return uploads, nil
}

// Upload carries out a request, unless another pass has. After a request that got no answer, it looks before it sends another.
func (k *Keeper) Upload(ctx context.Context, request Upload) (id string, err error) {
	defer k.lock(request.Mark)()
	record, tried := k.records.Get(request.Mark)
	recent := time.Since(record.SentAt) < k.visibleWithin
	if record.ID != "" && recent {
		return record.ID, nil
	}
	if record.UploadMark, record.From = request.Mark, request.Secret.String(); tried {
		uploads, err := k.list(ctx)
		switch id := idOf(uploads, request.Mark); {
		case err != nil:
			return "", err
		case id != "":
			record.ID = id
			return id, k.records.Put(ctx, record)
		case recent:
			return "", &calls.Error{Op: "upload the certificate", Kind: calls.Busy, Message: "a recent upload may not be visible yet"}
		case record.ID == "" && !record.SentAt.IsZero():
			record.UnansweredAt = record.SentAt
		}
	}
	return k.send(ctx, request.Secret, record)
}

func (k *Keeper) send(ctx context.Context, secret types.NamespacedName, record store.Upload) (string, error) {
	certificate, pem, err := k.Secrets.load(ctx, secret)
	if err != nil {
		return "", err
	}
	if certificate.Digest != record.Content {
		return "", &calls.Error{Op: "upload the certificate", Kind: calls.Busy, Message: "the Secret has just changed"}
	}
	record.ID, record.SentAt = "", time.Now()
	if err := k.records.Put(ctx, record); err != nil {
		return "", err
	}
	defer k.Nudge()

	id, err := k.Cloud.Upload(ctx, secret, record.UploadMark, pem)
	// The request may have waited long for the rate limit.
	switch record.ID, record.SentAt = id, time.Now(); {
	case calls.Is(err, calls.Duplicate):
		err = &calls.Error{Op: "upload the certificate", Kind: calls.Busy, Message: "the cloud has it already, but does not show it yet"}
	case err != nil && !calls.Is(err, calls.Unavailable):
		record.SentAt = time.Time{} // The cloud has refused, so there is nothing to wait for.
	case err == nil:
		k.mu.Lock()
		k.expiries[id] = certificate.NotAfter
		k.mu.Unlock()
	}
	return id, cmp.Or(withoutKey(err, pem), k.records.Put(ctx, record))
}

// withoutKey is for a cloud, or a proxy on the way, that quotes the request in its refusal.
func withoutKey(err error, pem PEM) error {
	if err == nil {
		return nil
	}
	const telling = 12 // No word has that many letters in common with a key.
	key, text := strings.ReplaceAll(pem.Key(), "\n", ""), err.Error()
	for end := telling; end <= len(text); end++ {
		if piece := text[end-telling : end]; !strings.ContainsAny(piece, "- ") && strings.Contains(key, piece) {
			kind := calls.KindOf(err)
			return &calls.Error{Op: "upload the certificate", Kind: kind, Message: fmt.Sprintf("the call failed (%s); the reply is withheld, since it quotes the private key", kind)}
		}
	}
	return err
}

// SecretOf returns the NAMESPACE/NAME that an upload came from, if a record tells.
func (k *Keeper) SecretOf(upload model.Upload) string {
	record, _ := k.records.Get(upload.UploadMark)
	return record.From
}

// HasUploads reports whether the records know of any.
func (k *Keeper) HasUploads() bool { return len(k.records.All()) > 0 }

// NamespaceOf returns the namespace from which the certificate with this ID or name was uploaded, if a record tells.
func (k *Keeper) NamespaceOf(certificate string) string {
	certificate = strings.ToLower(certificate)
	for _, record := range k.records.All() {
		if record.ID != "" && strings.EqualFold(record.ID, certificate) || strings.Contains(certificate, record.Secret) && strings.Contains(certificate, record.Content) {
			namespace, _, _ := strings.Cut(record.From, "/")
			return namespace
		}
	}
	return ""
}
