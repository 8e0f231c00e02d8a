package main

import (
	"encoding/pem"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	entrypoint = "/bin/fairlead"
	// user is numeric, so that the kubelet can tell that it is not root.
	user = "65532:65532"
)

// rootFS is all that the image holds.
func rootFS(p platform) tree {
	return tree{
		entrypoint[1:]:                      {source: p.binary()},
		"etc/passwd":                        {content: []byte("fairlead:x:" + user + "::/nonexistent:/nonexistent\n")},
		"etc/ssl/certs/ca-certificates.crt": {content: caRoots()},
	}
}

// caRoots are Mozilla's, at the version in go.mod. Those that it trusts only up
// to some date are left out, since PEM cannot say so.
func caRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
