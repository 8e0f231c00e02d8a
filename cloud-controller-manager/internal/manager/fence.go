package manager

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/kubernetes/scheme"
	componentconfig "k8s.io/component-base/config"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

var (
	errExpired  = errors.New("not sent: the leader's Lease may have expired")
	errStopping = errors.New("not sent: the process is stopping")
)

// fence knows until when this process is certain to be the leader, and which writes are on their way. The
// election itself notices a lost Lease only after a further deadline, during which a paused process would write.
type fence struct {
	election *componentconfig.LeaderElectionConfiguration

	mu sync.Mutex
	// bids are by the name of their Lease. Leader migration makes it two.
	bids map[string]bid
	// work is the controllers' writes, and renewals the election's.
	work, renewals gate
	// unanswered is when a write last ended without telling whether it would take effect.
	unanswered time.Time
}

// bid is what this process has written to a Lease, or tried to.
type bid struct {
	holder string
	// renewed is when the last write that succeeded was sent.
	renewed time.Time
}

// gate counts writes. Its fields are guarded by the fence's lock until it is shut.
type gate struct {
	shut     bool
	inFlight sync.WaitGroup
}

func newFence(election *componentconfig.LeaderElectionConfiguration) *fence {
	return &fence{election: election, bids: map[string]bid{}}
}

// BeginWrite implements calls.Leader.
func (f *fence) BeginWrite() (calls.EndWrite, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.work.shut:
		return nil, errStopping
	case f.election.LeaderElect && !f.leading():
		return nil, errExpired
	}
	f.work.inFlight.Add(1)
	return func(answered bool) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !answered {
			f.unanswered = time.Now()
		}
		f.work.inFlight.Done()
	}, nil
}

// leading needs f.mu held. The renew deadline is shorter than the Lease, which leaves a call time to arrive.
func (f *fence) leading() (elected bool) {
	for _, b := range f.bids {
		if b.renewed.IsZero() {
			continue
		}
		// The monotonic clock stands still while a machine is suspended, and the wall clock can be set back.
		if max(time.Since(b.renewed), time.Since(b.renewed.Round(0))) >= f.election.RenewDeadline.Duration {
			return false
		}
		elected = true
	}
	return elected
}

// beginRenewal notes the bid before it is sent, since it may succeed without a reply.
func (f *fence) beginRenewal(lease, holder string) (end func(succeeded bool), _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.renewals.shut {
		return nil, errStopping
	}
	f.renewals.inFlight.Add(1)
	f.bids[lease] = bid{holder, f.bids[lease].renewed}
	sent := time.Now()
	return func(succeeded bool) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if succeeded {
			f.bids[lease] = bid{holder, sent}
		}
		f.renewals.inFlight.Done()
	}, nil
}

// wrap sees the renewals among the requests to the API server, and keeps a former leader's other writes from it.
func (f *fence) wrap(next http.RoundTripper) http.RoundTripper { return fencedTransport{f, next} }

type fencedTransport struct {
	*fence
	next http.RoundTripper
}

func (t fencedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.next.RoundTrip(request)
	}
	// The election's own client names itself so.
	if strings.HasSuffix(request.UserAgent(), "/"+electionClient) {
		return t.renew(request)
	}
	end, err := t.BeginWrite()
	if err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	end(calls.Answered(response, err) || errors.Is(err, errStopping)) // A client can be wrapped twice.
	return response, err
}

func (t fencedTransport) renew(request *http.Request) (*http.Response, error) {
	name, holder, err := bidIn(request)
	if err != nil {
		return nil, err
	}
	end, err := t.beginRenewal(name, holder)
	if err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	end(err == nil && response.StatusCode < http.StatusMultipleChoices)
	return response, err
}

// bidIn reads a write of the election. The framework tells nobody under which name it takes part.
func bidIn(request *http.Request) (lease, holder string, _ error) {
	if request.GetBody == nil {
		return "", "", errors.New("the election's request cannot be read")
	}
	body, err := request.GetBody()
	if err != nil {
		return "", "", err
	}
	defer body.Close()
	encoded, err := io.ReadAll(body)
	if err != nil {
		return "", "", err
	}
	var sent coordinationv1.Lease
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(encoded, nil, &sent); err != nil {
		return "", "", err
	}
	if sent.Spec.HolderIdentity == nil {
		return "", "", errors.New("the election's request names no holder")
	}
	return sent.Name, *sent.Spec.HolderIdentity, nil
}
