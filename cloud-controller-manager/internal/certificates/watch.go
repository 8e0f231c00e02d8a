package certificates

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// rewatch is also how soon a new permission takes effect.
var rewatch = wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.2, Steps: 4, Cap: 15 * time.Second}

// secretWatch follows one Secret. It is its reflector's store.
type secretWatch struct {
	name    types.NamespacedName
	changed func(types.NamespacedName)
	stop    context.CancelFunc
	// lastRead is guarded by the lock of all watches.
	lastRead time.Time
	// listed is set once the reflector's present run has seen the Secret, or its absence.
	listed bool

	// answered is closed once state is set.
	answered chan struct{}
	state    atomic.Pointer[state]
}

func (s *Secrets) watch(ctx context.Context, name types.NamespacedName, changed func(types.NamespacedName)) *secretWatch {
	w := &secretWatch{name: name, changed: changed, answered: make(chan struct{})}
	ctx, w.stop = context.WithCancel(ctx)
	reflector := cache.NewReflectorWithOptions(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return s.list(ctx, name, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return s.client.Secrets(name.Namespace).Watch(ctx, only(name, options))
		},
	}, &v1.Secret{}, w, cache.ReflectorOptions{Name: "Secret " + name.String()})

	go func() {
		_ = rewatch.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
			w.listed = false
			// What was known stays good through an outage, but not once the permission is gone.
			if err := reflector.ListAndWatchWithContext(ctx); err != nil && !w.listed && (w.state.Load() == nil || apierrors.IsForbidden(err)) {
				w.set(state{Err: unreadable(name, err)})
			}
			return false, nil
		}) // It ends only with ctx.
	}()
	return w
}

// firstAnswerWithin keeps an API server that does not answer from holding up the other ports.
const firstAnswerWithin = 15 * time.Second

func (w *secretWatch) read(ctx context.Context) state {
	ctx, cancel := context.WithTimeout(ctx, firstAnswerWithin)
	defer cancel()
	select {
	case <-w.answered:
		return *w.state.Load()
	case <-ctx.Done():
		return state{Err: unreadable(w.name, ctx.Err())}
	}
}

// set tells of a change only if it matters: a new label on the Secret is none.
func (w *secretWatch) set(now state) {
	if before := w.state.Swap(&now); before == nil {
		close(w.answered)
	} else if before.Value.Digest != now.Value.Digest || fmt.Sprint(before.Err) != fmt.Sprint(now.Err) {
		w.changed(w.name)
	}
}

func (w *secretWatch) Update(object any) error {
	secret, _ := object.(*v1.Secret)
	certificate, _, err := open(w.name, secret)
	w.set(state{Value: certificate, Err: err})
	return nil
}

func (w *secretWatch) Add(object any) error { return w.Update(object) }
func (w *secretWatch) Delete(any) error     { return w.Update(nil) }
func (*secretWatch) Resync() error          { return nil }

func (w *secretWatch) Replace(objects []any, _ string) error {
	if w.listed = true; len(objects) == 0 {
		return w.Update(nil)
	}
	return w.Update(objects[0])
}
