package loadbalancer

import (
	"reflect"
	"testing"
	"time"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// group is led by its first member.
func group(members ...*Member) *Observation {
	owner := *members[0]
	owner.Service = owner.Service.DeepCopy()
	owner.Service.Name = "edge.shared"
	return &Observation{Input: plan.Input{Now: time.Unix(1_000_000, 0), Nodes: nodesOn("1")}, Member: &owner, Members: members}
}

// regrouped is the load balancer of some members, as others find it.
func regrouped(t *testing.T, before, after []*Member) *Observation {
	first := group(before...)
	first.CloudCertificates.Value = []godo.Certificate{{ID: "old"}}
	made, _, err := first.draft()
	require.NoError(t, err)
	o := group(after...)
	made.State.ID, made.State.Status = "lb", "active"
	o.LB, o.Targets = &LoadBalancer{Member: o.Member, State: made.State}, TargetsOf(made.State.DropletIDs)
	return o
}

func TestAGroupsPlan(t *testing.T) {
	type list = []*Member
	a, b, c := values{}.member(blue, "a", 80), values{}.member(blue, "b", 81), values{}.member(blue, "c", 82)
	localA, localB := values{}.member(blue, "a", 80, localPolicy), values{}.member(blue, "b", 81, localPolicy)
	unapplied := func(o *Observation) {
		wanted, _ := o.wantedSettings(&plan.Plan{}, o.LB)
		part := Unapplied(Differences(o.LB.State, wanted))
		part.Since = o.Now
		o.Record.Parts.Put(part)
	}
	large := values{"size-unit": "9"}.member(blue, "a", 80)
	for name, c := range map[string]struct {
		before, after list
		state         func(*Observation)
		// stuck is a kind of request that does not take effect.
		stuck          plan.Request
		puts           []string
		aligned, waits bool
	}{
		"another lead changes nothing": {before: list{a, b}, after: list{b, a}, aligned: true},
		"one write for all":            {before: list{a}, after: list{b, c}, puts: []string{"forwarding rules"}, aligned: true},
		"which must be accepted":       {before: list{a, b}, after: list{b}, stuck: PutLoadBalancer{}, waits: true},
		"and applied":                  {before: list{a, b}, after: list{b}, stuck: ConfirmForwarding{}, puts: []string{"forwarding rules"}, waits: true},
		"as later passes remember":     {before: list{a, b}, after: list{b}, state: unapplied},
		"other settings need not be":   {before: list{a}, after: list{large}, state: unapplied, aligned: true},
		"frozen":                       {before: list{a}, after: list{a}, state: func(o *Observation) { o.Frozen = true }},

		"a lead that leaves hands the check over": {before: list{localA, localB}, after: list{localB}, puts: []string{"forwarding rules and health check"}, aligned: true},
		"once the nodes admit it":                 {before: list{localA, localB}, after: list{localB}, stuck: AwaitFirewall{}, waits: true},

		"only a proof waits for the firewall": {before: list{a}, after: list{a}, stuck: AwaitFirewall{}, aligned: true},
		"like this": {before: list{a}, after: list{a}, stuck: AwaitFirewall{}, state: func(o *Observation) { o.Proving = true },
			aligned: true, waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			o := regrouped(t, c.before, c.after)
			if c.state != nil {
				c.state(o)
			}
			p := &plan.Plan{Parts: o.Record.Parts}
			o.Plan(p)
			var puts []string
			result := p.Execute(func(op plan.Op, _ *plan.Outputs) plan.Outcome {
				if reflect.TypeOf(op.Request) == reflect.TypeOf(c.stuck) {
					return plan.Outcome{Wait: plan.WaitFor("it")}
				}
				if _, ok := op.Request.(PutLoadBalancer); ok {
					puts = append(puts, describe(op))
				}
				return plan.Outcome{Done: true}
			})
			assert.Equal(t, c.puts, puts)
			assert.Equal(t, c.aligned, p.Aligned != 0 && result.Done(p.Aligned))
			assert.Equal(t, c.waits, len(result.Steps.Merged().Waits) > 0)
			assert.Empty(t, result.Steps.Merged().Errors)
		})
	}
}

func TestEachMemberHasItsOwnCertificate(t *testing.T) {
	secure := func(name string, port int32, key, value string) *Member {
		return values{key: value, "protocol": "https"}.member(blue, name, port)
	}
	a, b := secure("a", 443, "certificate-id", "old"), secure("b", 444, "certificate-id", "b")
	observe := func(members ...*Member) (*Observation, *plan.Plan) {
		o := regrouped(t, []*Member{values{}.member(blue, "a", 443)}, members)
		o.LB.State.ForwardingRules = append(a.spec.proxied.withCertificate("renewed"), b.spec.proxied.withCertificate("b")...)
		o.CloudCertificates.Value = []godo.Certificate{{ID: "renewed", Name: "a", Type: "lets_encrypt"}, {ID: "b", Name: "b"}}
		p := &plan.Plan{}
		o.Plan(p)
		return o, p
	}

	o, _ := observe(b)
	assert.False(t, o.NeedsCertificates())

	_, p := observe(b, a)
	done, _ := writes(p, false)
	assert.Equal(t, []string{"rules"}, done)
	require.Len(t, p.Notices, 1)
	assert.Equal(t, "shop/a", p.Notices[0].Member.String())

	// Another's renewable certificate must not pass for the renewal of a mistyped one.
	_, p = observe(a, b, secure("c", 445, "certificate-id", "typo"))
	done, step := writes(p, false)
	assert.Equal(t, []string{"rules"}, done)
	assert.Zero(t, p.Aligned)
	require.Len(t, step.Errors, 1)
	require.ErrorContains(t, step.Errors[0], "Service shop/c")
	assert.True(t, calls.Is(step.Errors[0], calls.Rejected))
}

func TestAMemberWhoseRulesAreInvalidIsNamed(t *testing.T) {
	open := &Cluster{Place: blue.Place}
	o := group(values{"type": "REGIONAL"}.member(open, "a", 80), values{"protocol": "https"}.member(open, "b", 81))
	_, _, err := o.PlanCreation(&plan.Plan{})
	require.ErrorContains(t, err, "Service shop/b")
	assert.Equal(t, model.InvalidConfiguration, model.ReasonOf(err, ""))
}
