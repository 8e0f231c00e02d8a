package loadbalancer

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

func TestAnEndpointServiceIsSaidToHaveNoEffect(t *testing.T) {
	r := annotations.NewReader(map[string]string{"fairlead.dev/endpoint-service": "true", "fairlead.dev/endpoint-service-allowed-principals": "*"})
	assert.Empty(t, r.Unknown(Annotations, annotations.EveryCloud))
	if assert.Len(t, r.Ignored(), 2) {
		assert.Contains(t, r.Ignored()[0], "fairlead.dev/endpoint-service has no effect: DigitalOcean has nothing like AWS PrivateLink")
	}
}
