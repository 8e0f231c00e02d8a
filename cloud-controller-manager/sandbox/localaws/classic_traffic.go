package localaws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

var errNoInstance = network.Refused("no instance is in service")

// hostForClassic carries a Classic Load Balancer's connections. A connection that is open outlasts every change.
func (a *account) hostForClassic(lb *classic) network.Host {
	return func(ctx context.Context, flow network.Flow) (net.Conn, error) {
		flow.From = cmp.Or(flow.From.Unmap(), anonymousClient)
		l, r, certificates, err := a.acceptClassic(lb, flow)
		if err != nil {
			return nil, err
		}
		dial := func(ctx context.Context) (net.Conn, error) { return a.dialInstance(ctx, lb, l, flow.From) }
		if r.protocol.isHTTP() {
			return certificates.before(serveHTTP(forwarder(r, flow.From, dial)), nil)
		}
		return certificates.before(dial(ctx))
	}
}

// acceptClassic also returns a copy of the listener's route and certificate, for use without the lock.
func (a *account) acceptClassic(lb *classic, flow network.Flow) (*classicListener, route, offer, error) {
	defer a.lock().unlock()
	if err := a.checkClient(&lb.loadBalancer, flow); err != nil {
		return nil, route{}, offer{}, err
	}
	l := lb.ports[int32(flow.Port)]
	if l == nil || flow.UDP {
		return nil, route{}, offer{}, network.Refused("%s has no listener on port %d", lb.name, flow.Port)
	}
	return l, l.route, a.offerOf(l.certificate), nil
}

// dialInstance takes the instances that are in service in turn. Unconfirmed [no check: the suite sends no traffic]: without any, it fails closed.
func (a *account) dialInstance(ctx context.Context, lb *classic, l *classicListener, client netip.Addr) (net.Conn, error) {
	checkups, hops, turn := a.instancesBehind(lb, l, client)
	a.runCheckups(ctx, checkups)
	passing := lists.Where(checkups, func(c *checkup) bool { return c.health == inService })
	if len(passing) == 0 {
		return nil, fmt.Errorf("%s: %w", lb.name, errNoInstance)
	}
	// An instance that passes the check gets its share, even if this port is shut.
	return hops[passing[turn%len(passing)]].open(ctx, a.network)
}

func (a *account) instancesBehind(lb *classic, l *classicListener, client netip.Addr) (checkups []*checkup, hops map[*checkup]hop, turn int) {
	defer a.lock().unlock()
	hops = map[*checkup]hop{}
	for _, r := range lb.registrations {
		c := a.prepareCheckup(lb, r.instance, r)
		if !c.needsProbe() {
			continue
		}
		h := a.hopToInstance(lb, r.instance, l.instancePort)
		if lb.sendsProxyHeader(l.route) {
			h.preamble = fmt.Appendf(nil, "PROXY TCP4 %s %s %d %d\r\n", client, h.from, sourcePort, l.port)
		}
		checkups, hops[c] = append(checkups, c), h
	}
	l.turn++
	return checkups, hops, l.turn - 1
}

// hopToInstance always comes from the load balancer's own address. A health check never has a PROXY header.
func (a *account) hopToInstance(lb *classic, inst *instance, port int32) hop {
	from, to := peer{lb.nodeIn(inst.zone).primary(false), lb.groups}, peer{inst.eni.primary(false), inst.eni.groups}
	return hop{
		from:    from.address,
		target:  netip.AddrPortFrom(to.address, uint16(port)),
		blocked: !a.permitsTCP(from.groups, egress, to, port) || !a.permitsTCP(to.groups, ingress, from, port),
	}
}

// forwarder balances each request of an HTTP or HTTPS listener, and tells the instance who sent it.
func forwarder(r route, client netip.Addr, dial func(context.Context) (net.Conn, error)) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL.Scheme, request.Out.URL.Host = "http", "instance"
			request.Out.Header.Set("X-Forwarded-For", strings.Join(append(request.In.Header.Values("X-Forwarded-For"), client.String()), ", "))
			request.Out.Header.Set("X-Forwarded-Proto", strings.ToLower(string(r.protocol)))
			request.Out.Header.Set("X-Forwarded-Port", strconv.Itoa(int(r.port)))
		},
		Transport: &http.Transport{
			DisableKeepAlives: true, DisableCompression: true,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			status := http.StatusBadGateway
			if errors.Is(err, errNoInstance) {
				status = http.StatusServiceUnavailable
			}
			http.Error(w, err.Error(), status)
		},
	}
}

// serveHTTP returns a connection to handler, which is served until it is closed.
func serveHTTP(handler http.Handler) net.Conn {
	client, server := net.Pipe()
	// Serve returns as soon as it has handed the connection on.
	_ = (&http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}).Serve(&oneConnection{conn: server})
	return client
}

// oneConnection is a listener that closes after its first connection.
type oneConnection struct {
	conn     net.Conn
	accepted bool
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.accepted {
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (*oneConnection) Close() error     { return nil }
func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
