package serving

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// world serves on port 80, through nodes a and b, until a test changes it.
type world struct {
	service   v1.Service
	observed  Observed
	health    map[string]model.Health
	draining  bool
	unready   []string
	readAt    time.Time
	endpoints map[string]Endpoints
	expiry    time.Time
	// endpointsErr and expiryErr are those of the reads.
	endpointsErr, expiryErr error
}

func newWorld() *world {
	w := &world{health: map[string]model.Health{"a": model.Healthy, "b": model.Healthy}, readAt: now, expiry: now.Add(time.Hour)}
	w.service.Namespace, w.service.Name = "shop", "web"
	w.service.Spec.Ports = []v1.ServicePort{{Name: "http", Port: 80, NodePort: 30080, Protocol: v1.ProtocolTCP}}
	w.service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	w.endpoints = map[string]Endpoints{"web/http": {1, []string{"a"}}}
	pool := Pool{ID: "one", Name: "target group one", Checked: true, CheckedPort: 10256, WarmUp: time.Minute, Drain: time.Hour}
	w.observed = Observed{State: model.StateActive, ListenersRead: true, Paths: []Path{{Port: 80, Protocol: model.TCP, NodePort: 30080, Pool: pool}}}
	return w
}

func (w *world) judge() Verdict {
	var nodes model.Nodes
	var found []model.TargetHealth
	for name, health := range w.health {
		node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if slices.Contains(w.unready, name) {
			node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown}}
		}
		nodes.All = append(nodes.All, model.Node{Node: node, MachineID: "i-" + name})
		found = append(found, model.TargetHealth{Target: model.Target{ID: "i-" + name}, Health: health, State: "ill", Reason: "Target.Timeout"})
	}
	if w.draining {
		found = append(found, model.TargetHealth{Target: model.Target{ID: "i-0"}, Draining: true, Health: model.Healthy})
	}
	for i, path := range w.observed.Paths {
		w.observed.Paths[i].Pool.Targets = path.Pool.Count(w.readAt, found, nodes)
	}
	return Judge(Evidence{
		Now: now, Service: &w.service, Observed: w.observed.After(nil), MaxAge: time.Hour,
		Endpoints: func(service, port string) (Endpoints, error) { return w.endpoints[service+"/"+port], w.endpointsErr },
		Expiry:    func(string) (time.Time, error) { return w.expiry, w.expiryErr },
	})
}

type edit func(*world)

func all(health model.Health) edit {
	return func(w *world) { w.health = map[string]model.Health{"a": health, "b": health} }
}

func unchecked(w *world)   { all(model.Unchecked)(w); w.observed.Paths[0].Pool.Checked = false }
func noEndpoints(w *world) { w.endpoints = nil }
func local(w *world)       { w.service.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyLocal }
func draining(w *world)    { w.draining = true }
func secure(w *world)      { w.observed.Certificates = []Certificate{{Port: 80, ID: "c"}} }
func expired(w *world)     { secure(w); w.expiry = now.Add(-time.Second) }
func aIsUnready(w *world)  { w.unready = append(w.unready, "a") }

func canary(w *world) {
	path := w.observed.Paths[0]
	path.Pool.ID, path.NodePort, path.Backend = "two", 31000, &Backend{Service: "canary"}
	w.observed.Paths, w.endpoints = append(w.observed.Paths, path), map[string]Endpoints{"canary/": {Ready: 1}}
}

func TestJudge(t *testing.T) {
	type edits = []edit
	for name, test := range map[string]struct {
		edits   edits
		want    string
		message string
		awaits  time.Duration
	}{
		"healthy":               {nil, "True Serving", "Each port has a healthy target", 0},
		"one healthy is enough": {edits{func(w *world) { w.health["a"] = model.Unhealthy }}, "True Serving", "", 0},
		"no health is reported": {edits{unchecked}, "True Serving", "a ready node is a target; the Service has a ready endpoint. Fairlead manages no firewall", 0},
		"and a firewall":        {edits{unchecked, secure, func(w *world) { w.observed.Firewall = FirewallOpen }}, "True Serving", "not expired; the firewall that Fairlead manages", 0},
		"unhealthy": {edits{all(model.Unhealthy)}, "False NoHealthyTargets",
			"Port 80/TCP: no target of target group one is healthy, so connections may fail. Target i-a (node a) is ill, checked on port 10256: Target.Timeout", time.Minute},
		"unused":                     {edits{all(model.Unchecked)}, "False NoHealthyTargets", "", time.Minute},
		"initial":                    {edits{all(model.Unhealthy), func(w *world) { w.health["b"] = model.Initial }}, "False Provisioning", "i-b", time.Minute},
		"the cloud's checks fail":    {edits{all(model.Unavailable)}, "Unknown NotChecked", "", time.Minute},
		"no target":                  {edits{func(w *world) { w.health = nil }}, "False NoHealthyTargets", "has no target", 0},
		"only a draining one":        {edits{draining, func(w *world) { w.health = nil }}, "False NoHealthyTargets", "are draining", time.Hour},
		"draining":                   {edits{draining}, "True Draining", "are draining", time.Hour},
		"a group is retiring":        {edits{func(w *world) { w.observed.Retiring = true }}, "True Draining", "", 0},
		"no endpoints":               {edits{noEndpoints}, "False NoEndpoints", "Service web has no ready endpoint", 0},
		"no endpoints need no poll":  {edits{noEndpoints, all(model.Initial)}, "False NoEndpoints", "", 0},
		"endpoints of another port":  {edits{func(w *world) { w.service.Spec.Ports[0].Name = "web" }}, "False NoEndpoints", "", 0},
		"no ready node":              {edits{unchecked, func(w *world) { w.unready = []string{"a", "b"} }}, "False NoHealthyTargets", "ready node", 0},
		"Cluster, on an unready one": {edits{unchecked, aIsUnready}, "True Serving", "", 0},
		"Local, on an unready one":   {edits{unchecked, aIsUnready, local}, "False NoEndpoints", "externalTrafficPolicy is Local", 0},
		"Local, unready but healthy": {edits{aIsUnready, local}, "True Serving", "", 0},
		"Local, on no target":        {edits{local, func(w *world) { delete(w.health, "a") }}, "False NoEndpoints", "", 0},
		"Local, the pod has moved":   {edits{local, func(w *world) { w.health["a"] = model.Unhealthy }}, "Unknown NotChecked", "no node with a ready endpoint", time.Minute},
		"Local, none is healthy":     {edits{local, all(model.Unhealthy)}, "False NoHealthyTargets", "", time.Minute},
		"doubtful checks":            {edits{unchecked, func(w *world) { w.observed.Paths[0].Pool.Doubt = "k3s" }}, "Unknown NotChecked", "k3s", 0},
		"another node port":          {edits{func(w *world) { w.service.Spec.Ports[0].NodePort++ }}, "False NoListener", "node port 30080", 0},
		"ports without a listener": {edits{func(w *world) {
			w.service.Spec.Ports = append(w.service.Spec.Ports, v1.ServicePort{Port: 80, Protocol: v1.ProtocolUDP}, v1.ServicePort{Port: 81})
		}}, "False NoListener", "Ports 80/UDP, 81/TCP: ", 0},
		"a backend serves":       {edits{canary}, "True Serving", "", 0},
		"a foreign group serves": {edits{noEndpoints, func(w *world) { w.observed.Paths[0].Pool.Kind = Foreign }}, "True Serving", "", 0},
		"expired":                {edits{expired}, "False CertificateExpired", "certificate c expired at 2029-12-31T23:59:59Z", 0},
		"the Secret knows": {edits{func(w *world) {
			w.observed.Certificates, w.expiryErr = []Certificate{{80, "c", "tls", now.Add(-time.Hour)}}, ErrPending
		}}, "False CertificateExpired", "Secret tls", 0},
		"expiry untold":      {edits{secure, func(w *world) { w.expiry = time.Time{} }}, "Unknown NotChecked", "does not tell when", 0},
		"expiry denied":      {edits{secure, func(w *world) { w.expiryErr = errors.New("grant acm") }}, "Unknown NotChecked", "grant acm", 0},
		"endpoints denied":   {edits{func(w *world) { w.endpointsErr = errors.New("forbidden") }}, "Unknown NotChecked", "forbidden", 0},
		"False outranks it":  {edits{expired, func(w *world) { w.endpointsErr = errors.New("forbidden") }}, "False CertificateExpired", "", 0},
		"firewall failed":    {edits{func(w *world) { w.observed.Firewall = FirewallFailed }}, "Unknown NotChecked", "FirewallSynced", 0},
		"targets never read": {edits{func(w *world) { w.readAt = time.Time{} }}, "Unknown NotChecked", "could not read", 0},
		"an old read":        {edits{func(w *world) { w.readAt = now.Add(-2 * time.Hour) }}, "Unknown NotChecked", "since 2029", 0},
		"listeners unread":   {edits{func(w *world) { w.observed.ListenersRead = false }}, "Unknown NotChecked", "", 0},
		"provisioning":       {edits{all(model.Initial), func(w *world) { w.observed.State = model.StateProvisioning }}, "False Provisioning", "", 0},
		"failed":             {edits{func(w *world) { w.observed.State = model.StateFailed }}, "False LoadBalancerUnavailable", "", 0},
		"no address":         {edits{func(w *world) { w.service.Status = v1.ServiceStatus{} }}, "False LoadBalancerUnavailable", "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			for _, edit := range test.edits {
				edit(w)
			}
			verdict := w.judge()
			assert.Equal(t, test.want, fmt.Sprint(verdict.Status, " ", verdict.Reason))
			assert.Contains(t, verdict.Message, test.message)
			assert.False(t, verdict.Pending)
			var awaits time.Duration
			for _, awaited := range verdict.Awaited {
				awaits += awaited.After
			}
			assert.Equal(t, test.awaits, awaits)
		})
	}
}

func TestAVerdictKnowsWhenItEnds(t *testing.T) {
	w := newWorld()
	secure(w)
	assert.Equal(t, w.expiry, w.judge().Until)
	w.expiryErr = ErrPending
	assert.True(t, w.judge().Pending)
	noEndpoints(w)
	assert.False(t, w.judge().Pending, "a known fault does not wait")
}

// The model follows a connection to each node, and knows nothing of how the judge ranks its findings.
func TestTrueOnlyIfAConnectionGetsThrough(t *testing.T) {
	random, answers := rand.New(rand.NewPCG(13, 1)), map[metav1.ConditionStatus]int{}
	chance := func(n int) bool { return random.IntN(n) == 0 }
	for range 3000 {
		w := newWorld()
		checked, isLocal, isExpired, blind := chance(2), chance(2), chance(8), chance(8)
		w.health, w.draining, w.observed.Paths[0].Pool.Checked = map[string]model.Health{}, chance(4), checked
		var endpoints Endpoints
		through := false
		for _, node := range []string{"a", "b", "c"} {
			if chance(2) {
				endpoints.Ready, endpoints.Nodes = endpoints.Ready+1, append(endpoints.Nodes, node)
			}
		}
		for _, node := range []string{"a", "b", "c"} {
			if chance(4) {
				continue
			}
			reachesPod := endpoints.Ready > 0 && (!isLocal || slices.Contains(endpoints.Nodes, node))
			up := !chance(3)
			switch {
			case !checked && !up:
				w.health[node], w.unready = model.Unchecked, append(w.unready, node)
			case !checked:
				w.health[node] = model.Unchecked
			case up && (reachesPod || !isLocal || chance(2)): // A read can be older than a pod's move.
				w.health[node] = model.Healthy
			default:
				w.health[node] = []model.Health{model.Unhealthy, model.Initial}[random.IntN(2)]
			}
			through = through || up && reachesPod
		}
		if w.endpoints["web/http"] = endpoints; isLocal {
			local(w)
		}
		if isExpired {
			expired(w)
		}
		if blind {
			w.endpointsErr = errors.New("forbidden")
		}

		verdict, through := w.judge(), through && !isExpired
		answers[verdict.Status]++
		require.Equal(t, through && !blind, verdict.Status == metav1.ConditionTrue, "%+v: %+v", w, verdict)
		require.False(t, through && verdict.Status == metav1.ConditionFalse, "%+v: %+v", w, verdict)
		require.Equal(t, verdict, w.judge(), "the order of the targets plays no part")
		if verdict.Status == metav1.ConditionTrue {
			w.health["d"] = model.Initial
			require.Equal(t, verdict.Finding, w.judge().Finding, "a new node costs no write")
		} else {
			require.Contains(t, verdict.Message, "Port 80/TCP")
		}
	}
	for _, status := range []metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown} {
		assert.Greater(t, answers[status], 100, status)
	}
}

func TestAnObservationKeepsWhatItDidNotRead(t *testing.T) {
	path := func(port int32, pool string, at time.Time, healthy int) Path {
		return Path{Port: port, Pool: Pool{ID: pool, Targets: Targets{At: at, Healthy: healthy}}}
	}
	later, certificate := now.Add(time.Minute), Certificate{443, "c", "tls", now}
	earlier := &Observed{ID: "lb", ListenersRead: true, Paths: []Path{path(80, "a", now, 1), path(443, "b", now, 1)}, Certificates: []Certificate{certificate}}
	before := slices.Clone(earlier.Paths)

	narrow := Observed{ID: "lb", Paths: []Path{path(80, "a", later, 0)}}.After(earlier)
	assert.Equal(t, []Path{path(80, "a", later, 0), path(443, "b", now, 1)}, narrow.Paths)
	assert.Equal(t, earlier.Certificates, narrow.Certificates)

	failed := Observed{ID: "lb", ListenersRead: true, Paths: []Path{path(443, "b", time.Time{}, 0)}, Certificates: []Certificate{{Port: 443, ID: "c"}}}.After(earlier)
	assert.Equal(t, []Path{path(443, "b", now, 1)}, failed.Paths)
	assert.Equal(t, earlier.Certificates, failed.Certificates)

	assert.Equal(t, narrow.Paths, earlier.After(narrow).Paths, "an older read replaces no newer one")
	assert.False(t, Observed{ID: "another"}.After(earlier).ListenersRead)
	assert.Len(t, earlier.With("a", Targets{At: later, Others: make([]Target, 100)}).Paths[0].Pool.Targets.Others, 1)
	assert.Equal(t, before, earlier.Paths)
}
