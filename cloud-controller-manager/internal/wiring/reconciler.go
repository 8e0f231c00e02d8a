package wiring

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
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

// NewReconciler reads the ledger under ctx. Its watches last for lifetime.
func (p Parts) NewReconciler(ctx, lifetime context.Context) (*converge.Reconciler, error) {
	claims, err := ledger.LoadClaims(ctx, p.Client)
	if err != nil {
		return nil, err
	}
	rules, err := ledger.LoadRules(ctx, p.Client)
	if err != nil {
		return nil, err
	}
	sharedTargets, err := ledger.LoadTargets(ctx, p.Client)
	if err != nil {
		return nil, err
	}
	clusterID, err := p.clusterID(ctx, claims)
	if err != nil {
		return nil, err
	}
	pods := endpoints.NewWatcher(lifetime, p.Client)
	reconciler := converge.New(converge.Config{
		Scope:     p.Scope,
		ClusterID: clusterID,
		AdoptIn:   p.AdoptIn,
		Cloud:     p.Account.LoadBalancers(clusterID),
		Machines:  p.Machines,
		Endpoints: pods,
		Targets:   targets.Syncer{Census: p.Machines, Pods: pods, Records: sharedTargets},
		Firewall:  firewall.NewWriter(p.Account, rules, p.Services),
		Claims:    claims,
		Client:    p.Client,
		Services:  p.Services,
		Recorder:  p.Recorder,
	})
	pods.AddOwners(reconciler.TargetsPodsOf)
	return reconciler, nil
}

// clusterID is the configured one, or else the UID of kube-system. Under a role
// that cannot read namespaces the UID of the API server's own Service stands
// in, and goes on doing so once a claim has been made with it.
func (p Parts) clusterID(ctx context.Context, claims *ledger.Claims) (string, error) {
	if id := p.Account.Profile().ClusterID; id != "" {
		return id, nil
	}
	var standIn string
	if service, err := p.Services.Services(metav1.NamespaceDefault).Get("kubernetes"); err == nil {
		if standIn = string(service.UID); slices.Contains(claims.Clusters(), standIn) {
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
