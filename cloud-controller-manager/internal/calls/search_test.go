package calls

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSearchesConfirmWhatTheyMiss(t *testing.T) {
	type listings = []Listing[int]
	paged := func(items ...int) Listing[int] { return Listing[int]{Pages: 2, Items: items} }
	shrinking := Listing[int]{Pages: 2, Shrank: true}
	odd := func(n int) bool { return n%2 == 1 }
	for name, c := range map[string]struct {
		listings listings
		any, all []int
		failure  Kind
	}{
		"one page is proof":      {listings: listings{{Pages: 1, Items: []int{2}}}},
		"more are read twice":    {listings: listings{paged(), paged()}},
		"skipped the first time": {listings: listings{paged(), paged(7)}, any: []int{7}, all: []int{7}},
		"one of two skipped":     {listings: listings{paged(5), paged(5, 7)}, any: []int{5}, all: []int{5, 7}},
		"never steady":           {listings: listings{shrinking, shrinking, paged(), shrinking}, failure: Busy},
	} {
		t.Run(name, func(t *testing.T) {
			var unread listings
			list := func(context.Context) (next Listing[int], _ error) {
				require.NotEmpty(t, unread)
				next, unread = unread[0], unread[1:]
				return next, nil
			}
			unread = c.listings
			found, err := SearchAny(t.Context(), list, odd)
			assert.Equal(t, c.failure, KindOf(err))
			assert.Equal(t, c.any, found)

			unread = c.listings
			found, err = SearchAll(t.Context(), list, odd, strconv.Itoa)
			assert.Equal(t, c.failure, KindOf(err))
			assert.Equal(t, c.all, found)
			assert.Empty(t, unread)
		})
	}
}
