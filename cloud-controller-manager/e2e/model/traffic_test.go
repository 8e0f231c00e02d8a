package model

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

var (
	// outsider is in no range that a spec names.
	outsider = netip.MustParseAddr("198.19.0.9")
	clients  = []netip.Addr{harness.Someone, harness.Stranger, outsider}
)

// request is a client's TCP connection to a port of a load balancer.
type request struct {
	client netip.Addr
	port   int
}

func (r request) String() string { return fmt.Sprintf("%s on port %d", r.client, r.port) }

// requests returns those that the Service's spec admits.
func (s *modelService) requests() sets.Set[request] {
	all, ranges := sets.New[request](), s.Spec.LoadBalancerSourceRanges
	for _, port := range s.Spec.Ports {
		for _, client := range clients {
			inRange := slices.ContainsFunc(ranges, func(text string) bool { return netip.MustParsePrefix(text).Contains(client) })
			if s.served() && port.Protocol == v1.ProtocolTCP && (inRange || len(ranges) == 0) {
				all.Insert(request{client, int(port.Port)})
			}
		}
	}
	return all
}

// watched leaves out the outsider, who is there to be refused.
func watched(requests sets.Set[request]) sets.Set[request] {
	kept := sets.New[request]()
	for r := range requests {
		if r.client != outsider {
			kept.Insert(r)
		}
	}
	return kept
}

// traffic is what one Service has asked for and got since the last rest.
type traffic struct {
	// loadBalancers starts with the one that it had then. An empty ID stands for any new one.
	loadBalancers []string
	// wanted is what the spec admits now, admitted what any valid spec did, and withdrawn what a later one did not.
	wanted, admitted, withdrawn sets.Set[request]
	// serving has the requests that were answered after the last write.
	serving sets.Set[request]
	// tampered is set once a move in the console has cut its path.
	tampered bool
	// sharesPorts is set if its nodes' rules name the Service's own ports. A port that is new can then
	// answer by a neighbour's rule, so only those of the last rest count as serving.
	sharesPorts bool
	portsAtRest sets.Set[int]
	// guardedAtNodes is set if only the rules for its node ports admit clients. Those cannot tell a renumbered port from its successor.
	guardedAtNodes bool
	// routes is empty unless the load balancer is a Classic one.
	routes routes
	// service is the Service's name. answersAs is the same if the answers must prove it.
	service, group, answersAs string
	// shows is the address that the Service must publish. leaves is set instead until it has turned from that one to this load balancer's.
	shows, leaves string
	secure        secureTraffic
	// allowed is the most that the specs, and moves in the console, have let its endpoint service allow.
	allowed offer
}

func (t *traffic) admits(r request) bool {
	return t.admitted.Has(r) || t.guardedAtNodes && t.portsAtRest.Has(r.port) && !slices.ContainsFunc(t.wanted.UnsortedList(), func(w request) bool { return w.port == r.port }) &&
		slices.ContainsFunc(t.admitted.UnsortedList(), func(a request) bool { return a.client == r.client && !t.portsAtRest.Has(a.port) })
}

func newTraffic(loadBalancer string) *traffic {
	return &traffic{loadBalancers: []string{loadBalancer}, admitted: sets.New[request](), serving: sets.New[request](), portsAtRest: sets.New[int](), routes: routes{},
		secure: secureTraffic{serving: sets.New[string]()}}
}

// path is where a load balancer sends the connections to one of its ports.
type path struct {
	// ports has the target port and the health check's.
	ports   []string
	healthy []string
	// route is set for a Classic load balancer.
	route route
}

// reliesOn reports whether the path cannot do without something that was removed.
func (p path) reliesOn(removed sets.Set[string]) bool {
	return removed.HasAny(p.ports...) || len(p.healthy) > 0 && removed.HasAll(p.healthy...)
}

// The methods below need the guard locked.

func (m *modelRig) noteSpecs() {
	for _, t := range m.guard.traffic {
		t.wanted, t.secure.wanted = nil, nil
	}
	for _, service := range m.lodgers() {
		t := m.guard.traffic[service.key()]
		if t == nil {
			t = newTraffic(service.loadBalancer)
			m.guard.traffic[service.key()] = t
			if service.former != nil && !service.anchored {
				t.leaves = harness.AddressOf(service.former.Service)
			}
		}
		if t.service, t.group, t.answersAs = service.Name, service.group(), service.answersAs(); !slices.Contains(m.services, service) {
			t.shows = ""
		}
		if !slices.Contains(t.loadBalancers, service.loadBalancer) {
			t.loadBalancers = append(t.loadBalancers, service.loadBalancer)
		}
		t.sharesPorts, t.guardedAtNodes = !m.onAWS() && !m.isRegional(service), service.withoutGroups
		if t.wanted = service.plainRequests(); !service.invalid {
			t.admitted = t.admitted.Union(service.requests())
		}
		if t.secure.ask(service); isOffered(service) {
			t.allowed, m.guard.offered = t.allowed.with(offerOf(service.Service)), true
		}
		if m.isClassic(service.Service) {
			t.routes.ask(service.Service)
		}
	}
	for _, t := range m.guard.traffic {
		t.withdrawn = t.withdrawn.Union(t.admitted.Difference(t.wanted))
		t.secure.withdrawn = t.secure.withdrawn.Union(t.secure.named.Difference(t.secure.wanted))
	}
}

// noteExistingTraffic takes what a load balancer serves on port 80 as the old spec of the Service that is about to get it.
func (m *modelRig) noteExistingTraffic(service *modelService) {
	account := m.account()
	t, address := newTraffic(service.loadBalancer), account.address(service.loadBalancer)
	if m.isClassic(service.Service) {
		for port, path := range account.paths[service.loadBalancer] {
			t.routes[port] = []route{path.route}
		}
	}
	// What another Service is giving up may go at any moment.
	leaving := len(m.usersOf(service.loadBalancer)) > 0
	for _, client := range clients {
		if r := (request{client, 80}); !leaving && m.send(address, r) == nil {
			t.admitted.Insert(r)
			t.serving.Insert(r)
		}
	}
	m.guard.traffic[service.Name] = t
}

// noteRemoved excuses the paths that rely on what Kubernetes is about to give up.
func (m *modelRig) noteRemoved(removed ...string) {
	if len(removed) > 0 {
		m.guard.removed.Insert(removed...)
		m.guard.note("before an edit", m.checkTraffic(m.account()))
	}
}

func (m *modelRig) usersOf(loadBalancer string) (users []*traffic) {
	for _, t := range m.guard.traffic {
		if slices.Contains(t.loadBalancers, loadBalancer) {
			users = append(users, t)
		}
	}
	return users
}

// askersOf takes a load balancer that no Service is known to have for that of any Service which waits for one.
func (m *modelRig) askersOf(loadBalancer string) []*traffic {
	if users := m.usersOf(loadBalancer); len(users) > 0 || slices.Contains(m.foreign.ids, loadBalancer) {
		return users
	}
	return m.usersOf("")
}

// send wants a request answered by a healthy target.
func (m *modelRig) send(address string, r request) error { return m.sendTo("", address, r) }

// sendTo also wants the answer to be the Service's, if one is named.
func (m *modelRig) sendTo(service, address string, r request) error {
	_, err := m.askHealthy(routeTo(service, address, r))
	return err
}

// askHealthy returns the chain that a TLS port presented.
func (m *modelRig) askHealthy(route harness.Route) ([]*x509.Certificate, error) {
	failedOpen := func() int {
		if m.onAWS() {
			return m.AWSAPI().FailedOpen()
		}
		return 0
	}
	before := failedOpen()
	_, chain, err := m.AskAndSee(route)
	if err == nil && failedOpen() > before {
		return nil, errors.New("no target is healthy, and the load balancer fails open")
	}
	return chain, err
}

func routeTo(service, address string, r request) harness.Route {
	route := harness.Route{Flow: network.Flow{From: r.client, To: address, Port: r.port}}
	if service != "" {
		route.Prefix = metav1.NamespaceDefault + "/" + service + " on "
	}
	return route
}

// checkTraffic is promise 11: a request that was answered still is.
func (m *modelRig) checkTraffic(account *modelAccount) error {
	for name, t := range m.guard.traffic {
		id := t.loadBalancers[0]
		if t.routes.follow(account.paths[id]); id == "" || t.tampered {
			continue
		}
		for r := range watched(t.wanted.Difference(t.withdrawn)) {
			excused := func(in *modelAccount) bool { return in.paths[id][r.port].reliesOn(m.guard.removed) }
			if excused(account) {
				t.serving.Delete(r)
				continue
			}
			if t.inGap(account, r.port) {
				continue
			}
			err := m.sendTo(t.answersAs, account.address(id), r)
			// The answer may be that of a Service which is giving the load balancer up.
			if err == nil && (!t.sharesPorts || t.portsAtRest.Has(r.port)) && (len(m.usersOf(id)) == 1 || t.answersAs != "") {
				t.serving.Insert(r)
			} else if err != nil && t.serving.Has(r) {
				// Another write may have landed since the account was read.
				latest, readErr := modelReadAccount(m.Ctx, m.Cloud)
				if readErr == nil && t.inGap(latest, r.port) {
					continue
				}
				if readErr != nil || !excused(latest) {
					return errors.Join(fmt.Errorf("%s has stopped serving %s: %w", name, r, err), readErr)
				}
				t.serving.Delete(r)
			}
		}
	}
	return nil
}

var errNotOwed = errors.New("no answer is owed")

// followPath asks along the path of a port. A failure counts only if the request was served before, and nothing has been taken from the path.
func (m *modelRig) followPath(account *modelAccount, t *traffic, port int, served bool, ask func(address string) error) error {
	id := t.loadBalancers[0]
	if id == "" || t.tampered || account.paths[id][port].reliesOn(m.guard.removed) {
		return errNotOwed
	}
	err := ask(account.address(id))
	if err != nil && !served {
		return errNotOwed
	}
	return err
}

// checkAdmission is promise 12: no client reaches a target unless some spec since the last rest admits it.
func (m *modelRig) checkAdmission(account *modelAccount) error {
	for _, lb := range account.loadBalancers {
		if len(m.usersOf(lb.ID)) == 0 && (slices.Contains(m.foreign.ids, lb.ID) || m.guard.lateCreate) {
			continue
		}
		users := m.withFellows(m.askersOf(lb.ID))
		for port := range account.paths[lb.ID] {
			for _, client := range clients {
				r := request{client, port}
				admitted := slices.ContainsFunc(users, func(t *traffic) bool { return t.admits(r) })
				if !admitted && m.Cloud.Network().Probe(m.Ctx, network.Flow{From: client, To: lb.Address, Port: port}, "") == nil {
					return fmt.Errorf("%s admits %s, which no spec does", lb.Name, r)
				}
				if err := m.checkRival(lb, users, r); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
