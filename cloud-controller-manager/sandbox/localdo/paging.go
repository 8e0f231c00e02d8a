package localdo

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

const (
	defaultPageSize = 20
	maxPageSize     = 200
)

// page answers a listing with the requested part of items, each passed through
// view. Pages are cut by position, so a deletion between two requests makes
// the reader skip an entry.
func page[T, View any](r *request, kind string, items []T, view func(T) View) reply {
	size := min(r.positiveParameter("per_page", defaultPageSize), maxPageSize)
	last := max(1, (len(items)+size-1)/size)
	number := min(r.positiveParameter("page", 1), last+1)
	start := min((number-1)*size, len(items))

	var links godo.Pages
	if number > 1 {
		links.First, links.Prev = r.pageURL(1, size), r.pageURL(number-1, size)
	}
	if number < last {
		links.Next, links.Last = r.pageURL(number+1, size), r.pageURL(last, size)
	}
	var envelope godo.Links
	if links != (godo.Pages{}) {
		envelope.Pages = &links
	}
	return reply{http.StatusOK, encode(map[string]json.RawMessage{
		kind:    encode(lists.Map(items[start:min(start+size, len(items))], view)),
		"links": encode(envelope),
		"meta":  encode(godo.Meta{Total: len(items)}),
	})}
}

func (r *request) positiveParameter(name string, fallback int) int {
	if value, err := strconv.Atoi(r.URL.Query().Get(name)); err == nil && value > 0 {
		return value
	}
	return fallback
}

func (r *request) pageURL(number, size int) string {
	query := r.URL.Query()
	query.Set("page", strconv.Itoa(number))
	query.Set("per_page", strconv.Itoa(size))
	return (&url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawQuery: query.Encode()}).String()
}
