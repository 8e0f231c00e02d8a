// Package localdo is a DigitalOcean on loopback. It speaks the HTTP API that
// godo expects and carries traffic through its load balancers and firewalls.
//
// It follows the vendor's documentation. A comment that starts with
// "Unconfirmed" marks a point the documentation leaves open, and names the
// answer chosen here, usually the one that is harder on a client.
package localdo

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/digitalocean/godo"
	"github.com/google/uuid"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// Options tunes the cloud. The zero value is instant and has no quotas.
type Options struct {
	// ProvisionTime is how long a load balancer stays "new". At zero, only the
	// reply to its creation shows that status.
	ProvisionTime time.Duration
	// BusyAfterWrite is how long a changed load balancer refuses the next write.
	BusyAfterWrite time.Duration
	// Latency delays every call.
	Latency time.Duration

	// ShowTags returns a load balancer's own tags.
	ShowTags bool
	// ShowProxyProtocol returns health_check.proxy_protocol.
	ShowProxyProtocol bool
	// ShowDefaults returns the values that are otherwise left out while at their
	// default: network, tls_cipher_policy, firewall and a firewall rule's action.
	ShowDefaults bool
	// FilterLists honours names= and uuids= when listing load balancers.
	FilterLists bool
	// UniqueNames refuses a load balancer name that is in use.
	UniqueNames bool
	// RefusePortZero refuses "0" as a way to write "all" in a tcp or udp firewall
	// rule, as the API once did, although reads return it.
	RefusePortZero bool
	// DropNetworkOptions makes a network load balancer accept the HTTP, PROXY and
	// stickiness options without storing them.
	DropNetworkOptions bool

	// RateLimits all apply at once; see RealRateLimits.
	RateLimits []RateLimit
	// MaxLoadBalancers is the account's quota; zero means none.
	MaxLoadBalancers int
	// MaxDropletsPerLoadBalancer limits droplets named by ID; zero means no limit.
	MaxDropletsPerLoadBalancer int
}

// Cloud is one DigitalOcean account. Its methods are safe to call from any
// goroutine, tap observers included.
type Cloud struct {
	tap          tap.Tap
	network      *network.Network
	api, console *server

	mu             sync.Mutex
	options        Options
	token          string
	spent          map[string]requestLog // by token
	addresses      addressPools
	rejectedRanges []netip.Prefix
	lastDropletID  int

	// Each is kept in order of creation, which is the order of listings.
	droplets      []*droplet
	loadBalancers []*loadBalancer
	firewalls     []*firewall
	certificates  []*godo.Certificate
	tags          []string
}

// Start serves an empty account on 127.0.0.1. It panics if it cannot listen.
func Start(options Options) *Cloud {
	c := &Cloud{
		network:       &network.Network{},
		options:       options,
		token:         "local-" + uuid.NewString(),
		spent:         map[string]requestLog{},
		addresses:     newAddressPools(),
		lastDropletID: 100_000,
	}
	c.api = listen(c.apiHandler())
	c.console = listen(c.consoleHandler())
	return c
}

// Close cuts open calls, stops serving and takes every host off the network.
func (c *Cloud) Close() {
	c.api.close()
	c.console.close()

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, lb := range c.loadBalancers {
		lb.stopProvisioning()
		c.detach(lb.frontAddresses())
	}
	for _, d := range c.droplets {
		c.detach(d.addresses())
	}
}

// URL is the base URL of the API and of the metadata service.
func (c *Cloud) URL() string { return c.api.url }

// Tap records and disturbs the calls to URL.
func (c *Cloud) Tap() *tap.Tap { return &c.tap }

// Network is where the load balancers and droplets answer.
func (c *Cloud) Network() *network.Network { return c.network }

// Token is the one access token that the API accepts.
func (c *Cloud) Token() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.token
}

// SetToken revokes the current token in favour of another.
func (c *Cloud) SetToken(token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.token = token
}

// Configure changes the options for later calls. change must not call the cloud.
func (c *Cloud) Configure(change func(*Options)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.options.RateLimits = slices.Clone(c.options.RateLimits) // The caller of Start may share it.
	change(&c.options)
}

// Client returns an ordinary API client, without retries, that holds the current token.
func (c *Cloud) Client() *godo.Client {
	return c.api.client(godo.SetRequestHeaders(map[string]string{"Authorization": "Bearer " + c.Token()}))
}

// Console returns a client that acts as a person in the control panel. Its
// requests are validated like any other, but skip the tap, latency and rate
// limits, and it always sees tags and health_check.proxy_protocol.
func (c *Cloud) Console() *godo.Client { return c.console.client() }

type server struct {
	url       string
	http      *http.Server
	transport *http.Transport
}

func listen(handler http.Handler) *server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(fmt.Sprintf("localdo: %v", err))
	}
	s := &server{
		url:       "http://" + listener.Addr().String(),
		http:      &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute},
		transport: &http.Transport{},
	}
	go func() { _ = s.http.Serve(listener) }() // It ends with ErrServerClosed.
	return s
}

func (s *server) client(options ...godo.ClientOpt) *godo.Client {
	client, err := godo.New(&http.Client{Transport: s.transport}, append(options, godo.SetBaseURL(s.url))...)
	if err != nil {
		panic(fmt.Sprintf("localdo: %v", err))
	}
	return client
}

func (s *server) close() {
	_ = s.http.Close() // It can only fail on a listener that is closed already.
	s.transport.CloseIdleConnections()
}
