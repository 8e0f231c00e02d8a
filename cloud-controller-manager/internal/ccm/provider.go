// Package ccm adapts Fairlead to k8s.io/cloud-provider.
package ccm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/binding"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/loadbalancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/installation"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/orphans"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/version"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

// clientName is the user agent, and the ServiceAccount under --use-service-account-credentials.
const clientName = "fairlead"

// Options are the settings that do not depend on the cloud.
type Options struct {
	wiring.Options
	// DriftInterval is zero for the cloud's default.
	DriftInterval time.Duration
	// OrphanInterval is zero if orphans are not counted.
	OrphanInterval time.Duration
	// LeaderMigration is set if the leader takes a second Lease after the first.
	LeaderMigration bool
	// Installation is the name under which the leader shows itself to the commands, and Flags are those that they need.
	Installation string
	Flags        model.Settings
}

// Provider is the cloudprovider.Interface of every cloud. It is built on all
// replicas, and comes to life only on the leader.
type Provider struct {
	name     string
	account  cloud.Account
	options  Options
	releases releases

	config   *rest.Config
	client   kubernetes.Interface
	stop     <-chan struct{}
	machines *machines.Directory
	events   report.Events

	// The framework calls Initialize and SetInformers once for each Lease, and those calls may overlap.
	initialized, informed sync.Once
	leasesHeld            atomic.Int32

	// ready is closed once the fields below it are set.
	ready      chan struct{}
	reconciler *reconcile.Reconciler
	controller *loadbalancer.Controller
}

var (
	_ cloudprovider.Interface    = (*Provider)(nil)
	_ cloudprovider.InformerUser = (*Provider)(nil)
)

// New returns the provider for an account.
func New(name string, account cloud.Account, options Options) *Provider {
	return &Provider{name: name, account: account, options: options, releases: newReleases(), ready: make(chan struct{})}
}

// Initialize implements cloudprovider.Interface.
func (p *Provider) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	p.initialized.Do(func() {
		p.config, p.client, p.stop = clients.ConfigOrDie(clientName), clients.ClientOrDie(clientName), stop
	})
}

// SetInformers implements cloudprovider.InformerUser. It must not wait for the
// caches, which start only after it returns.
func (p *Provider) SetInformers(factory informers.SharedInformerFactory) {
	services, nodes := factory.Core().V1().Services(), factory.Core().V1().Nodes()
	o := p.options
	serves := o.Scope.Classless || len(o.Scope.Classes) > 0 || o.ExternalServices || o.Bindings || o.LBCBindings || o.FirewallRules
	p.informed.Do(func() {
		utilruntime.Must(nodes.Informer().SetTransform(trim)) // It fails only once the factory has started.
		if serves {
			utilruntime.Must(services.Informer().SetTransform(trim))
		}
		p.machines = machines.NewDirectory(p.account, nodes.Lister())
		p.events.Recorder = releaseRecorder{p.newRecorder(wait.ContextForChannel(p.stop)), p.releases}
	})
	// Until the second Lease is ours, its holder may be serving the load balancers.
	if holdsAll := p.leasesHeld.Add(1) > 1 || !o.LeaderMigration; serves && holdsAll {
		go p.start(wait.ContextForChannel(p.stop), services, nodes)
	}
}

func (p *Provider) awaitReady(ctx context.Context) error {
	select {
	case <-p.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ProviderName implements cloudprovider.Interface.
func (p *Provider) ProviderName() string { return p.name }

// HasClusterID implements cloudprovider.Interface. There always is one.
func (p *Provider) HasClusterID() bool { return true }

// LoadBalancer implements cloudprovider.Interface.
func (p *Provider) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return loadBalancers{p}, true }

// InstancesV2 implements cloudprovider.Interface.
func (p *Provider) InstancesV2() (cloudprovider.InstancesV2, bool) { return instances{p}, true }

// Instances is superseded by InstancesV2.
func (p *Provider) Instances() (cloudprovider.Instances, bool) { return nil, false }

// Zones is superseded by InstancesV2.
func (p *Provider) Zones() (cloudprovider.Zones, bool) { return nil, false }

// Clusters is not offered.
func (p *Provider) Clusters() (cloudprovider.Clusters, bool) { return nil, false }

// Routes is not offered.
func (p *Provider) Routes() (cloudprovider.Routes, bool) { return nil, false }

// startTimeout bounds the attempts to read the records. A leader that cannot work
// must exit rather than look healthy.
const startTimeout = 30 * time.Second

func (p *Provider) start(ctx context.Context, services coreinformers.TypedServiceInformer, nodes coreinformers.TypedNodeInformer) {
	if !cache.WaitFor(ctx, "", services.Informer().HasSyncedChecker(), nodes.Informer().HasSyncedChecker()) {
		return
	}
	parts := wiring.Parts{
		Options: p.options.Options, Account: p.account, Client: p.client,
		Services: services.Lister(), Machines: p.machines, Recorder: p.events.Recorder,
	}
	var err error
	_ = wait.PollUntilContextTimeout(ctx, time.Second, startTimeout, true, func(attempt context.Context) (bool, error) {
		p.reconciler, err = parts.NewReconciler(attempt, ctx)
		return err == nil || apierrors.IsForbidden(err), nil
	}) // err says more than a timeout would.
	if err == nil {
		err = p.startControllers(ctx, services, nodes)
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		klog.ErrorS(err, "Cannot serve load balancers")
		klog.FlushAndExit(klog.ExitFlushTimeout, 1)
	}
	klog.InfoS("Serving load balancers", "version", version.Get().Version, "clusterID", p.reconciler.ClusterID,
		"classless", p.options.Scope.Classless, "classes", p.options.Scope.Classes, "external", p.options.ExternalServices)
	close(p.ready)
	installation.Announce(ctx, p.config, installation.Record{
		Name: p.options.Installation, Version: version.Get().Version, ClusterID: p.reconciler.ClusterID,
		Settings: slices.Concat(p.options.Flags, p.account.Profile().Portable),
	})
}

func (p *Provider) startControllers(ctx context.Context, services coreinformers.TypedServiceInformer, nodes coreinformers.TypedNodeInformer) error {
	driftInterval := cmp.Or(p.options.DriftInterval, p.account.Profile().DriftInterval)
	p.controller = loadbalancer.New(p.reconciler, driftInterval)
	listing, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	watched, err := wiring.WatchResources(listing, ctx, p.config, p.account, p.reconciler.Config)
	if err != nil {
		return err
	}
	p.controller.OnNodesSettled(watched.Rules.NodesChanged)
	if watched.Bindings != nil {
		p.controller.OnNodesSettled(watched.Bindings.NodesChanged)
		watched.Bindings.Choose(binding.Kinds{Own: p.options.Bindings, LBC: p.options.LBCBindings})
		p.reconciler.Endpoints.AddOwners(watched.Bindings.TargetsPodsOf)
	}
	if err := p.controller.Start(ctx, services, nodes); err != nil {
		return err
	}
	every := p.options.OrphanInterval
	finder := orphans.Finder{Cluster: p.reconciler.Config, Inventory: p.account.Inventory(p.reconciler.ClusterID), MinAge: min(every, orphans.DefaultMinAge)}
	go finder.ForgetReleased(ctx, every)
	if every > 0 {
		go finder.Count(ctx, every)
	}
	if p.options.FirewallRules {
		watched.Rules.Serve(ctx, watched.Rules)
	}
	if watched.Bindings != nil {
		// Only a cloud with target groups has pods as targets.
		return errors.Join(p.reconciler.Endpoints.Sweep(services, p.reconciler.PodUse), watched.Bindings.Start(ctx, services, driftInterval))
	}
	return nil
}

func (p *Provider) newRecorder(ctx context.Context) record.EventRecorder {
	broadcaster := record.NewBroadcaster(
		record.WithContext(ctx),
		record.WithCorrelatorOptions(record.CorrelatorOptions{
			// By default, one Warning that repeats would silence all others on its Service.
			SpamKeyFunc: func(event *v1.Event) string {
				return strings.Join([]string{string(event.InvolvedObject.UID), event.Reason, event.Message}, "/")
			},
		}))
	broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: p.client.CoreV1().Events(metav1.NamespaceAll)})
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(v1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	return broadcaster.NewRecorder(scheme, v1.EventSource{Component: clientName})
}

// trim drops from a cached object the bulk that no controller here reads. The node
// controller updates nodes from the cache, which leaves these fields as they are.
func trim(object any) (any, error) {
	switch o := object.(type) {
	case *v1.Node:
		o.ManagedFields, o.Status.Images = nil, model.ProxyImages(o)
	case *v1.Service:
		// The fields' managers are evidence of who wrote a load balancer's ID.
		if o.Spec.Type != v1.ServiceTypeLoadBalancer && len(o.Finalizers) == 0 {
			o.ManagedFields = nil
			delete(o.Annotations, v1.LastAppliedConfigAnnotation)
		}
	}
	return object, nil
}
