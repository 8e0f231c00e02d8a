package endpoints

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestAHeadlessServiceHasEndpoints(t *testing.T) {
	client := fake.NewClientset(&discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "canary-1", Labels: map[string]string{discoveryv1.LabelServiceName: "canary", v1.IsHeadlessService: ""}},
		Ports:      []discoveryv1.EndpointPort{{Port: new(int32(80))}},
		Endpoints:  []discoveryv1.Endpoint{{Addresses: []string{"10.0.0.1"}}},
	})
	found, err := ReadReadiness(t.Context(), client, "shop").In("shop")("canary", "")
	require.NoError(t, err)
	assert.Equal(t, 1, found.Ready)
}
