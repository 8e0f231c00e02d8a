package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// modelGuard holds what must be true after every cloud write. It is set at rest.
type modelGuard struct {
	sync.Mutex
	// open has what every spec since the last rest needed, and needed what any did.
	// Where an old way gives place to a new one, traffic judges.
	open      []modelPassage
	needed    sets.Set[modelPassage]
	offLimits []string
	// traffic is by the Service's key.
	traffic map[string]*traffic
	// removed has the node ports, machines and pod addresses that Kubernetes has given up.
	removed sets.Set[string]
	// lateCreate is set while a load balancer may have a twin.
	lateCreate bool
	// rivals has the name of the Service that last asked for a port of another member.
	rivals map[int]string
	// keptOut has the names of the Services that a conflict denies an address.
	keptOut []string
	// issued has the Secret of every sound certificate, by its bytes. Like the next two, it outlasts a rest.
	issued    map[string]string
	consumers []*consumer
	// offered is set once a spec has asked for an endpoint service.
	offered bool
	broken  error
}

func (m *modelRig) locked(do func()) {
	m.guard.Lock()
	defer m.guard.Unlock()
	do()
}

// tightenGuard waits until every port serves, and from then on holds the cloud to the present specs.
func (m *modelRig) tightenGuard() {
	m.T.Helper()
	m.awaitRunning("every port serves", func() (err error) {
		account := m.account()
		m.locked(func() {
			for _, service := range m.lodgers() {
				for r := range watched(service.plainRequests()) {
					err = errors.Join(err, m.sendTo(service.answersAs(), account.address(service.loadBalancer), r))
				}
			}
		})
		return err
	})
	m.locked(func() {
		before := m.guard.traffic
		m.guard.open, m.guard.offLimits = m.passages(), m.offLimits()
		m.guard.needed, m.guard.removed, m.guard.traffic = sets.New(m.guard.open...), sets.New[string](), map[string]*traffic{}
		m.guard.needed.Insert(m.readyPassages()...)
		m.noteSpecs()
		for _, t := range m.guard.traffic {
			t.serving = watched(t.wanted)
			for r := range t.serving {
				t.portsAtRest.Insert(r.port)
			}
		}
		for _, service := range m.services {
			if service.served() {
				m.guard.traffic[service.key()].shows = harness.AddressOf(service.Service)
			}
			// In place of a Secret that is lacking, it may keep the certificates of those that it named before.
			if len(m.lacking(service)) > 0 {
				m.guard.traffic[service.key()].secure.named.Insert(before[service.key()].secure.named.UnsortedList()...)
			}
		}
		account := m.account()
		m.guard.note("at rest", errors.Join(m.checkAdmission(account), m.checkTLS(account), m.checkConsumers(account)))
	})
	m.tend()
}

// relaxGuard follows a change to the specs.
func (m *modelRig) relaxGuard() { m.locked(m.followSpecs) }

// followSpecs needs the guard locked.
func (m *modelRig) followSpecs() {
	m.followGroups()
	needed, offLimits := m.passages(), m.offLimits()
	m.guard.needed.Insert(needed...).Insert(m.readyPassages()...)
	m.guard.open = slices.DeleteFunc(m.guard.open, func(p modelPassage) bool { return !slices.Contains(needed, p) })
	m.guard.offLimits = slices.DeleteFunc(m.guard.offLimits, func(id string) bool { return !slices.Contains(offLimits, id) })
	m.noteSpecs()
}

// excuse comes before a move in the console that closes the matching passages.
func (m *modelRig) excuse(match func(modelPassage) bool) {
	m.locked(func() {
		m.guard.open = slices.DeleteFunc(m.guard.open, match)
		for passage := range m.guard.needed {
			if t := m.guard.traffic[passage.owner]; t != nil && passage.kind != "icmp" && match(passage) {
				t.tampered = true
			}
		}
	})
}

func (g *modelGuard) note(when string, harm error) {
	if harm != nil && g.broken == nil {
		g.broken = fmt.Errorf("%s: %w", when, harm)
	}
}

func (m *modelRig) observe(call tap.Call) {
	if !call.Write {
		return
	}
	m.locked(func() {
		if err := m.harmDoneBy(call); err != nil {
			m.guard.note("after "+call.Op+" "+call.Resource, fmt.Errorf("%w\n%s", err, call.Body))
		}
	})
}

func (m *modelRig) harmDoneBy(call tap.Call) error {
	account, err := modelReadAccount(m.Ctx, m.Cloud)
	if err != nil {
		return err
	}
	if slices.Contains(m.guard.offLimits, cmp.Or(account.aliases[call.Resource], call.Resource)) {
		return errors.New("that is someone else's")
	}
	ids := account.ids()
	for _, id := range m.foreign.ids {
		if !slices.Contains(ids, id) {
			return fmt.Errorf("someone else's %s is gone", id)
		}
	}
	if err := errors.Join(m.checkTraffic(account), m.checkAdmission(account), m.checkTLS(account), m.checkConsumers(account)); err != nil {
		return err
	}
	for _, passage := range m.guard.open {
		t, ofListener := m.guard.traffic[passage.owner], passage.kind == modelListener || passage.kind == modelForward
		if !account.opens(passage) && (!ofListener || t == nil || !t.inGap(account, passage.port)) {
			return fmt.Errorf("a needed passage is closed: %s", passage)
		}
	}
	named := map[string]bool{}
	for _, lb := range account.loadBalancers {
		if named[lb.Name] && !m.guard.lateCreate {
			return fmt.Errorf("two load balancers are named %s", lb.Name)
		}
		named[lb.Name] = true
	}
	return nil
}
