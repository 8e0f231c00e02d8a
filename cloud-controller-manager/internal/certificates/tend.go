package certificates

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const (
	// gather lets a burst of changes share one round.
	gather       = time.Second
	slowestRound = 30 * time.Second
	// An upload that a load balancer still has is tried again with back-off. A retained one may keep it for years.
	slowestRetry = 15 * time.Minute
	roundTimeout = 3 * time.Minute
	// lateUploadWindow is how long a request that got no answer may yet take effect.
	lateUploadWindow = 10 * time.Minute
)

// Cluster is what the keeper must know of the Services.
type Cluster interface {
	// NamedSecrets returns the Secrets of this process's Services, and those of Services that another may serve.
	NamedSecrets() (own, others sets.Set[types.NamespacedName])
	// Manages reports whether a Service of this process's still has the load balancer.
	Manages(loadBalancer string) bool
}

// Nudge says that a certificate may have lost its last use. It never waits.
func (k *Keeper) Nudge() {
	select {
	case k.nudges <- struct{}{}:
	default:
	}
}

// Tend removes the uploads that nothing uses, ends the watches of Secrets that nothing names, and looks up
// expiries, until ctx ends. A round that finds nothing to do in memory makes no call.
func (k *Keeper) Tend(ctx context.Context, cluster Cluster) {
	lookups, retries := expiryLookups{Keeper: k}, flowcontrol.NewBackOff(gather, slowestRetry)
	for pause := gather; ; {
		select {
		case <-time.After(pause):
			pause = min(2*pause, slowestRound)
		case <-k.nudges:
			pause = gather
			time.Sleep(gather)
		case <-ctx.Done():
			return
		}
		round, cancel := context.WithTimeout(calls.WithPriority(ctx, calls.Background), roundTimeout)
		own, _ := cluster.NamedSecrets()
		k.Secrets.keepOnly(own)
		k.forgetUnmanaged(cluster)
		due := false
		for _, loose := range k.looseEnds(k.demandOf(cluster)) {
			if now := time.Now(); !retries.IsInBackOffSinceUpdate(loose, now) {
				retries.Next(loose, now)
				due = true
			}
		}
		if retries.GC(); due {
			if err := k.collect(round, cluster); err != nil && ctx.Err() == nil {
				klog.ErrorS(err, "Could not remove the certificates that nothing uses; will retry")
			}
		}
		lookups.run(round)
		cancel()
	}
}

// collect also brings the records in line with the cloud.
func (k *Keeper) collect(ctx context.Context, cluster Cluster) error {
	began := time.Now()
	uploads, err := k.list(ctx)
	if err != nil {
		return err
	}
	demand := k.demandOf(cluster)
	errs := []error{k.record(ctx, uploads, demand)}
	if surplus := demand.surplus(uploads); len(surplus) > 0 {
		inUse, err := k.Cloud.InUse(ctx)
		if err != nil {
			return err
		}
		for _, upload := range slices.DeleteFunc(surplus, func(u model.Upload) bool { return inUse.Has(u.ID) }) {
			if !slices.Contains(k.demandOf(cluster).surplus(uploads), upload) {
				continue // The calls so far took time.
			}
			if err := k.Remove(ctx, upload); err == nil {
				uploads = slices.DeleteFunc(slices.Clone(uploads), func(u model.Upload) bool { return u.ID == upload.ID })
			} else {
				errs = append(errs, calls.Ignore(err, calls.InUse))
			}
		}
	}
	for _, record := range k.records.All() {
		if idOf(uploads, record.UploadMark) == "" {
			errs = append(errs, k.dropRecord(ctx, record.UploadMark, began))
		}
	}
	return errors.Join(errs...)
}

// looseEnds names, by the last listing and the records, the uploads that are surplus or have no record.
func (k *Keeper) looseEnds(d demand) (loose []string) {
	k.mu.Lock()
	known := slices.Clone(k.listed)
	k.mu.Unlock()
	for _, upload := range known {
		if record, _ := k.records.Get(upload.UploadMark); record.ID == "" {
			loose = append(loose, "unrecorded "+upload.ID)
		}
	}
	for _, record := range k.records.All() {
		switch {
		case record.ID == "" && !d.wants(record.UploadMark):
			loose = append(loose, "unanswered "+record.Secret+record.Content)
		case record.ID != "" && !slices.ContainsFunc(known, func(u model.Upload) bool { return u.ID == record.ID }):
			known = append(known, model.Upload{ID: record.ID, UploadMark: record.UploadMark})
		}
	}
	for _, upload := range d.surplus(known) {
		loose = append(loose, upload.ID)
	}
	return loose
}

// record stores the uploads whose record was lost, or never had the answer.
func (k *Keeper) record(ctx context.Context, uploads []model.Upload, d demand) error {
	var errs []error
	for _, upload := range uploads {
		unlock := k.lock(upload.UploadMark)
		if record, _ := k.records.Get(upload.UploadMark); record.ID == "" {
			if record.UploadMark, record.ID = upload.UploadMark, upload.ID; record.From == "" {
				record.From = d.names[upload.Secret]
			}
			errs = append(errs, k.records.Put(ctx, record))
		}
		unlock()
	}
	return errors.Join(errs...)
}

// Remove deletes an upload, unless a load balancer has it.
func (k *Keeper) Remove(ctx context.Context, upload model.Upload) error {
	defer k.lock(upload.UploadMark)()
	if err := calls.Ignore(k.Cloud.Remove(ctx, upload.ID), calls.NotFound); err != nil {
		return fmt.Errorf("remove certificate %s: %w", upload.ID, err)
	}
	k.mu.Lock()
	k.listed = slices.DeleteFunc(slices.Clone(k.listed), func(u model.Upload) bool { return u.ID == upload.ID })
	k.mu.Unlock()

	record, _ := k.records.Get(upload.UploadMark)
	klog.InfoS("Removed a certificate that nothing uses", "certificate", upload.ID, "secret", record.From)
	if record.ID != upload.ID {
		return nil
	}
	if record.ID, record.SentAt = "", (time.Time{}); time.Since(record.UnansweredAt) < lateUploadWindow {
		return k.records.Put(ctx, record)
	}
	return k.records.Drop(ctx, record.UploadMark)
}

// dropRecord is for a mark that a listing has not shown. The record stays while a request may yet take effect.
func (k *Keeper) dropRecord(ctx context.Context, mark model.UploadMark, listedAt time.Time) error {
	defer k.lock(mark)()
	record, _ := k.records.Get(mark)
	patience := k.visibleWithin
	if record.ID == "" {
		patience = lateUploadWindow
	}
	if listedAt.Sub(record.SentAt) < patience || listedAt.Sub(record.UnansweredAt) < lateUploadWindow {
		return nil
	}
	return k.records.Drop(ctx, mark)
}
