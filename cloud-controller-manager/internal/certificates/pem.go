package certificates

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/textfile"
)

// PEM is a certificate in the form that clouds take.
type PEM struct {
	Leaf string
	// Chain has the issuers in signing order. It may be empty.
	Chain string
	// Key returns the private key as PKCS #8. It is a function so that no log or encoder can print it.
	Key func() string
}

// Parse checks the two entries of a TLS Secret. Its errors quote neither.
func Parse(certificates, key []byte) (model.Certificate, PEM, error) {
	all, err := parseCertificates(certificates)
	if err != nil {
		return model.Certificate{}, PEM{}, err
	}
	path, private, err := pair(all, key)
	if err != nil {
		return model.Certificate{}, PEM{}, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return model.Certificate{}, PEM{}, errBadKey
	}
	leaf := path[0]
	encoded := PEM{Leaf: encode(leaf), Chain: encode(path[1:]...), Key: func() string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	}}
	return model.Certificate{
		Digest: model.Digest([]byte(encoded.Leaf + encoded.Chain)), Key: keyTypeOf(leaf.PublicKey), NotBefore: leaf.NotBefore, NotAfter: leaf.NotAfter,
	}, encoded, nil
}

var (
	errBadKey = fmt.Errorf("%s holds no private key that can be read; save one as PEM, in PKCS #1, PKCS #8 or SEC 1", v1.TLSPrivateKeyKey)

	// pemBlock is looser than encoding/pem, which skips a block that is indented or shares a line with the one before.
	pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)
)

// blocksIn returns the blocks whose type ends as given. One that is damaged is nil.
func blocksIn(entry string, data []byte, kind string) (blocks []*pem.Block, _ error) {
	text, err := textfile.Read(bytes.NewReader(data), 1)
	if err != nil {
		return nil, fmt.Errorf("%s is not PEM text", entry)
	}
	for _, match := range pemBlock.FindAllStringSubmatch(string(text), -1) {
		if name, body := match[1], match[2]; strings.HasSuffix(name, kind) && strings.Contains(name+body, "ENCRYPTED") && kind != certificateBlock {
			return nil, fmt.Errorf("%s is protected by a passphrase; save it without one", entry)
		} else if strings.HasSuffix(name, kind) {
			block, _ := pem.Decode(fmt.Appendf(nil, "-----BEGIN %s-----\n%s\n-----END %[1]s-----\n", name, strings.Join(strings.Fields(body), "")))
			blocks = append(blocks, block)
		}
	}
	if bytes.Count(text, []byte(kind+"-----")) != 2*len(blocks) {
		return nil, fmt.Errorf("%s has a block that is cut short; save it again", entry)
	}
	return blocks, nil
}

const certificateBlock = "CERTIFICATE"

func parseCertificates(data []byte) (all []*x509.Certificate, _ error) {
	blocks, err := blocksIn(v1.TLSCertKey, data, certificateBlock)
	if err != nil {
		return nil, err
	}
	for i, block := range blocks {
		if block == nil {
			return nil, fmt.Errorf("certificate %d in %s is not valid base64; save it again", i+1, v1.TLSCertKey)
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d in %s cannot be read (%w); issue it again", i+1, v1.TLSCertKey, err)
		}
		all = append(all, certificate)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no certificate; save one as PEM", v1.TLSCertKey)
	}
	return all, nil
}

// pair finds the certificate that belongs to the key, and returns it followed by its issuers.
func pair(all []*x509.Certificate, keyData []byte) (path []*x509.Certificate, _ crypto.PrivateKey, _ error) {
	blocks, err := blocksIn(v1.TLSPrivateKeyKey, keyData, "PRIVATE KEY")
	if err != nil {
		return nil, nil, err
	}
	if len(blocks) == 0 || blocks[0] == nil {
		return nil, nil, errBadKey
	}
	parsed, err := keyutil.ParsePrivateKeyPEM(pem.EncodeToMemory(blocks[0]))
	key, signs := parsed.(crypto.Signer)
	if err != nil || !signs {
		return nil, nil, errBadKey
	}
	var leaf *x509.Certificate
	for _, certificate := range all {
		// A renewal that keeps its key may have been appended to the old certificate.
		if public, ok := certificate.PublicKey.(interface{ Equal(crypto.PublicKey) bool }); ok && public.Equal(key.Public()) && (leaf == nil || certificate.NotAfter.After(leaf.NotAfter)) {
			leaf = certificate
		}
	}
	if leaf == nil {
		return nil, nil, fmt.Errorf("%s is not the key of any certificate in %s; save the two that belong together", v1.TLSPrivateKeyKey, v1.TLSCertKey)
	}
	return pathFrom(leaf, all), key, nil
}

// pathFrom leaves out repeats, and certificates that sign nothing on the way.
func pathFrom(leaf *x509.Certificate, all []*x509.Certificate) []*x509.Certificate {
	path := []*x509.Certificate{leaf}
	for last := leaf; !bytes.Equal(last.RawIssuer, last.RawSubject); last = path[len(path)-1] {
		next := slices.IndexFunc(all, func(issuer *x509.Certificate) bool {
			sameKey := len(last.AuthorityKeyId) == 0 || len(issuer.SubjectKeyId) == 0 || bytes.Equal(last.AuthorityKeyId, issuer.SubjectKeyId)
			return bytes.Equal(issuer.RawSubject, last.RawIssuer) && sameKey && !slices.ContainsFunc(path, issuer.Equal)
		})
		if next < 0 {
			break
		}
		path = append(path, all[next])
	}
	return path
}

func encode(certificates ...*x509.Certificate) string {
	var text strings.Builder
	for _, certificate := range certificates {
		text.Write(pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: certificate.Raw}))
	}
	return text.String()
}

func keyTypeOf(public crypto.PublicKey) model.KeyType {
	switch key := public.(type) {
	case *rsa.PublicKey:
		return model.KeyType(fmt.Sprint("RSA ", key.N.BitLen()))
	case *ecdsa.PublicKey:
		return model.KeyType("ECDSA " + key.Params().Name)
	case ed25519.PublicKey:
		return "Ed25519"
	default:
		return "of an unknown type"
	}
}
