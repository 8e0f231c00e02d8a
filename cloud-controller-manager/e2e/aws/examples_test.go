package aws

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
)

func TestAWSExamples(t *testing.T) {
	w := harness.AWSWorld(t)
	certificate, existing := w.AWSAPI().AddCertificate(), w.ForeignLoadBalancer("terraform")
	eips := []string{w.AWSAPI().AddElasticIP(), w.AWSAPI().AddElasticIP()}
	placeholders := []string{
		"arn:aws:acm:REGION:ACCOUNT:certificate/ID", certificate, "eipalloc-FIRST", eips[0], "eipalloc-SECOND", eips[1],
		"arn:aws:elasticloadbalancing:REGION:ACCOUNT:loadbalancer/net/NAME/ID", existing.ID,
	}
	checks := map[string]func(*harness.World, *v1.Service){
		"adopt.yaml":      func(w *harness.World, s *v1.Service) { assert.Equal(w.T, existing.Address, harness.AddressOf(s)) },
		"allow-list.yaml": (*harness.World).RequireRestricted,
		"classic.yaml": func(w *harness.World, s *v1.Service) {
			assert.Equal(w.T, "HTTP>HTTP", classicListeners(w.AWSClassicOf(s))[80])
		},
		"elastic-ips.yaml": func(w *harness.World, s *v1.Service) { assert.Subset(w.T, awsAddresses(w, s), eips) },
		"internal.yaml":    func(w *harness.World, s *v1.Service) { assert.True(w.T, readSettings(w, s).Internal) },
		"tcp-and-udp.yaml": func(w *harness.World, s *v1.Service) {
			assert.Equal(w.T, "TCP_UDP", readSettings(w, s).Ports[53].Protocol)
		},
		"privatelink.yaml": func(w *harness.World, s *v1.Service) {
			w.AwaitAnswer(harness.RouteThrough(w.AWSConnect(w.AwaitOffered(s), harness.Partner), s))
		},
		"proxy-protocol.yaml": func(w *harness.World, s *v1.Service) {
			assert.True(w.T, readSettings(w, s).Ports[80].Proxy)
			w.AWSAwaitHealth(s, "healthy")
		},
		"tls.yaml": func(w *harness.World, s *v1.Service) {
			ports := readSettings(w, s).Ports
			assert.Equal(w.T, "TCP", ports[80].Protocol)
			assert.Equal(w.T, []string{certificate}, ports[443].Certificates)
		},
	}
	files := harness.ExamplesIn(t, "aws")
	require.Equal(t, slices.Sorted(maps.Keys(checks)), files, "each example needs a check")

	w.Start()
	for _, file := range files {
		w.Subtest(file, func(t *testing.T, w *harness.World) {
			service := w.AwaitReady(w.ApplyExample(filepath.Join("aws", file), placeholders...))
			checks[file](w, service)
			assert.Empty(t, w.Warnings(service))
		})
	}
}
