package localaws

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
)

func (s *session) checkPolicy(req *request) error {
	svc := req.service
	if s.options.AllowedActions == nil || svc.iamPrefix == "" {
		return nil
	}
	needed := []string{svc.iamPrefix + req.action}
	if req.form.Has("Tags.member.1.Key") || req.form.Has("TagSpecification.1.Tag.1.Key") {
		needed = append(needed, svc.iamPrefix+svc.tagAction)
	}
	for _, action := range needed {
		allows := func(pattern string) bool {
			matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(action)) // A broken pattern allows nothing.
			return matched
		}
		if !slices.ContainsFunc(s.options.AllowedActions, allows) {
			_, arn := s.roleSession(s.caller).principal()
			message := fmt.Sprintf("User: %s is not authorized to perform: %s", arn, action)
			return &apiError{Status: http.StatusForbidden, Code: svc.deniedCode, Message: message}
		}
	}
	return nil
}
