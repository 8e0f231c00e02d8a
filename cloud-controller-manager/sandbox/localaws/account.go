package localaws

import (
	"context"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// account is all the state, under one lock.
type account struct {
	mu       sync.Mutex
	options  Options
	ids      idSource
	network  *network.Network
	waits    []*wait
	limiters map[bucketName]*rate.Limiter
	// refusals counts the calls that met an empty bucket.
	refusals int
	// failedOpen needs no lock.
	failedOpen atomic.Int64

	zones          table[*zone]
	vpcs           table[*vpc]
	subnets        table[*subnet]
	routeTables    table[*routeTable]
	instances      table[*instance]
	interfaces     table[*networkInterface]
	securityGroups table[*securityGroup]
	prefixLists    map[string][]netip.Prefix
	elasticIPs     map[string]netip.Addr
	lastPublic     netip.Addr
	rejectedRanges []netip.Prefix

	loadBalancers table[*loadBalancer]
	classics      table[*classic]
	targetGroups  table[*targetGroup]
	listeners     table[*listener]
	certificates  table[*certificate]

	endpointServices table[*endpointService]
	endpoints        table[*endpoint]
	// serviceTokens outlast the services that they made.
	serviceTokens map[string]*endpointService
	txtRecords    map[string]string

	roleSessions     []RoleSession
	signatures       []Signature
	metadataInstance *instance
	metadataTokens   map[string]time.Time
}

func newAccount(options Options, ids io.Reader) *account {
	a := &account{
		options:        options,
		ids:            idSource{ids},
		network:        &network.Network{},
		limiters:       map[bucketName]*rate.Limiter{},
		prefixLists:    map[string][]netip.Prefix{},
		elasticIPs:     map[string]netip.Addr{},
		lastPublic:     netip.MustParseAddr("198.18.0.0"), // Reserved for benchmarks, so nobody's.
		serviceTokens:  map[string]*endpointService{},
		txtRecords:     map[string]string{},
		metadataTokens: map[string]time.Time{},
	}
	a.addRegularZones()
	return a
}

// lock takes the account and brings it up to date: nothing runs in the background.
func (a *account) lock() *account {
	a.mu.Lock()
	a.endElapsedWaits()
	return a
}

func (a *account) unlock() { a.mu.Unlock() }

func (a *account) quotas() Quotas { return a.options.Quotas.withDefaults() }

// session is one call's view of the account.
type session struct {
	*account
	caller caller
	// unlocked, if set, completes the reply after the lock has been released.
	unlocked func(context.Context)
}

func (s *session) sees(r record) bool { return !r.base().hidden || s.caller.isConsole() }
