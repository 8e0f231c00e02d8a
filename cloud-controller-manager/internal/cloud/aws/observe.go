package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/nlb"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// groupReadTimeout is all that a read of security groups may hold up the targets.
const groupReadTimeout = 3 * time.Second

// observer makes the reads behind one observation.
type observer struct {
	*nlb.Observation
	api    *account
	driver *driver
	pools  targets.Client
}

func (d *driver) Observe(ctx context.Context, found reconcile.LoadBalancer, in plan.Input, pools targets.Client) reconcile.Observation {
	o := observer{&nlb.Observation{Input: in, Owner: d.owner, Members: d.members}, d.account, d, pools}
	o.LB, _ = found.(*nlb.LoadBalancer)
	if o.readEndpointService(ctx); in.Goal != plan.Serve && o.Reprieved() {
		return o.Observation
	}
	if in.Goal != plan.Serve {
		o.readForRemoval(ctx)
		return o.Observation
	}
	o.ForwardingErr = o.readForwarding(ctx)
	if err := cmp.Or(o.KeepTargetTypes(), o.readBackends(ctx)); !o.Frozen {
		o.Refusal = cmp.Or(err, o.EndsTLSUnasked())
		o.Frozen = o.Refusal != nil
	}
	if o.LB != nil && !o.Frozen && !in.TargetsOnly {
		o.readSettings(ctx)
	}
	if o.Frozen && !in.TargetsOnly {
		o.readCertificatesToRenew(ctx)
	}
	if o.LB == nil || !o.Frozen && o.NeedsSubnets() {
		o.Subnets = model.ReadOf(o.api.Subnets.Get(ctx))
	}
	o.readLeavingSubnets(ctx)
	o.readTargets(ctx)
	o.Security = model.ReadOf(o.readSecurityGroups(ctx))
	o.readTargetsSecurityGroups(ctx)
	return o.Observation
}

// readForwarding falls back on the record's groups if it cannot read the listeners.
func (o observer) readForwarding(ctx context.Context) (listErr error) {
	var arns []string
	if o.LB != nil && !o.TargetsOnly {
		var listeners []elbtypes.Listener
		listErr = o.api.OnceVisible(ctx, func() (err error) {
			listeners, err = o.api.ListListeners(ctx, o.LB.ARN)
			return err
		}, o.LB.ARN)
		o.ListenersRead = listErr == nil
		for _, state := range listeners {
			l := &nlb.Listener{Listener: state}
			o.Listeners = append(o.Listeners, l)
			for _, to := range l.Forwards() {
				arns = append(arns, to.ARN)
			}
		}
	}
	parts := o.Record.Parts.OfKind(nlb.PartTargetGroup)
	for _, part := range parts {
		if part.ID != "" {
			arns = append(arns, part.ID)
		}
	}
	var lent []string
	if o.Goal == plan.Serve && !o.TargetsOnly {
		lent = o.LentARNs()
	}
	arns = append(arns, lent...)
	// A drift check has the listing anyway.
	searches := listErr == nil && !o.TargetsOnly && (o.NeedsSearch() || calls.InSnapshot(ctx) && o.LB != nil)
	arns, groups, err := o.readGroups(ctx, arns, searches)
	if err != nil {
		o.Listeners, o.ListenersRead = nil, false
		groups, _ = o.api.ReadTargetGroups(ctx, arns, true) // The targets need not wait for that read.
	}
	o.Groups = map[string]*nlb.TargetGroup{}
	for arn, state := range groups {
		o.Groups[arn] = &nlb.TargetGroup{TargetGroup: state.TargetGroup, Tags: state.Tags}
	}
	for arn, group := range o.Groups {
		group.Lent = o.IsLent(group)
		group.Foreign = group.Lent || !o.IsOwn(group)
		inUse := slices.Contains(lent, arn) || slices.ContainsFunc(o.Listeners, func(l *nlb.Listener) bool { return l.LeadsTo(arn) })
		if !inUse && (group.Foreign || o.servesAnother(ctx, group, &err)) {
			delete(o.Groups, arn)
		}
	}
	for _, part := range parts {
		found := slices.ContainsFunc(o.OwnGroups(), func(g *nlb.TargetGroup) bool { return g.Name() == part.Name })
		if !found && part.State == model.PartPlanned && o.Now.Before(part.Until()) {
			o.Unseen = append(o.Unseen, part)
		}
	}
	return cmp.Or(listErr, err)
}

// readGroups reads the known target groups and, if it searches, the detached ones. It returns the ARNs of both.
func (o observer) readGroups(ctx context.Context, known []string, searches bool) (arns []string, groups map[string]api.TaggedTargetGroup, err error) {
	cached := o.LB != nil && !o.ListenersRead
	var detached []string
	calls.Together(ctx, func() { groups, err = o.api.ReadTargetGroups(ctx, known, cached) }, func() {
		if searches {
			detached, o.SearchErr = o.searchDetached(ctx)
		}
	})
	detached = slices.DeleteFunc(detached, func(arn string) bool { return slices.Contains(known, arn) })
	more, moreErr := o.api.ReadTargetGroups(ctx, detached, cached)
	maps.Copy(groups, more)
	return append(known, detached...), groups, cmp.Or(err, moreErr)
}

// servesAnother reports whether someone has put the group behind another load balancer. A
// group goes on naming its load balancer for a moment after that is deleted.
func (o observer) servesAnother(ctx context.Context, group *nlb.TargetGroup, failure *error) bool {
	others := slices.DeleteFunc(slices.Clone(group.LoadBalancerArns), func(arn string) bool { return o.LB != nil && arn == o.LB.ARN })
	existing, err := o.api.LoadBalancerReader.Some(ctx, others...)
	*failure = cmp.Or(*failure, err)
	return err != nil || len(existing) > 0
}

// searchDetached lists the target groups without a load balancer that could be the members'. Those
// that came with the load balancer are named for its earlier owner, so that only their tags tell.
func (o observer) searchDetached(ctx context.Context) (arns []string, _ error) {
	ownName := func(g elbtypes.TargetGroup) bool {
		return strings.HasPrefix(sdk.ToString(g.TargetGroupName), resource.NamePrefix(o.Owner.Service))
	}
	inherits := o.Goal != plan.Serve || o.Record.Phase == model.TakingOver
	candidates, err := calls.SearchAll(ctx, o.api.AllTargetGroups.Do, func(g elbtypes.TargetGroup) bool {
		return len(g.LoadBalancerArns) == 0 && (ownName(g) || inherits && sdk.ToString(g.VpcId) == o.api.VPC && resource.GeneratedName.MatchString(sdk.ToString(g.TargetGroupName)))
	}, func(g elbtypes.TargetGroup) string { return *g.TargetGroupArn })

	var others []string
	for _, candidate := range candidates {
		arn := *candidate.TargetGroupArn
		switch owner, leaving := o.api.Caches.Leaving.Get(arn); {
		case leaving && owner != o.Owner.Service.UID:
			// It may be gone before it is read, and one missing group costs a shared read many more calls.
		case ownName(candidate):
			arns = append(arns, arn)
		default:
			others = append(others, arn)
		}
	}
	tagged, tagErr := o.api.TagReader.Some(ctx, others...)
	for arn, t := range tagged {
		if o.Owner.Holds(t) {
			arns = append(arns, arn)
		}
	}
	return arns, cmp.Or(err, tagErr)
}

// readSettings reads only the attributes, certificates and tags that a plan could change.
func (o observer) readSettings(ctx context.Context) {
	if len(o.WantedAttributes(o.LB)) > 0 {
		o.Attributes = model.ReadOf(o.api.ReadAttributes(ctx, o.LB.ARN))
	}
	if o.NeedsReservation() {
		o.Reservation = model.ReadOf(o.readReservation(ctx))
	}
	_, droppedTags := o.LB.AppliedIn(o.LB.Tags)
	for _, l := range o.Listeners {
		if len(droppedTags) > 0 {
			l.Tags = model.ReadOf(o.api.TagReader.Get(ctx, l.ARN()))
		}
		m, port, wanted := o.PortOn(l.Number())
		if wanted && l.Protocol == spec.TLS && m.ReadsCertificates(o.LB.Tags, port) {
			l.Certificates = model.ReadOf(o.api.ReadCertificates(ctx, l.ARN()))
		}
		if len(port.ListenerAttributes) > 0 || port.Alone != nil && len(port.Alone.ListenerAttributes) > 0 {
			l.Attributes = model.ReadOf(o.api.ReadAttributes(ctx, l.ARN()))
		}
	}
	for _, group := range o.OwnGroups() {
		if o.ListenersRead && o.NeedsAttributes(group) {
			group.Attributes = model.ReadOf(o.api.ReadAttributes(ctx, group.ARN()))
		}
	}
}

func (o observer) readCertificatesToRenew(ctx context.Context) {
	for _, l := range o.Listeners {
		if l.Protocol == spec.TLS {
			l.Certificates = model.ReadOf(o.api.ReadCertificates(ctx, l.ARN()))
		}
	}
}

// readLeavingSubnets takes a subnet for left once its time is over, or the load balancer's interface has gone.
func (o observer) readLeavingSubnets(ctx context.Context) {
	o.Leaving = sets.New[string]()
	for _, part := range o.Record.Parts.OfKind(nlb.PartSubnet) {
		if o.LB == nil || o.Now.After(part.Until()) || slices.Contains(o.LB.SubnetIDs(), part.ID) {
			continue
		}
		_, path, _ := strings.Cut(o.LB.ARN, ":loadbalancer/")
		if interfaces, err := o.api.FindInterfaces(ctx, api.Filter("subnet-id", part.ID), api.Filter("description", "ELB "+path)); err != nil || len(interfaces) > 0 {
			o.Leaving.Insert(part.ID)
		}
	}
}

// readBackends leaves out a Service that it cannot read, and has nil for one that does not exist.
func (o observer) readBackends(ctx context.Context) (failure error) {
	o.Backends, o.Forbidden = map[types.NamespacedName]*v1.Service{}, map[string]error{}
	for _, arn := range o.NewlyLent() {
		o.Forbidden[arn] = o.MayAdopt(o.Groups[arn].Label())
	}
	for _, name := range o.BackendServices() {
		if service, err := o.pools.Pods.Service(ctx, name); err != nil {
			failure = cmp.Or(failure, err)
		} else {
			o.Backends[name] = service
		}
	}
	return failure
}

func (o observer) readTargets(ctx context.Context) {
	for _, arn := range slices.Sorted(maps.Keys(o.Groups)) {
		group, m := o.Groups[arn], o.Owner
		matters := !group.Foreign && o.Record.Parts.Get(group.Name()).State != model.PartDraining || (!group.Foreign || group.Lent) && o.ListenersRead || group.Lent && o.LB == nil
		for _, number := range o.PortsOf(group) {
			if owner, _, wanted := o.PortOn(number); wanted {
				m, matters = owner, matters || group.Foreign && o.ListenersRead
			}
		}
		if matters {
			registry := o.api.NewRegistry(o.api.Client, group.TargetGroup)
			o.driver.registries[group.Label()], group.Targets = registry, o.pools.Observe(ctx, registry, m.Pool(group), o.Nodes)
		}
	}
	o.Pods = map[model.PodSource]*model.Read[[]model.Endpoint]{}
	for _, source := range o.PodSources() {
		o.Pods[source] = new(model.ReadOf(o.pools.Pods.Resolve(ctx, source)))
	}
}

func (o observer) readSecurityGroups(ctx context.Context) (s nlb.SecurityGroups, err error) {
	m := o.Owner
	if o.LB != nil && len(o.LB.State.SecurityGroups) == 0 || o.LB == nil && m.Spec.Access.NoGroup {
		return s, nil
	}
	ctx, cancel := context.WithTimeout(ctx, groupReadTimeout)
	defer cancel()
	if s.Named, err = o.api.namedGroups(ctx, spec.KeyGroups, m.Spec.Access.Groups); err != nil {
		return s, err
	}
	if given := o.api.GivenBackend(); given != "" && !o.TargetsOnly {
		if s.Given, err = o.api.GroupReader.Get(ctx, given); err != nil {
			return s, fmt.Errorf("--backend-security-group: %w", err)
		}
	}
	if s.Named = model.Unique(s.Named); o.LB != nil {
		if s.Attached, err = o.api.AttachedGroups(ctx, o.LB.State.SecurityGroups, o.Superseded); err == nil {
			s.Frontend, err = o.frontendAmong(ctx, slices.DeleteFunc(slices.Clone(s.Attached), func(group resource.SecurityGroup) bool { return slices.Contains(s.Named, group.ID) }))
		}
		if err != nil {
			return s, err
		}
	}

	parts := o.Record.Parts.OfKind(balancer.PartSecurityGroup)
	if o.LB != nil && len(s.Named) > 0 && (len(parts) > 0 || o.Record.Phase == model.TakingOver) {
		all, err := o.api.AllGroups.Do(ctx)
		for _, group := range all {
			if (m.IsFrontendOf(group) || parts.Get(group.Name).ID == group.ID) && !slices.Contains(o.LB.State.SecurityGroups, group.ID) && !slices.Contains(s.Named, group.ID) {
				s.Detached = group
			}
		}
		if err != nil {
			return s, err
		}
	}
	if o.LB == nil || o.LB.MayLackOwnGroup(s) {
		s.ByName = o.api.GroupIDsByName(ctx, m.BackendGroup(), m.NewFrontend(m.FrontendName()))
	}
	return s, nil
}

// frontendAmong returns the load balancer's own frontend group, or the zero value. That
// may be one that an earlier owner left, but never one borrowed from another Service.
func (o observer) frontendAmong(ctx context.Context, attached []resource.SecurityGroup) (resource.SecurityGroup, error) {
	if i := slices.IndexFunc(attached, o.LB.IsFrontendOf); i >= 0 {
		return attached[i], nil
	}
	for _, group := range attached {
		inherited, unlessShared := o.LB.Inherits(group, o.Record)
		if unlessShared {
			users, err := o.api.LoadBalancersWith(ctx, group.ID)
			if err != nil {
				return resource.SecurityGroup{}, err
			}
			inherited = !slices.ContainsFunc(users, func(name string) bool { return name != o.LB.Name() })
		}
		if inherited {
			return group, nil
		}
	}
	return resource.SecurityGroup{}, nil
}

func (o observer) readTargetsSecurityGroups(ctx context.Context) {
	if o.Security.Err != nil || o.api.LeaveNodeGroups {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, groupReadTimeout)
	defer cancel()
	o.PodGroups, o.NodeGroups = map[model.PodSource]model.Read[[]resource.SecurityGroup]{}, map[*nlb.Member]model.Read[[]resource.SecurityGroup]{}
	hasNodes := slices.ContainsFunc(o.OwnGroups(), func(g *nlb.TargetGroup) bool { return !g.OfPods() })
	for _, m := range o.Members {
		if m.Spec.Access.LeaveTargets && len(m.Spec.Access.Groups) > 0 && o.Security.Value.Frontend.ID == "" {
			continue
		}
		if hasNodes || m.Spec.Targets.Kind == spec.InstanceTarget {
			o.NodeGroups[m] = model.ReadOf(o.api.GroupsOfNodes(ctx, m.SelectedNodes(o.Nodes)))
		}
		for source, pods := range o.Pods {
			if _, read := o.PodGroups[source]; !read && source.Service.Namespace == m.Service.Namespace {
				groups, err := o.api.GroupsOfPods(ctx, pods.Value, o.Nodes)
				o.PodGroups[source] = model.ReadOf(groups, cmp.Or(pods.Err, err))
			}
		}
	}
}

// readForRemoval fails while the list lacks a security group that was just made.
func (o observer) readForRemoval(ctx context.Context) {
	calls.Together(ctx, func() { o.AllGroups = model.ReadOf(o.api.AllGroups.Do(ctx)) }, func() {
		if o.Goal != plan.Leave {
			o.ForwardingErr = o.readForwarding(ctx)
		}
	})
	var ids []string
	if o.LB != nil {
		ids = o.LB.State.SecurityGroups
		attached := slices.DeleteFunc(slices.Clone(o.AllGroups.Value), func(group resource.SecurityGroup) bool { return !slices.Contains(ids, group.ID) })
		o.Security.Value.Frontend, o.Security.Err = o.frontendAmong(ctx, attached)
	}
	if o.AllGroups.Err == nil {
		o.Security.Err = cmp.Or(balancer.UnseenGroup(o.Input, ids, o.AllGroups.Value), o.Security.Err)
	}
}
