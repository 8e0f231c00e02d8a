package harness

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const loadPause = 20 * time.Millisecond

// Route is a client's way to a port, and how the right answer starts.
type Route struct {
	network.Flow
	Prefix string
	// TLS makes the client speak it, and ask for the ServerName if there is one.
	TLS        bool
	ServerName string
}

// Ask sends one request, and returns the rest of the answer.
func (w *World) Ask(route Route) (string, error) {
	rest, _, err := w.AskAndSee(route)
	return rest, err
}

// AskAndSee is Ask, and also returns the chain that a TLS port presented, even if no backend answered.
func (w *World) AskAndSee(route Route) (rest string, chain []*x509.Certificate, err error) {
	var body string
	if route.TLS {
		body, chain, err = w.Cloud.Network().GetTLS(w.Ctx, route.Flow, route.ServerName, "/")
	} else {
		body, err = w.Cloud.Network().Get(w.Ctx, route.Flow, "/")
	}
	if err != nil {
		return "", chain, fmt.Errorf("%s:%d: %w", route.To, route.Port, err)
	}
	rest, ok := strings.CutPrefix(strings.TrimSpace(body), route.Prefix)
	if !ok {
		return "", chain, fmt.Errorf("%s:%d is %w %q", route.To, route.Port, errAnsweredByAnother, body)
	}
	return rest, chain, nil
}

// Outcome is what clients saw during a load.
type Outcome struct {
	Requests int
	Failures []error
	// Moves lists each time that a Service showed another address than at first, or none.
	Moves []string
	// Leaves are the certificates that TLS ports presented, each once, in the order of their first appearance.
	Leaves []*x509.Certificate
}

// StartLoad sends requests along the routes all the time, and also after each write to the cloud.
// It watches the Services' addresses too.
func (w *World) StartLoad(routes []Route, services []*v1.Service) (stop func() Outcome) {
	w.T.Helper()
	ctx, cancel := context.WithCancel(w.Ctx)
	var mu sync.Mutex
	var outcome Outcome
	round := func() {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() != nil {
			return
		}
		for _, route := range routes {
			outcome.Requests++
			_, chain, err := w.AskAndSee(route)
			if err != nil {
				outcome.Failures = append(outcome.Failures, err)
			}
			if len(chain) > 0 && !slices.ContainsFunc(outcome.Leaves, chain[0].Equal) {
				outcome.Leaves = append(outcome.Leaves, chain[0])
			}
		}
	}
	informer := coreinformers.NewServiceInformer(w.Kube, metav1.NamespaceAll, 0, nil)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
		mu.Lock()
		defer mu.Unlock()
		for _, service := range services {
			if now := object.(*v1.Service); now.UID == service.UID && AddressOf(now) != AddressOf(service) {
				outcome.Moves = append(outcome.Moves, fmt.Sprintf("%s moved to %q", service.Name, AddressOf(now)))
			}
		}
	}})
	require.NoError(w.T, err)

	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	require.True(w.T, cache.WaitForCacheSync(ctx.Done(), informer.HasSynced))
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(loadPause) {
			round()
		}
	})
	w.Cloud.Tap().Observe(func(call tap.Call) {
		if call.Write {
			round()
		}
	})
	stop = sync.OnceValue(func() Outcome {
		round()
		cancel()
		running.Wait()
		mu.Lock()
		defer mu.Unlock()
		return outcome
	})
	w.T.Cleanup(func() { stop() })
	return stop
}
