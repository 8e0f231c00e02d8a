package calls

import (
	"context"
	"reflect"
	"slices"
	"time"
)

// Listing is all pages of a list. When entries are deleted between two pages,
// later ones slip forward and are skipped, so only a listing of one page proves
// that something is absent.
type Listing[T any] struct {
	Items []T
	Pages int
	// Shrank is set if entries were certainly deleted meanwhile.
	Shrank bool
}

// A filter can leave a page empty, but not this many. No account has that many pages.
const mostEmptyPages, mostPages = 20, 500

// Add appends a page. It fails if the listing would never end.
func (l *Listing[T]) Add(page []T) error {
	previous := l.Items[max(0, len(l.Items)-len(page)):]
	if l.Pages++; l.Pages > min(len(l.Items)+mostEmptyPages, mostPages) || l.Pages > 1 && len(page) > 0 && reflect.DeepEqual(page, previous) {
		return &Error{Op: "list", Kind: Unavailable, Message: "the cloud's pages repeat"}
	}
	l.Items = append(l.Items, page...)
	return nil
}

// Lister reads a list.
type Lister[T any] func(context.Context) (Listing[T], error)

// SearchAll returns the entries that match, each once. It is done after a listing
// of one page, or after two that did not shrink.
func SearchAll[T any](ctx context.Context, list Lister[T], match func(T) bool, id func(T) string) ([]T, error) {
	var found []T
	seen := map[string]bool{}
	err := listUntilSure(ctx, list, func(items []T) bool {
		for _, item := range items {
			if match(item) && !seen[id(item)] {
				found, seen[id(item)] = append(found, item), true
			}
		}
		return false
	})
	return found, err
}

// SearchAny is SearchAll, but content with the first listing that has a match.
func SearchAny[T any](ctx context.Context, list Lister[T], match func(T) bool) ([]T, error) {
	var found []T
	err := listUntilSure(ctx, list, func(items []T) bool {
		for _, item := range items {
			if match(item) {
				found = append(found, item)
			}
		}
		return len(found) > 0
	})
	return found, err
}

// Searches lets many searches of one list share its listings. An earlier search's listings can tell a later
// one that nothing matches, if they are new enough for its context. A match is always read afresh.
// The zero value is ready to use.
type Searches[T any] struct {
	spacing Spacing
	// fruitless has the listings of the last search that found nothing.
	fruitless Recent[[]Listing[T]]
}

// Any is SearchAny.
func (s *Searches[T]) Any(ctx context.Context, list Lister[T], match func(T) bool) ([]T, error) {
	return s.run(ctx, list, match, func(list Lister[T]) ([]T, error) { return SearchAny(ctx, list, match) })
}

// All is SearchAll.
func (s *Searches[T]) All(ctx context.Context, list Lister[T], match func(T) bool, id func(T) string) ([]T, error) {
	return s.run(ctx, list, match, func(list Lister[T]) ([]T, error) { return SearchAll(ctx, list, match, id) })
}

func (s *Searches[T]) run(ctx context.Context, list Lister[T], match func(T) bool, search func(Lister[T]) ([]T, error)) ([]T, error) {
	if InSnapshot(ctx) {
		return search(list)
	}
	listings := s.fruitless.Get(ctx)
	if len(listings) > 0 && !slices.ContainsFunc(listings, func(l Listing[T]) bool { return slices.ContainsFunc(l.Items, match) }) {
		return nil, nil
	}
	s.spacing.Wait(ctx)
	began, listings := time.Now(), nil
	found, err := search(func(ctx context.Context) (Listing[T], error) {
		all, err := list(ctx)
		listings = append(listings, all)
		return all, err
	})
	if err == nil && len(found) == 0 {
		s.fruitless.Keep(began, listings)
	}
	return found, err
}

func listUntilSure[T any](ctx context.Context, list Lister[T], take func([]T) (enough bool)) error {
	const attempts, confirmations = 4, 2
	steady := 0
	for range attempts {
		all, err := list(ctx)
		if err != nil {
			return err
		}
		if !all.Shrank {
			steady++
		}
		if take(all.Items) || all.Pages == 1 || steady == confirmations {
			return nil
		}
	}
	return &Error{Op: "search", Kind: Busy, Message: "the list keeps changing"}
}
