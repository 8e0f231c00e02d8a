package trace

import (
	"fmt"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

func (w *walk) firewall() finding {
	return w.sieve(HopFirewall, func(t *target) finding {
		traffic, check := w.trafficPassage(t), w.checkPassage(t)
		switch {
		case traffic.status == Broken:
			return traffic
		case check.status == Broken:
			// Whether that stops the traffic depends on the other targets, and on whether the cloud has noticed.
			return warns(check.fix, "%s", check.message)
		case traffic.status == OK && check.status == OK && len(t.Firewalls.Value) > 0 && (t.checkPort() != t.Port || w.protocol != model.TCP):
			return passes("%s, and tcp/%d to health checks", traffic.message, t.checkPort())
		default:
			return worst(traffic, check)
		}
	})
}

// trafficPassage judges the way of clients' connections from the load balancer to a target.
func (w *walk) trafficPassage(t *target) finding {
	preserved := w.clients.Ranges.within(t.pool.Preserved.Value)
	var in finding
	switch {
	case t.Firewalls.Err != nil:
		in = unread("the targets' firewalls", t.Firewalls.Err)
	case len(t.Firewalls.Value) == 0:
		in = passes("no cloud firewall guards the targets")
	case t.pool.Preserved.Err != nil && !t.AdmitsByName(w.lb.Self, []model.Protocol{w.protocol}):
		in = unread("whether clients' addresses are preserved", t.pool.Preserved.Err)
	case len(preserved) == 0:
		in = w.fromLoadBalancer(t, w.protocol, t.Port, "")
	case preserved.covers(w.clients.Ranges):
		in = w.fromClients(t, preserved)
	default:
		in = w.fromBoth(t, preserved)
	}
	return worst(in, w.toTarget(t, w.protocol, t.Port, ""))
}

// fromBoth is for a dual-stack load balancer, which gives its own address to the clients of the family that the targets lack.
func (w *walk) fromBoth(t *target, preserved Ranges) finding {
	direct, translated := w.fromClients(t, preserved), w.fromLoadBalancer(t, w.protocol, t.Port, "")
	f := worst(direct, translated)
	if (direct.status == Broken) != (translated.status == Broken) {
		f.message += fmt.Sprintf(", so %s clients are shut out", familyName(t.pool.IPv6 == (direct.status == Broken)))
		return f.unproven()
	}
	return f
}

// checkPassage judges the way of the health checks, which always come from the load balancer's own address.
func (w *walk) checkPassage(t *target) finding {
	const consequence = ", so the health checks fail"
	return worst(w.fromLoadBalancer(t, model.TCP, t.checkPort(), consequence), w.toTarget(t, model.TCP, t.checkPort(), consequence))
}

func (w *walk) fromClients(t *target, preserved Ranges) finding {
	clients := Party{Ranges: preserved, MayBe: w.clients.MayBe}
	if !t.pool.PassesThrough {
		clients.Names = w.lb.Self.Names // A rule for the load balancer's security group covers its clients.
	}
	who := "the clients"
	if w.From.IsValid() {
		who = w.From.String()
	}
	guards, port := t.Firewalls.Value, fmt.Sprintf("%s/%d", w.protocol, t.Port)
	traffic := flow{protocol: w.protocol, port: t.Port, party: clients}
	switch a := guards.admit(traffic); {
	case a.refuses():
		f := refusal(guards, a, port, who)
		f.message += "; the targets see each client's own address"
		return f
	case a.admitted.covers(preserved):
		return passes("%s is open to %s in %s", port, who, guards.names())
	case t.pool.PassesThrough && guards.admit(traffic.butNotAs(model.PeerLoadBalancer)).refuses():
		// No vendor says whether a rule for the load balancer covers what it passes through.
		return stops(fmt.Sprintf("Allow %s from the clients' addresses, such as the VPC's range, in a firewall of your own", port),
			"%s is open only to %s in %s, but the targets see each client's own address", port, list(a.doubtful), guards.names()).unproven()
	case len(a.admitted) == 0:
		return doubts("%s is open only to %s in %s, which may not include %s", port, list(a.doubtful), guards.names(), who)
	case w.admitsOnlyOutsiders(guards.admit(traffic.butNotAs(model.PeerLoadBalancer))):
		return stops(fmt.Sprintf("Allow %s from the clients' addresses there", port),
			"%s is open only to %s in %s, but clients reach an internal load balancer from private addresses", port, describeAdmitted(a, clients), guards.names()).unproven()
	case len(w.lb.Firewalls.Value) == 0 || w.lb.Internal:
		// This is where such a load balancer's source ranges are enforced.
		return passes("%s is open only to %s in %s", port, describeAdmitted(a, clients), guards.names())
	default:
		return warns("Open it to all the clients that the load balancer admits", "%s is open only to %s in %s", port, describeAdmitted(a, clients), guards.names())
	}
}

func (w *walk) fromLoadBalancer(t *target, protocol model.Protocol, number int, consequence string) finding {
	if t.Firewalls.Err != nil {
		return unread("the targets' firewalls", t.Firewalls.Err)
	}
	self := w.lb.Self
	if self.Ranges = self.Ranges.within(t.pool.family()); len(self.Ranges) == 0 {
		self.Ranges = t.pool.family()
	}
	guards, port := t.Firewalls.Value, fmt.Sprintf("%s/%d", protocol, number)
	switch a := guards.admit(flow{protocol: protocol, port: number, party: self}); {
	case a.refuses():
		f := refusal(guards, a, port, "the load balancer")
		f.message += consequence
		return f
	case a.admitted.covers(self.Ranges):
		return passes("%s is open to the load balancer in %s", port, guards.names())
	default:
		return doubts("%s is open only to %s in %s, which may not include the load balancer", port, describeAdmitted(a, self), guards.names())
	}
}

func refusal(guards Firewalls, a admission, port, who string) finding {
	if len(a.deniers) > 0 {
		return stops("Remove that rule: it overrides every rule that allows the port", "a rule of %s denies %s to %s", a.deniers.names(), port, who)
	}
	return stops(fmt.Sprintf("Allow %s from %s there. If Fairlead manages these rules, check that the controller runs, and see `fairlead plan`", port, who),
		"no rule of %s opens %s to %s", guards.names(), port, who)
}

// toTarget judges the outbound rules of the load balancer's own firewalls.
func (w *walk) toTarget(t *target, protocol model.Protocol, number int, consequence string) finding {
	if w.lb.Firewalls.Err != nil {
		return unread("the load balancer's firewall", w.lb.Firewalls.Err)
	}
	receiver := Party{Ranges: t.pool.family(), Names: t.Names}
	if t.Address.IsValid() {
		receiver.Ranges = only(t.Address)
	}
	if t.Firewalls.Err != nil {
		receiver.MayBe = []model.PeerKind{model.PeerSecurityGroup}
	}
	own := w.lb.Firewalls.Value
	switch a := own.admit(flow{outbound: true, protocol: protocol, port: number, party: receiver}); {
	case a.refuses():
		return stops(fmt.Sprintf("Add an outbound rule for %s/%d to the load balancer's security group", protocol, number),
			"no outbound rule of %s lets the load balancer reach %s/%d%s", own.names(), protocol, number, consequence)
	case a.admitted.covers(receiver.Ranges):
		return passes("the load balancer may connect")
	default:
		return doubts("%s lets the load balancer reach only %s, which may not include the targets", own.names(), describeAdmitted(a, receiver))
	}
}
