package model

import (
	"crypto/x509"
	"flag"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

var modelSeed = flag.Int("seed", 1, "seed of the model's steps and of the sweep's sample")

// stockCacheRace is the stock service controller's own: it sets a cache entry's
// Service outside the lock under which this reads it. Either value serves, since a
// pass reads its Service afresh.
const stockCacheRace = "k8s.io/cloud-provider/controllers/service.(*serviceCache).allServices()"

// planesWithResources have the definitions, which no test of this package removes.
var planesWithResources sync.Map

// modelRig is a world that knows what its cloud should hold, and checks every
// write against that. The sweep and the model both run on it.
type modelRig struct {
	*harness.World
	modelSpecs
	foreign   modelForeign
	resources client.Client
	kubeTap   *tap.Tap
	lag       func(time.Duration)
	running   atomic.Pointer[process.Process]
	restarts  int
	// longestPause is between two comparisons of the cloud with the specs.
	longestPause time.Duration
	// lifts end the disturbances since the last rest.
	lifts []func()
	// beforeRest has the last steps of changes that are under way. The latest goes first.
	beforeRest []func()
	guard      modelGuard
	old        *oldCluster
	// inherited is a Service that the previous controller left, before this one starts.
	inherited *modelService
}

func newModelRig(w *harness.World, args ...string) *modelRig {
	if _, done := planesWithResources.Load(w.Plane); !done {
		require.NoError(w.T, w.Plane.InstallResources())
		planesWithResources.Store(w.Plane, true)
	}
	m := &modelRig{World: w, resources: w.UseResources(), kubeTap: &tap.Tap{}, longestPause: 250 * time.Millisecond}
	m.nodes = map[string]labels.Set{modelAnchor: {}, "node-2": {}}
	m.secrets, m.guard.issued = map[string]*x509.Certificate{}, map[string]string{}
	m.guard.needed = sets.New[modelPassage]()
	m.toggleLabel(modelAnchor, modelPoolLabel)

	kubeconfig, lag, err := w.Plane.Proxy(m.kubeTap, "fairlead", "system:masters")
	require.NoError(w.T, err)
	m.lag = lag
	w.T.Cleanup(func() {
		for _, report := range strings.Split(w.Log(), "WARNING: DATA RACE")[1:] {
			report, _, _ = strings.Cut(report, "==================")
			assert.Contains(w.T, report, stockCacheRace, "the controller has a data race")
		}
	})
	w.Start(append(args, "--kubeconfig="+kubeconfig)...)
	m.running.Store(w.Controller)
	m.furnish()
	m.tightenGuard()
	w.Cloud.Tap().Observe(m.observe)
	return m
}

func (m *modelRig) onAWS() bool { return m.Cloud.Name() == sandbox.AWSName }

func (m *modelRig) account() *modelAccount {
	m.T.Helper()
	account, err := modelReadAccount(m.Ctx, m.Cloud)
	require.NoError(m.T, err)
	return account
}

// awaitRunning is Await for what needs a controller, which a fault may have killed.
func (m *modelRig) awaitRunning(what string, check func() error) {
	m.T.Helper()
	m.Await(what, func() error {
		m.tend()
		return check()
	})
}

// tend fails the test if harm was done, and replaces a controller that was killed.
func (m *modelRig) tend() {
	m.T.Helper()
	m.guard.Lock()
	broken := m.guard.broken
	m.guard.Unlock()
	if broken != nil {
		m.T.Fatal(broken)
	}
	select {
	case <-m.running.Load().Done():
		// A fault that meets the check of the cloud's set-up stops the start, for the kubelet to repeat.
		log := strings.TrimSpace(m.Log())
		startFailed := len(m.lifts) > 0 && strings.HasPrefix(log[strings.LastIndex(log, "\n")+1:], "fairlead: ")
		require.True(m.T, m.running.Load().ExitCode() == -1 || startFailed, "the controller exited by itself")
		m.running.Store(m.Launch(sandbox.Settings{}))
		m.restarts++
	default:
	}
}

// modelFault is one of the ways in which a call can go wrong.
type modelFault string

const (
	modelRefused   modelFault = "refused"
	modelReplyLost modelFault = "reply lost"
	modelKilled    modelFault = "killed after"
	// modelEmptied is only for the cloud.
	modelEmptied modelFault = "answered with nothing"
)

var modelFaults = []modelFault{modelRefused, modelReplyLost, modelKilled}

// Neither refusal is retried by a client library, so the controller itself must.
var (
	modelCloudRefusal = harness.Denial
	modelKubeRefusal  = &tap.Refusal{Status: http.StatusInternalServerError, Message: "injected failure"}
)

// modelKubeWrite leaves out events, which are only ever best effort.
func modelKubeWrite(call tap.Call) bool { return call.Write && !strings.HasSuffix(call.Op, " events") }

// arm disturbs the nth matching call, if that comes before the next rest.
func (m *modelRig) arm(on *tap.Tap, match func(tap.Call) bool, nth int, fault modelFault, refusal *tap.Refusal) (fired func() bool) {
	var seen atomic.Int64
	var lifted atomic.Bool
	isDue := func(call tap.Call) bool { return !lifted.Load() && match(call) && seen.Add(1) == int64(nth) }
	m.lifts = append(m.lifts, func() { lifted.Store(true) })
	switch fault {
	case modelRefused:
		m.lifts = append(m.lifts, on.Inject(tap.Fault{Match: isDue, Refuse: refusal}))
	case modelReplyLost:
		m.lifts = append(m.lifts, on.Inject(tap.Fault{Match: isDue, LoseReply: true}))
	case modelEmptied:
		m.lifts = append(m.lifts, on.Inject(tap.Fault{Match: isDue, Answer: new("")}))
	case modelKilled:
		on.Observe(func(call tap.Call) {
			if isDue(call) {
				m.running.Load().Kill()
			}
		})
	}
	return func() bool { return seen.Load() >= int64(nth) }
}
