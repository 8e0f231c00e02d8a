// Package binding keeps target groups that were made elsewhere in step with
// Services, through the same target and firewall code as Services use.
package binding

import (
	"cmp"
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/keymutex"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/resources"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// Cloud is a cloud that has target groups.
type Cloud interface {
	// TargetGroup reads the one that the spec names. A calls.NotFound error also
	// covers an ARN that could never name one.
	TargetGroup(ctx context.Context, spec v1alpha1.TargetGroupBindingSpec) (TargetGroup, error)
	// NodeFirewalls and PodFirewalls return the groups in which to open ports, and
	// an error for the targets that have none.
	NodeFirewalls(ctx context.Context, nodes []model.Node) ([]string, error)
	PodFirewalls(ctx context.Context, pods []model.Endpoint, nodes model.Nodes) ([]string, error)
	// Excludes reports whether bindings leave a node out, beyond the usual exclusions.
	Excludes(node model.Node) bool
}

// TargetGroup is a target group as just read.
type TargetGroup struct {
	targets.Registry
	ARN, Name, VPC, Protocol string
	Type                     v1alpha1.TargetType
	Family                   v1alpha1.IPAddressType
	// ServerIDs is nil unless each target needs one.
	ServerIDs *model.ServerIDs
	// Service is set if a Service's own load balancer uses the group, and
	// InCluster if that Service is in this cluster.
	Service   string
	InCluster bool
}

// groupLockCount is enough for two target groups to wait for each other only rarely.
const groupLockCount = 1024

type binding = v1alpha1.TargetGroupBinding

var kind = resources.Kind[*binding]{
	Plural: "targetgroupbindings", New: func() *binding { return &binding{} }, Finalizer: "fairlead.dev/target-group-binding",
}

// Kinds says which bindings are served: Fairlead's own, and the AWS Load Balancer Controller's.
type Kinds struct{ Own, LBC bool }

// Controller serves TargetGroupBindings. It watches both kinds, whichever it serves.
type Controller struct {
	reconcile.Config
	own, lbc *resources.Controller[*binding]
	kinds    Kinds
	cloud    Cloud

	// taking makes it one step to check for a conflict and to claim a target group.
	taking sync.Mutex
	// groupLocks lets one binding at a time work on a shared target group. Two at once
	// would each leave a target that both had registered to the other.
	groupLocks keymutex.KeyMutex

	mu sync.Mutex
	// claims covers the time between taking a target group and seeing that in the cache.
	claims map[types.UID]claim
	// drifting says, of each binding that awaits a pass, whether that is only a drift check.
	drifting map[types.UID]bool
	// podsOf names the Service whose pods each binding had as targets in its last pass.
	podsOf map[types.UID]string
}

// New returns a controller that uses the same clients, records and firewall writer as Services do.
func New(config *rest.Config, shared reconcile.Config, cloud Cloud) (*Controller, error) {
	own, ownErr := resources.NewClient(config, v1alpha1.GroupVersion, &binding{}, &v1alpha1.TargetGroupBindingList{})
	lbc, lbcErr := resources.NewClient(config, lbcVersion, &binding{}, &v1alpha1.TargetGroupBindingList{})
	if err := cmp.Or(ownErr, lbcErr); err != nil {
		return nil, err
	}
	return newController(shared, resources.New(kind, own), resources.New(lbcKind, lbc), cloud), nil
}

func newController(shared reconcile.Config, own, lbc *resources.Controller[*binding], cloud Cloud) *Controller {
	return &Controller{
		Config: shared, own: own, lbc: lbc, cloud: cloud,
		groupLocks: keymutex.NewHashed(groupLockCount), claims: map[types.UID]claim{}, drifting: map[types.UID]bool{}, podsOf: map[types.UID]string{},
	}
}

// Choose says which bindings Start is to serve. It must be called before any pass, a Service's included.
func (c *Controller) Choose(kinds Kinds) { c.kinds = kinds }

// Watch returns once all existing bindings are known, and goes on until lifetime ends.
func (c *Controller) Watch(ctx, lifetime context.Context) error {
	if err := c.own.Watch(ctx, lifetime); err != nil {
		return err
	}
	return c.lbc.Watch(ctx, lifetime)
}

func (c *Controller) sourceOf(b *binding) *resources.Controller[*binding] {
	if isLBCs(b) {
		return c.lbc
	}
	return c.own
}

// list returns the cached bindings of both kinds in a namespace, or in all.
func (c *Controller) list(namespace string) []*binding {
	all := c.own.List(namespace)
	for _, b := range c.lbc.List(namespace) {
		all = append(all, c.withNote(b))
	}
	return all
}

// Start serves until ctx ends. The bindings must be watched already.
func (c *Controller) Start(ctx context.Context, services coreinformers.TypedServiceInformer, driftInterval time.Duration) error {
	_, err := services.TypedInformer().AddTypedEventHandler(coreinformers.ServiceDetailedHandlerFuncs{
		AddFunc: func(service *v1.Service, inInitialList bool) {
			if !inInitialList {
				c.serviceChanged(cache.MetaObjectToName(service))
			}
		},
		UpdateFunc: func(before, after *v1.Service) {
			if !equality.Semantic.DeepEqual(before.Spec, after.Spec) {
				c.serviceChanged(cache.MetaObjectToName(after))
			}
		},
		DeleteFunc: func(last coreinformers.DeletedService) { c.serviceChanged(last.GetObjectName()) },
	})
	c.Endpoints.OnChange(func(service cache.ObjectName) {
		c.enqueueWhere(service.Namespace, func(b *binding) bool {
			return b.Spec.ServiceRef.Name == service.Name && b.Status.TargetType != v1alpha1.TargetTypeInstance
		})
	})
	if c.kinds.Own {
		c.own.Serve(ctx, c)
	}
	c.lbc.Serve(ctx, c) // Superseded ones lose their finalizer in any case.
	go func() {
		_ = wait.PollUntilContextCancel(ctx, driftInterval, false, func(ctx context.Context) (bool, error) {
			c.dropUnusedNotes(ctx)
			for _, b := range c.list("") {
				c.enqueue(b, true)
			}
			return false, nil
		}) // It ends only with ctx.
	}()
	return err
}

func (c *Controller) enqueue(b *binding, drift bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	onlyDrift, waiting := c.drifting[b.UID]
	c.drifting[b.UID] = drift && (onlyDrift || !waiting)
	c.sourceOf(b).Enqueue(b)
}

func (c *Controller) takeDrifting(b *binding) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.drifting, b.UID)
	return c.drifting[b.UID] && b.Status.ObservedGeneration == b.Generation
}

func (c *Controller) serviceChanged(service cache.ObjectName) {
	c.enqueueWhere(service.Namespace, func(b *binding) bool {
		return b.Spec.ServiceRef.Name == service.Name || generatedFor(b) == service.Name
	})
}

// NodesChanged asks for a pass over the bindings whose targets are nodes.
func (c *Controller) NodesChanged() {
	c.enqueueWhere("", func(b *binding) bool { return b.Status.TargetType != v1alpha1.TargetTypeIP })
}

func (c *Controller) enqueueWhere(namespace string, match func(*binding) bool) {
	for _, b := range c.list(namespace) {
		if match(b) {
			c.enqueue(b, false)
		}
	}
}

// TargetsPodsOf returns the bindings that are staying and have, or may be about to have, the Service's pods as targets.
// One that this process does not serve would never report to it.
func (c *Controller) TargetsPodsOf(service cache.ObjectName) (uids []types.UID) {
	for _, b := range c.list(service.Namespace) {
		ofPods := cmp.Or(b.Status.TargetType, b.Spec.TargetType, ipTargets) == ipTargets
		if b.DeletionTimestamp == nil && b.Spec.ServiceRef.Name == service.Name && ofPods && c.Owns(b) && (isLBCs(b) || c.kinds.Own) {
			uids = append(uids, b.UID)
		}
	}
	return uids
}

// Forget implements resources.Reconciler.
func (c *Controller) Forget(uid types.UID) {
	c.Endpoints.Forget(uid)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.claims, uid)
	delete(c.drifting, uid)
	delete(c.podsOf, uid)
}

// Assumed implements firewall.Owners.
func (c *Controller) Assumed() map[types.UID]firewall.Assumed {
	all := map[types.UID]firewall.Assumed{}
	if c.own.ListForbidden() {
		all["unseen bindings"] = firewall.Assumed{MayNeed: func(model.Rule) bool { return true }}
	}
	for _, b := range c.own.List("") {
		if c.isActive(b) {
			all[b.UID] = firewall.Assumed{MayNeed: mayNeed(b), Served: c.own.Serving()}
		}
	}
	c.assumeLBCs(all)
	return all
}

// Checked implements firewall.Owners.
func (c *Controller) Checked(reports map[types.UID]firewall.Report) {
	for _, b := range c.list("") {
		if c.Events.Drift(b, reports[b.UID]) {
			c.sourceOf(b).Enqueue(b)
		}
	}
}
