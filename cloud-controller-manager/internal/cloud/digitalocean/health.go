package digitalocean

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// healthyFor keeps probes of DEBUG_ADDR from using up the quota.
const healthyFor = 30 * time.Second

// accountCheck is healthy while the token can read its account.
type accountCheck struct {
	client *client

	mu           sync.Mutex
	healthyUntil time.Time
}

func (h *accountCheck) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Now().After(h.healthyUntil) {
		// A probe that waited in line would get a busy controller restarted.
		ctx := calls.WithPriority(r.Context(), calls.Urgent)
		if _, err := call(ctx, h.client, "get account", h.client.api.Account.Get); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		h.healthyUntil = time.Now().Add(healthyFor)
	}
	fmt.Fprintln(w, "ok")
}
