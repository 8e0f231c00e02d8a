// Package provider adapts Fairlead to k8s.io/cloud-provider.
package provider

import (
	"context"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controllers/companion"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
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
}

// Provider is the cloudprovider.Interface of every cloud. It is built on all
// replicas, and comes to life only on the leader.
type Provider struct {
	name    string
	account cloud.Account
	options Options

	config   *rest.Config
	client   kubernetes.Interface
	stop     <-chan struct{}
	machines *machines.Directory

	// ready is closed once the fields below it are set.
	ready      chan struct{}
	reconciler *converge.Reconciler
	companion  *companion.Controller
}

var (
	_ cloudprovider.Interface    = (*Provider)(nil)
	_ cloudprovider.InformerUser = (*Provider)(nil)
)

// New returns the provider for an account.
func New(name string, account cloud.Account, options Options) *Provider {
	return &Provider{name: name, account: account, options: options, ready: make(chan struct{})}
}

// Initialize implements cloudprovider.Interface.
func (p *Provider) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	p.config, p.client, p.stop = clients.ConfigOrDie(clientName), clients.ClientOrDie(clientName), stop
}

// SetInformers implements cloudprovider.InformerUser. It must not wait for the
// caches, which start only after it returns.
func (p *Provider) SetInformers(factory informers.SharedInformerFactory) {
	services, nodes := factory.Core().V1().Services(), factory.Core().V1().Nodes()
	utilruntime.Must(nodes.Informer().SetTransform(trim)) // It fails only once the factory has started.
	p.machines = machines.NewDirectory(p.account, nodes.Lister())
	if o := p.options; o.Scope.Classless || len(o.Scope.Classes) > 0 || o.Bindings || o.FirewallRules {
		utilruntime.Must(services.Informer().SetTransform(trim))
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
