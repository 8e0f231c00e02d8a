package localaws

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// request is one parsed API call.
type request struct {
	id      string
	service *service
	action  string
	form    url.Values
	caller  caller
}

func (req *request) op() string { return req.service.opPrefix + req.action }

func (req *request) isDryRun() bool { return req.form.Get("DryRun") == "true" }

func (c *Cloud) serveAPI(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	encoded := cmp.Or(string(body), r.URL.RawQuery)
	form, shown, isACM := acmForm(r, body)
	if !isACM {
		form, err = url.ParseQuery(encoded)
		shown, _ = url.QueryUnescape(encoded) // ParseQuery reports any bad escape.
	}
	req := &request{
		id:      uuid.NewString(),
		service: cmp.Or(services[form.Get("Version")], &service{}),
		action:  form.Get("Action"),
		form:    form,
		caller:  callerOf(r),
	}
	if err != nil {
		req.refuse(w, tap.Refusal{Status: http.StatusNotFound, Code: "MalformedQueryString", Message: err.Error()})
		return
	}
	if req.caller.isConsole() {
		c.answer(r.Context(), w, req)
		return
	}

	call := tap.Call{Op: req.op(), Resource: mainResource(form), Write: isWrite(req.action) && !req.isDryRun(), Body: shown}
	latency := c.account.arrive(req)
	c.tap.Serve(w, r, call, func(w http.ResponseWriter, r *http.Request) {
		// A call that has arrived takes effect even if its caller has left.
		select {
		case <-time.After(latency):
		case <-r.Context().Done():
		}
		c.answer(r.Context(), w, req)
	}, req.refuse)
}

// arrive notes who signed the call and returns how long it takes.
func (a *account) arrive(req *request) time.Duration {
	defer a.lock().unlock()
	a.signatures = append(a.signatures, Signature{
		Op: req.op(), AccessKey: req.caller.accessKey, RoleARN: a.roleSession(req.caller).RoleARN,
	})
	return a.options.Latency
}

func (c *Cloud) answer(ctx context.Context, w http.ResponseWriter, req *request) {
	s := &session{account: c.account, caller: req.caller}
	output, err := s.perform(req)
	if err != nil {
		refusal := &apiError{Status: http.StatusInternalServerError, Message: err.Error()}
		errors.As(err, &refusal)
		req.refuse(w, tap.Refusal(*refusal))
		return
	}
	if s.unlocked != nil {
		s.unlocked(ctx)
	}
	req.write(w, http.StatusOK, req.service.reply(req.action, req.id, output))
}

func (s *session) perform(req *request) (any, error) {
	handler, ok := req.service.actions[req.action]
	if !ok {
		return nil, refuse("InvalidAction", "The action %s is not valid for version %s", req.action, req.form.Get("Version"))
	}
	defer s.lock().unlock()
	if err := s.admit(req); err != nil {
		return nil, err
	}
	if req.isDryRun() {
		return nil, &apiError{Status: http.StatusPreconditionFailed, Code: "DryRunOperation", Message: "The request was allowed, but DryRun is set"}
	}
	s.noteCertificateUsers()
	return handler(s, req.service, req.form)
}

func (s *session) admit(req *request) error {
	svc := req.service
	switch {
	case s.caller.isConsole(), req.action == webIdentityAction:
		return nil
	case s.caller.accessKey == "":
		return &apiError{Status: http.StatusForbidden, Code: "MissingAuthenticationToken", Message: "The request is not signed"}
	case svc.buckets != nil && !s.takeTokens(svc.buckets(s.options.Buckets, req.action, req.form)):
		s.refusals++
		return &svc.throttled
	}
	return s.checkPolicy(req)
}

// refuse renders an error. An injected one may leave its code to follow from
// its status, so that one test can serve several clouds.
func (req *request) refuse(w http.ResponseWriter, refusal tap.Refusal) {
	refusal.Status = cmp.Or(refusal.Status, http.StatusBadRequest)
	if refusal.Code == "" {
		switch {
		case refusal.Status == http.StatusTooManyRequests && req.service.throttled.Code != "":
			refusal = tap.Refusal(req.service.throttled)
		case refusal.Status == http.StatusForbidden:
			refusal.Code = req.service.deniedCode
		case refusal.Status == http.StatusServiceUnavailable:
			refusal.Code = "ServiceUnavailable"
		case refusal.Status >= http.StatusInternalServerError:
			refusal.Code = "InternalFailure"
		default:
			refusal.Code = req.service.malformedCode
		}
	}
	if refusal.Code == req.service.conflictCode {
		refusal.Status = http.StatusConflict
	}
	req.write(w, refusal.Status, req.service.refusal(refusal.Status, refusal.Code, refusal.Message, req.id))
}

func (req *request) write(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", req.service.contentType())
	w.Header().Set("X-Amzn-Requestid", req.id)
	w.WriteHeader(status)
	_, _ = w.Write(body) // A caller that hung up is not the API's problem.
}

// mainResource is the one thing that a call addresses: its ARN or ID, or the
// name of what it creates.
func mainResource(form url.Values) string {
	switch name := cmp.Or(form.Get("LoadBalancerName"), form.Get("LoadBalancerNames.member.1")); {
	case name != "" && form.Get("Action") == "CreateLoadBalancer":
		return name
	case name != "" && !form.Has("LoadBalancerNames.member.2"):
		return ClassicARN(name)
	}
	for _, key := range []string{"TargetGroupArn", "ListenerArn", "LoadBalancerArn", "GroupId", "NetworkInterfaceId", "ServiceId", "RoleArn", "CertificateArn", "Name", "GroupName"} {
		if form.Has(key) {
			return form.Get(key)
		}
	}
	for list := range strings.FieldsSeq(`LoadBalancerArns.member TargetGroupArns.member ListenerArns.member ResourceArns.member
		ResourceId GroupId InstanceId NetworkInterfaceId SubnetId VpcId RouteTableId ServiceId`) {
		if form.Has(list+".1") && !form.Has(list+".2") {
			return form.Get(list + ".1")
		}
	}
	return ""
}
