// Package network connects the sandbox's load balancers and nodes.
//
// Their addresses are names in a table and are never dialled: every connection
// is TCP to 127.0.0.1. That lets any Service port work without privileges, and
// many sandboxes run side by side.
package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
)

// ErrRefused is the result of a connection that nothing accepts.
var ErrRefused = errors.New("connection refused")

// Refused returns ErrRefused with its reason.
func Refused(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), ErrRefused)
}

// Flow is a connection as the receiving host sees it.
type Flow struct {
	// From is the source address.
	From netip.Addr
	// To is the destination in the packets. A load balancer that passes packets
	// through leaves its own address here when it hands them to a node.
	To   string
	Port int
	// UDP makes listeners, firewalls and ports treat it as UDP. Its bytes still travel as a stream.
	UDP bool
}

// Protocol is "tcp" or "udp".
func (f Flow) Protocol() string {
	if f.UDP {
		return "udp"
	}
	return "tcp"
}

// Host accepts or refuses a connection.
type Host func(ctx context.Context, flow Flow) (net.Conn, error)

// Network maps addresses and host names to hosts. The zero value is empty.
type Network struct {
	mu    sync.RWMutex
	hosts map[string]Host
}

// Attach makes host answer at an address or host name.
func (n *Network) Attach(address string, host Host) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts == nil {
		n.hosts = map[string]Host{}
	}
	n.hosts[strings.ToLower(address)] = host
}

// Detach removes the host at address.
func (n *Network) Detach(address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.hosts, strings.ToLower(address))
}

// Dial connects to the flow's destination.
func (n *Network) Dial(ctx context.Context, flow Flow) (net.Conn, error) {
	return n.Deliver(ctx, flow.To, flow)
}

// Deliver hands a flow to the host at address, whatever its destination.
func (n *Network) Deliver(ctx context.Context, address string, flow Flow) (net.Conn, error) {
	n.mu.RLock()
	host, ok := n.hosts[strings.ToLower(address)]
	n.mu.RUnlock()
	if !ok {
		return nil, Refused("no host at %s", address)
	}
	return host(ctx, flow)
}

// Get sends one HTTP request along flow and returns the body of a 200 reply.
func (n *Network) Get(ctx context.Context, flow Flow, path string) (string, error) {
	return get(ctx, flow, path, func(ctx context.Context) (net.Conn, error) { return n.Dial(ctx, flow) })
}

func get(ctx context.Context, flow Flow, path string, dial func(context.Context) (net.Conn, error)) (string, error) {
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}
	url := "http://" + net.JoinHostPort(flow.To, strconv.Itoa(flow.Port)) + path
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s", url, reply.Status)
	}
	return string(body), err
}

// Probe runs a health check: an HTTP request if path is set, else a connection.
func (n *Network) Probe(ctx context.Context, flow Flow, path string) error {
	if path != "" {
		_, err := n.Get(ctx, flow, path)
		return err
	}
	conn, err := n.Dial(ctx, flow)
	if err != nil {
		return err
	}
	return conn.Close()
}
