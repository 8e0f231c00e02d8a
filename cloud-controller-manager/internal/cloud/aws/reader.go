package aws

import (
	"context"
	"maps"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// The most IDs that one call takes.
const (
	elbBatch = 20
	ec2Batch = 200
)

// reader reads resources by ID, and shares calls between concurrent readers.
type reader[V any] struct {
	noun  string
	size  int
	fetch func(ctx context.Context, ids []string) (map[string]V, error)
	batch *calls.Batch[string, answers[V]]
}

type answers[V any] struct {
	found  map[string]V
	failed map[string]error
}

func newReader[V any](noun string, size int, fetch func(context.Context, []string) (map[string]V, error)) *reader[V] {
	r := &reader[V]{noun: noun, size: size, fetch: fetch}
	r.batch = calls.NewBatch(func(ctx context.Context, ids []string) (answers[V], error) {
		all := answers[V]{found: map[string]V{}, failed: map[string]error{}}
		for chunk := range slices.Chunk(ids, size) {
			r.fetchInto(ctx, all, chunk)
		}
		return all, nil
	})
	return r
}

// fetchInto splits a call that fails over one unknown or malformed ID.
func (r *reader[V]) fetchInto(ctx context.Context, all answers[V], ids []string) {
	found, err := r.fetch(ctx, ids)
	switch overAnID := calls.Is(err, calls.NotFound) || hasCode(err, "ValidationError"); {
	case err == nil:
		maps.Copy(all.found, found)
	case len(ids) > 1 && (overAnID || calls.Is(err, calls.Denied) && len(ids) <= elbBatch):
		r.fetchInto(ctx, all, ids[:len(ids)/2])
		r.fetchInto(ctx, all, ids[len(ids)/2:])
	case !overAnID:
		for _, id := range ids {
			all.failed[id] = err
		}
	}
}

// some returns those that exist.
func (r *reader[V]) some(ctx context.Context, ids ...string) (map[string]V, error) {
	found := map[string]V{}
	if len(ids) == 0 {
		return found, nil
	}
	all, err := r.batch.Do(ctx, ids...)
	if err != nil {
		return nil, calls.NoReply("read "+r.noun, err)
	}
	for _, id := range ids {
		if err := all.failed[id]; err != nil {
			return nil, err
		}
		if value, ok := all.found[id]; ok {
			found[id] = value
		}
	}
	return found, nil
}

func (r *reader[V]) get(ctx context.Context, id string) (V, error) {
	found, err := r.some(ctx, id)
	value, ok := found[id]
	if err == nil && !ok {
		err = &calls.Error{Op: "read " + r.noun, Kind: calls.NotFound, Message: id + " does not exist"}
	}
	return value, err
}
