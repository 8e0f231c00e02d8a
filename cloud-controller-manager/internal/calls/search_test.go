package calls

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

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

func TestAnEarlierSearchProvesOnlyAbsence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var searches Searches[int]
		items := []int{1}
		search := func(ctx context.Context, wanted int) (found []int, listings int) {
			found, err := searches.Any(ctx, func(context.Context) (Listing[int], error) {
				listings++
				return Listing[int]{Pages: 2, Items: items}, nil
			}, func(n int) bool { return n == wanted })
			require.NoError(t, err)
			return found, listings
		}
		due := time.Now()
		queued := func() context.Context { return WithReadsSince(t.Context(), due) }

		_, listings := search(queued(), 2)
		assert.Equal(t, 2, listings)
		_, listings = search(queued(), 3)
		assert.Zero(t, listings, "it was due before the last search began")

		items = []int{4}
		found, _ := search(queued(), 1)
		assert.Empty(t, found, "an old listing is no proof that it is still there")

		items = []int{5}
		found, _ = search(t.Context(), 5)
		assert.Equal(t, []int{5}, found, "it became due after the last search")
		time.Sleep(oldestRead)
		found, _ = search(queued(), 5)
		assert.Equal(t, []int{5}, found, "the last search is too old")
	})
}
