package binding

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/resources"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// draftWorkers is enough to fill the calls that read many target groups at once.
const draftWorkers = 40

// Offline returns a controller without a cluster or a cloud, fit only to Validate.
func Offline(scope reconcile.Scope, services corelisters.ServiceLister) *Controller {
	shared := reconcile.Config{Scope: scope, Services: services, Targets: targets.Client{Records: noRecords{}}}
	return newController(shared, resources.New(kind, nil), resources.New(lbcKind, nil), nil)
}

// noRecords can only be asked for members.
type noRecords struct{ targets.Records }

func (noRecords) Members(string) sets.Set[string] { return nil }

// All returns the cached bindings of both kinds.
func (c *Controller) All() []*v1alpha1.TargetGroupBinding {
	return slices.Concat(c.own.List(""), c.lbc.List(""))
}

// ListForbidden reports whether bindings of a kind that is served may exist unseen.
func (c *Controller) ListForbidden() bool {
	return c.kinds.Own && c.own.ListForbidden() || c.kinds.LBC && c.lbc.ListForbidden()
}

// Assume makes the drafts see a binding as if it were applied.
func (c *Controller) Assume(b *binding) { c.sourceOf(b).Assume(b) }

// Reconciles reports whether the binding would get passes.
func (c *Controller) Reconciles(b *binding) bool { return c.isActive(b) && (isLBCs(b) || c.kinds.Own) }

var targetGroupARN = regexp.MustCompile(`^arn:[a-z-]+:elasticloadbalancing:[a-z0-9-]+:\d+:targetgroup/([A-Za-z0-9-]+)/[0-9a-f]+$`)

// groupNameOf is the same whether the binding goes by the ARN or by the name.
func groupNameOf(b *binding) string {
	if parts := targetGroupARN.FindStringSubmatch(b.Spec.TargetGroupARN); parts != nil {
		return parts[1]
	}
	return cmp.Or(b.Spec.TargetGroupARN, b.Spec.TargetGroupName)
}

// Drafts runs a pass over each binding, and writes nothing. Of two that ask for one target group, the earlier wins.
func (c *Controller) Drafts(ctx context.Context, bindings []*binding) []*reconcile.Draft {
	drafts, byGroup := make([]*reconcile.Draft, len(bindings)), map[string][]int{}
	for i, b := range bindings {
		if name := groupNameOf(b); b.DeletionTimestamp != nil {
			byGroup[name] = slices.Insert(byGroup[name], 0, i) // It leaves the target group to the others.
		} else {
			byGroup[name] = append(byGroup[name], i)
		}
	}
	ctx, rivals := calls.WithSnapshot(ctx), slices.Collect(maps.Values(byGroup))
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), draftWorkers, len(rivals), func(group int) {
		for _, i := range rivals[group] {
			drafts[i] = c.draftOf(ctx, bindings[i])
		}
	})
	return drafts
}

func (c *Controller) draftOf(ctx context.Context, b *binding) *reconcile.Draft {
	ctx, cancel := context.WithTimeout(ctx, reconcile.PassTimeout)
	defer cancel()
	p := c.newPass(b)
	if p.draft = (&reconcile.Draft{Owner: b.UID, Edited: b.Generation != b.Status.ObservedGeneration}); b.DeletionTimestamp == nil {
		p.ensure(ctx, false)
	} else {
		p.remove(ctx)
	}
	p.draft.Fail(p.targets, p.firewall)
	return p.draft
}

// Validate says what is wrong with a binding, as far as its spec and the known Services and bindings tell.
func (c *Controller) Validate(b *binding) *reconcile.Draft {
	spec, step := b.Spec, plan.Step{Subject: plan.Targets}
	stated := TargetGroup{ARN: cmp.Or(spec.TargetGroupARN, spec.TargetGroupName), Name: groupNameOf(b), Protocol: spec.TargetGroupProtocol}
	switch {
	case stated.ARN == "":
		step.Fail(errNoTargetGroup)
	case spec.TargetGroupARN != "" && !targetGroupARN.MatchString(spec.TargetGroupARN):
		step.Fail(model.Refuse(model.TargetGroupNotFound, "targetGroupARN: %.120q is not a target group's ARN", spec.TargetGroupARN))
	default:
		step.Fail(c.take(b, stated))
	}
	_, err := nodeSelectorOf(b)
	step.Fail(err)
	step.Fail(checkSources(b))

	ofNodes, ref := spec.TargetType == instanceTargets || spec.NodeSelector != nil, spec.ServiceRef
	rulesOf(b, func(name string) []int {
		if ofNodes {
			step.Fail(needsPods(name))
		}
		return nil
	})
	if service, err := c.Services.Services(b.Namespace).Get(ref.Name); err == nil {
		if port := portOf(service, ref.Port, stated); port == nil {
			step.Fail(noSuchPort(ref))
		} else if ofNodes && port.NodePort == 0 {
			step.Fail(noNodePort(ref))
		}
	} else if ref.Port.Type == intstr.Int && (ref.Port.IntVal < 1 || ref.Port.IntValue() > allPorts.To) {
		step.Fail(model.Refuse(model.ServiceNotFound, "serviceRef.port is %d: want a port from 1 to 65535, or a name", ref.Port.IntVal))
	}
	draft := &reconcile.Draft{Owner: b.UID}
	draft.Fail(step)
	return draft
}
