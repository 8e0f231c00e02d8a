package orphans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Released returns the load balancers that outlived their Services on purpose, and that nobody
// has adopted since. All are spared. Find never returns them, so Remove has no way to reach one.
// Beside an error, it returns those that it could read.
func (f Finder) Released(ctx context.Context) (orphans []Orphan, unread error) {
	cluster, err := f.readCluster(ctx)
	if err != nil {
		return nil, err
	}
	for _, claim := range cluster.claims.AllReleased() {
		info, foreign, err := f.lookUpReleased(ctx, claim)
		if calls.Is(err, calls.NotFound) {
			continue
		} else if err != nil {
			unread = errors.Join(unread, fmt.Errorf("read the released load balancer %s: %w", claim.ID, err))
			continue
		}
		// A Service of another controller leaves no claim. One that changed its type keeps the ID, but not the address.
		published := slices.ContainsFunc(info.Addresses, func(address string) bool { return cluster.addresses.Has(strings.ToLower(address)) })
		if published || foreign.Cluster != "" || foreign.Backends {
			continue
		}
		owner := ownerOf(claim)
		orphans = append(orphans, Orphan{
			Service: owner, Group: owner.group(), CreatedAt: info.CreatedAt, Spared: Released,
			Resources: []Resource{{Kind: LoadBalancer, ID: claim.ID, Name: info.Name, Addresses: info.Addresses}},
		})
	}
	slices.SortFunc(orphans, func(a, b Orphan) int {
		return cmp.Or(cmp.Compare(a.Service.String(), b.Service.String()), cmp.Compare(a.Resources[0].ID, b.Resources[0].ID))
	})
	return orphans, unread
}

func ownerOf(claim model.Claim) Owner { return Owner{claim.Namespace, claim.Name, claim.UID} }

func (f Finder) lookUpReleased(ctx context.Context, claim model.Claim) (model.Info, model.ForeignOwner, error) {
	driver := f.Inventory.DriverFor(ownerOf(claim))
	lb, err := driver.Lookup(ctx, claim.ID, nil)
	if err != nil {
		return model.Info{}, model.ForeignOwner{}, err
	}
	foreign, err := driver.ForeignOwner(ctx, lb, f.Cluster.Machines.View(ctx))
	return lb.Info(), foreign, err
}

// ForgetReleased drops the records of the released load balancers that are gone, or another cluster's by now, until ctx ends.
// An interval of zero means an hour. Without such a record, it makes no call. It is for the controller, whose Records are the true ones.
func (f Finder) ForgetReleased(ctx context.Context, interval time.Duration) {
	repeat(ctx, cmp.Or(interval, time.Hour), func() {
		if err := f.forgetReleased(ctx); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Could not check whether the released load balancers still exist")
		}
	})
}

func (f Finder) forgetReleased(ctx context.Context) (err error) {
	for _, claim := range f.Cluster.Records.AllReleased() {
		_, foreign, readErr := f.lookUpReleased(ctx, claim)
		if calls.Is(readErr, calls.NotFound) || readErr == nil && foreign.Cluster != "" && !foreign.Unconfirmed {
			readErr = f.Cluster.Records.DropReleased(ctx, claim.ID)
		}
		err = errors.Join(err, readErr)
	}
	return err
}
