package localdo

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/digitalocean/godo"
)

type server struct {
	url       string
	http      *http.Server
	transport *http.Transport
}

func listen(handler http.Handler) *server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(fmt.Sprintf("localdo: %v", err))
	}
	s := &server{
		url:       "http://" + listener.Addr().String(),
		http:      &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute},
		transport: &http.Transport{},
	}
	go func() { _ = s.http.Serve(listener) }() // It ends with ErrServerClosed.
	return s
}

func (s *server) client(options ...godo.ClientOpt) *godo.Client {
	client, err := godo.New(&http.Client{Transport: s.transport}, append(options, godo.SetBaseURL(s.url))...)
	if err != nil {
		panic(fmt.Sprintf("localdo: %v", err))
	}
	return client
}

func (s *server) close() {
	_ = s.http.Close() // It can only fail on a listener that is closed already.
	s.transport.CloseIdleConnections()
}
