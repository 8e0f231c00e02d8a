package trace

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

func (w *walk) address() finding {
	published := model.Published(w.Service)
	switch {
	case w.LoadBalancer.Err != nil:
		return unread("the load balancer", w.LoadBalancer.Err)
	case w.lb == nil && len(published) > 0:
		return stops(fixDrift, "the Service shows %s, but its load balancer does not exist", list(published))
	case w.lb == nil:
		return stops("Run `fairlead plan`, which says why. If it finds no error, check that the controller runs", "the Service has no load balancer")
	case w.lb.State == model.StateFailed:
		return stops("Ask the cloud's support, or delete the load balancer so that Fairlead makes another, with a new address", "the cloud reports that the load balancer has failed")
	case w.lb.State == model.StateProvisioning:
		return stops("Wait for it. That can take a few minutes", "the cloud is still provisioning the load balancer")
	}
	own, exposure := list(w.lb.Addresses), "public"
	if w.lb.Internal {
		exposure = "internal"
	}
	shown := w.shownAddress(published, own)
	if shown.status == Broken {
		return shown
	}
	return w.reach(passes("%s, %s", own, exposure)).and(shown)
}

// shownAddress says nothing if the Service shows the load balancer's own address.
func (w *walk) shownAddress(published []string, own string) finding {
	isIP := func(text string) bool { _, err := netip.ParseAddr(text); return err == nil }
	switch {
	case w.Unpublished || model.Publishes(w.Service, w.lb.Addresses...):
		return finding{}
	case len(published) == 0:
		return stops(fixDrift, "the Service shows no address, although the load balancer is at %s", own)
	case !slices.ContainsFunc(published, isIP) && slices.ContainsFunc(w.lb.Addresses, isIP):
		return doubts("the Service shows %s, whose DNS record was not checked", list(published))
	default:
		return stops(fixDrift, "the Service shows %s, but the load balancer is at %s", list(published), own)
	}
}

// reach adds whether clients have a way to the address.
func (w *walk) reach(address finding) finding {
	const fixOutside = "Connect from the VPC, or from a network that is connected to it"
	switch outside := w.lb.Internal && w.From.IsValid() && !w.lb.inside().covers(only(w.From)); {
	case w.From.Is6() && !w.lb.IPv6:
		return address.and(stops("Connect over IPv4, or make the load balancer dual-stack", "it has no IPv6 address for %s to connect to", w.From))
	case outside && w.From.Is4():
		return address.and(stops(fixOutside, "%s is a public address, and cannot reach it", w.From))
	case outside:
		// The IPv6 addresses of a peered VPC look like the internet's.
		return address.and(stops(fixOutside, "%s is outside the VPC, and reaches it only from a connected network", w.From).unproven())
	case len(w.lb.Unrouted) > 0:
		return address.and(warns("Unless a firewall appliance is in between, route 0.0.0.0/0 to an internet gateway there, or use public subnets",
			"there is no route to an internet gateway in %s, so its addresses there do not answer", list(w.lb.Unrouted)))
	default:
		return address
	}
}

// sourceRanges also notes which clients go on to the targets.
func (w *walk) sourceRanges() finding {
	everyone := Party{Ranges: w.clientFamilies().ranges()}
	if w.From.IsValid() {
		everyone.Ranges = only(w.From)
	}
	if w.lb.Internal {
		// Its clients are in the cloud, where rules have other names for them.
		everyone.MayBe = []model.PeerKind{model.PeerSecurityGroup, model.PeerLoadBalancer, PeerMachines}
	}
	own := w.lb.Firewalls.Value
	a := own.admit(flow{protocol: w.protocol, port: int(w.port.Port), party: everyone})
	if w.clients = everyone; len(a.admitted) > 0 && len(a.doubtful) == 0 {
		w.clients.Ranges = a.admitted
	}
	public := w.clients.Ranges.without(Private)
	if !w.lb.Internal && len(public) > 0 {
		w.clients.Ranges = public
	}

	const fix = "Add the clients to the Service's loadBalancerSourceRanges, or to the rules that take their place. If they are there, `fairlead plan` shows the drift"
	switch {
	case w.lb.Firewalls.Err != nil:
		return unread("the load balancer's firewall", w.lb.Firewalls.Err)
	case a.refuses() && len(a.deniers) > 0:
		return stops("Remove the rule that denies them", "%s denies %s", a.deniers.names(), list(a.denied.texts()))
	case a.refuses() && w.From.IsValid():
		f := stops(fix, "no rule of %s admits %s to %s/%d", own.names(), w.From, w.protocol, w.port.Port)
		others := Party{Ranges: Everyone}
		if a := own.admit(flow{protocol: w.protocol, port: int(w.port.Port), party: others}); !a.refuses() {
			f.message += ", which is open only to " + describeAdmitted(a, others)
		}
		return f
	case a.refuses():
		return stops(fix, "no rule of %s admits any client to %s/%d", own.names(), w.protocol, w.port.Port)
	case len(own) == 0:
		return passes("the load balancer has no firewall of its own, so the targets' firewalls decide")
	case w.From.IsValid() && len(a.admitted) == 0:
		return doubts("%s is admitted only if it is in %s", w.From, list(a.doubtful))
	case w.From.IsValid():
		return passes("%s is admitted", w.From)
	case !w.lb.Internal && len(public) == 0:
		return warns(fix, "only %s, but clients reach a public load balancer from public addresses", describeAdmitted(a, everyone))
	case w.admitsOnlyOutsiders(a):
		return stops(fix, "only %s, but clients reach an internal load balancer from private addresses", describeAdmitted(a, everyone)).unproven()
	case a.allowed.covers(everyone.Ranges):
		return passes("%s", describeAdmitted(a, everyone))
	default:
		f := passes("only %s; --from checks one client", describeAdmitted(a, everyone))
		f.restricts = true
		return f
	}
}

// admitsOnlyOutsiders reports whether the rules let in none of an internal load balancer's usual clients.
func (w *walk) admitsOnlyOutsiders(a admission) bool {
	return w.lb.Internal && !w.From.IsValid() && len(a.doubtful) == 0 && len(a.admitted.within(w.lb.inside())) == 0
}

func describeAdmitted(a admission, among Party) string {
	text := list(append(a.allowed.texts(), a.doubtful...))
	if a.allowed.covers(among.Ranges) {
		text = "everyone"
	}
	if len(a.denied) > 0 {
		text += " except " + list(a.denied.texts())
	}
	return text
}

func (w *walk) listening() finding {
	switch {
	case w.lb.Listeners.Err != nil:
		return unread("the listeners", w.lb.Listeners.Err)
	case w.listener == nil:
		return stops(fixDrift, "the load balancer does not listen on %s/%d", w.protocol, w.port.Port)
	case len(w.listener.Pools) == 0:
		return stops(fixDrift, "%s on port %d forwards to no target group with a weight above 0", w.listener.Protocol, w.port.Port)
	case w.listener.EndsQUIC:
		return warns("Unless all clients start with HTTP/3, serve HTTPS on the port too. If the Service asks for that, `fairlead plan` shows the drift",
			"only %s on port %d, which clients reach over UDP; those that connect over TCP get no answer", w.listener.Protocol, w.port.Port)
	}
	var pools []string
	for _, pool := range w.listener.Pools {
		if pool.Name != "" {
			pools = append(pools, pool.Name)
		}
	}
	if len(pools) == 0 {
		return passes("%s on port %d", w.listener.Protocol, w.port.Port)
	}
	return passes("%s on port %d, to %s", w.listener.Protocol, w.port.Port, list(pools))
}

func (w *walk) certificate() finding {
	const fix = "Renew the certificate in its TLS Secret, or name a valid one in the Service's annotation. Then check that the controller runs"
	all := w.listener.Certificates
	if all.Err != nil {
		return unread("the certificates", all.Err)
	}
	var findings []finding
	var messages []string
	expired := 0
	for _, c := range all.Value {
		end := c.Expires.UTC().Format(time.RFC3339)
		f := passes("%s is valid until %s", c.ID, end)
		if c.Expires.IsZero() {
			f = doubts("the cloud does not tell when %s expires", c.ID)
		} else if w.Now.After(c.Expires) {
			f, expired = warns(fix, "%s expired at %s, so clients refuse it", c.ID, end), expired+1
		}
		findings, messages = append(findings, f), append(messages, f.message)
	}
	f := worst(findings...)
	if f.message = strings.Join(messages, "; "); expired == len(findings) {
		f.status = Broken
	}
	return f
}
