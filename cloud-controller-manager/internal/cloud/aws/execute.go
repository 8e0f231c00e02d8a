package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/nlb"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// execution is one request on its way to AWS.
type execution struct {
	*driver
	outputs *plan.Outputs
	// id is that of the request's resource.
	id string
}

func (d *driver) Execute(ctx context.Context, op plan.Op, outputs *plan.Outputs) plan.Outcome {
	if isForSecurityGroup(op.Request, outputs) {
		return op.Outcome(d.sendToSecurityGroup(ctx, op.Request, outputs))
	}
	e := execution{d, outputs, outputs.Resolve(op.Request.ID())}
	if op.Subject == plan.Addon {
		return op.Outcome(e.sendToEndpointService(ctx, op.Request))
	}
	defer d.Caches.NoteWritten(e.id)
	err := e.send(ctx, op.Request)
	outcome := op.Outcome(err)
	if r, offers := op.Request.(nlb.SetCertificate); offers && r.MakesRoom && calls.Is(err, calls.Quota) {
		outcome.Done = true
	}
	return outcome
}

// patiently is call for a resource that AWS may not show yet, or that refers to such.
func patiently[In, Out, Options any](ctx context.Context, e execution, send func(context.Context, *In, ...func(*Options)) (*Out, error), input *In, ids ...string) (out *Out, err error) {
	err = e.OnceVisible(ctx, func() (err error) {
		out, err = api.Call(ctx, send, input)
		return err
	}, append(ids, e.id)...)
	return out, err
}

func (e execution) send(ctx context.Context, request plan.Request) (err error) {
	switch r := request.(type) {
	case nlb.CreateLoadBalancer:
		return e.createLoadBalancer(ctx, r)
	case nlb.DeleteLoadBalancer:
		return e.deleteLoadBalancer(ctx, r)
	case nlb.SetSubnets:
		_, err = patiently(ctx, e, e.ELB.SetSubnets, &elb.SetSubnetsInput{LoadBalancerArn: &e.id, SubnetMappings: r.Mappings, IpAddressType: r.AddressType, EnablePrefixForIpv6SourceNat: r.SourceNAT})
	case nlb.SetAddressType:
		_, err = patiently(ctx, e, e.ELB.SetIpAddressType, &elb.SetIpAddressTypeInput{LoadBalancerArn: &e.id, IpAddressType: r.AddressType})
	case nlb.ReserveCapacity:
		return e.reserveCapacity(ctx, r.Units)
	case nlb.SetSecurityGroups:
		return e.withGroups(ctx, r.Groups, func(groups []string) error {
			_, err := patiently(ctx, e, e.ELB.SetSecurityGroups,
				&elb.SetSecurityGroupsInput{LoadBalancerArn: &e.id, SecurityGroups: groups, EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic: r.PrivateLink}, groups...)
			return err
		})

	case nlb.CreateTargetGroup:
		return e.createTargetGroup(ctx, r)
	case nlb.SetHealthCheck:
		input := checkInput(r.Check)
		input.TargetGroupArn = &e.id
		return api.Write(ctx, e.ELB.ModifyTargetGroup, input)
	case nlb.DeleteTargetGroup:
		if err = api.Write(ctx, e.ELB.DeleteTargetGroup, &elb.DeleteTargetGroupInput{TargetGroupArn: &e.id}); calls.Is(err, calls.InUse) && r.WasAttached {
			// AWS takes a moment to notice that its listener has just gone.
			return &calls.Error{Op: "DeleteTargetGroup", Kind: calls.Busy, Message: err.Error()}
		}
		e.Caches.TargetGroups.Delete(e.id)
		e.Caches.NoteAbsent(e.id)
		return calls.Ignore(err, calls.NotFound)

	case nlb.PutListener:
		return e.putListener(ctx, r)
	case nlb.DeleteListener:
		if e.outputs.Resolve(r.Unless) != "" {
			return nil
		}
		return calls.Ignore(api.Write(ctx, e.ELB.DeleteListener, &elb.DeleteListenerInput{ListenerArn: &e.id}), calls.NotFound)
	case nlb.SetDefaultCertificate:
		arn := e.outputs.Resolve(r.Certificate)
		_, err = patiently(ctx, e, e.ELB.ModifyListener, &elb.ModifyListenerInput{ListenerArn: &e.id, Certificates: []elbtypes.Certificate{{CertificateArn: &arn}}}, arn)
	case nlb.SetCertificate:
		arn := e.outputs.Resolve(r.Certificate)
		certificates := []elbtypes.Certificate{{CertificateArn: &arn}}
		if !r.Offered {
			return api.Write(ctx, e.ELB.RemoveListenerCertificates, &elb.RemoveListenerCertificatesInput{ListenerArn: &e.id, Certificates: certificates})
		}
		_, err = patiently(ctx, e, e.ELB.AddListenerCertificates, &elb.AddListenerCertificatesInput{ListenerArn: &e.id, Certificates: certificates}, arn)

	case nlb.SetAttributes:
		return e.setAttributes(ctx, r.Attributes)
	case balancer.AddTags:
		e.Caches.Provisioning.Delete(e.id)
		_, err = patiently(ctx, e, e.ELB.AddTags, &elb.AddTagsInput{ResourceArns: []string{e.id}, Tags: r.Tags.ForELB()})
	case balancer.RemoveTags:
		e.Caches.Provisioning.Delete(e.id)
		return calls.Ignore(api.Write(ctx, e.ELB.RemoveTags, &elb.RemoveTagsInput{ResourceArns: []string{e.id}, TagKeys: r.Tags.Keys()}), calls.NotFound)
	default:
		return fmt.Errorf("a Network Load Balancer takes no %T", request)
	}
	return err
}

// withGroups gives use those of the planned groups that exist, and keeps the backend group from being deleted meanwhile.
func (e execution) withGroups(ctx context.Context, planned []string, use func(groups []string) error) error {
	e.BackendUse.RLock()
	defer e.BackendUse.RUnlock()
	var groups []string
	for _, plannedID := range planned {
		id := e.outputs.Resolve(plannedID)
		if _, deleted := e.Caches.DeletedBackends.Get(id); deleted {
			// It went with the cluster's last load balancer since this plan was made.
			backend := e.owner.BackendGroup()
			var err error
			if id, err = e.EnsureGroup(ctx, backend.Name, nlb.BackendDescription, backend.Tags); err != nil {
				return err
			}
			e.outputs.IDs[plannedID] = id
		}
		if id != "" {
			groups = append(groups, id)
		}
	}
	if len(groups) == 0 && len(planned) > 0 {
		return errors.New("none of its security groups could be made, and it could never gain its first")
	}
	err := use(groups)
	if api.HasCode(err, "InvalidSecurityGroup") {
		e.ForgetGroups(groups...)
	}
	return err
}

func (e execution) made(placeholder, id string) {
	e.outputs.IDs[placeholder] = id
	e.Caches.NoteCreated(id)
}

var errEmptyReply = errors.New("the reply is empty")

func (e execution) createLoadBalancer(ctx context.Context, r nlb.CreateLoadBalancer) error {
	var out *elb.CreateLoadBalancerOutput
	err := e.withGroups(ctx, r.State.SecurityGroups, func(groups []string) (err error) {
		out, err = patiently(ctx, e, e.ELB.CreateLoadBalancer, &elb.CreateLoadBalancerInput{
			Name: r.State.LoadBalancerName, Type: r.State.Type, Scheme: r.State.Scheme, SubnetMappings: r.Mappings, SecurityGroups: groups,
			IpAddressType: r.State.IpAddressType, EnablePrefixForIpv6SourceNat: r.State.EnablePrefixForIpv6SourceNat, Tags: r.Tags.ForELB(),
		}, groups...)
		return err
	})
	if err != nil {
		return err
	}
	if len(out.LoadBalancers) == 0 {
		return calls.NoReply("CreateLoadBalancer", errEmptyReply)
	}
	lb := &nlb.LoadBalancer{Member: e.owner, State: out.LoadBalancers[0], ARN: *out.LoadBalancers[0].LoadBalancerArn, Tags: r.Tags}
	if e.made(r.ID(), lb.ARN); lb.Spec.Name != "" {
		// With equal settings, AWS answers with whoever's load balancer has the name.
		if lb, err = e.load(ctx, lb.State, nil); err != nil {
			return calls.NoReply("DescribeTags", err)
		}
		if !lb.Holds(lb.Tags) {
			return fmt.Errorf("another load balancer has just taken the name %q", lb.Spec.Name)
		}
	}
	if api.IsProvisioning(lb.State) {
		e.Caches.Provisioning.Set(lb.ARN, lb.Tags)
	}
	e.outputs.Created = new(lb.Info())
	return nil
}

func (e execution) deleteLoadBalancer(ctx context.Context, r nlb.DeleteLoadBalancer) error {
	for _, arn := range r.TargetGroups {
		e.Caches.Leaving.Set(arn, e.owner.Service.UID) // A listing may show them as detached before AWS replies.
	}
	err := api.Write(ctx, e.ELB.DeleteLoadBalancer, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &e.id})
	if err != nil {
		for _, arn := range r.TargetGroups {
			e.Caches.Leaving.Delete(arn)
		}
	}
	if api.HasCode(err, "OperationNotPermitted") {
		return model.Refuse(model.DeletionProtected,
			"it has deletion protection, which Fairlead never lifts. Turn that off in AWS to have it deleted, "+
				"or annotate the Service with fairlead.dev/deletion-policy: Retain to keep it (%w)", err)
	}
	if calls.Is(err, calls.InUse) {
		return e.heldByAWS(r, err)
	}
	if err = calls.Ignore(err, calls.NotFound); err == nil {
		e.Caches.Created.Delete(e.id)
		e.Caches.Provisioning.Delete(e.id)
		e.Caches.NoteAbsent(e.id)
	}
	return err
}

func checkInput(c spec.HealthCheck) *elb.ModifyTargetGroupInput {
	input := &elb.ModifyTargetGroupInput{
		HealthCheckProtocol: c.Protocol, HealthCheckPort: &c.Port, HealthCheckIntervalSeconds: &c.Interval,
		HealthyThresholdCount: &c.Healthy, UnhealthyThresholdCount: &c.Unhealthy,
	}
	if c.Timeout != 0 {
		input.HealthCheckTimeoutSeconds = &c.Timeout
	}
	if c.Protocol != spec.TCP {
		input.HealthCheckPath, input.Matcher = &c.Path, &elbtypes.Matcher{HttpCode: &c.Codes}
	}
	return input
}

func (e execution) createTargetGroup(ctx context.Context, r nlb.CreateTargetGroup) error {
	c := checkInput(r.Check)
	out, err := api.Call(ctx, e.ELB.CreateTargetGroup, &elb.CreateTargetGroupInput{
		Name: r.State.TargetGroupName, Protocol: r.State.Protocol, Port: r.State.Port, VpcId: r.State.VpcId,
		TargetType: r.State.TargetType, IpAddressType: r.State.IpAddressType, Tags: r.Tags.ForELB(),
		HealthCheckProtocol: c.HealthCheckProtocol, HealthCheckPort: c.HealthCheckPort, HealthCheckPath: c.HealthCheckPath, Matcher: c.Matcher,
		HealthCheckIntervalSeconds: c.HealthCheckIntervalSeconds, HealthCheckTimeoutSeconds: c.HealthCheckTimeoutSeconds,
		HealthyThresholdCount: c.HealthyThresholdCount, UnhealthyThresholdCount: c.UnhealthyThresholdCount,
	})
	switch {
	case calls.Is(err, calls.Duplicate):
		// An earlier pass made it with another health check. Its record has the next one search for it.
		return &calls.Error{Op: "CreateTargetGroup", Kind: calls.Busy, Message: "it exists already"}
	case err != nil:
		return err
	case len(out.TargetGroups) == 0:
		return calls.NoReply("CreateTargetGroup", errEmptyReply)
	}
	group := &nlb.TargetGroup{TargetGroup: out.TargetGroups[0]}
	e.made(r.ID(), group.ARN())
	e.Caches.TargetGroups.Set(group.ARN(), api.TaggedTargetGroup{TargetGroup: group.TargetGroup, Tags: r.Tags})
	e.registries[group.Label()] = e.NewRegistry(e.Client, group.TargetGroup)
	return nil
}

func (e execution) putListener(ctx context.Context, r nlb.PutListener) error {
	action, ids := elbtypes.Action{Type: elbtypes.ActionTypeEnumForward, ForwardConfig: &elbtypes.ForwardActionConfig{}}, []string{e.outputs.Resolve(r.LoadBalancer)}
	for _, to := range r.Action.Forwards {
		ids = append(ids, e.outputs.Resolve(to.ARN))
		action.ForwardConfig.TargetGroups = append(action.ForwardConfig.TargetGroups, elbtypes.TargetGroupTuple{TargetGroupArn: new(ids[len(ids)-1]), Weight: &to.Weight})
	}
	if r.Action.Sticky {
		action.ForwardConfig.TargetGroupStickinessConfig = &elbtypes.TargetGroupStickinessConfig{Enabled: new(true)}
	}
	if len(r.Action.Forwards) == 1 {
		action.TargetGroupArn, action.ForwardConfig = &ids[1], nil
	}
	s, input := r.Settings, &elb.ModifyListenerInput{ListenerArn: &e.id, Protocol: r.Settings.Protocol, DefaultActions: []elbtypes.Action{action}}
	if s.Protocol == spec.TLS {
		s.Certificate = e.outputs.Resolve(s.Certificate)
		ids = append(ids, s.Certificate)
		input.Certificates, input.SslPolicy, input.AlpnPolicy = []elbtypes.Certificate{{CertificateArn: &s.Certificate}}, &s.Policy, []string{s.ALPN}
	}
	if e.id != "" {
		_, err := patiently(ctx, e, e.ELB.ModifyListener, input, ids...)
		return err
	}
	out, err := patiently(ctx, e, e.ELB.CreateListener, &elb.CreateListenerInput{
		LoadBalancerArn: &ids[0], Port: &r.Port, Tags: r.Tags.ForELB(),
		Protocol: input.Protocol, DefaultActions: input.DefaultActions, Certificates: input.Certificates, SslPolicy: input.SslPolicy, AlpnPolicy: input.AlpnPolicy,
	}, ids...)
	if err == nil && len(out.Listeners) == 0 {
		return calls.NoReply("CreateListener", errEmptyReply)
	}
	if err == nil {
		e.made(r.ID(), *out.Listeners[0].ListenerArn)
	}
	return err
}

// attributeList is for the three types of attribute, which differ only in name.
func attributeList[T any](changed spec.Attributes, attribute func(key, value *string) T) (list []T) {
	for _, key := range slices.Sorted(maps.Keys(changed)) {
		list = append(list, attribute(&key, new(changed[key])))
	}
	return list
}

func (e execution) setAttributes(ctx context.Context, changed spec.Attributes) (err error) {
	switch {
	case strings.Contains(e.id, ":targetgroup/"):
		list := attributeList(changed, func(k, v *string) elbtypes.TargetGroupAttribute {
			return elbtypes.TargetGroupAttribute{Key: k, Value: v}
		})
		_, err = patiently(ctx, e, e.ELB.ModifyTargetGroupAttributes, &elb.ModifyTargetGroupAttributesInput{TargetGroupArn: &e.id, Attributes: list})
	case strings.Contains(e.id, ":listener/"):
		list := attributeList(changed, func(k, v *string) elbtypes.ListenerAttribute { return elbtypes.ListenerAttribute{Key: k, Value: v} })
		_, err = patiently(ctx, e, e.ELB.ModifyListenerAttributes, &elb.ModifyListenerAttributesInput{ListenerArn: &e.id, Attributes: list})
	default:
		list := attributeList(changed, func(k, v *string) elbtypes.LoadBalancerAttribute {
			return elbtypes.LoadBalancerAttribute{Key: k, Value: v}
		})
		_, err = patiently(ctx, e, e.ELB.ModifyLoadBalancerAttributes, &elb.ModifyLoadBalancerAttributesInput{LoadBalancerArn: &e.id, Attributes: list})
	}
	return err
}
