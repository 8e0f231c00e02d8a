package localdo

import (
	"net/http"

	"github.com/digitalocean/godo"
)

func (*Cloud) getAccount(*request) (reply, *apiError) {
	return object(http.StatusOK, "account", godo.Account{
		UUID:          "00000000-0000-4000-8000-0000000000d1",
		Name:          "Sandbox",
		Email:         "sandbox@example.com",
		EmailVerified: true,
		Status:        "active",
		DropletLimit:  10_000,
	}), nil
}
