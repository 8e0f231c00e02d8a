// Package lists has the operations on slices that the local clouds share. None
// changes its arguments.
package lists

import "slices"

// Map never returns nil, so that an empty list is encoded as one.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Where returns the items that match, or nil.
func Where[T any](items []T, match func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if match(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// First returns the first item that matches, or nil.
func First[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

// Distinct keeps the first of each set of equal items.
func Distinct[T comparable](items []T) []T {
	seen := map[T]bool{}
	return Where(items, func(item T) bool {
		repeated := seen[item]
		seen[item] = true
		return !repeated
	})
}

// With returns the items and then the additions, each once.
func With[T comparable](items []T, additions ...T) []T {
	return Distinct(slices.Concat(items, additions))
}

// Without returns the items that are not among the removals.
func Without[T comparable](items []T, removals ...T) []T {
	return Where(items, func(item T) bool { return !slices.Contains(removals, item) })
}

// SameSet disregards order and repeats.
func SameSet[T comparable](a, b []T) bool {
	return len(Without(a, b...)) == 0 && len(Without(b, a...)) == 0
}
