// Package store keeps Fairlead's records in the cluster: which Service holds
// which load balancer and how far it has come, who needs which firewall rules, and
// which rules, targets and certificates are ours.
//
// Each record is a Lease in kube-system. A Lease outlives its Service, is out of
// reach of tools that rewrite manifests, and is something that every
// cloud-controller-manager is already allowed to write.
package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const (
	// KindLabel is on every record's Lease, and RecordAnnotation holds its content.
	KindLabel        = "fairlead.dev/record"
	RecordAnnotation = "fairlead.dev/record"

	claimKind      = "claim"
	creationKind   = "creation"
	unansweredKind = "unanswered"
	releasedKind   = "released"
	rosterKind     = "roster"
	needsKind      = "needs"
	rulesKind      = "firewall"
	uploadKind     = "certificate"
	targetsKind    = "targets"
)

// record is what a table stores.
type record interface {
	key() string
	holder() string
	// owner is a second key, which need not be unique.
	owner() string
}

type stored[R record] struct {
	value           R
	encoded         string
	resourceVersion string
	created         time.Time
	// unsaved is why the row has no Lease. A restart then loses it.
	unsaved error
}

// table holds the records of one kind. A copy in memory serves all reads; the
// API server's preconditions catch a process that serves other classes.
type table[R record] struct {
	// leases is nil for a scratch copy.
	leases coordinationclient.LeaseInterface
	kind   string

	mu      sync.RWMutex
	rows    map[string]stored[R]
	byOwner map[string][]string
	// unreadable holds the holder of each Lease that could not be read, by its name.
	unreadable map[string]string
}

func loadTable[R record](ctx context.Context, client coordinationclient.LeasesGetter, kind string) (*table[R], error) {
	leases := client.Leases(metav1.NamespaceSystem)
	list, err := leases.List(ctx, metav1.ListOptions{LabelSelector: KindLabel + "=" + kind})
	if err != nil {
		return nil, fmt.Errorf("read the %s records: %w", kind, err)
	}
	t := &table[R]{leases: leases, kind: kind, rows: map[string]stored[R]{}, byOwner: map[string][]string{}, unreadable: map[string]string{}}
	for i := range list.Items {
		if lease := &list.Items[i]; !t.remember(lease) && lease.Spec.HolderIdentity != nil {
			t.unreadable[lease.Name] = *lease.Spec.HolderIdentity
		}
	}
	return t, nil
}

// scratch returns a copy whose changes stay in memory.
func (t *table[R]) scratch() *table[R] {
	t.mu.RLock()
	defer t.mu.RUnlock()
	copied := &table[R]{kind: t.kind, rows: map[string]stored[R]{}, byOwner: map[string][]string{}}
	for _, row := range t.rows {
		copied.keep(row)
	}
	return copied
}

// remember skips a Lease that it cannot read. That counts as lost, and the next write of its key replaces it.
func (t *table[R]) remember(lease *coordinationv1.Lease) (readable bool) {
	var value R
	if json.Unmarshal([]byte(lease.Annotations[RecordAnnotation]), &value) != nil || t.leaseName(value.key()) != lease.Name {
		return false
	}
	t.keep(stored[R]{value: value, encoded: lease.Annotations[RecordAnnotation], resourceVersion: lease.ResourceVersion, created: lease.CreationTimestamp.Time})
	return true
}

func (t *table[R]) keep(row stored[R]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key, owner := row.value.key(), row.value.owner()
	t.drop(key)
	delete(t.unreadable, t.leaseName(key))
	t.rows[key], t.byOwner[owner] = row, append(t.byOwner[owner], key)
}

func (t *table[R]) forget(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(key)
}

// drop needs t.mu held.
func (t *table[R]) drop(key string) {
	row, ok := t.rows[key]
	if !ok {
		return
	}
	delete(t.rows, key)
	owner := row.value.owner()
	if t.byOwner[owner] = slices.DeleteFunc(t.byOwner[owner], func(other string) bool { return other == key }); len(t.byOwner[owner]) == 0 {
		delete(t.byOwner, owner)
	}
}

func (t *table[R]) leaseName(key string) string {
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("fairlead-%s-%x", t.kind, sum[:10])
}

func (t *table[R]) get(key string) (stored[R], bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	row, ok := t.rows[key]
	return row, ok
}

func (t *table[R]) ownedBy(owner string) []stored[R] {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var rows []stored[R]
	for _, key := range t.byOwner[owner] {
		rows = append(rows, t.rows[key])
	}
	return rows
}

func (t *table[R]) all() []R {
	t.mu.RLock()
	defer t.mu.RUnlock()
	values := make([]R, 0, len(t.rows))
	for _, row := range t.rows {
		values = append(values, row.value)
	}
	return values
}

// unsaved returns why one of an owner's rows has no Lease, or nil.
func (t *table[R]) unsaved(owner types.UID) (err error) {
	for _, row := range t.ownedBy(string(owner)) {
		err = cmp.Or(err, row.unsaved)
	}
	return err
}

// put replaces the row at resourceVersion, or creates one if that is empty. It writes only a difference.
// A row for which a ResourceQuota has no room is kept in memory: a lost record is less harm than a frozen load balancer.
func (t *table[R]) put(ctx context.Context, value R, resourceVersion string) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if row, _ := t.get(value.key()); row.encoded == string(encoded) {
		return nil
	}
	if t.leases == nil {
		t.keep(stored[R]{value: value, encoded: string(encoded)})
		return nil
	}
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:            t.leaseName(value.key()),
			ResourceVersion: resourceVersion,
			Labels:          map[string]string{KindLabel: t.kind},
			Annotations:     map[string]string{RecordAnnotation: string(encoded)},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: new(value.holder())},
	}
	if resourceVersion == "" {
		lease, err = t.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = t.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota") {
		t.keep(stored[R]{value: value, unsaved: model.Explained(model.Refuse(model.QuotaExceeded,
			"a ResourceQuota in %s leaves no room for the Lease that holds this object's record, so a restart would lose that; allow more Leases", metav1.NamespaceSystem),
			"Traffic is not affected for now")})
		return nil
	}
	if apierrors.IsAlreadyExists(err) {
		if damaged, getErr := t.leases.Get(ctx, t.leaseName(value.key()), metav1.GetOptions{}); getErr == nil && !t.remember(damaged) {
			return t.put(ctx, value, damaged.ResourceVersion)
		}
	}
	if err != nil {
		err = t.failed(ctx, "write", value.key(), err)
		if row, _ := t.get(value.key()); row.encoded == string(encoded) {
			return nil // Only the reply was lost.
		}
		return err
	}
	t.remember(lease)
	return nil
}

func (t *table[R]) remove(ctx context.Context, row stored[R]) error {
	key := row.value.key()
	if row.unsaved != nil || t.leases == nil {
		t.forget(key)
		return nil //nolint:nilerr // That error is why there is no Lease to delete.
	}
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &row.resourceVersion}}
	if err := t.leases.Delete(ctx, t.leaseName(key), options); err != nil && !apierrors.IsNotFound(err) {
		return t.failed(ctx, "delete", key, err)
	}
	t.forget(key)
	return nil
}

func (t *table[R]) unreadableHolders() []string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.unreadable))
}

// removeUnreadable deletes the Lease of a key, if that could not be read and has not been replaced.
func (t *table[R]) removeUnreadable(ctx context.Context, key string) error {
	name := t.leaseName(key)
	t.mu.RLock()
	_, found := t.unreadable[name]
	t.mu.RUnlock()
	if !found {
		return nil
	}
	if err := t.leases.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete Lease %s/%s: %w", metav1.NamespaceSystem, name, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.unreadable, name)
	return nil
}

// failed rereads the row: the write may have taken effect, or lost to another.
func (t *table[R]) failed(ctx context.Context, verb, key string, cause error) error {
	lease, err := t.leases.Get(ctx, t.leaseName(key), metav1.GetOptions{})
	if err == nil {
		t.remember(lease)
	} else if apierrors.IsNotFound(err) {
		t.forget(key)
	}
	return fmt.Errorf("%s Lease %s/%s: %w", verb, metav1.NamespaceSystem, t.leaseName(key), cause)
}

// removeOwnedBy removes an owner's rows, except the one with the key spared.
func (t *table[R]) removeOwnedBy(ctx context.Context, owner types.UID, spared string) error {
	for _, row := range t.ownedBy(string(owner)) {
		if row.value.key() == spared {
			continue
		}
		if err := t.remove(ctx, row); err != nil {
			return err
		}
	}
	return nil
}
