package certificates

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
)

const listingLag = 10 * time.Second

// rig is a keeper with one Secret, over a cloud whose listing lags and whose uploads are not idempotent.
type rig struct {
	*Keeper
	t      *testing.T
	leases *fake.Clientset
	stop   context.CancelFunc

	mu          sync.Mutex
	secret      v1.Secret
	own, others sets.Set[types.NamespacedName]
	uploads     []model.Upload
	inUse       sets.Set[string]
	ends        map[string]time.Time
	calls       int
	// answer, if set, takes the place of an upload's reply.
	answer func(takeEffect func(), pem PEM) error
}

func noLeases() *fake.Clientset {
	client := fake.NewClientset()
	client.PrependReactor("create", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
		action.(clienttesting.CreateAction).GetObject().(metav1.Object).SetResourceVersion("1")
		return false, nil, nil
	})
	return client
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, leases: noLeases(), stop: func() {}, own: sets.New(webTLS), inUse: sets.New[string]()}
		r.renew()
		r.restart()
		defer func() { r.stop(); time.Sleep(time.Minute) }()
		test(t, r)
	})
}

func (r *rig) with(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
}

func (r *rig) restart() {
	r.stop()
	records, err := store.LoadUploads(r.t.Context(), r.leases.CoordinationV1())
	require.NoError(r.t, err)
	secrets := NewSecrets(coreclient.New(&restfake.RESTClient{
		NegotiatedSerializer: scheme.Codecs, GroupVersion: v1.SchemeGroupVersion,
		Client: restfake.CreateHTTPClient(func(*http.Request) (*http.Response, error) {
			body, err := json.Marshal(v1.SecretList{Items: []v1.Secret{r.secret}})
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, err
		}),
	}))
	secrets.start = func(name types.NamespacedName) *secretWatch {
		w := &secretWatch{name: name, changed: func(types.NamespacedName) {}, stop: func() {}, answered: make(chan struct{})}
		require.NoError(r.t, w.Update(&r.secret))
		return w
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(r.t.Context())
	r.Keeper = NewKeeper(rigCloud{r}, secrets, records, 2*listingLag)
	go r.Tend(ctx, r)
}

func (r *rig) renew() {
	issued := authority.Issue(authority.Request{Key: authority.P256})
	r.secret.Data = map[string][]byte{v1.TLSCertKey: issued.Certificates(), v1.TLSPrivateKeyKey: issued.PrivateKey()}
	if r.Keeper != nil {
		require.NoError(r.t, r.Secrets.watchOf(webTLS).Update(&r.secret))
	}
}

// pass does what a load balancer's pass would, short of attaching the certificate.
func (r *rig) pass() (string, error) {
	observed := r.Observe(r.t.Context(), []types.NamespacedName{webTLS})
	mark := model.MarkOf(webTLS, observed.Secrets[webTLS].Value)
	if id := idOf(observed.Uploads.Value, mark); id != "" {
		return id, nil
	}
	return r.Upload(r.t.Context(), Upload{Secret: webTLS, Mark: mark})
}

func (r *rig) mustPass() string {
	id, err := r.pass()
	require.NoError(r.t, err)
	return id
}

// after lets time pass, and returns what the cloud then has.
func (r *rig) after(d time.Duration) (ids []string) {
	time.Sleep(d)
	r.with(func() {
		for _, upload := range r.uploads {
			ids = append(ids, upload.ID)
		}
	})
	return ids
}

func (r *rig) callsDuring(d time.Duration) (count int) {
	r.with(func() { r.calls = 0 })
	for range int(d / time.Minute) {
		r.Nudge()
		time.Sleep(time.Minute)
	}
	r.with(func() { count = r.calls })
	return count
}

func (r *rig) NamedSecrets() (own, others sets.Set[types.NamespacedName]) {
	r.with(func() { own, others = r.own, r.others })
	return own, others
}

func (*rig) Manages(string) bool { return true }

type rigCloud struct{ *rig }

func (c rigCloud) call(do func()) { c.with(func() { c.calls++; do() }) }

func (c rigCloud) Uploads(context.Context) (listed []model.Upload, _ error) {
	c.call(func() {
		listed = slices.DeleteFunc(slices.Clone(c.uploads), func(u model.Upload) bool { return time.Since(u.CreatedAt) < listingLag })
	})
	return listed, nil
}

func (c rigCloud) Upload(_ context.Context, _ types.NamespacedName, mark model.UploadMark, pem PEM) (id string, _ error) {
	takeEffect := func() {
		c.call(func() {
			id = fmt.Sprint(mark.Content, "@", time.Now().UnixNano(), "#", len(c.uploads))
			c.uploads = append(c.uploads, model.Upload{ID: id, UploadMark: mark, CreatedAt: time.Now()})
		})
	}
	if answer := c.answer; answer != nil {
		c.answer = nil
		return "", answer(takeEffect, pem)
	}
	takeEffect()
	return id, nil
}

func (c rigCloud) InUse(context.Context) (ids sets.Set[string], _ error) {
	c.call(func() { ids = c.inUse })
	return ids, nil
}

// Remove does not refuse a certificate in use, so that only the keeper protects it.
func (c rigCloud) Remove(_ context.Context, id string) error {
	c.call(func() { c.uploads = slices.DeleteFunc(c.uploads, func(u model.Upload) bool { return u.ID == id }) })
	return nil
}

func (c rigCloud) Expiries(context.Context, []string) (ends map[string]time.Time, _ error) {
	c.call(func() { ends = c.ends })
	return ends, nil
}

var noReply = &calls.Error{Op: "upload", Kind: calls.Unavailable, Message: "no reply"}

func TestPassesShareOneUploadThatTheListingDoesNotShowYet(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		first := r.mustPass()
		assert.Equal(t, first, r.mustPass())
		r.restart()
		assert.Equal(t, first, r.mustPass())
		assert.Equal(t, []string{first}, r.after(time.Hour))
		assert.Zero(t, r.callsDuring(time.Hour), "nothing is to be done")
	})
}

func TestALostReplyAndACrashLeaveNoSecondUpload(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.answer = func(takeEffect func(), _ PEM) error { takeEffect(); return noReply }
		_, err := r.pass()
		require.ErrorIs(t, err, noReply)
		r.restart()
		_, err = r.pass()
		assert.Equal(t, calls.Busy, calls.KindOf(err))
		inCloud := r.after(listingLag)
		assert.Equal(t, []string{r.mustPass()}, inCloud)
	})
}

func TestAnUploadThatTakesEffectLateIsRemovedEvenAfterItsServiceHasGone(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var late func()
		r.answer = func(takeEffect func(), _ PEM) error { late = takeEffect; return noReply }
		_, err := r.pass()
		require.Error(t, err)
		r.after(time.Minute)
		r.mustPass()
		r.with(func() { r.own = nil })
		require.Empty(t, r.after(time.Minute))
		late()
		assert.Empty(t, r.after(time.Hour))
		assert.False(t, r.HasUploads())
	})
}

func TestAnOldVersionStaysForAsLongAsAListenerHasIt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old := r.mustPass()
		r.Serves("lb", []Served{{ID: old}})
		r.renew()
		renewed := r.mustPass()
		assert.Equal(t, []string{old, renewed}, r.after(time.Hour), "a pass has seen the old one served")

		r.with(func() { r.inUse = sets.New(old) })
		r.Serves("lb", []Served{{ID: renewed}})
		assert.Equal(t, []string{old, renewed}, r.after(time.Hour), "the cloud says that it is in use")
		assert.LessOrEqual(t, r.callsDuring(time.Hour), 9, "two calls each 15 minutes, and the expiries")

		r.with(func() { r.inUse = nil })
		assert.Equal(t, []string{renewed}, r.after(slowestRetry+time.Minute))
	})
}

func TestUploadsOutlastOnlyTheServicesThatNameThem(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		id := r.mustPass()
		r.with(func() { r.own, r.others = nil, r.own })
		assert.Equal(t, []string{id}, r.after(time.Hour), "another process may serve that Service")
		_, watched := r.Secrets.watched(webTLS)
		assert.False(t, watched)

		r.with(func() { r.others = nil })
		r.restart()
		assert.Empty(t, r.after(time.Minute))
		assert.False(t, r.HasUploads())
	})
}

func TestALostRecordIsRebuilt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		id := r.mustPass()
		r.after(time.Minute)
		r.leases = noLeases()
		r.restart()
		assert.Equal(t, id, r.mustPass())
		r.after(time.Minute)
		r.with(func() { r.own = nil })
		r.restart()
		assert.Empty(t, r.after(time.Minute))
	})
}

func TestALostRecordIsRebuiltThoughItsSecretIsUnusable(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		id := r.mustPass()
		r.after(time.Minute)
		r.leases, r.secret.Data = noLeases(), nil
		r.restart()
		r.Serves("lb", []Served{{ID: id}})
		require.Error(t, r.Observe(t.Context(), []types.NamespacedName{webTLS}).Secrets[webTLS].Err)
		assert.Equal(t, []string{id}, r.after(time.Minute))

		r.with(func() { r.own = nil })
		r.restart()
		assert.Empty(t, r.after(time.Minute))
	})
}

func TestARefusalThatQuotesTheKeyIsWithheld(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for quoted, want := range map[int]string{0: "the chain is wrong", 16: "the reply is withheld"} {
			r.answer = func(_ func(), pem PEM) error {
				return &calls.Error{Op: "upload", Kind: calls.Rejected, Message: "the chain is wrong " + strings.Split(pem.Key(), "\n")[2][:quoted]}
			}
			_, err := r.pass()
			require.ErrorContains(t, err, want)
			assert.Equal(t, calls.Rejected, calls.KindOf(err))
		}
		assert.NotEmpty(t, r.mustPass(), "a refusal leaves nothing to wait for")
	})
}

func TestACertificateThatAListingLacksIsLookedUpAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.with(func() { r.ends = map[string]time.Time{"untold": {}} })
		r.Serves("a", []Served{{ID: "untold"}})
		assert.Equal(t, 1, r.callsDuring(30*time.Minute), "the cloud will never tell")

		r.Serves("b", []Served{{ID: "late"}})
		r.after(listingLag)
		end := time.Now().Add(24 * time.Hour)
		r.with(func() { r.ends = map[string]time.Time{"untold": {}, "late": end} })
		r.after(time.Minute)
		got, err := r.Expiry("late")
		require.NoError(t, err)
		assert.Equal(t, end, got)
		assert.Zero(t, r.callsDuring(30*time.Minute))

		r.Serves("c", []Served{{ID: "gone"}})
		assert.LessOrEqual(t, r.callsDuring(2*time.Hour), 13, "the pause doubles")
		assert.LessOrEqual(t, r.callsDuring(2*time.Hour), 2)
	})
}
