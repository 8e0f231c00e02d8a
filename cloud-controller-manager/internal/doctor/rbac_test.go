package doctor

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"
)

type permissions = sets.Set[authorizationv1.ResourceAttributes]

func grantedIn(t *testing.T, path string) permissions {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	granted := permissions{}
	for documents := yaml.NewYAMLToJSONDecoder(file); ; {
		var role rbacv1.Role // A ClusterRole reads as one without a namespace.
		if err = documents.Decode(&role); errors.Is(err, io.EOF) {
			return granted
		}
		require.NoError(t, err)
		for _, rule := range role.Rules {
			for _, path := range rule.Resources {
				require.Len(t, rule.APIGroups, 1)
				resource, subresource, _ := strings.Cut(path, "/")
				for _, verb := range rule.Verbs {
					granted.Insert(authorizationv1.ResourceAttributes{
						Namespace: role.Namespace, Verb: verb, Group: rule.APIGroups[0], Resource: resource, Subresource: subresource,
					})
				}
			}
		}
	}
}

func TestNeedsAreWhatTheShippedRolesGrant(t *testing.T) {
	for manifest, features := range map[string]Features{
		"digitalocean/control-plane.yaml": {Nodes: true, FirewallRules: true},
		"digitalocean/managed.yaml":       {FirewallRules: true},
		"aws/control-plane.yaml":          {Nodes: true, FirewallRules: true, Bindings: true, PodTargets: true},
		"aws/managed.yaml":                {FirewallRules: true, Bindings: true, PodTargets: true},
	} {
		needed := permissions{}
		for _, n := range features.needs() {
			for _, verb := range n.verbs {
				needed.Insert(n.attributes(verb))
			}
		}
		granted := grantedIn(t, "../../../manifests/"+manifest)
		assert.Empty(t, needed.Difference(granted), "%s lacks these", manifest)
		assert.Empty(t, granted.Difference(needed), "%s grants these, and the doctor does not ask for them", manifest)
	}
}
