package certificates

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
)

// untidy are ways in which people save PEM.
var untidy = map[string]func(string) string{
	"CRLF":             strings.NewReplacer("\n", "\r\n").Replace,
	"CR":               strings.NewReplacer("\n", "\r").Replace,
	"byte-order mark":  func(text string) string { return "\ufeff" + text },
	"indented":         func(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") },
	"trailing spaces":  strings.NewReplacer("\n", " \t\n").Replace,
	"blank lines":      strings.NewReplacer("\n", "\n\n").Replace,
	"one line":         strings.NewReplacer("\n", " ").Replace,
	"no last line end": strings.TrimSpace,
	"joined with cat":  strings.NewReplacer("-----\n-----BEGIN", "----------BEGIN").Replace,
	"text around": func(text string) string {
		return strings.ReplaceAll(text, "-----BEGIN", "Bag Attributes\nsubject=CN=é\n-----BEGIN") + "the end"
	},
	"curve's name first": func(text string) string {
		return "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n" + text
	},
	"UTF-16": func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	},
}

func requireSame(t *testing.T, issued authority.Issued, certificates, key []byte, what string) {
	t.Helper()
	want, _, err := Parse(issued.Certificates(), issued.PrivateKey())
	require.NoError(t, err)
	got, pem, err := Parse(certificates, key)
	require.NoError(t, err, what)
	assert.Equal(t, want, got, what)
	assert.Equal(t, string(authority.Encode(issued.Leaf)), pem.Leaf, what)
	assert.Equal(t, string(authority.Encode(issued.Intermediate)), pem.Chain, what)
	assert.Equal(t, string(issued.PKCS8()), pem.Key(), what)
}

func TestPEMAsPeopleSaveItIsTheSameCertificate(t *testing.T) {
	stranger := authority.Issue(authority.Request{Key: authority.P256})
	for keyType, generate := range map[model.KeyType]authority.KeyType{model.RSA2048: authority.RSA2048, model.ECDSAP384: authority.P384, "Ed25519": authority.Ed25519} {
		issued := authority.Issue(authority.Request{Key: generate})
		certificate, _, err := Parse(issued.Certificates(), issued.PrivateKey())
		require.NoError(t, err)
		assert.Equal(t, model.Certificate{Digest: certificate.Digest, Key: keyType, NotBefore: issued.Leaf.NotBefore, NotAfter: issued.Leaf.NotAfter}, certificate)

		for name, save := range untidy {
			requireSame(t, issued, []byte(save(string(issued.Certificates()))), []byte(save(string(issued.PrivateKey()))), name)
		}
		both := append(issued.PKCS8(), issued.Certificates()...)
		requireSame(t, issued, both, both, "key and certificates in one file")
		requireSame(t, issued, authority.Encode(issued.Intermediate, stranger.Leaf, issued.Leaf, issued.Intermediate), issued.PKCS8(), "other order, a repeat and a stranger")
	}
}

func TestChainComesOutInSigningOrder(t *testing.T) {
	issued, random := authority.Issue(authority.Request{Key: authority.P256}), rand.New(rand.NewPCG(1, 2))
	for range 20 {
		all := []*x509.Certificate{issued.Leaf, issued.Intermediate, authority.Root(), authority.Root()}
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		_, pem, err := Parse(authority.Encode(all...), issued.PrivateKey())
		require.NoError(t, err)
		assert.Equal(t, string(authority.Encode(issued.Leaf, issued.Intermediate, authority.Root())), pem.Leaf+pem.Chain)
	}
}

func TestAnotherChainIsAnotherVersion(t *testing.T) {
	issued := authority.Issue(authority.Request{Key: authority.P256})
	whole, _, _ := Parse(issued.Certificates(), issued.PrivateKey())
	bare, _, _ := Parse(authority.Encode(issued.Leaf), issued.PrivateKey())
	assert.NotEqual(t, whole.Digest, bare.Digest)
}

func TestBadPEMNamesItsFaultAndQuotesNothing(t *testing.T) {
	issued, other := authority.Issue(authority.Request{}), authority.Issue(authority.Request{Key: authority.P256})
	chain, key := string(issued.Certificates()), string(issued.PrivateKey())
	for name, c := range map[string]struct{ certificates, key, want string }{
		"no certificate":    {"", key, "tls.crt holds no certificate"},
		"no key":            {chain, "", "tls.key holds no private key"},
		"swapped":           {key, chain, "tls.crt holds no certificate"},
		"another key":       {chain, string(other.PrivateKey()), "tls.key is not the key of any certificate"},
		"DER":               {string(issued.Leaf.Raw), key, "tls.crt is not PEM text"},
		"chain cut short":   {chain[:len(chain)-100], key, "tls.crt has a block that is cut short"},
		"key cut short":     {chain, key[:len(key)/2], "tls.key has a block that is cut short"},
		"a line is missing": {strings.Replace(chain, strings.Split(chain, "\n")[3]+"\n", "", 1), key, "certificate 1 in tls.crt cannot be read"},
		"not base64":        {strings.Replace(chain, "\n", "\n!", 2), key, "certificate 1 in tls.crt is not valid base64"},
		"damaged key":       {chain, strings.Replace(key, strings.Split(key, "\n")[3]+"\n", "", 1), "tls.key holds no private key"},
		"passphrase":        {chain, strings.ReplaceAll(key, "RSA PRIVATE", "ENCRYPTED PRIVATE"), "protected by a passphrase"},
		"old passphrase":    {chain, strings.Replace(key, "\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n", 1), "protected by a passphrase"},
	} {
		_, _, err := Parse([]byte(c.certificates), []byte(c.key))
		require.ErrorContains(t, err, c.want, name)
		assert.NotRegexp(t, `[A-Za-z0-9+/]{20}`, err.Error(), name)
	}
}

func TestTheKeyCannotBePrinted(t *testing.T) {
	issued := authority.Issue(authority.Request{Key: authority.P256})
	_, pem, err := Parse(issued.Certificates(), issued.PrivateKey())
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v", pem, pem, pem), "PRIVATE")
	_, err = json.Marshal(pem) //nolint:staticcheck,errchkjson // That it fails is the point.
	require.Error(t, err)
}

func FuzzParse(f *testing.F) {
	issued := authority.Issue(authority.Request{Key: authority.P256})
	for _, save := range untidy {
		f.Add([]byte(save(string(issued.Certificates()))), []byte(save(string(issued.PrivateKey()))))
	}
	f.Add(bytes.Repeat([]byte("-----BEGIN CERTIFICATE-----"), 3), []byte("-----END PRIVATE KEY-----"))
	f.Fuzz(func(t *testing.T, certificates, key []byte) {
		certificate, pem, err := Parse(certificates, key)
		if err != nil {
			return
		}
		_, err = tls.X509KeyPair([]byte(pem.Leaf+pem.Chain), []byte(pem.Key()))
		require.NoError(t, err)
		again, _, err := Parse([]byte(pem.Leaf+pem.Chain), []byte(pem.Key()))
		require.NoError(t, err)
		require.Equal(t, certificate, again)
	})
}
