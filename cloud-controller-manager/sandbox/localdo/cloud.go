// Package localdo is a DigitalOcean on loopback. It speaks the HTTP API that
// godo expects and carries traffic through its load balancers and firewalls.
//
// It follows the vendor's documentation. A comment that starts with
// "Unconfirmed" marks a point the documentation leaves open, and names the
// answer chosen here, usually the one that is harder on a client. In brackets
// it names the check of package contract that settles it.
package localdo

import (
	cryptorand "crypto/rand"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/digitalocean/godo"
	"github.com/google/uuid"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// Cloud is one DigitalOcean account. Its methods are safe to call from any
// goroutine, tap observers included.
type Cloud struct {
	tap          tap.Tap
	network      *network.Network
	api, console *server

	mu             sync.Mutex
	options        Options
	ids            io.Reader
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

	// keyPairs holds what was uploaded, by the certificate's ID.
	keyPairs map[string]tls.Certificate
}

// Start serves an empty account on 127.0.0.1. It panics if it cannot listen.
func Start(options Options) *Cloud { return newCloud(options, cryptorand.Reader, listen) }

// InMemory returns an empty account that only Handler reaches. The token, and the IDs
// that the same writes give load balancers and firewalls, are the same in every such account.
func InMemory(options Options) *Cloud {
	return newCloud(options, rand.NewChaCha8([32]byte{}), inMemory)
}

func newCloud(options Options, ids io.Reader, serve func(http.Handler) *server) *Cloud {
	c := &Cloud{
		ids:           ids,
		network:       &network.Network{},
		options:       options,
		spent:         map[string]requestLog{},
		addresses:     newAddressPools(),
		lastDropletID: 100_000,
		keyPairs:      map[string]tls.Certificate{},
	}
	c.token = "local-" + c.newID()
	c.api = serve(c.apiHandler())
	c.console = serve(c.consoleHandler())
	return c
}

// newID needs c.mu held.
func (c *Cloud) newID() string { return uuid.Must(uuid.NewRandomFromReader(c.ids)).String() }

// Handler serves the API at URL.
func (c *Cloud) Handler() http.Handler { return c.api.http.Handler }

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
