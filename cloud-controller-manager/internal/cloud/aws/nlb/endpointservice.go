package nlb

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// People can take days to publish a record or to leave. Fairlead looks again after so many seconds, doubling.
const firstBeat, slowestBeat = 4, 300

// The writes on an endpoint service.
type (
	// CreateEndpointService makes one that allows nobody.
	CreateEndpointService struct {
		plan.Resource
		LoadBalancer, Token, DNSName string
		AcceptsAll                   bool
		Tags                         resource.Tags
	}
	// ModifyEndpointService leaves what is nil or empty as it is. A DNSName of "" removes that.
	ModifyEndpointService struct {
		plan.Resource
		AcceptanceRequired, IPv6 *bool
		DNSName                  *string
		// LoadBalancer is one to add.
		LoadBalancer string
	}
	SetPrincipals struct {
		plan.Resource
		Add, Remove []string
	}
	VerifyDNSName         struct{ plan.Resource }
	DeleteEndpointService struct{ plan.Resource }
)

// planEndpointService comes last, since it lets consumers in only once the ports and the security groups are as they should be.
func (p *planner) planEndpointService(at placed, declared plan.ID) {
	wanted, link := p.Spec.EndpointService, p.Link
	if link == nil && (!wanted.Wanted || p.exists()) {
		return
	}
	guards := []plan.ID{p.plan.Aligned, p.plan.Fail(plan.Firewall, p.Security.Err), p.plan.Fail(plan.LoadBalancer, p.ForwardingErr)}
	if p.access != nil {
		guards = append(guards, p.access.set)
	}
	for i, op := range p.plan.Ops {
		if put, ok := op.Request.(PutListener); ok && put.Settings.Protocol == spec.TLS && !model.IsPlaceholder(put.ID()) {
			guards = append(guards, plan.ID(i+1)) // The port may be plain until then.
		}
	}
	guards = append(guards, p.plan.Add(plan.Op{AfterAllOf: declared})) // Narrower source ranges are in force.
	defer p.plan.About(plan.Addon)()
	link = cmp.Or(link, &Link{})
	switch {
	case p.failed(link.Err), link.ID == "" && p.awaitsNewEndpointService():
	case link.State == resource.EndpointServiceDeleting:
		p.plan.Add(plan.Op{Wait: plan.WaitFor("AWS to delete endpoint service %s", link.ID)})
	case link.Ours && p.Frozen:
		// Its successor is the one to connect to.
		if p.plan.Tell(link.addon(p.Superseded), p.Superseded); p.Superseded {
			p.narrowEndpointService(wanted)
		}
	case p.Frozen:
	case link.Ours && wanted.Wanted:
		p.plan.Tell(link.addon(false), true)
		p.updateEndpointService(at, guards)
	case link.Ours:
		p.endEndpointService()
	case !wanted.Wanted:
		p.plan.Parts.Drop(partEndpointService)
	case link.ID != "":
		p.plan.Parts.Drop(partEndpointService)
		p.failed(model.Lasting(model.Explained(model.Refuse(model.OwnershipConflict, "the load balancer has endpoint service %s, which is not Fairlead's to change, and AWS allows no second one. "+
			"Delete it, or remove %s", link.ID, spec.KeyEndpointService.Name()),
			"Traffic is not affected, but the Service's PrivateLink annotations are not applied")))
	default:
		p.createEndpointService(guards)
	}
	if wanted.Wanted && !p.Frozen {
		p.noteWhoConnects(wanted)
	}
}

// awaitsNewEndpointService keeps one that AWS does not show yet from passing for absent. A create that got no reply is repeated instead.
func (p *planner) awaitsNewEndpointService() bool {
	part := p.plan.Parts.Get(partEndpointService)
	repeats := part.ID == "" && p.Goal == plan.Serve && p.Spec.EndpointService.Wanted
	unseen := part.State == model.PartPlanned && p.Now.Before(part.Until()) && !repeats
	if unseen {
		p.plan.Add(plan.Op{Wait: plan.WaitFor("AWS to show the new endpoint service")})
	}
	return unseen
}

func (p *planner) createEndpointService(guards []plan.ID) {
	wanted, id := p.Spec.EndpointService, model.Placeholder("endpoint service")
	part := p.plan.Parts.Get(partEndpointService)
	if part.State != model.PartPlanned || !p.Now.Before(part.Until()) {
		part = model.Part{Kind: partEndpointService, Name: partEndpointService, State: model.PartPlanned, Since: p.Now, Seconds: int(resource.VisibilityTime.Seconds())}
	}
	request := CreateEndpointService{Resource: plan.Resource(id), LoadBalancer: p.ARN, DNSName: wanted.DNSName, AcceptsAll: wanted.AcceptsAll, Tags: p.CreationTags()}
	// A repeat must have the same token, and any other request, also for one that was deleted since, another.
	request.Token = p.ARN[max(0, len(p.ARN)-16):] + resource.Digest(fmt.Sprint(request, part.Since.UnixNano()))
	op := plan.Op{Action: plan.Add, Summary: "create an endpoint service", Request: request, Settings: balancer.Moved(
		plan.Setting{Name: "acceptance required", To: strconv.FormatBool(!wanted.AcceptsAll)}, plan.Setting{Name: "private DNS name", To: wanted.DNSName},
	)}
	if p.exists() && p.Info().State == model.StateActive {
		p.plan.Parts.Put(part)
	} else {
		op.Wait = plan.WaitFor("the load balancer to be active")
	}
	part.ID, part.Seconds = id, int(resource.SlowVisibilityTime.Seconds())
	op.Puts = []model.Part{part}
	created := p.plan.Add(op)
	p.allowPrincipals(id, nil, append(guards, created)...)
	p.plan.Add(plan.Op{Wait: plan.WaitFor("AWS to show the new endpoint service")}, created)
}

// narrowEndpointService shuts out those that wanted does not let in. What opens anything must wait for its operations.
func (p *planner) narrowEndpointService(wanted spec.EndpointService) []plan.ID {
	link := p.Link
	done := []plan.ID{p.plan.Fail(plan.Addon, link.Principals.Err)}
	if link.AcceptsAll && !wanted.AcceptsAll {
		done = append(done, p.setAcceptance(true))
	}
	if unwanted := without(link.Principals.Value, wanted.Principals); len(unwanted) > 0 {
		done = append(done, p.plan.Add(plan.Op{Action: plan.Remove, Summary: "stop allowing " + calls.Summarize(unwanted) + " to connect",
			Request: SetPrincipals{Resource: plan.Resource(link.ID), Remove: unwanted}}))
	}
	return done
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(some, item) })
}

func (p *planner) allowPrincipals(id string, allowed []string, after ...plan.ID) {
	if missing := without(p.Spec.EndpointService.Principals, allowed); len(missing) > 0 {
		p.plan.Add(plan.Op{Action: plan.Add, Summary: "allow " + calls.Summarize(missing) + " to connect", Request: SetPrincipals{Resource: plan.Resource(id), Add: missing}}, after...)
	}
}

func (p *planner) setAcceptance(required bool, after ...plan.ID) plan.ID {
	summary := "accept new connections without asking"
	if required {
		summary = "require acceptance of new connections"
	}
	return p.plan.Add(plan.Op{Summary: summary, Request: ModifyEndpointService{Resource: plan.Resource(p.Link.ID), AcceptanceRequired: &required}}, after...)
}

func (p *planner) updateEndpointService(at placed, guards []plan.ID) {
	wanted, link, id := p.Spec.EndpointService, p.Link, plan.Resource(p.Link.ID)
	first := plan.ID(len(p.plan.Ops))
	p.plan.Fail(plan.Addon, link.Connections.Err)
	guards = append(guards, p.narrowEndpointService(wanted)...)
	p.RetagListed(p.plan, "the endpoint service", link.ID, link.Tags, p.OwnerTags().With(p.CommonTags()), link.Tags.OwnersKeys())
	if len(link.LoadBalancers) == 0 {
		guards = append(guards, p.plan.Add(plan.Op{Summary: "put the load balancer behind endpoint service " + link.ID, Request: ModifyEndpointService{Resource: id, LoadBalancer: p.ARN}}, guards...))
	}
	if p.allowPrincipals(link.ID, link.Principals.Value, guards...); wanted.AcceptsAll && !link.AcceptsAll {
		p.setAcceptance(false, guards...)
	}
	if at.dualStack && !link.IPv6 {
		p.plan.Add(plan.Op{Action: plan.Add, Summary: "offer the endpoint service over IPv6", Request: ModifyEndpointService{Resource: id, IPv6: new(true)}}, append(guards, at.by)...)
	}
	state := model.PartServing
	switch {
	case wanted.DNSName != link.DNSName:
		p.plan.Add(plan.Op{Summary: "change the private DNS name", Settings: []plan.Setting{{Name: "private DNS name", From: link.DNSName, To: wanted.DNSName}},
			Request: ModifyEndpointService{Resource: id, DNSName: &wanted.DNSName}})
	case link.DNSName != "" && !link.Proof.Verified:
		state = model.PartChecking
		p.awaitPeople(state, VerifyDNSName{id}, model.AwaitingVerification, "AWS to verify the private DNS name "+link.DNSName)
	}
	if state == model.PartServing {
		p.plan.Parts.Put(link.part(state))
	}
	// What the Service is told of it comes from the read, so a change needs another.
	changes := slices.DeleteFunc(p.plan.All()[first:], func(op plan.ID) bool { return p.plan.Ops[op-1].Summary == "" })
	switch {
	case link.State == resource.EndpointServiceFailed:
		p.failed(model.Lasting(model.Explained(fmt.Errorf("AWS reports endpoint service %s as failed; delete it there to get a new one", link.ID),
			"Until then PrivateLink consumers may be unable to connect")))
	case link.State == resource.EndpointServicePending, len(changes) > 0:
		p.plan.Add(plan.Op{Wait: plan.WaitFor("AWS to update the endpoint service")}, changes...)
	}
}

func (l *Link) part(state model.PartState) model.Part {
	return model.Part{Kind: partEndpointService, Name: partEndpointService, ID: l.ID, State: state}
}

// awaitPeople waits at a slowing beat, which the record keeps. The request, if any, is sent once for each beat.
func (p *planner) awaitPeople(state model.PartState, request plan.Request, reason model.Reason, what string) {
	part := p.plan.Parts.Get(partEndpointService)
	if part.State != state || part.ID != p.Link.ID {
		part = p.Link.part(state)
		p.plan.Parts.Put(part)
	}
	if !p.Now.Before(part.Until()) {
		part.Since, part.Seconds = p.Now, min(max(2*part.Seconds, firstBeat), slowestBeat)
		p.plan.Add(plan.Op{Puts: []model.Part{part}}) // The beat slows even if the request fails.
		p.plan.Add(plan.Op{Request: request})
	}
	p.plan.Add(plan.Op{Wait: &plan.Wait{Reason: reason, For: what, Until: part.Until().Add(time.Second)}})
}

// endEndpointService is for one that the Service no longer asks for. Its consumers stay, and no others come.
func (p *planner) endEndpointService() {
	link := p.Link
	if link.Connections.Err == nil && len(link.Connections.Value) == 0 {
		p.deleteEndpointService()
		return
	}
	p.plan.Tell(link.addon(true), true)
	if p.narrowEndpointService(spec.EndpointService{}); !p.failed(link.Connections.Err) {
		p.awaitPeople(model.PartDraining, nil, model.StillInUse, fmt.Sprintf("the endpoint service's consumers to leave: %s. %s, or set %s again",
			link.consumers(anyConnection), link.wayOut(), spec.KeyEndpointService.Name()))
	}
}

func (l *Link) wayOut() string {
	return fmt.Sprintf("Have them delete their endpoints, or cut them off with 'aws ec2 reject-vpc-endpoint-connections --service-id %s --vpc-endpoint-ids ID'", l.ID)
}

func (p *planner) deleteEndpointService() plan.ID {
	p.plan.Parts.Put(p.Link.part(model.PartRemoving)) // It has been seen, so from now on its absence is real.
	return p.plan.Add(plan.Op{Subject: plan.Addon, Action: plan.Remove, Summary: "delete endpoint service " + p.Link.ID,
		Request: DeleteEndpointService{plan.Resource(p.Link.ID)}, Drops: partEndpointService})
}

// Reprieved reports whether an endpoint service keeps all of a load balancer from being removed, so that nothing else need be read.
func (o *Observation) Reprieved() bool {
	link := o.Link
	return link != nil && link.ID != "" && link.State != resource.EndpointServiceDeleting && (len(link.Connections.Value) > 0 || !link.Ours && o.Goal == plan.Delete)
}

// planLinkRemoval comes before all else in a removal, and reports whether that may go on.
func (p *planner) planLinkRemoval() bool {
	link := p.Link
	switch {
	case link == nil:
		return true
	case p.failed(cmp.Or(link.Err, link.Connections.Err)), link.ID == "" && p.awaitsNewEndpointService():
		return false
	case link.State == resource.EndpointServiceDeleting:
		p.plan.Add(plan.Op{Wait: plan.WaitFor("AWS to delete endpoint service %s", link.ID)})
		return false
	case p.Reprieved():
		p.planReprieve()
		return false
	case link.Ours && (p.Goal == plan.Delete || !p.created() && !p.retains()):
		p.plan.Require(p.deleteEndpointService())
	}
	return true
}

// planReprieve fails the removal in a way that is retried slowly. The wait keeps the retries from slowing further than the beat.
func (p *planner) planReprieve() {
	link, which, reason := p.Link, "the load balancer", model.StillInUse
	if p.plan.Reprieved = p.LB != nil; p.Replaced {
		which, reason = "the old load balancer "+p.Name(), model.Replacing
	}
	p.plan.Add(plan.Op{Wait: &plan.Wait{Reason: reason, Until: p.Now.Add(slowestBeat * time.Second), For: "the consumers of " + which + " to leave"}})
	because := func(format string, args ...any) error {
		return model.Lasting(model.Refuse(model.StillInUse, "%s stays in service, because %s", which, fmt.Sprintf(format, args...)))
	}
	retain := fmt.Sprintf("set %s: Retain to keep the load balancer for another Service", model.DeletionPolicyKey)
	consumed := fmt.Sprintf("endpoint service %s has consumers: %s. %s", link.ID, link.consumers(anyConnection), link.wayOut())
	switch {
	case !link.Ours:
		p.failed(because("it has endpoint service %s, which is not Fairlead's to delete. Delete that, or %s", link.ID, retain))
	case p.Replaced:
		// The new load balancer is in order, and is the one to connect to.
		defer p.plan.About(plan.Addon)()
		p.failed(because("%s", consumed))
		p.narrowEndpointService(spec.EndpointService{})
	default:
		err := because("%s, or %s", consumed, retain)
		p.failed(err)
		p.plan.Fail(plan.Addon, err)
		defer p.plan.About(plan.Addon)()
		p.narrowEndpointService(spec.EndpointService{})
	}
}

// withdrawIPv6 returns what a load balancer must wait for before it gives up IPv6.
func (p *planner) withdrawIPv6(addressType elbtypes.IpAddressType) plan.ID {
	link := p.Link
	if link == nil || addressType != elbtypes.IpAddressTypeIpv4 || p.State.IpAddressType != spec.DualStack || link.Err == nil && (!link.Ours || !link.IPv6) {
		return 0
	}
	if err := cmp.Or(link.Err, link.Connections.Err); err != nil {
		return p.plan.Fail(plan.LoadBalancer, err)
	}
	if consumers := link.consumers(func(c resource.Connection) bool { return c.IPv6 }); consumers != "" {
		return p.plan.Fail(plan.LoadBalancer, model.Lasting(model.Refuse(model.StillInUse, "the load balancer stays dualstack, because consumers connect over IPv6: %s. %s", consumers, link.wayOut())))
	}
	return p.plan.Add(plan.Op{Subject: plan.Addon, Action: plan.Remove, Summary: "stop offering the endpoint service over IPv6", Request: ModifyEndpointService{Resource: plan.Resource(link.ID), IPv6: new(false)}})
}

// noteWhoConnects warns where consumers are let in, or shut out, otherwise than the Service seems to say.
func (p *planner) noteWhoConnects(wanted spec.EndpointService) {
	if wanted.AcceptsAll && slices.Contains(wanted.Principals, spec.AnyPrincipal) {
		p.caveat("any AWS account that learns the endpoint service's name can connect: %s is *, and no acceptance is required. To prevent that, name the principals, or require acceptance", spec.KeyPrincipals.Name())
	}
	filters := cmp.Or(string(p.Spec.Access.PrivateLink), p.privateLinkRules()) == "on"
	for _, m := range p.Members {
		done := p.as(m)
		switch {
		case !m.Spec.Access.Restricted():
		case len(p.State.SecurityGroups) == 0:
			p.caveat("the source ranges cannot tell PrivateLink consumers apart: the load balancer has no security groups, and its targets see its own addresses. Limit the consumers by their principals instead")
		case filters:
			p.caveat(`the source ranges also shut out PrivateLink consumers whose own private addresses they lack; to let all consumers in, set %s: "off"`, spec.KeyPrivateLink.Name())
		}
		done()
	}
}
