package controlplane

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/installation"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// Proxy returns the path of a kubeconfig whose requests pass through t and
// reach the API server as user.
//
// A call's Op is like "PATCH services/status", or "GET /version" outside the
// resources. Its Resource is "namespace/name", only the name of a cluster-scoped
// object, and empty for a list. A refusal's Code is a metav1.StatusReason.
//
// The leader's announcements bypass the tap, since they come by the clock. So do
// watches. Their events arrive late by the duration last given
// to lag, so lag(0) releases those being held.
func (c *ControlPlane) Proxy(t *tap.Tap, user string, groups ...string) (kubeconfig string, lag func(time.Duration), err error) {
	config, err := c.configFor(user, groups...)
	if err != nil {
		return "", nil, err
	}
	p, err := newProxy(t, config)
	if err != nil {
		return "", nil, err
	}

	server := httptest.NewUnstartedServer(p)
	server.EnableHTTP2 = true
	server.Config.ErrorLog = p.calls.ErrorLog
	server.StartTLS() // Clients send a token only over TLS.
	c.onStop(func() error {
		server.Config.Close() // Cuts the watches, which Close would wait for.
		server.Close()
		return nil
	})

	kubeconfig, err = c.writeKubeconfig(&rest.Config{
		Host:        server.URL,
		BearerToken: p.token,
		TLSClientConfig: rest.TLSClientConfig{
			CAData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		},
	})
	return kubeconfig, p.lag.set, err
}

type proxy struct {
	tap *tap.Tap
	// token keeps others on this machine from borrowing the user's rights.
	token   string
	lag     *watchLag
	calls   *httputil.ReverseProxy
	watches *httputil.ReverseProxy
}

func newProxy(t *tap.Tap, config *rest.Config) (*proxy, error) {
	apiServer, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	calls := httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(apiServer)
			r.Out.Header.Del("Authorization")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			refuse(w, tap.Refusal{Status: http.StatusBadGateway, Message: err.Error()})
		},
		ErrorLog: log.New(io.Discard, "", 0), // Tests kill their clients on purpose.
	}

	lag := newWatchLag()
	watches := calls
	watches.FlushInterval = -1
	watches.ModifyResponse = func(reply *http.Response) error {
		if reply.StatusCode == http.StatusOK {
			reply.Body = lag.delay(reply.Request.Context(), reply.Body)
		}
		return nil
	}
	return &proxy{tap: t, token: rand.Text(), lag: lag, calls: &calls, watches: &watches}, nil
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+p.token {
		refuse(w, tap.Refusal{Status: http.StatusUnauthorized, Message: "use the proxy's kubeconfig"})
		return
	}
	info, err := requestInfos.NewRequestInfo(r)
	if err != nil {
		refuse(w, tap.Refusal{Status: http.StatusBadRequest, Message: err.Error()})
		return
	}
	if info.Verb == "watch" {
		p.watches.ServeHTTP(w, r)
		return
	}

	if strings.HasSuffix(r.UserAgent(), "/"+installation.Client) {
		p.calls.ServeHTTP(w, r)
		return
	}

	body, err := io.ReadAll(r.Body)
	if err != nil {
		refuse(w, tap.Refusal{Status: http.StatusBadRequest, Message: err.Error()})
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	p.tap.Serve(w, r, describe(r.Method, info, body), p.forward, refuse)
}

// forward finishes a call even if its caller dies, so that the tap records what
// really happened.
func (p *proxy) forward(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	defer cancel()
	p.calls.ServeHTTP(w, r.WithContext(ctx))
}

func refuse(w http.ResponseWriter, refusal tap.Refusal) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(refusal.Status)
	_ = json.NewEncoder(w).Encode(metav1.Status{ // Fails only if the caller has left.
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Code:     int32(refusal.Status),
		Reason:   metav1.StatusReason(refusal.Code),
		Message:  refusal.Message,
	})
}
