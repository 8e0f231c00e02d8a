package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

// readTimeout bounds reading the cluster, so that an API server that does not answer is an error.
const readTimeout = 2 * time.Minute

// session is a cluster and its cloud account as the controller would see them.
// Its Services and nodes are as they were when it was opened.
type session struct {
	// Reconciler brings the ClusterID, Records, Client, Services and Machines.
	*reconcile.Reconciler
	account cloud.Account
	cluster cluster
	options wiring.Options
	// serviceStore is behind Services, which holds those of every type and class.
	serviceStore cache.Indexer
	resources    wiring.Resources
}

// open only warns a reader of another cluster ID than the cluster's, since a plan may be about one on purpose.
// It refuses a writer, to whom the load balancers of the cluster with that ID would all look abandoned.
func (f *commonFlags) open(ctx context.Context, allowed calls.Access) (*session, error) {
	s, err := f.connect(ctx, allowed)
	if err != nil {
		return nil, err
	}
	switch err := f.checkClusterID(s); {
	case err == nil, f.installed.choice == noInstallation:
	case allowed != calls.ReadOnly:
		return nil, fmt.Errorf("nothing was changed: %w", err)
	default:
		f.installed.say("Warning: %v.", err)
	}
	return s, nil
}

// openToDiagnose refuses such an ID, under which a diagnosis would be wrong.
func (f *commonFlags) openToDiagnose(ctx context.Context) (*session, error) {
	s, err := f.connect(ctx, calls.ReadOnly)
	if err != nil {
		return nil, err
	}
	return s, f.checkClusterID(s)
}

// connect reads the cluster and reaches the cloud. Watches last until ctx ends.
func (f *commonFlags) connect(ctx context.Context, allowed calls.Access) (*session, error) {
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

	s := &session{account: account, cluster: cluster, options: options, serviceStore: services}
	parts := wiring.Parts{
		Options: options, Account: account, Client: cluster.client,
		Services: corelisters.NewServiceLister(services), Machines: machines.NewDirectory(account, corelisters.NewNodeLister(nodes)),
	}
	if s.Reconciler, err = parts.NewReconciler(reading, ctx); err != nil {
		return nil, err
	}
	// Nothing serves the custom resources here, but a plan must know the firewall rules that they need.
	s.resources, err = wiring.WatchResources(reading, ctx, cluster.config, account, s.Config)
	return s, err
}

// snapshot lists objects once, into the kind of store that listers read.
func snapshot[L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error)) (cache.Indexer, error) {
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	return store, pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error { return store.Add(object) })
}

// dryRun plans the entries that are not refused, and stores each result in its entry.
// It returns the changes that belong to no one Service.
func (s *session) dryRun(command *cobra.Command, entries []*serviceEntry, drafts ...*reconcile.Draft) reconcile.DryRun {
	var subjects []reconcile.Subject
	entries = slices.DeleteFunc(slices.Clone(entries), func(e *serviceEntry) bool { return e.refused != nil })
	for _, e := range entries {
		subjects = append(subjects, e.Subject)
	}
	progress := terminal.StartProgress(command.ErrOrStderr(), "Reading load balancers", len(subjects))
	defer progress.Stop()
	each, shared := s.DryRun(command.Context(), subjects, progress.Advance, drafts...)
	for i, e := range entries {
		e.run = each[i]
	}
	return shared
}

const (
	clientQPS   = 200
	clientBurst = 400
)

// cluster is a way to an API server, not yet tried.
type cluster struct {
	config *rest.Config
	client kubernetes.Interface
	custom dynamic.Interface
}

func (f *commonFlags) kubeconfigLoader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.kubeContext})
}

// cluster finds the cluster as kubectl does.
func (f *commonFlags) cluster(allowed calls.Access) (cluster, error) {
	config, err := f.kubeconfigLoader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return cluster{}, errors.New("no cluster: set KUBECONFIG or --kubeconfig")
	}
	if err != nil {
		return cluster{}, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.QPS, config.Burst, config.WarningHandler = clientQPS, clientBurst, rest.NoWarnings{}
	if allowed == calls.ReadOnly {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnlyTransport{next} })
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return cluster{}, fmt.Errorf("read the kubeconfig: %w", err)
	}
	custom, err := dynamic.NewForConfig(config)
	if err != nil {
		return cluster{}, fmt.Errorf("read the kubeconfig: %w", err)
	}
	return cluster{config, client, custom}, nil
}

// readOnlyTransport keeps a mistake in a command from reaching the cluster.
type readOnlyTransport struct{ next http.RoundTripper }

func (t readOnlyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// Access reviews are questions, although they are posted.
	if request.Method != http.MethodGet && !strings.Contains(request.URL.Path, "/apis/authorization.k8s.io/") {
		return nil, errors.New("this command only reads")
	}
	return t.next.RoundTrip(request)
}
