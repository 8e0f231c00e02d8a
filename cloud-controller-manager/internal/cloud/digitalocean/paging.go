package digitalocean

import (
	"context"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

const pageSize = 200

type lister[T any] func(context.Context, *godo.ListOptions) ([]T, *godo.Response, error)

func listAll[T any](ctx context.Context, c *client, op string, list lister[T]) (calls.Listing[T], error) {
	var all calls.Listing[T]
	for total, last := 0, false; !last; {
		all.Pages++
		var response *godo.Response
		items, err := call(ctx, c, op, func(ctx context.Context) (items []T, _ *godo.Response, err error) {
			items, response, err = list(ctx, &godo.ListOptions{Page: all.Pages, PerPage: pageSize})
			return items, response, err
		})
		if calls.Is(err, calls.NotFound) {
			// A missing list says nothing about any of its entries.
			err = &calls.Error{Op: op, Kind: calls.Unavailable, Message: "404: the API has no such list"}
		}
		if err != nil {
			return calls.Listing[T]{}, err
		}
		all.Items = append(all.Items, items...)
		if response.Meta != nil {
			all.Shrank = all.Shrank || response.Meta.Total < total
			total = response.Meta.Total
		}
		last = len(items) == 0 || response.Links == nil || response.Links.IsLastPage()
	}
	return all, nil
}
