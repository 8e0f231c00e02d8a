package e2e

import (
	"cmp"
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
	w.await(fmt.Sprint(url, " answers ", status), func() error {
		got, content, err := getPage(url, "")
		body = content
		return cmp.Or(err, same(status, got))
	})
	return body
}

// getPage checks no certificate, like the kubelet and the ServiceMonitor.
func getPage(url, token string) (status int, body string, _ error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	reply, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(content), err
}
