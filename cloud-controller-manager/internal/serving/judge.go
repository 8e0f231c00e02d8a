package serving

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Condition is the type of the condition that holds a Verdict.
const Condition = "LoadBalancerServing"

// ErrPending is the error of a read that has begun, and has yet to end.
var ErrPending = errors.New("the first read is under way")

// Endpoints are the ready endpoints of one port of a Service.
type Endpoints struct {
	Ready int
	// Nodes are those that have one.
	Nodes []string
}

// Evidence is all that a verdict rests on.
type Evidence struct {
	Now     time.Time
	Service *v1.Service
	// Observed is nil if no load balancer has been read.
	Observed *Observed
	// MaxAge, unless zero, is how long a read of targets counts as evidence.
	MaxAge time.Duration
	// Endpoints answers for the Services in the Service's namespace.
	Endpoints func(service, portName string) (Endpoints, error)
	// Expiry gives the zero time for a certificate of which the cloud says nothing.
	Expiry func(certificate string) (time.Time, error)
}

// Finding is the answer for a Service, or for one of its ports.
type Finding struct {
	Status  metav1.ConditionStatus `json:"status"`
	Reason  model.Reason           `json:"reason"`
	Message string                 `json:"message"`
	// Pending is set if the answer is Unknown only for a moment, so that an earlier one may stand.
	Pending bool `json:"-"`
}

func no(reason model.Reason, format string, args ...any) Finding {
	return Finding{Status: metav1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func unknown(format string, args ...any) Finding {
	return Finding{Status: metav1.ConditionUnknown, Reason: model.NotChecked, Message: fmt.Sprintf(format, args...)}
}

func unread(what string, err error) Finding {
	finding := unknown("Fairlead could not check %s: %v", what, err)
	finding.Pending = errors.Is(err, ErrPending)
	return finding
}

var yes = Finding{Status: metav1.ConditionTrue, Reason: model.Serving}

// severity is greater for the finding that a user needs to hear of first.
func (f Finding) severity() int {
	switch {
	case f.Status == metav1.ConditionTrue:
		return 0
	case f.Pending:
		return 1
	case f.Status == metav1.ConditionUnknown:
		return 2
	case f.Reason == model.Provisioning:
		return 3
	default:
		return 4
	}
}

func bySeverity(a, b Finding) int { return cmp.Compare(a.severity(), b.severity()) }

// worst returns the first of the most severe.
func worst(findings ...Finding) Finding { return slices.MaxFunc(findings, bySeverity) }

// Verdict is the answer for a Service.
type Verdict struct {
	Finding
	// Awaited are the pools whose health, if read again, could change the answer.
	Awaited []Awaited
	// Settled is set if no pool lacks a healthy target that leads to a pod, or has draining ones.
	Settled bool
	// Until, unless zero, is when the answer changes by itself, because a certificate expires.
	Until time.Time
}

// Awaited is a pool whose health is of no use to read again before some time has passed.
type Awaited struct {
	Pool  Pool
	After time.Duration
}

// Judge finds a Service serving only if the evidence shows that for each of its ports.
func Judge(e Evidence) Verdict {
	o := e.Observed
	switch published := len(e.Service.Status.LoadBalancer.Ingress) > 0; {
	case o != nil && o.State == model.StateProvisioning:
		return Verdict{Finding: no(model.Provisioning, "The cloud is still provisioning the load balancer, so it takes no traffic yet")}
	case o != nil && o.State == model.StateFailed:
		return Verdict{Finding: no(model.LoadBalancerUnavailable, "The cloud reports the load balancer as failed, so it takes no traffic. See the cloud's console")}
	case !published:
		return Verdict{Finding: no(model.LoadBalancerUnavailable, "The Service has no load balancer with an address, so it gets no traffic. The condition LoadBalancerReady says why")}
	case o == nil || !o.ListenersRead:
		return Verdict{Finding: unknown("Fairlead could not check the load balancer, which may still serve. The condition LoadBalancerReady says why")}
	}

	j := &judge{Evidence: e, verdict: Verdict{Settled: true}}
	findings := make([]Finding, len(e.Service.Spec.Ports))
	for i, port := range e.Service.Spec.Ports {
		findings[i] = j.port(port)
	}
	if j.verdict.Finding = worst(append(findings, yes)...); j.verdict.Status == metav1.ConditionTrue {
		j.verdict.Message = j.grounds()
	} else {
		j.verdict.Message = j.troubles(findings)
	}
	if j.noteDraining() {
		j.verdict.Message += ". Targets that were removed are draining: they finish their open connections, and get no new ones"
		if j.verdict.Status == metav1.ConditionTrue {
			j.verdict.Reason = model.Draining
		}
	}
	return j.verdict
}

type judge struct {
	Evidence
	verdict Verdict
}

// port needs only one of the paths that share a listener's connections.
func (j *judge) port(port v1.ServicePort) Finding {
	var findings []Finding
	var cold []Pool
	for _, path := range j.Observed.Paths {
		if path.Port != port.Port || path.Protocol != model.ProtocolOf(cmp.Or(port.Protocol, v1.ProtocolTCP)) {
			continue
		}
		endpoints, unproven := j.endpoints(path, port)
		behind, targets := worst(j.destination(path, port), endpoints), j.targets(path.Pool)
		if findings = append(findings, worst(behind, targets)); unproven || path.Pool.Checked && path.Pool.Targets.Healthy == 0 {
			j.verdict.Settled = false
			if behind.Status != metav1.ConditionFalse && path.Pool.Targets.Registered > 0 {
				cold = append(cold, path.Pool)
			}
		}
	}
	if len(findings) == 0 {
		return no(model.NoListener, "the load balancer has no listener that forwards it, so connections fail. The condition LoadBalancerReady says why")
	}
	best := slices.MinFunc(findings, bySeverity)
	for _, pool := range cold {
		if best.Status != metav1.ConditionTrue {
			j.await(pool, pool.WarmUp)
		}
	}
	return worst(best, j.certificates(port.Port), j.firewall())
}

// destination catches what a check of kube-proxy's own port cannot.
func (j *judge) destination(path Path, port v1.ServicePort) Finding {
	if path.Backend == nil && path.NodePort != 0 && path.NodePort != port.NodePort {
		return no(model.NoListener, "the load balancer forwards to node port %d, which is not the Service's, so its pods get no traffic. "+
			"The condition LoadBalancerReady says why", path.NodePort)
	}
	return yes
}

// endpoints also reports whether the pool's healthy targets are all ones that would drop the traffic.
func (j *judge) endpoints(path Path, port v1.ServicePort) (_ Finding, unproven bool) {
	if path.Pool.Kind == Foreign {
		return yes, false
	}
	backend := *cmp.Or(path.Backend, &Backend{j.Service.Name, port.Name, j.isLocal()})
	endpoints, err := j.Endpoints(backend.Service, backend.PortName)
	t, local := path.Pool.Targets, path.Pool.Kind == Nodes && backend.Local
	switch {
	case err != nil:
		return unread("the endpoints", err), false
	case endpoints.Ready == 0:
		return no(model.NoEndpoints, "Service %s has no ready endpoint, so connections fail. Its selector or targetPort may match no pod, or its pods may not be ready: fairlead trace tells which", backend.Service), false
	case local && !t.ReadyNodes.Empty() && !slices.ContainsFunc(endpoints.Nodes, t.ReadyNodes.Has):
		return no(model.NoEndpoints, "externalTrafficPolicy is Local, and no ready endpoint of Service %s is on a ready node that is a target, so connections fail. "+
			"Run a pod on such a node, or use the policy Cluster", backend.Service), false
	case local && path.Pool.Checked && t.Healthy > 0 && !slices.ContainsFunc(endpoints.Nodes, t.HealthyNodes.Has):
		// The pods may have moved since the read, and their new nodes may be healthy by now.
		return unknown("externalTrafficPolicy is Local, and no node with a ready endpoint of Service %s has been seen to pass its health checks yet, so connections may fail. "+
			"If this lasts, run fairlead trace %s/%s", backend.Service, j.Service.Namespace, j.Service.Name), true
	default:
		return yes, false
	}
}

func (j *judge) isLocal() bool {
	return j.Service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal
}

func (j *judge) targets(pool Pool) Finding {
	t, name := pool.Targets, cmp.Or(pool.Name, "the load balancer")
	switch {
	case t.At.IsZero():
		return unknown("Fairlead could not read the targets of %s, which may still serve. The condition TargetsSynced says why", name)
	case j.MaxAge > 0 && j.Now.Sub(t.At) > j.MaxAge:
		return unknown("Fairlead has not been able to read the targets of %s since %s, and they may still serve. Run fairlead doctor", name, t.At.UTC().Format(time.RFC3339))
	case t.Registered == 0:
		return no(model.NoHealthyTargets, "%s has no target, so connections fail. See the condition TargetsSynced", name)
	case !pool.Checked && t.ReadyNodes.Empty():
		return no(model.NoHealthyTargets, "no target of %s is a ready node, so connections may fail. Repair the nodes", name)
	case !pool.Checked && pool.Doubt != "":
		return unknown("the cloud does not report health, and its checks may be failing: %s. Point the health check at a port that answers", pool.Doubt)
	case !pool.Checked, t.Healthy > 0:
		return yes
	}
	switch first := t.Others[0]; first.Health {
	case model.Unavailable:
		return unknown("the cloud could not check the targets of %s, which may still serve. %s", name, first)
	case model.Initial:
		return no(model.Provisioning, "no target of %s has passed its first health checks yet, so connections may fail. %s", name, first)
	default:
		return no(model.NoHealthyTargets, "no target of %s is healthy, so connections may fail. %s. Run fairlead trace %s/%s to find the cause",
			name, first, j.Service.Namespace, j.Service.Name)
	}
}

// String is a sentence without its full stop.
func (t Target) String() string {
	text := "Target " + t.ID
	if t.Node != "" {
		text += " (node " + t.Node + ")"
	} else if t.Port != 0 {
		text += fmt.Sprint(" port ", t.Port)
	}
	if text += " is " + t.State; t.CheckedPort != 0 && !t.Draining {
		text += fmt.Sprint(", checked on port ", t.CheckedPort)
	}
	for _, why := range []string{t.Reason, t.Description} {
		if why != "" {
			text += ": " + strings.TrimSuffix(why, ".")
		}
	}
	return text
}

func (j *judge) certificates(port int32) Finding {
	finding := yes
	for _, c := range j.Observed.Certificates {
		if c.Port == port {
			finding = worst(finding, j.certificate(c))
		}
	}
	return finding
}

func (j *judge) certificate(c Certificate) Finding {
	name, end := "certificate "+c.ID, c.NotAfter
	if c.Secret != "" {
		name = "the certificate of Secret " + c.Secret
	}
	var err error
	if end.IsZero() {
		end, err = j.Expiry(c.ID)
	}
	switch {
	case err != nil:
		return unread("when "+name+" expires", err)
	case end.IsZero():
		return unknown("the cloud does not tell when %s expires, so Fairlead could not check that clients accept it", name)
	case j.Now.After(end):
		return no(model.CertificateExpired, "%s expired at %s, so clients refuse it. Renew it", name, end.UTC().Format(time.RFC3339))
	case j.verdict.Until.IsZero() || end.Before(j.verdict.Until):
		j.verdict.Until = end
	}
	return yes
}

func (j *judge) firewall() Finding {
	if j.Observed.Firewall != FirewallOpening && j.Observed.Firewall != FirewallFailed {
		return yes
	}
	finding := unknown("some firewall rules that Fairlead manages are not known to be in place, so connections may be blocked. The condition FirewallSynced says why")
	finding.Pending = j.Observed.Firewall == FirewallOpening
	return finding
}

func (j *judge) await(pool Pool, after time.Duration) {
	if i := slices.IndexFunc(j.verdict.Awaited, func(a Awaited) bool { return a.Pool.ID == pool.ID }); i >= 0 {
		j.verdict.Awaited[i].After = min(j.verdict.Awaited[i].After, after)
	} else {
		j.verdict.Awaited = append(j.verdict.Awaited, Awaited{pool, after})
	}
}

// noteDraining reports whether any target drains.
func (j *judge) noteDraining() (draining bool) {
	for _, path := range j.Observed.Paths {
		if path.Pool.Targets.Draining > 0 {
			draining, j.verdict.Settled = true, false
			j.await(path.Pool, path.Pool.Drain)
		}
	}
	return draining || j.Observed.Retiring
}

// troubles names each port that is not known to serve, the worst first. Ports with the same trouble share a sentence.
func (j *judge) troubles(findings []Finding) string {
	var sentences []string
	told := map[string]bool{}
	for _, finding := range slices.SortedStableFunc(slices.Values(findings), func(a, b Finding) int { return bySeverity(b, a) }) {
		// A pending check beside a real trouble would only cost one more write.
		if finding.Status == metav1.ConditionTrue || told[finding.Message] || finding.Pending && !j.verdict.Pending {
			continue
		}
		var ports []string
		for i, port := range j.Service.Spec.Ports {
			if findings[i] == finding {
				ports = append(ports, fmt.Sprint(port.Port, "/", cmp.Or(port.Protocol, v1.ProtocolTCP)))
			}
		}
		noun := "Port "
		if len(ports) > 1 {
			noun = "Ports "
		}
		told[finding.Message], sentences = true, append(sentences, noun+strings.Join(ports, ", ")+": "+finding.Message)
	}
	return strings.Join(sentences, ". ")
}

// grounds has no counts and no names, so that a node or pod that comes or goes costs no write.
func (j *judge) grounds() string {
	o := j.Observed
	if !slices.ContainsFunc(o.Paths, func(path Path) bool { return !path.Pool.Checked }) {
		return "Each port has a healthy target"
	}
	grounds := []string{"the load balancer is active", "each port has a listener", "a ready node is a target", "the Service has a ready endpoint"}
	if j.isLocal() {
		grounds[len(grounds)-1] += " on such a node"
	}
	if len(o.Certificates) > 0 {
		grounds = append(grounds, "its certificates have not expired")
	}
	unchecked := "Fairlead manages no firewall for it, and checked none"
	if o.Firewall == FirewallOpen {
		grounds, unchecked = append(grounds, "the firewall that Fairlead manages admits the traffic"), "Other firewalls were not checked"
	}
	return "The cloud does not report the targets' health, so this rests on the following: " + strings.Join(grounds, "; ") + ". " + unchecked
}
