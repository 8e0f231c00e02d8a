package certificates

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

var (
	webTLS  = types.NamespacedName{Namespace: "shop", Name: "web-tls"}
	rsaOnly = Server{Name: "a test balancer", Keys: []model.KeyType{model.RSA2048}}
)

func TestChoose(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	good := model.Certificate{Digest: "new", Key: model.RSA2048, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(time.Hour)}
	old := model.Upload{ID: "old", UploadMark: model.MarkOf(webTLS, model.Certificate{Digest: "old"})}
	present := model.Upload{ID: "present", UploadMark: model.MarkOf(webTLS, good)}
	elsewhere := model.Upload{ID: "elsewhere", UploadMark: model.MarkOf(types.NamespacedName{Namespace: "other", Name: webTLS.Name}, good)}

	for name, c := range map[string]struct {
		edit     func(*state, *model.Read[[]model.Upload])
		id, fail string
		next     plan.Next
		wakeAt   time.Time
	}{
		"a renewal":               {edit: func(*state, *model.Read[[]model.Upload]) {}, id: PlaceholderFor(webTLS)},
		"uploaded already":        {edit: func(_ *state, u *model.Read[[]model.Upload]) { u.Value = append(u.Value, present) }, id: "present"},
		"another namespace's":     {edit: func(_ *state, u *model.Read[[]model.Upload]) { u.Value = append(u.Value, elsewhere) }, id: PlaceholderFor(webTLS)},
		"missing":                 {edit: func(s *state, _ *model.Read[[]model.Upload]) { _, _, s.Err = open(webTLS, nil) }, fail: "it does not exist"},
		"expired":                 {edit: func(s *state, _ *model.Read[[]model.Upload]) { s.Value.NotAfter = now }, fail: "expired at 2030-01-01T00:00:00Z"},
		"another key type":        {edit: func(s *state, _ *model.Read[[]model.Upload]) { s.Value.Key = model.ECDSAP256 }, fail: "ECDSA P-256, which a test balancer cannot serve"},
		"not valid yet":           {edit: func(s *state, _ *model.Read[[]model.Upload]) { s.Value.NotBefore = now.Add(time.Minute) }, wakeAt: now.Add(time.Minute)},
		"the cloud is unreadable": {edit: func(_ *state, u *model.Read[[]model.Upload]) { u.Err = errors.New("outage") }, fail: "outage", next: plan.Retry},
	} {
		t.Run(name, func(t *testing.T) {
			secret, uploads := state{Value: good}, model.ReadOf([]model.Upload{old}, nil)
			c.edit(&secret, &uploads)
			in, p := plan.Input{Now: now, Certificates: model.Certificates{Secrets: map[types.NamespacedName]state{webTLS: secret}, Uploads: uploads}}, &plan.Plan{}
			choice := Choose(p, in, rsaOnly, webTLS)
			assert.Equal(t, c.id, choice.ID)
			assert.Equal(t, choice, Renew(p, in, rsaOnly, "old"))
			assert.Zero(t, Renew(p, in, rsaOnly, "elsewhere"))

			step := p.Execute(func(op plan.Op, _ *plan.Outputs) plan.Outcome { return op.Outcome(nil) }).Steps.Merged()
			assert.Equal(t, c.next, step.Next())
			assert.Equal(t, c.wakeAt, step.WakeAt())
			if c.fail != "" {
				require.Len(t, step.Errors, 1)
				require.ErrorContains(t, step.Errors[0], c.fail)
			} else {
				assert.Empty(t, step.Errors)
			}
			if model.IsPlaceholder(c.id) {
				assert.Equal(t, []string{"upload the certificate of Secret shop/web-tls"}, step.Changes)
			} else {
				assert.Empty(t, step.Changes)
			}
		})
	}
}

func TestAPassThatReadsNoSecretKeepsEveryCertificate(t *testing.T) {
	p := &plan.Plan{}
	assert.Zero(t, Choose(p, plan.Input{}, rsaOnly, webTLS))
	assert.Empty(t, p.Ops)
}
