// Package aws gives the sandbox and the tests the IAM policy that users are told to attach.
package aws

import (
	_ "embed"
	"encoding/json"
	"strings"
)

//go:embed iam-policy.json
var policy []byte

type statement struct {
	Effect    string
	Action    []string
	Condition struct{ Null map[string]string }
}

func allowing() (statements []statement) {
	var document struct{ Statement []statement }
	if err := json.Unmarshal(policy, &document); err != nil {
		panic("iam-policy.json: " + err.Error())
	}
	for _, each := range document.Statement {
		if each.Effect == "Allow" {
			statements = append(statements, each)
		}
	}
	return statements
}

// AllowedActions lists the actions that the policy allows.
func AllowedActions() []string {
	actions := []string{}
	for _, each := range allowing() {
		actions = append(actions, each.Action...)
	}
	return actions
}

// TagCondition names the tag keys, if any, that an action is allowed only with.
type TagCondition = struct{ InRequest, OnResource string }

// RequiredTags returns the policy's conditions on tags, by action.
func RequiredTags() map[string]TagCondition {
	required := map[string]TagCondition{}
	for _, each := range allowing() {
		var condition TagCondition
		for name, absent := range each.Condition.Null {
			if key, ok := strings.CutPrefix(name, "aws:RequestTag/"); ok && absent == "false" {
				condition.InRequest = key
			} else if key, ok := strings.CutPrefix(name, "aws:ResourceTag/"); ok && absent == "false" {
				condition.OnResource = key
			}
		}
		for _, action := range each.Action {
			required[action] = condition
		}
	}
	return required
}
