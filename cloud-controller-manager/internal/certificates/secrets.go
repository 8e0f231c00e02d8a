package certificates

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// state is what is kept of a Secret.
type state = model.Read[model.Certificate]

// Secrets reads TLS Secrets, each by its name. It keeps no private key.
type Secrets struct {
	client coreclient.CoreV1Interface

	mu sync.Mutex
	// start is nil unless Follow was called.
	start   func(types.NamespacedName) *secretWatch
	watches map[types.NamespacedName]*secretWatch
}

// NewSecrets returns a reader that asks the API server each time.
func NewSecrets(client coreclient.CoreV1Interface) *Secrets {
	return &Secrets{client: client, watches: map[types.NamespacedName]*secretWatch{}}
}

// Follow watches each Secret from its first Read until ctx ends, and tells when Read would answer otherwise.
func (s *Secrets) Follow(ctx context.Context, changed func(types.NamespacedName)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.start = func(name types.NamespacedName) *secretWatch { return s.watch(ctx, name, changed) }
}

// Read returns the Secret's certificate, or why it has none. Without Follow, a lack of permission is returned as the API server's error.
func (s *Secrets) Read(ctx context.Context, name types.NamespacedName) model.Read[model.Certificate] {
	if w := s.watchOf(name); w != nil {
		return w.read(ctx)
	}
	type key types.NamespacedName
	return model.ReadOf(calls.Once(ctx, key(name), func() (model.Certificate, error) {
		certificate, _, err := s.load(ctx, name)
		return certificate, err
	}))
}

func (s *Secrets) watchOf(name types.NamespacedName) *secretWatch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.start == nil {
		return nil
	}
	if s.watches[name] == nil {
		s.watches[name] = s.start(name)
	}
	s.watches[name].lastRead = time.Now()
	return s.watches[name]
}

// watched returns what a watch knows already.
func (s *Secrets) watched(name types.NamespacedName) (_ state, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watches[name]; w != nil && w.state.Load() != nil {
		return *w.state.Load(), true
	}
	return state{}, false
}

// watchGrace covers a pass that has seen a Service before the cache has.
const watchGrace = 5 * time.Second

// keepOnly ends the other Secrets' watches.
func (s *Secrets) keepOnly(named sets.Set[types.NamespacedName]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, w := range s.watches {
		if !named.Has(name) && time.Since(w.lastRead) > watchGrace {
			w.stop()
			delete(s.watches, name)
		}
	}
}

// load reads the Secret afresh, with its key.
func (s *Secrets) load(ctx context.Context, name types.NamespacedName) (model.Certificate, PEM, error) {
	list, err := s.list(ctx, name, metav1.ListOptions{})
	if err != nil {
		return model.Certificate{}, PEM{}, fmt.Errorf("read Secret %s: %w", name, err)
	}
	if len(list.Items) == 0 {
		return open(name, nil)
	}
	return open(name, &list.Items[0])
}

// list takes the reply as a stream, since client-go logs the body of any other from -v=8 on.
func (s *Secrets) list(ctx context.Context, name types.NamespacedName, options metav1.ListOptions) (*v1.SecretList, error) {
	body, err := s.client.RESTClient().Get().Namespace(name.Namespace).Resource("secrets").
		VersionedParams(new(only(name, options)), scheme.ParameterCodec).SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var list v1.SecretList
	return &list, json.NewDecoder(body).Decode(&list)
}

// only also lets a role name the Secrets that it grants.
func only(name types.NamespacedName, options metav1.ListOptions) metav1.ListOptions {
	options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, name.Name).String()
	return options
}

// open takes nil for a Secret that does not exist.
func open(name types.NamespacedName, secret *v1.Secret) (model.Certificate, PEM, error) {
	if secret == nil {
		return model.Certificate{}, PEM{}, unusable(name, "it does not exist; Fairlead waits for it to be created")
	}
	certificate, pem, err := Parse(secret.Data[v1.TLSCertKey], secret.Data[v1.TLSPrivateKeyKey])
	if err != nil {
		err = unusable(name, "%v", err)
	}
	return certificate, pem, err
}

func unreadable(name types.NamespacedName, err error) error {
	if apierrors.IsForbidden(err) {
		return unusable(name, "Fairlead may not read it; grant its ServiceAccount list and watch on secrets in namespace %s, as the chart's tlsSecrets.namespaces does", name.Namespace)
	}
	return calls.NoReply("read Secret "+name.String(), err)
}
