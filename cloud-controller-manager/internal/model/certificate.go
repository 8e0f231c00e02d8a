package model

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// KeyType is a private key's algorithm and size, as users read it.
type KeyType string

// The key types that some load balancer can serve. A Secret may hold others.
const (
	RSA1024   KeyType = "RSA 1024"
	RSA2048   KeyType = "RSA 2048"
	RSA3072   KeyType = "RSA 3072"
	RSA4096   KeyType = "RSA 4096"
	ECDSAP256 KeyType = "ECDSA P-256"
	ECDSAP384 KeyType = "ECDSA P-384"
	ECDSAP521 KeyType = "ECDSA P-521"
)

// Certificate is what anyone may know of a TLS Secret. It holds no key.
type Certificate struct {
	// Digest is the same for the same leaf and chain, however they were saved.
	Digest              string
	Key                 KeyType
	NotBefore, NotAfter time.Time
}

// Digest returns 20 lower-case hex digits. They are in the names and tags of uploads: never change how.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:10])
}

// UploadMark tells which version of which Secret an upload holds. Both parts are Digests.
type UploadMark struct {
	Secret  string `json:"secret"`
	Content string `json:"content"`
}

// MarkOf returns the mark of a Secret's certificate.
func MarkOf(secret types.NamespacedName, certificate Certificate) UploadMark {
	return UploadMark{Secret: Digest([]byte(secret.String())), Content: certificate.Digest}
}

// IsOf reports whether the upload holds some version of the Secret.
func (m UploadMark) IsOf(secret types.NamespacedName) bool {
	return m.Secret == Digest([]byte(secret.String()))
}

// Upload is a certificate that this cluster has put in the cloud.
type Upload struct {
	// ID is what a listener names. Name is what the cloud's console shows.
	ID, Name string
	UploadMark
	CreatedAt time.Time
}

// Certificates is what a pass has read of its members' TLS Secrets. It is zero if the pass reads only targets.
type Certificates struct {
	Secrets map[types.NamespacedName]Read[Certificate]
	// Uploads are all of the cluster's. Of several with one mark, the first is the one to use.
	Uploads Read[[]Upload]
}
