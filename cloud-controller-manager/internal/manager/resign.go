package manager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// resign ends this process's writes, and then frees its Leases, so that a standby need not wait
// for them to expire. On an error they do expire, as after a crash. leases must not be fenced.
func (f *fence) resign(leases coordinationclient.LeaseInterface) error {
	patience := f.election.RenewDeadline.Duration
	// The election goes on renewing meanwhile.
	draining, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	drained := f.shut(&f.work)
	klog.InfoS("Stopping once the writes under way have ended")
	select {
	case <-drained:
	case <-draining.Done():
		return errors.New("a write is still under way")
	}
	if f.inDoubt() {
		return errors.New("a recent write got no answer, and may yet take effect")
	}

	// The election ends the process with an error if it cannot renew for a whole deadline.
	ctx, cancel := context.WithTimeout(context.Background(), patience/2)
	defer cancel()
	select {
	case <-f.shut(&f.renewals):
	case <-ctx.Done():
		return errors.New("a renewal is still under way")
	}
	// A standby asks for the main Lease first, and should then find the other free.
	names := slices.Collect(maps.Keys(f.bids))
	if i := slices.Index(names, f.election.ResourceName); i >= 0 {
		names = append(slices.Delete(names, i, i+1), f.election.ResourceName)
	}
	for _, name := range names {
		if err := release(ctx, leases, name, f.bids[name].holder); err != nil {
			return fmt.Errorf("release Lease %s: %w", name, err)
		}
	}
	return nil
}

// shut lets no further write through g. The channel closes when the last has ended.
func (f *fence) shut(g *gate) <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	g.shut = true
	drained := make(chan struct{})
	go func() {
		g.inFlight.Wait()
		close(drained)
	}()
	return drained
}

// inDoubt gives a write without an answer as long to land as the Lease's expiry would.
func (f *fence) inDoubt() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.unanswered.IsZero() && time.Since(f.unanswered) < f.election.LeaseDuration.Duration
}

// release takes only the permissions that the election does.
func release(ctx context.Context, leases coordinationclient.LeaseInterface, name, holder string) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := leases.Get(ctx, name, metav1.GetOptions{})
		if err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") != holder {
			return err
		}
		lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(""), new(int32(1))
		if _, err = leases.Update(ctx, lease, metav1.UpdateOptions{}); err == nil {
			klog.InfoS("Released the Lease", "lease", klog.KObj(lease))
		}
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
