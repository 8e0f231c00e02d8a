package localdo

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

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
