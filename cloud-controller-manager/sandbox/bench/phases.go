package bench

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

const (
	namespace = metav1.NamespaceDefault
	// writers is how many Services are written at once.
	writers = 8
	// idleTime spans one period of the node controller's status updates.
	idleTime = 5 * time.Minute
	// burstNodes join at an even pace over burstTime.
	burstNodes, burstTime = 50, 5 * time.Second
	// standbyStart is long enough for a standby to ask for the Lease.
	standbyStart = 3 * time.Second
)

// Phase is one thing that happens, and how to tell that the controller has dealt with it.
type Phase struct {
	// Key chooses it on the command line.
	Key  string
	name string
	// once is run first, and before ahead of each repetition. Neither is counted.
	once   *Phase
	before func(*Run, context.Context) error
	act    func(*Run, context.Context) error
	// lasts is set if act takes long.
	lasts time.Duration
	// reached is cheap, and verify reads the cloud. A phase without verify does not wait for quiet.
	reached func(*Run) bool
	verify  func(*Run, context.Context) (bool, error)
	// ends is where its time stops.
	ends       func(*Run) time.Time
	repeatable bool
	ownFeature bool
}

// The phases.
var (
	Create  = Phase{Key: "create", name: "create", act: (*Run).create, reached: (*Run).published, verify: (*Run).provisioned, ends: lastChange}
	Delete  = Phase{Key: "delete", name: "delete", act: (*Run).delete, reached: (*Run).deleted, verify: (*Run).onlyForeignLeft, ends: lastChange}
	Idle    = Phase{Key: "idle", name: "idle for 5 minutes", act: (*Run).idle, reached: (*Run).published, verify: (*Run).targetsComplete, ends: now}
	Restart = Phase{Key: "restart", name: "restart", act: (*Run).restart, reached: (*Run).called, verify: (*Run).allChecked, ends: lastCall, repeatable: true}

	Join       = targetChange("join", "a node joins", (*Run).addNode)
	JoinMany   = targetChange("burst", "50 nodes join over 5 s", (*Run).addManyNodes)
	ReplacePod = Phase{
		Key: "pod", name: "a pod is replaced", before: (*Run).startPod, act: (*Run).replacePod, reached: (*Run).arrived, verify: (*Run).targetsComplete,
		ends: lastWrite, repeatable: true,
	}
	JoinByTag = Phase{
		Key: "tag", name: "a node joins, by tag", act: (*Run).addNode, reached: (*Run).arrived, verify: (*Run).targetsComplete, ends: lastWrite,
		repeatable: true, ownFeature: true,
		once: &Phase{name: "switch to tags", act: (*Run).switchToTags, reached: (*Run).called, verify: (*Run).allByTag, ends: lastWrite},
	}
	Failover = Phase{
		Key: "failover", name: "SIGTERM to first write", before: (*Run).startStandby, act: (*Run).failOver, reached: (*Run).written,
		ends: firstWrite, repeatable: true,
	}
	// ReplacePodAfterRestart does not wait for the restart's reads, which take minutes under the rate limit.
	ReplacePodAfterRestart = Phase{
		Key: "restart-pod", name: "a pod, after a restart", before: (*Run).restartWithPod, act: (*Run).replacePod, reached: (*Run).arrived,
		ends: lastArrival, repeatable: true,
	}
	Cycle = Phase{Key: "cycles", name: "create and delete", act: (*Run).cycle, reached: (*Run).deleted, verify: (*Run).onlyForeignLeft, ends: lastChange, lasts: 3 * time.Hour}
)

func targetChange(key, name string, act func(*Run, context.Context) error) Phase {
	return Phase{Key: key, name: name, act: act, reached: (*Run).arrived, verify: (*Run).targetsComplete, ends: lastWrite, repeatable: true}
}

func now(*Run) time.Time           { return time.Now() }
func lastCall(r *Run) time.Time    { return r.log.read().lastCall }
func firstWrite(r *Run) time.Time  { return r.log.read().firstWrite }
func lastWrite(r *Run) time.Time   { return r.log.read().lastWrite }
func lastArrival(r *Run) time.Time { return r.log.read().lastArrival }

// lastChange is the last write to the cloud, or the last Service to get its address or go.
func lastChange(r *Run) time.Time {
	return slices.MaxFunc([]time.Time{lastWrite(r), r.services.read().changed}, time.Time.Compare)
}

func serviceName(i int) string { return fmt.Sprint("web-", i) }

func (r *Run) eachService(write func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(writers)
	for i := range r.Services {
		group.Go(func() error { return write(serviceName(r.cycled + i)) })
	}
	return group.Wait()
}

func newService(name string, annotations map[string]string) *v1.Service {
	return &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Port: 80}}},
	}
}

func (r *Run) create(ctx context.Context) error {
	return r.eachService(func(name string) error {
		service := newService(name, r.Contender.annotations(r.Workload))
		if r.Edit != nil {
			r.Edit(service)
		}
		_, err := r.Plane.Client.CoreV1().Services(namespace).Create(ctx, service, metav1.CreateOptions{})
		return err
	})
}

func (r *Run) switchToTags(ctx context.Context) error {
	patch := []byte(`{"metadata":{"annotations":{"fairlead.dev/target-by":"tag"}}}`)
	return r.eachService(func(name string) error {
		_, err := r.Plane.Client.CoreV1().Services(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

func (r *Run) delete(ctx context.Context) error {
	return r.eachService(func(name string) error {
		return r.Plane.Client.CoreV1().Services(namespace).Delete(ctx, name, metav1.DeleteOptions{})
	})
}

func (r *Run) restart(context.Context) error {
	r.controller.Kill()
	return r.startController()
}

func (r *Run) startStandby(ctx context.Context) (err error) {
	if r.standby, err = process.Start(r.Contender.spec(r)); err != nil {
		return err
	}
	if err := r.pause(ctx, standbyStart); err != nil {
		return err
	}
	return r.awaitQuiet(ctx)
}

// failOver gives the standby something to write as soon as the leader cannot.
func (r *Run) failOver(ctx context.Context) error {
	r.controller.Stop()
	r.log.reset()
	r.controller, r.standby = r.standby, nil
	return r.addNode(ctx)
}

func (r *Run) idle(ctx context.Context) error { return r.pause(ctx, idleTime-r.Quiet) }

func (r *Run) addNode(ctx context.Context) error {
	name := fmt.Sprint("node-", len(r.nodes))
	machine, err := r.cluster.Cloud.AddMachine(ctx, clusterID, name, r.cluster.Proxy.Node(name))
	if err != nil {
		return err
	}
	r.nodes = append(r.nodes, machine)
	r.log.expect(machine.ID)
	return r.cluster.Join(ctx, name, machine)
}

func (r *Run) addManyNodes(ctx context.Context) error {
	start := time.Now()
	for i := range burstNodes {
		if err := r.pause(ctx, time.Until(start.Add(burstTime*time.Duration(i)/burstNodes))); err != nil {
			return err
		}
		if err := r.addNode(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) published() bool { return r.services.read().published == r.Services }
func (r *Run) deleted() bool   { return r.services.read().existing == 0 }
func (r *Run) called() bool    { return r.log.read().aboutLoadBalancers }
func (r *Run) written() bool   { return !firstWrite(r).IsZero() }
func (r *Run) arrived() bool   { return !r.log.read().firstArrival.IsZero() }

func (r *Run) ownLoadBalancers(ctx context.Context) ([]sandbox.LoadBalancer, error) {
	all, err := r.cluster.Cloud.LoadBalancers(ctx)
	return slices.DeleteFunc(all, func(lb sandbox.LoadBalancer) bool { return strings.HasPrefix(lb.Name, foreignPrefix) }), err
}

func (r *Run) targetsComplete(ctx context.Context) (bool, error) {
	wanted := map[string]bool{}
	for _, node := range r.nodes {
		wanted[node.ID] = true
	}
	each := len(r.nodes)
	if r.PodsPerService > 0 {
		wanted, each = r.pods.addresses(), r.PodsPerService
	}
	own, err := r.ownLoadBalancers(ctx)
	return len(own) == r.Services && !slices.ContainsFunc(own, func(lb sandbox.LoadBalancer) bool {
		return len(lb.Targets) != each || slices.ContainsFunc(lb.Targets, func(id string) bool { return !wanted[id] })
	}), err
}

// allChecked tells a restart that is over from one that has stalled, if the passes can be counted.
func (r *Run) allChecked(ctx context.Context) (bool, error) {
	if r.CountPasses {
		if passes, err := r.passes(ctx); err != nil || passes < r.Services {
			return false, err
		}
	}
	return r.targetsComplete(ctx)
}

// passes counts those over Services since the controller started.
func (r *Run) passes(ctx context.Context) (total int, _ error) {
	metrics, err := r.get(ctx, metricsPath)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(metrics)) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.HasPrefix(series, "fairlead_reconcile_duration_seconds_count{") && strings.Contains(series, `resource="services"`) {
			count, err := strconv.Atoi(value)
			if err != nil {
				return 0, err
			}
			total += count
		}
	}
	return total, nil
}

// allByTag looks at the tags, since the targets are the same before and after the switch.
func (r *Run) allByTag(ctx context.Context) (bool, error) {
	if do, ok := r.cluster.Cloud.(*sandbox.DigitalOcean); ok {
		for _, lb := range do.API.LoadBalancers() {
			if lb.Tag == "" && !strings.HasPrefix(lb.Name, foreignPrefix) {
				return false, nil
			}
		}
	}
	return r.targetsComplete(ctx)
}

// provisioned keeps the phase open while the cloud is at work, so that polls are counted.
func (r *Run) provisioned(ctx context.Context) (bool, error) {
	if r.Cloud == sandbox.AWSName && time.Since(lastWrite(r)) < r.Provisioning {
		return false, nil
	}
	return r.serving(ctx)
}

// serving also waits for Fairlead to see the pods healthy, so that its polls for that fall in no later phase.
func (r *Run) serving(ctx context.Context) (bool, error) {
	if r.PodsPerService > 0 && !r.Contender.isPeer() && r.services.read().serving < r.Services {
		return false, nil
	}
	return r.targetsComplete(ctx)
}

func (r *Run) onlyForeignLeft(ctx context.Context) (bool, error) {
	own, err := r.ownLoadBalancers(ctx)
	return len(own) == 0, err
}
