package harness

import (
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// TLSRouteTo leads a TLS client to a port of the Service, at the address that this copy of it shows.
func TLSRouteTo(service *v1.Service, port int) Route {
	route := RouteTo(service)
	route.Port, route.TLS = port, true
	return route
}

// Naming returns the route of a client that asks for a server by name.
func (r Route) Naming(server string) Route {
	r.ServerName = server
	return r
}

// Presents returns nil if the port presents the leaf, and the right backend answers.
func (w *World) Presents(route Route, leaf *x509.Certificate) error {
	_, chain, err := w.AskAndSee(route)
	if err == nil && !chain[0].Equal(leaf) {
		return fmt.Errorf("%s:%d presents %s", route.To, route.Port, describeLeaves(chain[0]))
	}
	return err
}

// AwaitLeaf waits until Presents holds, and returns the whole chain.
func (w *World) AwaitLeaf(route Route, leaf *x509.Certificate) []*x509.Certificate {
	w.T.Helper()
	w.Await(fmt.Sprintf("%s:%d presents %s", route.To, route.Port, describeLeaves(leaf)), func() error { return w.Presents(route, leaf) })
	_, chain, err := w.AskAndSee(route)
	require.NoError(w.T, err)
	return chain
}

// NoPlainText returns nil if a client without TLS gets no backend's answer on the route's port.
func (w *World) NoPlainText(route Route) error {
	route.TLS = false
	if _, err := w.Ask(route); err == nil || errors.Is(err, errAnsweredByAnother) {
		return fmt.Errorf("%s:%d answers in plain text", route.To, route.Port)
	}
	return nil
}

// RequireClosed shows that the route's port serves nobody, with TLS or without.
func (w *World) RequireClosed(route Route) {
	w.T.Helper()
	require.NoError(w.T, w.NoPlainText(route))
	route.TLS = true
	_, chain, _ := w.AskAndSee(route)
	require.Empty(w.T, describeLeaves(chain...), "%s:%d speaks TLS", route.To, route.Port)
}

// KeepAskingOver puts the routes under load. The function that it returns requires that no request failed, and
// that the clients saw exactly these leaves. It returns how many requests were sent.
func (w *World) KeepAskingOver(routes ...Route) (requireUnharmed func(leaves ...*x509.Certificate) int) {
	w.T.Helper()
	stop := w.StartLoad(routes, nil)
	return func(leaves ...*x509.Certificate) int {
		w.T.Helper()
		requests := w.unharmed(stop)()
		require.ElementsMatch(w.T, describeLeaves(leaves...), describeLeaves(stop().Leaves...))
		return requests
	}
}

// Uploads lists the certificates that Fairlead has put in the cloud.
func (w *World) Uploads() []string {
	w.T.Helper()
	return lists.Where(w.Leftovers(), func(left string) bool { return strings.HasPrefix(left, "certificate ") })
}

// AwaitUploads waits until there are that many, and returns them.
func (w *World) AwaitUploads(count int) (uploads []string) {
	w.T.Helper()
	w.Await(fmt.Sprintf("the cloud has %d uploaded certificates", count), func() error {
		uploads = w.Uploads()
		return Same(count, len(uploads))
	})
	return uploads
}

func describeLeaves(leaves ...*x509.Certificate) (texts []string) {
	for _, leaf := range leaves {
		texts = append(texts, fmt.Sprintf("%s %v number %s", leaf.Subject.CommonName, leaf.DNSNames, leaf.SerialNumber))
	}
	return texts
}
