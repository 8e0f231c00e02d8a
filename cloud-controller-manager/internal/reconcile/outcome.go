package reconcile

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// rosterCache is what one pass over a roster leaves for the next, and for the other members' passes.
type rosterCache struct {
	last *rosterResult
	// blamed holds the versions that the cloud has refused, so that they hold up no other member's change.
	blamed map[types.UID]blame
	// cleared holds, by their digests, the Services that may move here. Only a Service's own pass sees what it would leave behind.
	cleared map[types.UID][sha256.Size]byte
	// owner is the stand-in whose pass has left the rest of the cache.
	owner types.UID
}

type blame struct {
	version *model.Version
	err     error
}

// rosterResult is the outcome of a pass over a roster, for all its members.
type rosterResult struct {
	began     time.Time
	digest    [sha256.Size]byte
	nodeEpoch uint64

	// info is nil if the pass did not get as far as a load balancer. lost is set if its address may have passed to a stranger.
	info *model.Info
	lost bool
	// aborted is set if the roster could not be read or stored.
	aborted bool
	// shared is what became of the work that is no one member's.
	shared   plan.Steps
	outcomes map[types.UID]outcome
}

// outcome is what a pass over a roster means for one Service.
type outcome struct {
	steps   plan.Steps
	notices []model.Notice
	// refusal is why the Service's present version is not in force.
	refusal error
	// ingress is empty while the load balancer has no address.
	ingress []v1.LoadBalancerIngress
	// collides is set if the Service lists a port that is another member's.
	collides bool
	warmUp   time.Duration
	// seen is nil unless the pass has read the load balancer, and the Service is a member.
	seen *serving.Observed
}

// skippedRoster is the result of a pass that leaves the load balancer alone.
func skippedRoster() *rosterResult {
	result := &rosterResult{shared: plan.NewSteps(), outcomes: map[types.UID]outcome{}}
	result.shared[plan.Targets].Skipped, result.shared[plan.Firewall].Skipped, result.shared[plan.Addon].Skipped = true, true, true
	return result
}

func failedRoster(err error) *rosterResult {
	result := skippedRoster()
	result.shared[plan.LoadBalancer].Fail(err)
	result.aborted = true
	return result
}

// of gives a Service that the pass did not see only what is shared.
func (r *rosterResult) of(service types.UID) outcome {
	if o, seen := r.outcomes[service]; seen {
		return o
	}
	return outcome{steps: r.shared}
}

func (r *rosterResult) tellsTheSame(other *rosterResult, service types.UID) bool {
	told := func(r *rosterResult) (all []string) {
		o := r.of(service)
		for _, step := range o.steps {
			all = append(all, report.Condition(step, 0).Message)
		}
		return append(all, fmt.Sprint(o.refusal, o.notices, o.collides, r.lost, r.info != nil, o.steps.Merged().WakeAt().Unix()))
	}
	return slices.Equal(told(r), told(other)) && equality.Semantic.DeepEqual(r.of(service).ingress, other.of(service).ingress)
}
