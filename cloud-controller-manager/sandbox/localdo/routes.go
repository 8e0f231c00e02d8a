package localdo

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// operation performs one API call, with the cloud's lock held.
type operation func(*Cloud, *request) (reply, *apiError)

const anyOtherPath = "/"

// operations is keyed by route, which is also the call's Op in the tap.
var operations = map[string]operation{
	"GET /v2/account":   (*Cloud).getAccount,
	"GET /v2/regions":   (*Cloud).listRegions,
	"GET /v2/vpcs/{id}": (*Cloud).getVPC,

	"GET /v2/droplets":                (*Cloud).listDroplets,
	"GET /v2/droplets/{id}":           (*Cloud).getDroplet,
	"GET /v2/droplets/{id}/firewalls": (*Cloud).listDropletFirewalls,

	"GET /v2/load_balancers":                          (*Cloud).listLoadBalancers,
	"POST /v2/load_balancers":                         (*Cloud).createLoadBalancer,
	"GET /v2/load_balancers/{id}":                     (*Cloud).getLoadBalancer,
	"PUT /v2/load_balancers/{id}":                     (*Cloud).replaceLoadBalancer,
	"DELETE /v2/load_balancers/{id}":                  (*Cloud).deleteLoadBalancer,
	"POST /v2/load_balancers/{id}/droplets":           editLoadBalancer((*Cloud).addBackends),
	"DELETE /v2/load_balancers/{id}/droplets":         editLoadBalancer((*Cloud).removeBackends),
	"POST /v2/load_balancers/{id}/forwarding_rules":   editLoadBalancer((*Cloud).addForwardingRules),
	"DELETE /v2/load_balancers/{id}/forwarding_rules": editLoadBalancer((*Cloud).removeForwardingRules),

	"GET /v2/firewalls":                  (*Cloud).listFirewalls,
	"POST /v2/firewalls":                 (*Cloud).createFirewall,
	"GET /v2/firewalls/{id}":             (*Cloud).getFirewall,
	"PUT /v2/firewalls/{id}":             (*Cloud).replaceFirewall,
	"DELETE /v2/firewalls/{id}":          (*Cloud).deleteFirewall,
	"POST /v2/firewalls/{id}/rules":      editFirewall((*Cloud).addFirewallRules),
	"DELETE /v2/firewalls/{id}/rules":    editFirewall((*Cloud).removeFirewallRules),
	"POST /v2/firewalls/{id}/droplets":   editFirewall((*Cloud).addFirewallDroplets),
	"DELETE /v2/firewalls/{id}/droplets": editFirewall((*Cloud).removeFirewallDroplets),
	"POST /v2/firewalls/{id}/tags":       editFirewall((*Cloud).addFirewallTags),
	"DELETE /v2/firewalls/{id}/tags":     editFirewall((*Cloud).removeFirewallTags),

	"GET /v2/tags":                     (*Cloud).listTags,
	"POST /v2/tags":                    (*Cloud).createTag,
	"GET /v2/tags/{name}":              (*Cloud).getTag,
	"DELETE /v2/tags/{name}":           (*Cloud).deleteTag,
	"POST /v2/tags/{name}/resources":   (*Cloud).tagResources,
	"DELETE /v2/tags/{name}/resources": (*Cloud).untagResources,

	"GET /v2/certificates":      (*Cloud).listCertificates,
	"GET /v2/certificates/{id}": (*Cloud).getCertificate,

	anyOtherPath: func(*Cloud, *request) (reply, *apiError) { return reply{}, notFound() },
}

type request struct {
	*http.Request
	body        []byte
	fromConsole bool
}

// target is the ID or name in the path, if there is one.
func (r *request) target() string {
	return cmp.Or(r.PathValue("id"), r.PathValue("name"))
}

func decode[T any](r *request) (T, *apiError) {
	var value T
	if err := json.Unmarshal(r.body, &value); err != nil {
		return value, &apiError{http.StatusBadRequest, "bad_request", "the body is not the expected JSON: " + err.Error()}
	}
	return value, nil
}

func (r *request) call() tap.Call {
	call := tap.Call{Op: r.Pattern, Resource: r.target(), Body: string(r.body)}
	if r.Pattern == anyOtherPath {
		call.Op = r.Method + " " + r.URL.Path
	}
	call.Write = r.Method != http.MethodGet && r.Method != http.MethodHead && !r.isDryRun()
	return call
}

func (r *request) isDryRun() bool {
	if r.Pattern != "POST /v2/load_balancers" && r.Pattern != "PUT /v2/load_balancers/{id}" {
		return false
	}
	body, err := decode[struct {
		ValidateOnly bool `json:"validate_only"`
	}](r)
	return err == nil && body.ValidateOnly
}

func route(serve func(http.ResponseWriter, *request, operation)) *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, op := range operations {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				panic(http.ErrAbortHandler)
			}
			serve(w, &request{Request: r, body: body}, op)
		})
	}
	return mux
}

func (c *Cloud) consoleHandler() http.Handler {
	return route(func(w http.ResponseWriter, r *request, op operation) {
		r.fromConsole = true
		c.perform(r, op, w.Header()).write(w)
	})
}

func (c *Cloud) apiHandler() http.Handler {
	mux := route(func(w http.ResponseWriter, r *request, op operation) {
		if !c.waitOutLatency(r) {
			return
		}
		c.tap.Serve(w, r.Request, r.call(), func(w http.ResponseWriter, _ *http.Request) {
			c.perform(r, op, w.Header()).write(w)
		}, writeRefusal)
	})
	for pattern, serve := range metadataRoutes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c.tap.Serve(w, r, tap.Call{Op: pattern}, serve, writeRefusal)
		})
	}
	return mux
}

// waitOutLatency reports whether the caller is still there afterwards.
func (c *Cloud) waitOutLatency(r *request) bool {
	c.mu.Lock()
	latency := c.options.Latency
	c.mu.Unlock()
	if latency == 0 {
		return true
	}
	select {
	case <-time.After(latency):
		return true
	case <-r.Context().Done():
		return false
	}
}

func (c *Cloud) perform(r *request, op operation, header http.Header) reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !r.fromConsole {
		if err := c.authenticate(r); err != nil {
			return err.reply()
		}
		if err := c.spendRequest(header); err != nil {
			return err.reply()
		}
	}
	result, err := op(c, r)
	if err != nil {
		return err.reply()
	}
	return result
}

func (c *Cloud) authenticate(r *request) *apiError {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || token != c.token {
		return &apiError{http.StatusUnauthorized, "unauthorized", "the access token is missing or not valid"}
	}
	return nil
}
