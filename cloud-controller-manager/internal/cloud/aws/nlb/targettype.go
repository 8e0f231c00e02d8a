package nlb

import (
	"cmp"
	"slices"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// A Service that states no target type keeps the one that it has, whatever the default
// is now. Only the observation tells which that is, so the spec may be read twice.

func (r *Member) defaultTargetType() elbtypes.TargetTypeEnum {
	return cmp.Or(r.settings.DefaultTargetType, spec.InstanceTarget)
}

// parseAs reads the Service as if the kind were the default.
func (r *Member) parseAs(kind elbtypes.TargetTypeEnum, reader *annotations.Reader) spec.LoadBalancer {
	settings := *r.settings
	settings.DefaultTargetType = kind
	return spec.Parse(r.Service, reader, &settings)
}

// likelyTargetType keeps a Service that is in service from being refused over a type that it may not have, as for lack of node ports.
func (r *Member) likelyTargetType() elbtypes.TargetTypeEnum {
	if !r.reader.States(spec.KeyTargetType) && (len(model.Published(r.Service)) > 0 || model.ClaimOn(r.Service).ID != "") {
		for _, kind := range []elbtypes.TargetTypeEnum{r.defaultTargetType(), spec.IPTarget, spec.InstanceTarget} {
			trial := r.reader.Again()
			if r.parseAs(kind, trial); trial.Err() == nil {
				return kind
			}
		}
	}
	return r.defaultTargetType()
}

// KeepTargetTypes reads the members' specs again where their target groups call for it. It returns what is wrong with them then.
func (o *Observation) KeepTargetTypes() (err error) {
	for _, m := range o.Members {
		if kind := o.targetTypeOf(m); m.Spec.Targets.Unstated && kind != m.Spec.Targets.Kind {
			reader := m.reader.Again()
			if m.Spec = m.parseAs(kind, reader); reader.Err() != nil {
				err = model.Refuse(model.InvalidConfiguration, "%w", reader.Err())
			}
		}
	}
	return err
}

// unstatedPods is the part that says so of this member.
func (r *Member) unstatedPods() model.Part {
	if r.OfStandIn() {
		return model.UnstatedPodsOf(r.Service)
	}
	return model.UnstatedPods
}

// targetTypeOf is for a member that states none.
func (o *Observation) targetTypeOf(m *Member) elbtypes.TargetTypeEnum {
	inUse := slices.DeleteFunc(o.OwnGroups(), func(g *TargetGroup) bool {
		return o.userOf(g) != m.name() || len(o.PortsOf(g)) == 0 || o.Record.Parts.Get(g.Name()).State == model.PartDraining
	})
	// Pods that a pass has served without recording them as kept were asked for, by an annotation that has since been removed.
	unrecorded := len(o.Record.Parts.OfKind(PartTargetGroup)) == 0 && !o.Record.DropsPods
	staysOnPods := func(g *TargetGroup) bool {
		madeFor := cmp.Or(g.Tags[resource.TagMember], g.Tags.Mark().Service)
		return g.OfPods() && (m.defaultTargetType() == spec.IPTarget || unrecorded && (o.TakenFrom != "" || madeFor == m.name()))
	}
	// The part has the name that an earlier owner gave it, until the first pass after a founding or a replacement.
	recorded := slices.ContainsFunc(o.Record.Parts.OfKind(model.UnstatedPods.Kind), func(part model.Part) bool {
		return !m.OfStandIn() || part == m.unstatedPods() || part == model.UnstatedPods && slices.ContainsFunc(inUse, (*TargetGroup).OfPods)
	})
	switch {
	case recorded, slices.ContainsFunc(inUse, staysOnPods):
		return spec.IPTarget
	case len(inUse) > 0:
		return spec.InstanceTarget
	case m.OfStandIn():
		return m.Spec.Targets.Kind // It may come from another load balancer, and lack what the default needs.
	default:
		return m.defaultTargetType()
	}
}

// recordTargetTypes stores for which members pods are targets although they do not say so.
func (p *planner) recordTargetTypes() {
	for _, part := range p.plan.Parts.OfKind(model.UnstatedPods.Kind) {
		if p.ForwardingErr == nil && !p.Frozen {
			p.plan.Parts.Drop(part.Name)
		}
	}
	for _, m := range p.Members {
		t := m.Spec.Targets
		if t.Unstated && t.Kind == spec.IPTarget && p.ForwardingErr == nil {
			p.plan.Parts.Put(m.unstatedPods())
		}
		if t.Unstated && t.Kind != m.defaultTargetType() {
			done := p.as(m)
			p.caveat("the load balancer keeps its target type, %s, although the default is %s. Set %s to choose", t.Kind, m.defaultTargetType(), spec.KeyTargetType.Name())
			done()
		}
	}
}
