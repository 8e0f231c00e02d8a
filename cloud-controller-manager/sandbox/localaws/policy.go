package localaws

import (
	"fmt"
	"net/http"
	"net/url"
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
	if strings.HasPrefix(req.action, "Create") && (req.form.Has("Tags.member.1.Key") || req.form.Has("TagSpecification.1.Tag.1.Key")) ||
		req.action == "ImportCertificate" && req.form.Has("TagKey") {
		needed = append(needed, svc.iamPrefix+svc.tagAction)
	}
	for _, action := range append(needed, s.callsInCallersName(req)...) {
		allows := func(pattern string) bool {
			matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(action)) // A broken pattern allows nothing.
			return matched
		}
		if !slices.ContainsFunc(s.options.AllowedActions, allows) || !s.meetsTagCondition(req, action) {
			_, arn := s.roleSession(s.caller).principal()
			message := fmt.Sprintf("User: %s is not authorized to perform: %s", arn, action)
			return &apiError{Status: http.StatusForbidden, Code: svc.deniedCode, Message: message}
		}
	}
	return nil
}

// callsInCallersName lists what ELB asks of EC2 to serve a request.
func (s *session) callsInCallersName(req *request) (actions []string) {
	if req.action == "CreateLoadBalancer" {
		actions = append(actions, "ec2:DescribeAccountAttributes", "ec2:DescribeInternetGateways")
	}
	if req.form.Has("SubnetMappings.member.1.AllocationId") {
		actions = append(actions, "ec2:DescribeAddresses")
	}
	if s.options.ChecksGroupsAsCaller && req.form.Has("SecurityGroups.member.1") {
		actions = append(actions, "ec2:GetSecurityGroupsForVpc")
	}
	return actions
}

// onlyDryRun stands for an action that is here to be allowed or denied. A dry run does not get as far as a handler.
func onlyDryRun(*session, *service, url.Values) (any, error) {
	return nil, refuse("UnsupportedOperation", "The sandbox answers this action only with DryRun")
}
