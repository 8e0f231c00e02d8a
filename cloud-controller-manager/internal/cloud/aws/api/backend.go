package api

import (
	"context"
	"sync/atomic"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// backendAttempt holds an outcome for each group that a burst of deletions has let go of.
type backendAttempt map[string]*backendOutcome

type backendOutcome struct {
	err error
	// awaited is set once a caller has been told to try again.
	awaited atomic.Bool
}

// ReleaseBackend deletes the shared security group if nothing uses it any more. If AWS is slow to let
// go of it, only one of those who shared the attempt is told so, and its deletion waits for all.
func (a *Account) ReleaseBackend(ctx context.Context, id string) error {
	attempt, err := a.backendRemoval.Do(ctx, id)
	if err != nil {
		return err
	}
	outcome := attempt[id]
	if calls.Is(outcome.err, calls.Busy) && outcome.awaited.Swap(true) {
		return nil
	}
	return outcome.err
}

func (a *Account) deleteUnusedBackends(ctx context.Context, ids []string) (backendAttempt, error) {
	attempt := backendAttempt{}
	for _, id := range ids {
		attempt[id] = &backendOutcome{err: a.deleteBackendIfUnused(ctx, id)}
	}
	return attempt, nil
}

// deleteBackendIfUnused leaves the group to others who have come to rely on it.
func (a *Account) deleteBackendIfUnused(ctx context.Context, id string) error {
	if _, deleted := a.Caches.DeletedBackends.Get(id); deleted {
		return nil
	}
	if users, err := a.LoadBalancersWith(ctx, id); err != nil || len(users) > 0 {
		return err
	}
	if !a.BackendUse.TryLock() {
		return &calls.Error{Op: "delete security group " + id, Kind: calls.Busy, Message: "another Service is at work on it"}
	}
	defer a.BackendUse.Unlock()
	uses, err := a.DeleteGroup(ctx, id)
	if calls.Is(err, calls.Busy) && len(uses.Foreign) == 0 && !uses.OwnRule && uses.Interfaces == 0 {
		// Another deletion has revoked the last rule that named it, just after the refusal.
		uses, err = a.DeleteGroup(ctx, id)
	}
	if err == nil {
		a.Caches.DeletedBackends.Set(id, struct{}{})
	}
	// A rule of ours that has outlasted this pass is another Service's, and the group goes with that.
	if len(uses.Foreign) > 0 || uses.OwnRule {
		return nil
	}
	return err
}
