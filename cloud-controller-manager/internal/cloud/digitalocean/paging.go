package digitalocean

import (
	"context"
	"time"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// pageSizes are tried in turn. The API fails to build a large page of load balancers that have many droplets.
var pageSizes = []int{200, 50, 10}

// shrunkFor is how long a list keeps its smaller pages, in case the failure had another cause.
const shrunkFor = 10 * time.Minute

type lister[T any] func(context.Context, *godo.ListOptions) ([]T, *godo.Response, error)

func listAll[T any](ctx context.Context, c *client, op string, list lister[T]) (calls.Listing[T], error) {
	first, _ := c.shrunk.Get(op)
	for i := first; ; i++ {
		all, unsent, err := listPages(ctx, c, op, list, pageSizes[i])
		if err == nil && i > first {
			c.shrunk.Set(op, i)
		}
		if !unsent || i == len(pageSizes)-1 || ctx.Err() != nil {
			return all, err
		}
	}
}

// listPages also reports whether the API failed to send a page.
func listPages[T any](ctx context.Context, c *client, op string, list lister[T], pageSize int) (all calls.Listing[T], unsent bool, _ error) {
	for total, last := 0, false; !last; {
		var response *godo.Response
		items, err := call(ctx, c, op, func(ctx context.Context) (items []T, _ *godo.Response, err error) {
			items, response, err = list(ctx, &godo.ListOptions{Page: all.Pages + 1, PerPage: pageSize})
			return items, response, err
		})
		switch unsent = calls.Is(err, calls.Unavailable); {
		case err == nil && items == nil && response.Meta == nil && response.Links == nil:
			err = &calls.Error{Op: op, Kind: calls.Unavailable, Message: "the reply is empty"}
		case err == nil:
			err = all.Add(items)
		case calls.Is(err, calls.NotFound):
			// A missing list says nothing about any of its entries.
			err = &calls.Error{Op: op, Kind: calls.Unavailable, Message: "404: the API has no such list"}
		}
		if err != nil {
			return calls.Listing[T]{}, unsent, err
		}
		if response.Meta != nil {
			all.Shrank = all.Shrank || response.Meta.Total < total
			total = response.Meta.Total
		}
		last = len(items) == 0 || response.Links == nil || response.Links.IsLastPage()
	}
	return all, false, nil
}

// pageSize is the size with which a list is read at present.
func (c *client) pageSize(op string) int {
	i, _ := c.shrunk.Get(op)
	return pageSizes[i]
}
