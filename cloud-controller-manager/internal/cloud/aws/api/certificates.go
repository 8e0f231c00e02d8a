package api

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	acmtypes "github.com/aws/aws-sdk-go-v2/service/acm/types"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Certificates implements certificates.Cloud with AWS Certificate Manager.
type Certificates struct {
	account *Account
	all     *calls.Shared[calls.Listing[acmtypes.CertificateSummary]]
	// tags are remembered, since ACM can neither list them nor filter by them.
	tags      expiring.Map[string, resource.Tags]
	tagReader *Reader[resource.Tags]

	// A listing may lag behind this process's imports and deletions.
	mu       sync.Mutex
	unlisted []model.Upload
	deleted  expiring.Map[string, struct{}]
	// unanswered has a channel for each import under way, which is closed at its end.
	unanswered sets.Set[chan struct{}]
}

// replyLag is how long an import's reply may trail a listing that shows the certificate.
const replyLag = time.Second

func newCertificates(a *Account) *Certificates {
	c := &Certificates{account: a, tags: expiring.New[string, resource.Tags](keepFor), deleted: expiring.New[string, struct{}](time.Hour)}
	c.unanswered = sets.New[chan struct{}]()
	c.all, c.tagReader = calls.NewShared(c.list), newReader("certificate", 1, c.readTags)
	return c
}

// list names every key type, or ACM would show only small RSA keys.
func (c *Certificates) list(ctx context.Context) (calls.Listing[acmtypes.CertificateSummary], error) {
	input := &acm.ListCertificatesInput{MaxItems: new(int32(1000)), Includes: &acmtypes.Filters{KeyTypes: acmtypes.KeyAlgorithm("").Values()}}
	all, err := ListAll(ctx, acm.NewListCertificatesPaginator(c.account.ACM, input),
		func(out *acm.ListCertificatesOutput) []acmtypes.CertificateSummary { return out.CertificateSummaryList })
	return all, needing(err, "acm:ListCertificates")
}

func arnOf(summary acmtypes.CertificateSummary) string { return sdk.ToString(summary.CertificateArn) }

func (c *Certificates) readTags(ctx context.Context, arns []string) (map[string]resource.Tags, error) {
	id := arns[0]
	tags, known := c.tags.Get(id)
	if !known {
		out, err := Call(ctx, c.account.ACM.ListTagsForCertificate, &acm.ListTagsForCertificateInput{CertificateArn: &id})
		if err != nil {
			return nil, needing(err, "acm:ListTagsForCertificate")
		}
		tags = resource.ACMTags(out.Tags)
		c.tags.Set(id, tags)
	}
	return map[string]resource.Tags{id: tags}, nil
}

// Uploads implements certificates.Cloud.
func (c *Certificates) Uploads(ctx context.Context) (uploads []model.Upload, _ error) {
	imported, err := calls.SearchAll(ctx, c.all.Do, func(summary acmtypes.CertificateSummary) bool {
		return summary.Type == acmtypes.CertificateTypeImported
	}, arnOf)
	if err != nil {
		return nil, err
	}
	tagged, err := c.tagsOf(ctx, imported)
	if err != nil {
		return nil, err
	}
	for _, summary := range imported {
		id, importedAt := arnOf(summary), sdk.ToTime(summary.ImportedAt)
		if upload, ours := c.account.UploadIn(tagged[id]); ours {
			upload.ID, upload.CreatedAt = id, importedAt
			uploads = append(uploads, upload)
		} else if len(tagged[id]) == 0 && time.Since(importedAt) < resource.SlowVisibilityTime {
			c.tags.Delete(id) // They may be yet to show.
		}
	}
	return c.upToDate(uploads), nil
}

// tagsOf leaves out the certificates that are gone.
func (c *Certificates) tagsOf(ctx context.Context, summaries []acmtypes.CertificateSummary) (map[string]resource.Tags, error) {
	var unread []string
	known := map[string]resource.Tags{}
	for _, summary := range summaries {
		if tags, ok := c.tags.Get(arnOf(summary)); ok {
			known[arnOf(summary)] = tags
		} else {
			unread = append(unread, arnOf(summary))
		}
	}
	if len(unread) > 0 {
		c.awaitImports(ctx) // They may be this process's own, whose tags need no read.
	}
	read, err := c.tagReader.Some(ctx, unread...)
	maps.Copy(known, read)
	return known, err
}

func (c *Certificates) awaitImports(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, replyLag)
	defer cancel()
	c.mu.Lock()
	imports := c.unanswered.UnsortedList()
	c.mu.Unlock()
	for _, ended := range imports {
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
}

func (c *Certificates) beginImport() (end func()) {
	ended := make(chan struct{})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unanswered.Insert(ended)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unanswered.Delete(ended)
		close(ended)
	}
}

// upToDate corrects a listing by this process's own writes.
func (c *Certificates) upToDate(listed []model.Upload) []model.Upload {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unlisted = slices.DeleteFunc(c.unlisted, func(u model.Upload) bool {
		return time.Since(u.CreatedAt) > resource.SlowVisibilityTime || slices.ContainsFunc(listed, func(other model.Upload) bool { return other.ID == u.ID })
	})
	return slices.DeleteFunc(append(listed, c.unlisted...), func(u model.Upload) bool { _, gone := c.deleted.Get(u.ID); return gone })
}

// Upload implements certificates.Cloud.
func (c *Certificates) Upload(ctx context.Context, secret types.NamespacedName, mark model.UploadMark, pem certificates.PEM) (string, error) {
	tags := c.account.DefaultTags.With(c.account.UploadTags(secret, mark))
	input := &acm.ImportCertificateInput{Certificate: []byte(pem.Leaf), PrivateKey: []byte(pem.Key()), Tags: tags.ForACM()}
	if pem.Chain != "" {
		input.CertificateChain = []byte(pem.Chain)
	}
	defer c.beginImport()()
	out, err := Call(ctx, c.account.ACM.ImportCertificate, input)
	if err != nil {
		return "", needing(err, "acm:ImportCertificate and acm:AddTagsToCertificate")
	}
	upload, _ := c.account.UploadIn(tags)
	if upload.ID, upload.CreatedAt = sdk.ToString(out.CertificateArn), time.Now(); upload.ID == "" {
		return "", calls.NoReply("ImportCertificate", errNotFromAWS)
	}
	c.tags.Set(upload.ID, tags)
	c.account.Caches.NoteCreated(upload.ID)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unlisted = append(c.unlisted, upload)
	return upload.ID, nil
}

// InUse implements certificates.Cloud.
func (c *Certificates) InUse(ctx context.Context) (sets.Set[string], error) {
	all, err := c.all.Do(ctx)
	used := sets.New[string]()
	for _, summary := range all.Items {
		if sdk.ToBool(summary.InUse) {
			used.Insert(arnOf(summary))
		}
	}
	return used, err
}

// Remove implements certificates.Cloud.
func (c *Certificates) Remove(ctx context.Context, id string) error {
	err := calls.Ignore(Write(ctx, c.account.ACM.DeleteCertificate, &acm.DeleteCertificateInput{CertificateArn: &id}), calls.NotFound)
	if err == nil {
		c.deleted.Set(id, struct{}{})
	}
	return needing(err, "acm:DeleteCertificate")
}

// Expiries implements certificates.Cloud. Certificates that are stored in IAM cost no call, and get the zero time.
func (c *Certificates) Expiries(ctx context.Context, ids []string) (map[string]time.Time, error) {
	expiries := map[string]time.Time{}
	for _, id := range ids {
		if !isInACM(id) {
			expiries[id] = time.Time{}
		}
	}
	if !slices.ContainsFunc(ids, isInACM) {
		return expiries, nil
	}
	all, err := c.all.Do(ctx)
	for _, summary := range all.Items {
		if summary.NotAfter != nil && slices.Contains(ids, arnOf(summary)) {
			expiries[arnOf(summary)] = *summary.NotAfter
		}
	}
	return expiries, err
}

func isInACM(id string) bool {
	parsed, err := arn.Parse(id)
	return err == nil && parsed.Service == "acm" && strings.HasPrefix(parsed.Resource, "certificate/")
}

// needing names the permission behind a denial.
func needing(err error, permission string) error {
	if calls.Is(err, calls.Denied) {
		return fmt.Errorf("%w; grant %s, as manifests/aws/iam-policy.json does", err, permission)
	}
	return err
}
