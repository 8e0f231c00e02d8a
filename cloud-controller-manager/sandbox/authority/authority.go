// Package authority issues certificates for tests, as cert-manager would save them.
package authority

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// KeyType makes a private key.
type KeyType func() (crypto.Signer, error)

// The key types. Large RSA keys take seconds to make.
var (
	RSA2048 KeyType = func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 2048) }
	RSA3072 KeyType = func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 3072) }
	RSA4096 KeyType = sync.OnceValues(func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 4096) })
	P256    KeyType = func() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }
	P384    KeyType = func() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P384(), rand.Reader) }
	Ed25519 KeyType = func() (crypto.Signer, error) {
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	}
)

// DefaultName is the one that a certificate gets if its request has none.
const DefaultName = "www.example.com"

// Request describes a certificate. By default it has an RSA 2048 key, and is valid for 90 days from an hour ago.
type Request struct {
	Names               []string
	Key                 KeyType
	NotBefore, NotAfter time.Time
}

// Issued is a certificate with its key.
type Issued struct {
	Leaf, Intermediate *x509.Certificate
	Key                crypto.Signer
}

// Certificates returns what goes in tls.crt: the leaf, and then the intermediate.
func (i Issued) Certificates() []byte { return Encode(i.Leaf, i.Intermediate) }

// PrivateKey returns what goes in tls.key: PKCS #1 for RSA, SEC 1 for ECDSA, and otherwise PKCS #8.
func (i Issued) PrivateKey() []byte {
	if encoded, err := keyutil.MarshalPrivateKeyToPEM(i.Key); err == nil {
		return encoded
	}
	return i.PKCS8()
}

// PKCS8 is PrivateKey in that format.
func (i Issued) PKCS8() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(i.Key))})
}

// Encode returns the certificates as PEM.
func Encode(certificates ...*x509.Certificate) (encoded []byte) {
	for _, certificate := range certificates {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return encoded
}

const day = 24 * time.Hour

var (
	root         = sync.OnceValue(func() Issued { return sign(issuer("Sandbox Root"), must(P256()), nil) })
	intermediate = sync.OnceValue(func() Issued { return sign(issuer("Sandbox Intermediate"), must(P256()), new(root())) })
)

// Root is the certificate that clients trust. They need the intermediate from the server.
func Root() *x509.Certificate { return root().Leaf }

// Roots holds Root.
func Roots() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(Root())
	return pool
}

// Issue returns a new certificate.
func Issue(r Request) Issued {
	if r.Key == nil {
		r.Key = RSA2048
	}
	if len(r.Names) == 0 {
		r.Names = []string{DefaultName}
	}
	notAfter := cmp.Or(r.NotAfter, time.Now().Add(90*day))
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: r.Names[0]}, DNSNames: r.Names,
		NotBefore: cmp.Or(r.NotBefore, slices.MinFunc([]time.Time{time.Now(), notAfter}, time.Time.Compare).Add(-time.Hour)), NotAfter: notAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, must(r.Key()), new(intermediate()))
}

func issuer(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-365 * day), NotAfter: time.Now().Add(365 * day),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
}

// sign makes a self-signed certificate if by is nil.
func sign(template *x509.Certificate, key crypto.Signer, by *Issued) Issued {
	by = cmp.Or(by, &Issued{Leaf: template, Key: key})
	der := must(x509.CreateCertificate(rand.Reader, template, by.Leaf, key.Public(), by.Key))
	return Issued{Leaf: must(x509.ParseCertificate(der)), Intermediate: by.Leaf, Key: key}
}

// must is for calls that fail only on a mistake in this file.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
