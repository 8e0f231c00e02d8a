package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

// readTimeout bounds reading the cluster, so that an API server that does not answer is an error.
const readTimeout = 2 * time.Minute

// session is a cluster and its cloud account as the controller would see them.
// Its Services and nodes are as they were when it was opened.
type session struct {
	// Reconciler brings the ClusterID, Claims, Client, Services and Machines.
	*converge.Reconciler
	account   cloud.Account
	resources wiring.Resources
	// serviceStore is behind Services, which holds those of every type and class.
	serviceStore cache.Indexer
}

// open connects to the cluster and the cloud. Watches last until ctx ends.
func (f *commonFlags) open(ctx context.Context, allowed calls.Access) (*session, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	cluster, err := f.cluster(allowed)
	if err != nil {
		return nil, err
	}
	account, err := f.cloud.Connect(ctx, allowed)
	if err != nil {
		return nil, err
	}
	return newSession(ctx, cluster, account, options)
}

func newSession(ctx context.Context, cluster cluster, account cloud.Account, options wiring.Options) (*session, error) {
	reading, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	core := cluster.client.CoreV1()
	services, err := snapshot(reading, core.Services(metav1.NamespaceAll).List)
	if err != nil {
		return nil, fmt.Errorf("list the Services: %w", err)
	}
	nodes, err := snapshot(reading, core.Nodes().List)
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}

	s := &session{account: account, serviceStore: services}
	parts := wiring.Parts{
		Options: options, Account: account, Client: cluster.client,
		Services: corelisters.NewServiceLister(services), Machines: machines.NewDirectory(account, corelisters.NewNodeLister(nodes)),
	}
	if s.Reconciler, err = parts.NewReconciler(reading, ctx); err != nil {
		return nil, err
	}
	if s.resources, err = wiring.WatchResources(reading, ctx, cluster.config, account, s.Config); err != nil {
		return nil, err
	}
	return s, nil
}

// snapshot lists objects once, into the kind of store that listers read.
func snapshot[L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error)) (cache.Indexer, error) {
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	return store, pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error { return store.Add(object) })
}

// forecast runs the planner, and shows how far it has come.
func (s *session) forecast(command *cobra.Command, subjects []converge.Subject) (each []converge.Forecast, shared converge.Forecast) {
	progress := terminal.StartProgress(command.ErrOrStderr(), "Reading load balancers", len(subjects))
	defer progress.Stop()
	return s.Forecast(command.Context(), subjects, progress.Advance)
}
