package digitalocean

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metadata "github.com/digitalocean/go-metadata"
	"github.com/digitalocean/godo"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

const driftInterval = time.Minute

// account implements cloud.Account.
type account struct {
	config
	*client

	allLoadBalancers *calls.Shared[calls.Listing[godo.LoadBalancer]]
	searches         calls.Searches[godo.LoadBalancer]
	lookups          *calls.Batch[string, map[string]*godo.LoadBalancer]
	lastListing      calls.Recent[map[string]*godo.LoadBalancer]
	ahead            calls.Ahead[string, *godo.LoadBalancer]
	positions        positions
	certificates     *calls.Shared[calls.Listing[godo.Certificate]]
	firewalls        *calls.Shared[calls.Listing[godo.Firewall]]
	nodeDroplets     *calls.Batch[int, []godo.Droplet]
	// How many pages each list had when last read: the price of a listing.
	loadBalancerPages, dropletPages atomic.Int64
	tagger                          tagger
	// places holds where each droplet is, which never changes.
	places expiring.Map[int, loadbalancer.Place]
}

// Connect checks the environment and the token, and returns the account.
func Connect(ctx context.Context, getenv func(string) string, access calls.Access) (cloud.Account, error) {
	cfg, err := readConfig(getenv)
	if err != nil {
		return nil, err
	}
	cfg.access = access
	cfg.transport, _ = ctx.Value(calls.TransportKey{}).(http.RoundTripper)
	a := &account{config: cfg, client: newClient(cfg), tagger: tagger{last: map[taggedDroplet]tagWrite{}}}
	a.places = expiring.New[int, loadbalancer.Place](placesKeptFor)
	calls.ExportHeadroom(a.headroom)
	a.allLoadBalancers = calls.NewShared(a.listLoadBalancers)
	a.lookups = calls.NewBatch(a.lookUpTogether)
	a.nodeDroplets = calls.NewBatch(a.droplets)
	a.firewalls = calls.NewShared(func(ctx context.Context) (calls.Listing[godo.Firewall], error) {
		return listAll(ctx, a.client, "list firewalls", a.api.Firewalls.List)
	})
	a.certificates = calls.NewShared(func(ctx context.Context) (calls.Listing[godo.Certificate], error) {
		return listAll(ctx, a.client, "list certificates", a.api.Certificates.List)
	})

	if a.region == "" {
		if a.region, err = a.regionFromMetadata(); err != nil {
			// DOKS keeps pods from it.
			klog.InfoS("REGION is not set, and the droplet metadata service did not give it, so it comes from the nodes", "err", oneLine(err.Error()))
		}
	}
	return a, a.checkRegion(ctx)
}

func (a *account) regionFromMetadata() (string, error) {
	var options []metadata.ClientOption
	if a.metadataURL != nil {
		options = append(options, metadata.WithBaseURL(a.metadataURL))
	}
	region, err := metadata.NewClient(options...).Region()
	return strings.TrimSpace(region), err
}

func (a *account) checkRegion(ctx context.Context) error {
	regions, err := listAll(ctx, a.client, "list regions", a.api.Regions.List)
	if calls.Is(err, calls.Denied) {
		return fmt.Errorf("DigitalOcean refused the API token: %w", err)
	}
	if err != nil {
		return fmt.Errorf("cannot reach DigitalOcean: %w", err)
	}
	slugs := make([]string, len(regions.Items))
	for i, region := range regions.Items {
		slugs[i] = region.Slug
	}
	if slices.Sort(slugs); a.region != "" && !slices.Contains(slugs, a.region) {
		return fmt.Errorf("unknown region %q: set REGION to one of %s", a.region, strings.Join(slugs, ", "))
	}
	return nil
}

func (a *account) Profile() cloud.Profile {
	listeners := []cloud.Listener{
		{Setting: "DEBUG_ADDR", Address: a.debugAddress, Path: "/healthz", Handler: &accountCheck{client: a.client}},
		{Setting: "METRICS_ADDR", Address: a.metricsAddr, Path: "/metrics", Handler: legacyregistry.Handler()},
	}
	return cloud.Profile{
		ClusterID:     a.clusterID,
		DriftInterval: driftInterval,
		Portable:      a.portable(),
		Listeners:     slices.DeleteFunc(listeners, func(l cloud.Listener) bool { return l.Address == "" }),
	}
}

func (a *account) LoadBalancers(clusterID string) reconcile.Cloud {
	return loadBalancers{a, a.asCluster(clusterID)}
}

func (a *account) asCluster(clusterID string) *loadbalancer.Cluster {
	return &loadbalancer.Cluster{ID: clusterID, Place: loadbalancer.Place{Region: a.region, VPC: a.vpcID}, Defaults: a.defaults, FirewallName: a.firewallName}
}

// healthyFor keeps probes of DEBUG_ADDR from using up the quota.
const healthyFor = 30 * time.Second

// accountCheck is healthy while the token can read its account.
type accountCheck struct {
	client *client

	mu           sync.Mutex
	healthyUntil time.Time
}

func (h *accountCheck) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Now().After(h.healthyUntil) {
		// A probe that waited in line would get a busy controller restarted.
		ctx := calls.WithPriority(r.Context(), calls.Urgent)
		if _, err := call(ctx, h.client, "get account", h.client.api.Account.Get); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		h.healthyUntil = time.Now().Add(healthyFor)
	}
	fmt.Fprintln(w, "ok")
}
