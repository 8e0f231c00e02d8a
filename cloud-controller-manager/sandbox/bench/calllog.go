package bench

import (
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// callLog notes when calls take effect.
type callLog struct {
	mu   sync.Mutex
	seen seen
	// expected maps each new target to the resources that have it.
	expected map[string]map[string]bool
}

// seen is what has happened in a phase.
type seen struct {
	calls                           int
	lastCall, firstWrite, lastWrite time.Time
	// aboutLoadBalancers is set by the first call that is not one of start-up's own.
	aboutLoadBalancers bool
	// An arrival is the first accepted write that names an expected target to a resource.
	firstArrival, lastArrival time.Time
}

func (l *callLog) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen, l.expected = seen{}, nil
}

func (l *callLog) read() seen {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seen
}

// expect takes a machine's ID or a pod's address.
func (l *callLog) expect(target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.expected == nil {
		l.expected = map[string]map[string]bool{}
	}
	l.expected[target] = map[string]bool{}
}

func (l *callLog) record(call tap.Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, now := &l.seen, time.Now()
	s.calls++
	s.lastCall = now
	for _, word := range []string{"load_balancers", "LoadBalancer", "Target"} {
		s.aboutLoadBalancers = s.aboutLoadBalancers || strings.Contains(call.Op, word)
	}
	if !call.Write {
		return
	}
	if s.lastWrite = now; s.firstWrite.IsZero() {
		s.firstWrite = now
	}
	if call.Status >= http.StatusMultipleChoices || len(l.expected) == 0 {
		return
	}
	for word := range strings.FieldsFuncSeq(call.Body, separates) {
		if holders := l.expected[word]; holders != nil && !holders[call.Resource] {
			holders[call.Resource] = true
			if s.lastArrival = now; s.firstArrival.IsZero() {
				s.firstArrival = now
			}
		}
	}
}

// separates is true of what cannot be part of an ID or an address.
func separates(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '.' && r != '-'
}
