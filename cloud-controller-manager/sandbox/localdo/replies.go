package localdo

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// reply is already encoded, so it can be sent after the lock is released.
type reply struct {
	status int
	body   []byte
}

var noContent = reply{status: http.StatusNoContent}

// object wraps one resource in the envelope that names its kind.
func object[T any](status int, kind string, value T) reply {
	return reply{status, encode(map[string]T{kind: value})}
}

func (r reply) write(w http.ResponseWriter) {
	if r.body != nil {
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
	}
	w.WriteHeader(r.status)
	if r.body != nil {
		_, _ = w.Write(r.body) // A caller that hung up is not the API's problem.
	}
}

func encode[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("localdo: %v", err))
	}
	return encoded
}

type apiError struct {
	status  int
	id      string
	message string
}

func notFound() *apiError {
	return &apiError{http.StatusNotFound, "not_found", "no such resource was found"}
}

func invalid(format string, args ...any) *apiError {
	return &apiError{http.StatusUnprocessableEntity, "unprocessable_entity", fmt.Sprintf(format, args...)}
}

func (e *apiError) reply() reply {
	return reply{e.status, encode(struct {
		ID        string `json:"id"`
		Message   string `json:"message"`
		RequestID string `json:"request_id"`
	}{e.id, e.message, uuid.NewString()})}
}

func writeRefusal(w http.ResponseWriter, refusal tap.Refusal) {
	(&apiError{refusal.Status, refusal.Code, refusal.Message}).reply().write(w)
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
