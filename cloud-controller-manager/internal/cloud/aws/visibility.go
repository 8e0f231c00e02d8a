package aws

import (
	"context"
	"slices"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// visibilityTime is how long AWS may deny knowing a resource that it has just made.
const visibilityTime = 10 * time.Second

func notYetVisible(id string) error {
	return &calls.Error{Op: "read " + id, Kind: calls.Busy, Message: "it is too new to be visible"}
}

// onceVisible repeats a call while AWS says that a resource which it has only
// just made, one of ids, does not exist.
func (a *account) onceVisible(ctx context.Context, try func() error, ids ...string) error {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := try()
		// A reader's own "not found" has no code. Other codes are about the user's input.
		unknown := calls.Is(err, calls.NotFound) && hasCode(err, "") ||
			hasCode(err, "LoadBalancerNotFound", "TargetGroupNotFound", "ListenerNotFound", "InvalidGroup.NotFound", "InvalidSecurityGroup")
		if !unknown || !slices.ContainsFunc(ids, a.memory.isNew) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}
