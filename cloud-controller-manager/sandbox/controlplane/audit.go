package controlplane

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// auditPolicy covers ServiceAccounts alone, so it costs other users nothing.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: [system:serviceaccounts]
`

// Request is what RBAC was asked, and its answer.
type Request struct {
	User, Verb, Group string
	// Resource is like "services/status", or else a path like "/version".
	Resource string
	Allowed  bool
}

func (c *ControlPlane) auditPolicyFile() string {
	return filepath.Join(c.stateDir, "audit-policy.yaml")
}

// ServiceAccountRequests returns, from the API server's audit log, all that
// ServiceAccounts have asked since Start.
func (c *ControlPlane) ServiceAccountRequests() ([]Request, error) {
	log, err := os.ReadFile(c.auditLogFile())
	if err != nil {
		return nil, err
	}
	var requests []Request
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // It is being written.
		}
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		request := Request{
			User: event.User.Username, Verb: event.Verb, Resource: event.RequestURI,
			Allowed: event.Annotations["authorization.k8s.io/decision"] == "allow",
		}
		if object := event.ObjectRef; object != nil {
			request.Group, request.Resource = object.APIGroup, path.Join(object.Resource, object.Subresource)
		}
		requests = append(requests, request)
	}
	return requests, nil
}

func (c *ControlPlane) auditLogFile() string { return filepath.Join(c.stateDir, "audit.log") }
