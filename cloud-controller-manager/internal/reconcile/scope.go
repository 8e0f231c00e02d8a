package reconcile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const (
	// DefaultClass is the loadBalancerClass that is served unless others are named.
	DefaultClass = "fairlead.dev/load-balancer"

	stockFinalizer = servicehelpers.LoadBalancerCleanupFinalizer
)

// classFinalizer guards the Services of a class. The stock finalizer would not
// do: any cloud-controller-manager removes that from a terminating Service. It
// names the class, since a change of type erases that from the spec, and another
// process may serve other classes.
func classFinalizer(class string) string {
	if class == DefaultClass {
		return DefaultClass
	}
	sum := sha256.Sum256([]byte(class))
	return fmt.Sprintf("%s-%x", DefaultClass, sum[:4])
}

func isClassFinalizer(finalizer string) bool { return strings.HasPrefix(finalizer, DefaultClass) }

// finalizerFor is the one that a Service must have before anything is created for it.
func finalizerFor(service *v1.Service) string {
	if class := service.Spec.LoadBalancerClass; class != nil {
		return classFinalizer(*class)
	}
	if slices.Contains(service.Finalizers, externalFinalizer) {
		return externalFinalizer // Admit has put it there.
	}
	return stockFinalizer
}

// Scope says which Services are this process's.
type Scope struct {
	// Classless is set if the stock service controller runs in this process.
	Classless bool
	Classes   []string
	// External, unless nil, selects the Services without a class that the cloud's own
	// controller leaves to an external one.
	External func(*v1.Service) bool
}

// Serves reports whether the Service is a LoadBalancer of this process's.
func (s Scope) Serves(service *v1.Service) bool {
	if service.Spec.Type != v1.ServiceTypeLoadBalancer {
		return false
	}
	if class := service.Spec.LoadBalancerClass; class != nil {
		return slices.Contains(s.Classes, *class)
	}
	return s.Classless || s.External != nil && s.External(service)
}

// Wants reports whether the Service should have a load balancer of ours now.
func (s Scope) Wants(service *v1.Service) bool {
	return s.Serves(service) && service.DeletionTimestamp == nil
}

// ShownToStock reports whether the stock controller may see the Service. It
// would try to put its finalizer back on one that is terminating, and would take
// it off one whose class has another controller that uses the same finalizer.
func (s Scope) ShownToStock(service *v1.Service) bool {
	if service.DeletionTimestamp != nil && !servicehelpers.HasLBFinalizer(service) {
		return false
	}
	return service.Spec.LoadBalancerClass == nil || s.Serves(service) || model.ClaimOn(service).UID == service.UID
}

// ownFinalizers lists the Service's finalizers that this process is to remove.
// inherited are those of previous controllers.
func (s Scope) ownFinalizers(service *v1.Service, inherited []string) []string {
	if s.Contested(service) {
		return nil
	}
	var ours []string
	for _, f := range service.Finalizers {
		if s.guards(f) || f == stockFinalizer && s.ownsStockFinalizer(service) {
			ours = append(ours, f)
		}
	}
	if len(ours) == 0 && !s.Serves(service) && (service.DeletionTimestamp == nil || !s.CleansUpAfter(service)) {
		return nil
	}
	for _, f := range inherited {
		if slices.Contains(service.Finalizers, f) {
			ours = append(ours, f)
		}
	}
	return ours
}

// CleansUpAfter reports whether the Service is of another type, and its deletion is to remove
// the load balancer that an external controller gave it. Until then, that stays as it is.
func (s Scope) CleansUpAfter(service *v1.Service) bool {
	return service.Spec.Type != v1.ServiceTypeLoadBalancer && s.External != nil && s.External(service) && s.otherFinalizer(service) == ""
}

// Succeeds reports whether this process has taken the place of the controller whose finalizer
// the Service bears. A claim does not show that, since it stays when a Service is handed back.
func (s Scope) Succeeds(service *v1.Service, finalizer string) bool {
	return s.Contested(service) || slices.Contains(s.ownFinalizers(service, []string{finalizer}), finalizer)
}

// ownsStockFinalizer allows for a Service that still has it from before it went
// through another type to get a class.
func (s Scope) ownsStockFinalizer(service *v1.Service) bool {
	return s.Classless && (service.Spec.LoadBalancerClass == nil || s.Serves(service) ||
		model.ClaimOn(service).UID == service.UID && s.otherFinalizer(service) == "")
}

// otherFinalizer returns the finalizer of a class that another process serves, if the Service has one.
func (s Scope) otherFinalizer(service *v1.Service) string {
	for _, f := range service.Finalizers {
		if isClassFinalizer(f) && !s.guards(f) {
			return f
		}
	}
	return ""
}

func (s Scope) guards(finalizer string) bool {
	return finalizer == externalFinalizer && s.External != nil ||
		slices.ContainsFunc(s.Classes, func(class string) bool { return classFinalizer(class) == finalizer })
}

// Holds reports whether a finalizer keeps the Service until this process has cleaned up.
func (r *Reconciler) Holds(service *v1.Service) bool {
	return len(r.ownFinalizers(service, r.conventions.Finalizers)) > 0
}

// TargetsPodsOf returns the owners of the load balancers that have, or are to have, the Service's pods as targets.
func (r *Reconciler) TargetsPodsOf(name cache.ObjectName) []types.UID {
	service, err := r.Services.Services(name.Namespace).Get(name.Name)
	if err != nil || !r.KeepsTargets(service) {
		return nil
	}
	var owners []types.UID
	rosters := r.Records.RostersWith(service.UID)
	for _, roster := range rosters {
		seat, owner := roster.SeatOf(service.UID), roster.StandIn().UID
		version := cmp.Or(seat.Served, &model.Version{Annotations: service.Annotations, Spec: service.Spec})
		if seat.State == model.Seated && (r.onRoster(roster, seat.Namespace, seat.Name, version).PodTargets || r.OptionsOf(service).PodTargets || r.recorded(owner).Parts.HasUnstatedPods()) {
			owners = append(owners, owner)
		}
	}
	if (len(rosters) == 0 || r.hasOwn(service)) && (r.OptionsOf(service).PodTargets || r.recorded(service.UID).Parts.HasUnstatedPods()) {
		owners = append(owners, service.UID)
	}
	return owners
}

// Vanished returns a deleted Service as terminating, or nil if it needs no last pass. Its deletion
// may have crossed the patch that adds the finalizer, in which case it never was terminating.
func (r *Reconciler) Vanished(last *v1.Service) *v1.Service {
	if !r.Serves(last) && !r.Holds(last) && !r.recorded(last.UID).Leaving() && len(r.Records.RostersWith(last.UID)) == 0 {
		return nil
	}
	last = last.DeepCopy()
	last.DeletionTimestamp = cmp.Or(last.DeletionTimestamp, new(metav1.Now()))
	return last
}

// recorded returns the record of the Service's load balancer, or of its unfinished create.
func (r *Reconciler) recorded(uid types.UID) model.Record {
	record, claimed := r.Records.By(uid)
	if !claimed {
		record, _ = r.Records.Creating(uid)
	}
	return record
}

// MayAdopt refuses what was made elsewhere to namespaces outside the limit.
func (c *Config) MayAdopt(ctx context.Context, namespaceName, what string) error {
	if c.AdoptIn.Empty() {
		return nil
	}
	namespace, err := c.Client.CoreV1().Namespaces().Get(ctx, namespaceName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("check whether the namespace may adopt: %w", err)
	}
	if !c.AdoptIn.Matches(labels.Set(namespace.Labels)) {
		return model.Refuse(model.AdoptionRefused, "%s was made elsewhere, and only namespaces matching %q may adopt; ask the cluster's administrator to label this namespace", what, c.AdoptIn)
	}
	return nil
}
