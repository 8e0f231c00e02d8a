package nlb

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// linked is a scene whose Service asks for the endpoint service that it has, which allows "partner".
func linked() scene {
	s := newScene()
	s.Owner.Spec.EndpointService = spec.EndpointService{Wanted: true, Principals: []string{"partner"}}
	s.Link = s.PickEndpointService([]resource.EndpointService{{ID: "vpce-svc-1", LoadBalancers: []string{lbARN}, Tags: s.Owner.CreationTags()}})
	s.Link.Principals.Value = []string{"partner"}
	return s
}

func TestEndpointService(t *testing.T) {
	type list = []string
	type edits = []func(scene)
	const unread = "the read failed"
	var (
		absent   = func(s scene) { s.Link = &Link{} }
		foreign  = func(s scene) { s.Link.Ours = false }
		unwanted = func(s scene) { s.Owner.Spec.EndpointService = spec.EndpointService{} }
		consumed = func(s scene) {
			s.Link.Connections.Value = []resource.Connection{{Endpoint: "vpce-1", Unaccepted: true}}
		}
		uncounted = func(s scene) { s.Link.Connections.Err = errors.New(unread) }
		deleted   = func(s scene) { s.Goal = plan.Delete }
		released  = func(s scene) { s.Goal = plan.Release }
		opened    = func(s scene) {
			s.Owner.Spec.EndpointService = spec.EndpointService{Wanted: true, Principals: list{"other"}, AcceptsAll: true}
		}
		named    = func(s scene) { s.Link.DNSName, s.Owner.Spec.EndpointService.DNSName = "example.com", "example.com" }
		recorded = func(id string, state model.PartState, age time.Duration) func(scene) {
			return func(s scene) {
				s.Record.Parts.Put(model.Part{Kind: partEndpointService, Name: partEndpointService, ID: id, State: state, Since: now.Add(-age), Seconds: 10})
			}
		}
		teardown = list{"delete load", "rules", "delete target", "delete security", "let go"}
	)
	for name, c := range map[string]struct {
		edits        edits
		writes       list
		waits, fails string
	}{
		"settled":                          {writes: list{"rules"}},
		"it is made closed":                {edits: edits{absent}, writes: list{"rules", "create an", "allow partner"}, waits: "to show"},
		"an unseen one is not made again":  {edits: edits{absent, recorded("vpce-svc-1", model.PartPlanned, time.Second)}, writes: list{"rules"}, waits: "to show"},
		"nor forgotten after a lost reply": {edits: edits{absent, unwanted, recorded("", model.PartPlanned, time.Second)}, writes: list{"rules"}, waits: "to show"},
		"an unread one is not made":        {edits: edits{absent, func(s scene) { s.Link.Err = errors.New(unread) }}, writes: list{"rules"}, fails: unread},
		"it closes before it opens":        {edits: edits{opened}, writes: list{"rules", "stop allowing", "allow other", "accept new"}, waits: "to update"},
		"acceptance precedes a principal": {edits: edits{func(s scene) { s.Link.AcceptsAll, s.Link.Principals.Value = true, nil }},
			writes: list{"rules", "require acceptance", "allow partner"}, waits: "to update"},
		"unread principals open nothing": {edits: edits{opened, func(s scene) { s.Link.Principals = model.Read[[]string]{Err: errors.New(unread)} }}, writes: list{"rules"}, fails: unread},
		"nor do unread security groups": {edits: edits{opened, func(s scene) { s.Security.Err = errors.New(unread) }},
			writes: list{"old and new rules", "stop allowing"}, fails: unread},
		"a frozen spec changes nothing": {edits: edits{opened, func(s scene) { s.Frozen = true }}, writes: list{"old and new rules"}},
		"nor deletes anything":          {edits: edits{unwanted, func(s scene) { s.Frozen = true }}, writes: list{"old and new rules"}},
		"a superseded one only closes":  {edits: edits{opened, func(s scene) { s.Frozen, s.Superseded = true, true }}, writes: list{"old and new rules", "stop allowing"}},
		"another owner's is retagged": {edits: edits{func(s scene) { s.Link.Tags = s.Link.Tags.With(resource.Tags{resource.TagCluster: "green"}) }},
			writes: list{"rules", "tag the"}, waits: "to update"},
		"a detached one is put back": {edits: edits{func(s scene) { s.Link.LoadBalancers = nil }}, writes: list{"rules", "put the"}, waits: "to update"},
		"a name awaits its record":   {edits: edits{named}, writes: list{"rules"}, waits: "to verify"},
		"a foreign one is refused":   {edits: edits{opened, foreign}, writes: list{"rules"}, fails: "not Fairlead's to change"},
		"and otherwise left alone":   {edits: edits{unwanted, foreign}, writes: list{"rules"}},

		"an unwanted one goes":          {edits: edits{unwanted}, writes: list{"rules", "delete endpoint"}},
		"but not with a consumer":       {edits: edits{unwanted, consumed}, writes: list{"rules", "stop allowing"}, waits: "vpce-1"},
		"nor if those are unknown":      {edits: edits{unwanted, uncounted}, writes: list{"rules", "stop allowing"}, fails: unread},
		"it precedes its load balancer": {edits: edits{deleted}, writes: append(list{"delete endpoint"}, teardown...)},
		"a consumer stops all deletion": {edits: edits{deleted, consumed}, writes: list{"stop allowing"}, fails: "vpce-1", waits: "to leave"},
		"so do unknown ones":            {edits: edits{deleted, uncounted}, fails: unread},
		"so does a foreign one":         {edits: edits{deleted, foreign}, fails: "not Fairlead's to delete", waits: "to leave"},
		"and one that is being deleted": {edits: edits{deleted, func(s scene) { s.Link.State = resource.EndpointServiceDeleting }}, waits: "to delete"},
		"a consumer stops a release":    {edits: edits{released, consumed}, writes: list{"stop allowing"}, fails: "vpce-1", waits: "to leave"},
		"also a group's that nobody asked for": {edits: edits{released, consumed, func(s scene) {
			s.Owner.Service.Annotations, s.RetainImplied = map[string]string{model.DeletionPolicyKey: "Retain"}, true
		}}, writes: list{"stop allowing"}, fails: "vpce-1", waits: "to leave"},
		"a kept load balancer stays whole": {edits: edits{released}, writes: list{"take Fairlead's", "rules", "let go", "remove tags"}},
		"a replaced one takes no more":     {edits: edits{deleted, consumed, func(s scene) { s.Replaced = true }}, writes: list{"stop allowing"}, fails: "the old load balancer", waits: "to leave"},
	} {
		t.Run(name, func(t *testing.T) {
			s := linked()
			for _, edit := range c.edits {
				edit(s)
			}
			s.expect(t, false, c.writes, c.waits, c.fails)
		})
	}
}

// run plans at a time, lets all requests but the refused one succeed, and records the parts.
func (s scene) run(at time.Time, refused string) (requests []plan.Request, _ plan.Step) {
	p := &plan.Plan{Parts: s.Record.Parts}
	s.Now = at
	s.Plan(p)
	result := p.Execute(func(op plan.Op, _ *plan.Outputs) plan.Outcome {
		if _, declares := op.Request.(plan.DeclareNeeds); declares && refused == "rules" {
			return plan.Outcome{Done: true, Errors: []error{errors.New("a range could not be revoked")}}
		}
		if op.Subject == plan.Addon || op.Action == plan.Remove {
			requests = append(requests, op.Request)
		}
		return plan.Outcome{Done: refused == "" || !strings.HasPrefix(op.Summary, refused)}
	})
	s.Record.Parts = result.Parts
	return requests, result.Steps[plan.Addon]
}

func TestARefusedWriteOfAnEndpointServiceHoldsUpWhatWouldHarm(t *testing.T) {
	s := linked()
	s.Owner.Spec.EndpointService = spec.EndpointService{Wanted: true, Principals: []string{"other"}, AcceptsAll: true}
	requests, _ := s.run(now, "stop allowing")
	assert.Equal(t, []plan.Request{SetPrincipals{Resource: "vpce-svc-1", Remove: []string{"partner"}}}, requests)

	requests, _ = s.run(now, "rules")
	assert.Len(t, requests, 1, "the old source ranges may still be in force")

	// As when a consumer comes between the read and the write. AWS would not guard an adopted load balancer's listeners.
	s = linked()
	s.Goal, s.Record.Origin = plan.Release, model.Adopted
	requests, _ = s.run(now, "delete endpoint")
	assert.Equal(t, []plan.Request{DeleteEndpointService{"vpce-svc-1"}}, requests)
}

func TestOnlyARepeatedCreateHasTheSameToken(t *testing.T) {
	s := linked()
	s.Link = &Link{}
	token := func(age time.Duration) string {
		requests, _ := s.run(now.Add(age), "create an")
		return requests[0].(CreateEndpointService).Token
	}
	first := token(0)
	assert.Equal(t, first, token(time.Second))
	s.Owner.Spec.EndpointService.AcceptsAll = true
	edited := token(2 * time.Second)
	assert.NotEqual(t, first, edited)
	s.Record.Parts.Put((&Link{EndpointService: resource.EndpointService{ID: "vpce-svc-1"}}).part(model.PartServing))
	assert.NotEqual(t, edited, token(3*time.Second), "it was deleted by hand")
}

func TestADNSNameIsCheckedAtASlowingBeat(t *testing.T) {
	s := linked()
	s.Link.DNSName, s.Owner.Spec.EndpointService.DNSName = "*.example.com", "*.example.com"
	s.Link.Proof = resource.DomainProof{Label: "_a", Value: "vpce:b"}
	var beats []int
	for range 9 {
		requests, step := s.run(time.Now(), "")
		assert.Equal(t, []plan.Request{VerifyDNSName{"vpce-svc-1"}}, requests)
		assert.Equal(t, plan.Rest, step.Next())
		assert.Contains(t, step.Addons[0].Message, "named _a.example.com with the value vpce:b")
		part := s.Record.Parts.Get(partEndpointService)
		requests, _ = s.run(part.Until().Add(-time.Second), "")
		assert.Empty(t, requests, "a pass between two beats")
		beats, part.Since = append(beats, part.Seconds), now
		s.Record.Parts.Put(part)
	}
	assert.Equal(t, []int{4, 8, 16, 32, 64, 128, 256, 300, 300}, beats)
}

func TestWhoseAnEndpointServiceIs(t *testing.T) {
	s := newScene()
	own, earlier := s.Owner.CreationTags(), s.Owner.CreationTags().With(resource.Tags{resource.TagUID: "earlier"})
	for name, c := range map[string]struct {
		tags          resource.Tags
		loadBalancers []string
		want          string
	}{
		"ours":                     {own, []string{lbARN}, "id true"},
		"an earlier owner's":       {earlier, []string{lbARN}, "id true"},
		"Terraform's":              {s.Owner.CommonTags(), []string{lbARN}, "id false"},
		"shared by hand":           {own, []string{lbARN, "another"}, "id false"},
		"moved by hand":            {own, []string{"another"}, " false"},
		"ours, detached":           {own, nil, "id true"},
		"someone else's, detached": {earlier, nil, " false"},
	} {
		link := s.PickEndpointService([]resource.EndpointService{{ID: "id", Tags: c.tags, LoadBalancers: c.loadBalancers}})
		assert.Equal(t, c.want, fmt.Sprint(link.ID, " ", link.Ours), name)
	}
}
