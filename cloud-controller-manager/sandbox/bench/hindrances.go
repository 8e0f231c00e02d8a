package bench

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// turns makes a cloud answer one call at a time.
type turns struct {
	mu     sync.Mutex
	length atomic.Int64
}

// set takes how long each answer takes. At zero, calls do not wait for each other.
func (t *turns) set(length time.Duration) { t.length.Store(int64(length)) }

func (t *turns) wait(tap.Call) {
	if length := time.Duration(t.length.Load()); length > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		time.Sleep(length)
	}
}

// occupyCores runs two endless loops for each core.
func occupyCores() (stop func(), err error) {
	var loops []*process.Process
	stop = func() {
		for _, loop := range loops {
			loop.Kill()
		}
	}
	for range 2 * runtime.NumCPU() {
		loop, err := process.Start(process.Spec{Path: "/bin/sh", Args: []string{"-c", "while :; do :; done"}})
		if err != nil {
			stop()
			return nil, err
		}
		loops = append(loops, loop)
	}
	return stop, nil
}
