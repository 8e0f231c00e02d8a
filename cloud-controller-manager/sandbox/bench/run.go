package bench

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/controlplane"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const (
	clusterID     = "bench"
	foreignPrefix = "foreign-"
	// phaseTimeout allows for a peer under the rate limit.
	phaseTimeout = 20 * time.Minute
	// givenUp is the silence after which a controller that no rate limit holds back will not reach the goal.
	givenUp = 90 * time.Second
	// pollInterval adds to no phase's time, which comes from the moments of calls and events.
	pollInterval = 20 * time.Millisecond
)

// Result is what one phase cost.
type Result struct {
	Phase string
	Calls tap.Calls
	// Refusals counts the calls that hit the rate limit.
	Refusals int
	// Time runs from the change until the goal is reached and the last write is done.
	Time time.Duration
	// First and Last run from the change until the first and the last load balancer has a new target, if there is one.
	First, Last time.Duration
	// Spread runs from the first write to the last.
	Spread time.Duration
	// CPU and PeakMemory (resident bytes) are the controller's, or zero where they cannot be read.
	CPU        time.Duration
	PeakMemory int64
	// SandboxCPU is the local cloud's and the benchmark's own, without its checks of the outcome.
	SandboxCPU time.Duration
}

// MostWrites is the largest number of writes to one resource.
func (r Result) MostWrites() (most int) {
	counts := map[string]int{}
	for _, call := range r.Calls.Writes() {
		if call.Resource != "" {
			counts[call.Resource]++
			most = max(most, counts[call.Resource])
		}
	}
	return most
}

// Run is one controller on one workload.
type Run struct {
	Workload
	Contender Contender
	Plane     *controlplane.ControlPlane
	// Dir receives the controller's files and log.
	Dir string
	// Quiet is how long the cloud must go without a call for a phase to be over.
	Quiet time.Duration
	// CountPasses keeps a restart's phase open until Fairlead's metrics show as many passes as there are
	// Services. Peers have no such metric, and serving it costs time and memory, so it is not for comparisons.
	CountPasses bool
	// Repeat is how often to measure each phase that can follow itself. Zero is once.
	Repeat int
	// Sampled receives the samples of the phase Cycle.
	Sampled func(Sample)

	cluster             *sandbox.Cluster
	controller, standby *process.Process
	elects              bool
	metricsPort         int
	log                 callLog
	turns               turns
	services            serviceCounter
	nodes               []sandbox.Machine
	pods                pods
	cycled              int
	failingSince        time.Time
}

func (r *Run) repetitions() int { return max(r.Repeat, 1) }

// Measure runs the phases, and hands over each result as it comes.
func (r *Run) Measure(ctx context.Context, report func(Result)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return err
	}
	cloud, err := sandbox.StartCloud(r.Cloud)
	if err != nil {
		return err
	}
	defer cloud.Close()
	if r.cluster, err = sandbox.NewCluster(ctx, clusterID, cloud, r.Plane, r.Dir); err != nil {
		return err
	}
	defer r.cluster.Close()
	defer func() {
		for _, child := range []*process.Process{r.controller, r.standby} {
			if child != nil {
				child.Kill()
			}
		}
	}()
	if err := r.services.follow(ctx, r.Plane.Client); err != nil {
		return err
	}
	if err := r.setUp(ctx); err != nil {
		return fmt.Errorf("set up %s: %w (see %s)", r.Name, err, r.cluster.LogFile())
	}

	for _, phase := range r.Phases {
		if phase.ownFeature && r.Contender.isPeer() {
			continue
		}
		if err := r.repeat(ctx, phase, report); err != nil {
			return fmt.Errorf("%s, %s: %w (see %s)", r.Name, phase.name, err, r.cluster.LogFile())
		}
	}
	return nil
}

func (r *Run) repeat(ctx context.Context, phase Phase, report func(Result)) error {
	if phase.once != nil {
		if _, err := r.measure(ctx, *phase.once); err != nil {
			return err
		}
	}
	for i := 0; i == 0 || phase.repeatable && i < r.repetitions(); i++ {
		result, err := r.measure(ctx, phase)
		if err != nil {
			return err
		}
		report(result)
	}
	return nil
}

func (r *Run) setUp(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	cloud := r.cluster.Cloud
	for i := range r.Foreign {
		if _, err := cloud.AddLoadBalancer(ctx, fmt.Sprint(foreignPrefix, i)); err != nil {
			return err
		}
	}
	r.widenSubnets()
	cloud.Tap().Observe(r.turns.wait)
	cloud.Tap().Observe(r.log.record)
	r.elects = r.has(Failover)
	createsFirst := r.has(Create) || r.has(Cycle)
	if r.shape(r.instant()); createsFirst {
		r.shape(r.Workload)
	}
	if r.has(Cycle) || r.CountPasses && r.has(Restart) {
		if r.metricsPort, err = process.FreePort(); err != nil {
			return err
		}
	}

	if err := r.Contender.prepare(r); err != nil {
		return err
	}
	for range r.Nodes {
		if err := r.addNode(ctx); err != nil {
			return err
		}
	}
	if err := r.addPods(ctx); err != nil {
		return err
	}
	if err := r.startController(); err != nil {
		return err
	}
	for r.Contender.kind != lbc && r.cluster.Initialized(ctx) != nil {
		// Listing the nodes is too costly for every poll.
		if err := r.pause(ctx, 10*pollInterval); err != nil {
			return err
		}
	}
	if err := r.awaitQuiet(ctx); err != nil || createsFirst {
		return err
	}
	defer r.shape(r.Workload)
	create := Create
	create.verify = (*Run).serving
	_, err = r.measure(ctx, create)
	return err
}

func (r *Run) startController() (err error) {
	r.controller, err = process.Start(r.Contender.spec(r))
	return err
}

func (r *Run) measure(ctx context.Context, phase Phase) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout+phase.lasts)
	defer cancel()
	if phase.before != nil {
		if err := phase.before(r, ctx); err != nil {
			return Result{}, err
		}
	}
	if r.Busy {
		stop, err := occupyCores()
		if err != nil {
			return Result{}, err
		}
		defer stop()
	}
	cloud := r.cluster.Cloud
	cloud.Tap().Reset()
	r.log.reset()
	resetPeakMemory(r.controller.Pid())
	// A controller that takes this one's place counts from its start.
	cpuBefore := map[int]time.Duration{r.controller.Pid(): cpuTime(r.controller.Pid())}
	sandboxBefore, throttledBefore := cpuTime(os.Getpid()), r.throttled()

	start := time.Now()
	if err := phase.act(r, ctx); err != nil {
		return Result{}, err
	}
	ctx, stopWatching := r.untilGivenUp(ctx)
	defer stopWatching()
	if err := r.await(ctx, func() bool { return phase.reached(r) }); err != nil {
		return Result{}, err
	}
	var verifying time.Duration
	// Reading the whole cloud is slow, so it is checked only when all has gone quiet.
	for done := phase.verify == nil; !done; {
		err := r.awaitQuiet(ctx)
		if err != nil {
			return Result{}, err
		}
		before := cpuTime(os.Getpid())
		if done, err = phase.verify(r, ctx); err != nil {
			return Result{}, err
		}
		verifying += cpuTime(os.Getpid()) - before
	}

	pid, calls, seen := r.controller.Pid(), cloud.Tap().Calls(), r.log.read()
	since := func(moment time.Time) time.Duration { return max(moment.Sub(start), 0) }
	tooMany := calls.Where(func(call tap.Call) bool { return call.Status == http.StatusTooManyRequests })
	return Result{
		Phase: phase.name, Calls: calls, Refusals: len(tooMany) + r.throttled() - throttledBefore,
		Time: since(phase.ends(r)), First: since(seen.firstArrival), Last: since(seen.lastArrival), Spread: seen.lastWrite.Sub(seen.firstWrite),
		CPU: cpuTime(pid) - cpuBefore[pid], PeakMemory: peakMemory(pid), SandboxCPU: cpuTime(os.Getpid()) - sandboxBefore - verifying,
	}, nil
}

// untilGivenUp ends a wait that a controller's silence shows to be in vain.
func (r *Run) untilGivenUp(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for !r.RateLimited && ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-time.After(givenUp):
				if time.Since(lastCall(r)) >= givenUp {
					cancel(errors.New("the controller stopped short of the goal"))
				}
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// throttled counts the refusals of AWS, which have no status of their own.
func (r *Run) throttled() int {
	if aws, ok := r.cluster.Cloud.(*sandbox.AWS); ok {
		return aws.API.Throttled()
	}
	return 0
}

func (r *Run) awaitQuiet(ctx context.Context) error {
	start := time.Now()
	return r.await(ctx, func() bool { return time.Since(start) >= r.Quiet && time.Since(lastCall(r)) >= r.Quiet })
}

func (r *Run) await(ctx context.Context, done func() bool) error {
	for !done() {
		if err := r.pause(ctx, pollInterval); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-r.controller.Done():
		return fmt.Errorf("the controller exited with code %d", r.controller.ExitCode())
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
