package api

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const inACM = "arn:aws:acm:us-east-1:1:certificate/"

// scriptedACM answers each action with a body, and opens no connection. One without a body fails.
type scriptedACM struct {
	replies map[string]string
	asked   []string
	// importTakes delays the reply to an import.
	importTakes time.Duration
	mu          sync.Mutex
}

func (s *scriptedACM) Do(request *http.Request) (*http.Response, error) {
	action := strings.TrimPrefix(request.Header.Get("X-Amz-Target"), "CertificateManager.")
	s.mu.Lock()
	s.asked = append(s.asked, request.URL.Host+" "+action)
	s.mu.Unlock()
	if action == "ImportCertificate" {
		time.Sleep(s.importTakes)
	}
	body, scripted := s.replies[action]
	status := map[bool]int{true: http.StatusOK, false: http.StatusInternalServerError}[scripted]
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func (s *scriptedACM) connect() *Certificates {
	cfg := Config{
		Cluster: resource.Cluster{Region: "us-east-1", ClusterID: "blue"}, access: calls.ReadWrite,
		overrides: []endpointOverride{{Service: "acm", Region: "us-east-1", URL: "http://acm.test"}},
	}
	return newAccount(cfg, sdk.Config{Region: cfg.Region, HTTPClient: s, Credentials: sdk.AnonymousCredentials{}}).Imports
}

func TestUploadsCostOneReadOfTagsForEachImportEver(t *testing.T) {
	for cluster, ours := range map[string]int{"blue": 1, "green": 0} {
		acm := &scriptedACM{replies: map[string]string{
			"ListCertificates": `{"CertificateSummaryList": [{"CertificateArn": "` + inACM + `a", "Type": "IMPORTED"}, {"CertificateArn": "` + inACM + `b", "Type": "AMAZON_ISSUED"}]}`,
			"ListTagsForCertificate": `{"Tags": [{"Key": "fairlead.dev/cluster", "Value": "` + cluster + `"},
				{"Key": "fairlead.dev/secret-digest", "Value": "1"}, {"Key": "fairlead.dev/content-digest", "Value": "2"}]}`,
		}}
		c := acm.connect()
		for range 2 {
			uploads, err := c.Uploads(t.Context())
			require.NoError(t, err)
			assert.Len(t, uploads, ours)
		}
		assert.Equal(t, []string{"acm.test ListCertificates", "acm.test ListTagsForCertificate", "acm.test ListCertificates"}, acm.asked)
	}
}

func TestAnImportIsSentOnceAndCountsBeforeItIsListed(t *testing.T) {
	acm := &scriptedACM{replies: map[string]string{"ListCertificates": `{"CertificateSummaryList": []}`, "DeleteCertificate": ""}}
	c, mark := acm.connect(), model.UploadMark{Secret: "1", Content: "2"}
	pem := certificates.PEM{Leaf: "leaf", Key: func() string { return "key" }}
	_, err := c.Upload(t.Context(), types.NamespacedName{}, mark, pem)
	assert.Equal(t, calls.Unavailable, calls.KindOf(err))
	assert.Len(t, acm.asked, 1)

	acm.replies["ImportCertificate"] = `{"CertificateArn": "` + inACM + `a"}`
	id, err := c.Upload(t.Context(), types.NamespacedName{}, mark, pem)
	require.NoError(t, err)
	uploads, err := c.Uploads(t.Context())
	require.NoError(t, err)
	require.Len(t, uploads, 1)
	assert.Equal(t, []any{id, mark}, []any{uploads[0].ID, uploads[0].UploadMark})

	require.NoError(t, c.Remove(t.Context(), id))
	uploads, err = c.Uploads(t.Context())
	require.NoError(t, err)
	assert.Empty(t, uploads)
}

func TestAnImportThatIsListedBeforeItsReplyCostsNoReadOfTags(t *testing.T) {
	for importTakes, readsTags := range map[time.Duration]bool{replyLag / 2: false, 10 * replyLag: true} {
		synctest.Test(t, func(t *testing.T) {
			acm := &scriptedACM{importTakes: importTakes, replies: map[string]string{
				"ImportCertificate": `{"CertificateArn": "` + inACM + `a"}`,
				"ListCertificates":  `{"CertificateSummaryList": [{"CertificateArn": "` + inACM + `a", "Type": "IMPORTED"}]}`,
				"ListTagsForCertificate": `{"Tags": [{"Key": "fairlead.dev/cluster", "Value": "blue"},
					{"Key": "fairlead.dev/secret-digest", "Value": "1"}, {"Key": "fairlead.dev/content-digest", "Value": "2"}]}`,
			}}
			c := acm.connect()
			var importing sync.WaitGroup
			importing.Go(func() {
				_, err := c.Upload(t.Context(), types.NamespacedName{}, model.UploadMark{Secret: "1", Content: "2"}, certificates.PEM{Leaf: "leaf", Key: func() string { return "key" }})
				assert.NoError(t, err)
			})
			synctest.Wait()

			uploads, err := c.Uploads(t.Context())
			importing.Wait()
			require.NoError(t, err)
			assert.Len(t, uploads, 1)
			assert.Equal(t, readsTags, slices.Contains(acm.asked, "acm.test ListTagsForCertificate"), "only a slow import is not waited for")
		})
	}
}

func TestAnEmptyReplyIsNoEmptyListing(t *testing.T) {
	_, err := (&scriptedACM{replies: map[string]string{"ListCertificates": ""}}).connect().Uploads(t.Context())
	assert.ErrorContains(t, err, "not from AWS")
}

func TestExpiriesAskOnlyAboutACM(t *testing.T) {
	const inIAM = "arn:aws:iam::1:server-certificate/a"
	acm := &scriptedACM{replies: map[string]string{"ListCertificates": `{"CertificateSummaryList": [{"CertificateArn": "` + inACM + `a", "NotAfter": 1000}]}`}}
	c := acm.connect()
	_, err := c.Expiries(t.Context(), []string{inIAM})
	require.NoError(t, err)
	assert.Empty(t, acm.asked)

	expiries, err := c.Expiries(t.Context(), []string{inIAM, inACM + "a", inACM + "gone"})
	require.NoError(t, err)
	assert.Len(t, expiries, 2)
	assert.Contains(t, expiries, inIAM)
	assert.Zero(t, expiries[inIAM])
	assert.EqualValues(t, 1000, expiries[inACM+"a"].Unix())
}
