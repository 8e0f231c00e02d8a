// Package localaws is an AWS account on the loopback interface. It answers the
// real SDK's ELB, ELBv2, EC2, ACM, STS and instance metadata calls, and its Network
// and Classic Load Balancers carry TCP connections over a sandbox network.
//
// It follows AWS's documentation. Where that is silent, a comment marked
// "Unconfirmed" gives the answer chosen, usually the less forgiving one,
// and names the check of package contract that settles it.
//
// The Add and Set methods of Cloud furnish the account. They panic on an
// impossible request, which is a mistake in the calling test.
package localaws

import (
	"context"
	cryptorand "crypto/rand"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elbv1 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/sdkhttp"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const (
	// Region is the only region. Its zones are us-east-1a to us-east-1f.
	Region = "us-east-1"
	// AccountID owns everything.
	AccountID = "123456789012"

	consoleAccessKey = "console"
)

// Cloud is a running account.
type Cloud struct {
	url, metadataURL string
	servers          []*httptest.Server
	metadataCalls    atomic.Int64
	tap              tap.Tap
	account          *account
	elb              *elb.Client
	classic          *elbv1.Client
	ec2              *ec2.Client
	acm              *acm.Client
	close            sync.Once
}

// Start serves an empty account on 127.0.0.1.
func Start(options Options) *Cloud {
	c := &Cloud{account: newAccount(options, cryptorand.Reader)}
	api, metadata := httptest.NewServer(c.Handler()), httptest.NewServer(http.HandlerFunc(c.serveMetadata))
	c.url, c.metadataURL, c.servers = api.URL, metadata.URL, []*httptest.Server{api, metadata}
	c.openConsole(api.Client())
	return c
}

// InMemory returns an empty account that only Handler reaches. The same
// writes give load balancers and their parts the same IDs in every such account.
func InMemory(options Options) *Cloud {
	c := &Cloud{url: tap.InMemoryURL, account: newAccount(options, rand.NewChaCha8([32]byte{}))}
	c.openConsole(&http.Client{Transport: tap.Transport{Handler: c.Handler()}})
	return c
}

// Handler serves the API at URL.
func (c *Cloud) Handler() http.Handler { return http.HandlerFunc(c.serveAPI) }

func (c *Cloud) openConsole(client *http.Client) {
	console := aws.Config{
		Region:       Region,
		BaseEndpoint: new(c.URL()),
		HTTPClient:   sdkhttp.Wrap(client),
		Retryer:      func() aws.Retryer { return aws.NopRetryer{} },
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: consoleAccessKey, SecretAccessKey: unverifiedSecret}, nil
		}),
	}
	c.elb, c.classic, c.ec2 = elb.NewFromConfig(console), elbv1.NewFromConfig(console), ec2.NewFromConfig(console)
	c.acm = acm.NewFromConfig(console)
}

// Close stops the servers and takes the account's hosts off the network.
func (c *Cloud) Close() {
	c.close.Do(func() {
		for _, server := range c.servers {
			_ = server.Config.Close() // Cuts the calls that a fault holds, which Close would wait for.
			server.Close()
		}
		a := c.account.lock()
		defer a.unlock()
		for _, lb := range a.loadBalancers.rows {
			a.network.Detach(lb.dnsName)
		}
		for _, lb := range a.classics.rows {
			a.network.Detach(lb.dnsName)
		}
		for _, e := range a.endpoints.rows {
			a.network.Detach(e.id + endpointDomain)
		}
		for _, inst := range a.instances.rows {
			a.disconnect(inst)
		}
	})
}

// URL is the endpoint of every service, for AWS_ENDPOINT_URL.
func (c *Cloud) URL() string { return c.url }

// MetadataURL is the instance metadata service, for AWS_EC2_METADATA_SERVICE_ENDPOINT.
func (c *Cloud) MetadataURL() string { return c.metadataURL }

// Tap records and disturbs the calls to URL.
func (c *Cloud) Tap() *tap.Tap { return &c.tap }

// Network is where the load balancers and instances answer.
func (c *Cloud) Network() *network.Network { return c.account.network }

// FailedOpen counts the connections for which a load balancer had no healthy target.
func (c *Cloud) FailedOpen() int { return int(c.account.failedOpen.Load()) }

// ELB is a person in the console. The calls are validated like any other, but
// bypass the tap, latency, token buckets, IAM and the visibility delay.
func (c *Cloud) ELB() *elb.Client { return c.elb }

// ClassicELB is the counterpart of ELB for Classic Load Balancers.
func (c *Cloud) ClassicELB() *elbv1.Client { return c.classic }

// EC2 is the counterpart of ELB.
func (c *Cloud) EC2() *ec2.Client { return c.ec2 }

// Configure changes the options. A new duration also applies to the
// waits in progress, so setting one to zero ends them.
func (c *Cloud) Configure(change func(*Options)) {
	a := c.account.lock()
	defer a.unlock()
	before := a.options.Buckets
	change(&a.options)
	if a.options.Buckets != before {
		clear(a.limiters)
	}
	a.updateChecks(a.targetGroups.rows)
	a.endElapsedWaits()
}

// FinishProvisioning makes every existing load balancer active.
func (c *Cloud) FinishProvisioning() {
	a := c.account.lock()
	defer a.unlock()
	for _, lb := range a.loadBalancers.rows {
		lb.active = true
	}
	for _, lb := range a.classics.rows {
		lb.active = true
	}
}
