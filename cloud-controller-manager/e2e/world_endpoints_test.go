package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

func freePort(t *testing.T) int {
	t.Helper()
	port, err := process.FreePort()
	require.NoError(t, err)
	return port
}

// awaitPage waits for one of the controller's endpoints to answer with the status, and returns the body.
func (w *world) awaitPage(url string, status int) (body string) {
	w.t.Helper()
	// The secure port's certificate is self-signed, and only in the controller's memory.
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	w.await(fmt.Sprint(url, " answers ", status), func() error {
		reply, err := client.Get(url)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		content, err := io.ReadAll(reply.Body)
		if body = string(content); err != nil {
			return err
		}
		return same(status, reply.StatusCode)
	})
	return body
}
