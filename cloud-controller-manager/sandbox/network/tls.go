package network

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
)

// GetTLS is Get over TLS. It returns the chain that the host presented, even if no answer followed, and leaves it
// to the caller to judge. With an empty server name it sends none.
func (n *Network) GetTLS(ctx context.Context, flow Flow, serverName, path string) (body string, chain []*x509.Certificate, _ error) {
	conn, err := n.Dial(ctx, flow)
	if err != nil {
		return "", nil, err
	}
	defer conn.Close()
	secure := tls.Client(conn, &tls.Config{ServerName: serverName, InsecureSkipVerify: true})
	if err := secure.HandshakeContext(ctx); err != nil {
		return "", nil, err
	}
	body, err = get(ctx, flow, path, func(context.Context) (net.Conn, error) { return secure, nil })
	return body, secure.ConnectionState().PeerCertificates, err
}

// EndTLS returns a connection that speaks TLS to its caller, and relays the plain text to and from the backend, which it
// takes over. Nothing reaches the backend without a handshake.
func EndTLS(config *tls.Config, backend net.Conn) (net.Conn, error) {
	caller, accepted, err := socketPair()
	if err != nil {
		backend.Close()
		return nil, err
	}
	front := tls.Server(accepted, config)
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // An error in either direction just ends the connection.
		to.Close()
	}
	go relay(backend, front)
	go relay(front, backend)
	return caller, nil
}

// socketPair has buffers, unlike net.Pipe, on which two ends that both send an alert would block.
func socketPair() (dialled, accepted net.Conn, _ error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if dialled, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, err
	}
	for {
		if accepted, err = listener.Accept(); err != nil {
			dialled.Close()
			return nil, nil, err
		}
		if accepted.RemoteAddr().String() == dialled.LocalAddr().String() {
			return dialled, accepted, nil
		}
		accepted.Close() // Another test still dials the port's last user.
	}
}
