package localaws

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// account is all the state, under one lock.
type account struct {
	mu       sync.Mutex
	options  Options
	network  *network.Network
	waits    []*wait
	limiters map[bucketName]*rate.Limiter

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
	targetGroups  table[*targetGroup]
	listeners     table[*listener]
	certificates  []string

	roleSessions     []RoleSession
	signatures       []Signature
	metadataInstance *instance
	metadataTokens   map[string]time.Time
}

func newAccount(options Options) *account {
	a := &account{
		options:        options,
		network:        &network.Network{},
		limiters:       map[bucketName]*rate.Limiter{},
		prefixLists:    map[string][]netip.Prefix{},
		elasticIPs:     map[string]netip.Addr{},
		lastPublic:     netip.MustParseAddr("198.18.0.0"), // Reserved for benchmarks, so nobody's.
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

// wait is a change that takes time. Its length is an option, read anew each time.
type wait struct {
	start  time.Time
	length *time.Duration
	// limit, if not zero, ends the wait earlier.
	limit time.Duration
	then  func()
}

func (w *wait) elapsed() bool {
	age := time.Since(w.start)
	return age >= *w.length || w.limit > 0 && age >= w.limit
}

func (a *account) after(length *time.Duration, then func()) *wait {
	w := &wait{start: time.Now(), length: length, then: then}
	a.waits = append(a.waits, w)
	return w
}

func (a *account) endElapsedWaits() {
	a.waits = slices.DeleteFunc(a.waits, func(w *wait) bool {
		if !w.elapsed() {
			return false
		}
		w.then()
		return true
	})
}

// session is one call's view of the account.
type session struct {
	*account
	caller caller
	// unlocked, if set, completes the reply after the lock has been released.
	unlocked func(context.Context)
}

func (s *session) sees(r record) bool { return !r.base().hidden || s.caller.isConsole() }

// resource is what every stored thing has. id is the ARN in ELBv2.
type resource struct {
	id     string
	tags   Tags
	hidden bool
}

func (r *resource) base() *resource { return r }

type record interface{ base() *resource }

func (a *account) hideAtFirst(r record) {
	r.base().hidden = true
	a.after(&a.options.VisibilityDelay, func() { r.base().hidden = false })
}

// table holds records in the order of their creation.
type table[T record] struct {
	rows []T
	byID map[string]T
}

func (t *table[T]) add(row T) {
	if t.byID == nil {
		t.byID = map[string]T{}
	}
	t.rows = append(t.rows, row)
	t.byID[row.base().id] = row
}

func (t *table[T]) remove(row T) {
	t.rows = slices.DeleteFunc(t.rows, func(other T) bool { return other.base() == row.base() })
	delete(t.byID, row.base().id)
}

func (t *table[T]) visible(s *session, id string) (T, bool) {
	row, ok := t.byID[id]
	return row, ok && s.sees(row)
}

func (t *table[T]) allVisible(s *session) []T {
	return lists.Where(t.rows, func(row T) bool { return s.sees(row) })
}

// must is for the methods that furnish the account.
func (t *table[T]) must(id string) T {
	row, ok := t.byID[id]
	if !ok {
		panic("localaws: no resource has the ID '" + id + "'")
	}
	return row
}

func randomHex(digits int) string {
	random := make([]byte, digits/2+1)
	_, _ = rand.Read(random) // It never fails.
	return hex.EncodeToString(random)[:digits]
}

func newEC2ID(prefix string) string { return prefix + "-0" + randomHex(16) }
