package certificates

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

var secretName = annotations.Subdomain.Described("the name of a Secret in the Service's namespace")

// KeySecrets is the annotation that names a Service's TLS Secrets.
var KeySecrets = annotations.DeclareRestriction(annotations.EveryCloud, "tls-secret", annotations.List(secretName), annotations.None,
	"Terminates TLS with the certificates in these Secrets, and follows their renewals. The first is the default; only an NLB takes more. See [TLS from a Secret](tls.md).")

// SecretsIn returns the Secrets that a Service names, in its order and each once.
func SecretsIn(service *v1.Service, reader *annotations.Reader) (secrets []types.NamespacedName) {
	for _, name := range KeySecrets.Get(reader) {
		if secret := (types.NamespacedName{Namespace: service.Namespace, Name: name}); !slices.Contains(secrets, secret) {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}
