package wiring

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/binding"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/firewallrule"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/resources"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// Parts are what a Reconciler is made from.
type Parts struct {
	Options
	Account  cloud.Account
	Client   kubernetes.Interface
	Services corelisters.ServiceLister
	Machines *machines.Directory
	// Recorder may be nil if all passes are dry.
	Recorder record.EventRecorder
}

// NewReconciler reads the records under ctx. Its watches last for lifetime.
func (p Parts) NewReconciler(ctx, lifetime context.Context) (*reconcile.Reconciler, error) {
	if err := p.CheckCloud(p.Account); err != nil {
		return nil, err
	}
	leases := p.Client.CoordinationV1()
	records, recordsErr := store.LoadRecords(ctx, leases)
	rules, rulesErr := store.LoadRules(ctx, leases)
	needs, needsErr := store.LoadNeeds(ctx, leases)
	sharedTargets, targetsErr := store.LoadTargets(ctx, leases)
	uploads, uploadsErr := store.LoadUploads(ctx, leases)
	if err := cmp.Or(recordsErr, rulesErr, needsErr, targetsErr, uploadsErr); err != nil {
		return nil, err
	}
	clusterID, err := p.clusterID(ctx, records)
	if err != nil {
		return nil, err
	}
	pods := endpoints.NewWatcher(lifetime, p.Client, p.Services)
	reconciler := reconcile.New(reconcile.Config{
		Scope:     p.Scope,
		ClusterID: clusterID,
		AdoptIn:   p.AdoptIn,
		Cloud:     p.Account.LoadBalancers(clusterID),
		Machines:  p.Machines,
		Endpoints: pods,
		Targets:   targets.Client{Machines: p.Machines, Pods: pods, Records: sharedTargets},
		Records:   records,
		Client:    p.Client,
		Services:  p.Services,
		Events:    report.Events{Recorder: p.Recorder},
	})
	reconciler.Certificates = certificates.NewKeeper(p.Account.Certificates(clusterID), certificates.NewSecrets(p.Client.CoreV1()), uploads, reconciler.Cloud.Conventions().VisibleWithin)
	reconciler.Firewall = firewall.NewWriter(p.Account, rules, needs, p.Services, func(service *v1.Service) bool {
		return reconciler.Serves(service) || reconciler.Holds(service)
	})
	reconciler.Firewall.Warn, reconciler.Firewall.Rosters = reconciler.WarnOfClosure, records.Rosters
	pods.AddOwners(reconciler.TargetsPodsOf)
	return reconciler, nil
}

// clusterID is the configured one, or else the UID of kube-system. Under a role
// that cannot read namespaces the UID of the API server's own Service stands
// in, and goes on doing so once a claim has been made with it.
func (p Parts) clusterID(ctx context.Context, records *store.Records) (string, error) {
	if id := cmp.Or(p.Account.Profile().ClusterID, p.DefaultClusterID); id != "" {
		return id, nil
	}
	var standIn string
	if service, err := p.Services.Services(metav1.NamespaceDefault).Get("kubernetes"); err == nil {
		if standIn = string(service.UID); slices.Contains(records.Clusters(), standIn) {
			return standIn, nil
		}
	}
	namespace, err := p.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	switch {
	case err == nil:
		return string(namespace.UID), nil
	case apierrors.IsForbidden(err) && standIn != "":
		return standIn, nil
	default:
		return "", fmt.Errorf("no cluster ID is configured, and the UID of kube-system is unreadable: %w", err)
	}
}

// Resources are the controllers of the custom resources, watching but not yet serving.
type Resources struct {
	Rules *firewallrule.Controller
	// Bindings is nil on a cloud without target groups.
	Bindings *binding.Controller
}

// WatchResources lists under ctx, and watches for lifetime. It is needed even where
// nothing is served: the firewall's writer must know of every owner before it revokes anything.
func WatchResources(ctx, lifetime context.Context, config *rest.Config, account cloud.Account, shared reconcile.Config) (Resources, error) {
	client, err := resources.NewClient(config, v1alpha1.GroupVersion, &v1alpha1.FirewallRule{}, &v1alpha1.FirewallRuleList{})
	if err != nil {
		return Resources{}, err
	}
	watched := Resources{Rules: firewallrule.New(client, shared, account)}
	if err := watched.Rules.Watch(ctx, lifetime); err != nil {
		return Resources{}, err
	}
	shared.Firewall.AddOwners(watched.Rules)

	if cloud, ok := account.(binding.Cloud); ok {
		if watched.Bindings, err = binding.New(config, shared, cloud); err != nil {
			return Resources{}, err
		}
		if err := watched.Bindings.Watch(ctx, lifetime); err != nil {
			return Resources{}, err
		}
		shared.Firewall.AddOwners(watched.Bindings)
		shared.Endpoints.Succeed(watched.Bindings)
	}
	return watched, nil
}
