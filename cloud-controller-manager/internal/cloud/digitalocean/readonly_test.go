package digitalocean

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

func TestReadOnlyClientSendsOnlyReads(t *testing.T) {
	var received atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { received.Add(1) }))
	defer server.Close()
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	ctx := t.Context()
	for name, send := range map[string]func(*account) (any, error){
		"read":     func(a *account) (any, error) { return call(ctx, a.client, "get account", a.api.Account.Get) },
		"create":   func(a *account) (any, error) { return a.send(ctx, "", &godo.LoadBalancerRequest{}) },
		"update":   func(a *account) (any, error) { return a.send(ctx, "id", &godo.LoadBalancerRequest{}) },
		"validate": func(a *account) (any, error) { return a.send(ctx, "id", &godo.LoadBalancerRequest{ValidateOnly: true}) },
		"delete":   func(a *account) (any, error) { return a.putFirewall(ctx, "id", nil, nil) },
	} {
		for _, access := range []calls.Access{calls.ReadOnly, calls.ReadWrite} {
			_, err := send(&account{client: newClient(config{token: &token{value: "secret"}, apiURL: address, access: access})})
			refused := name != "read" && access == calls.ReadOnly
			assert.Equal(t, refused, received.Swap(0) == 0, name)
			if refused {
				assert.Equal(t, calls.Denied, calls.KindOf(err), name)
				require.ErrorContains(t, err, "this command only reads", name)
			}
		}
	}
}
