package harness

import (
	"context"
	"fmt"
	"strings"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
)

const (
	TLSSecretKey           = "fairlead.dev/tls-secret"
	CertificateUnavailable = "CertificateUnavailable"
)

func WithTLSSecrets(names ...string) Edit { return Annotated(TLSSecretKey, strings.Join(names, ",")) }

// Issue puts a new certificate in a Secret of the default namespace. Doing so again is a renewal.
func (w *World) Issue(name string, request authority.Request) authority.Issued {
	w.T.Helper()
	issued := authority.Issue(request)
	w.PutSecret(metav1.NamespaceDefault, name, issued.Certificates(), issued.PrivateKey())
	return issued
}

// PutSecret creates or replaces a TLS Secret, which goes at the end of the test.
func (w *World) PutSecret(namespace, name string, certificates, key []byte) {
	w.T.Helper()
	secrets := w.Kube.CoreV1().Secrets(namespace)
	secret := &v1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Type: v1.SecretTypeTLS, Data: map[string][]byte{v1.TLSCertKey: certificates, v1.TLSPrivateKeyKey: key},
	}
	_, err := secrets.Update(w.Ctx, secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(w.Ctx, secret, metav1.CreateOptions{})
		w.T.Cleanup(func() { w.DeleteSecret(namespace, name) })
	}
	require.NoError(w.T, err)
}

func (w *World) DeleteSecret(namespace, name string) {
	w.T.Helper()
	require.NoError(w.T, client.IgnoreNotFound(w.Kube.CoreV1().Secrets(namespace).Delete(context.Background(), name, metav1.DeleteOptions{})))
}

// CloudCertificate puts a certificate in the cloud as a person would, and returns the edit that names it.
func (w *World) CloudCertificate(issued authority.Issued) Edit {
	w.T.Helper()
	if w.Cloud.Name() == sandbox.AWSName {
		return AWSSet("ssl-cert", w.AWSImport(issued))
	}
	made, _, err := w.DOAPI().Console().Certificates.Create(w.Ctx, &godo.CertificateRequest{
		Name: fmt.Sprint("by-hand-", Serial.Add(1)), Type: "custom", PrivateKey: string(issued.PKCS8()),
		LeafCertificate: string(authority.Encode(issued.Leaf)), CertificateChain: string(authority.Encode(issued.Intermediate)),
	})
	require.NoError(w.T, err)
	return DOSet("certificate-id", made.ID)
}
