package e2e

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
)

func TestAWSExamples(t *testing.T) {
	w := awsWorld(t)
	certificate, existing := w.awsAPI().AddCertificate(), w.foreignLoadBalancer("terraform")
	eips := []string{w.awsAPI().AddElasticIP(), w.awsAPI().AddElasticIP()}
	placeholders := []string{
		"arn:aws:acm:REGION:ACCOUNT:certificate/ID", certificate, "eipalloc-FIRST", eips[0], "eipalloc-SECOND", eips[1],
		"arn:aws:elasticloadbalancing:REGION:ACCOUNT:loadbalancer/net/NAME/ID", existing.ID,
	}
	checks := map[string]func(*world, *v1.Service){
		"adopt.yaml":       func(w *world, s *v1.Service) { assert.Equal(w.t, existing.Address, addressOf(s)) },
		"allow-list.yaml":  (*world).requireRestricted,
		"elastic-ips.yaml": func(w *world, s *v1.Service) { assert.Subset(w.t, w.awsAddresses(s), eips) },
		"internal.yaml":    func(w *world, s *v1.Service) { assert.True(w.t, w.awsSettings(s).Internal) },
		"tcp-and-udp.yaml": func(w *world, s *v1.Service) { assert.Equal(w.t, "TCP_UDP", w.awsSettings(s).Ports[53].Protocol) },
		"proxy-protocol.yaml": func(w *world, s *v1.Service) {
			assert.True(w.t, w.awsSettings(s).Ports[80].Proxy)
			w.awsAwaitHealth(s, "healthy")
		},
		"tls.yaml": func(w *world, s *v1.Service) {
			ports := w.awsSettings(s).Ports
			assert.Equal(w.t, "TCP", ports[80].Protocol)
			assert.Equal(w.t, []string{certificate}, ports[443].Certificates)
		},
	}
	files := examplesIn(t, "aws")
	require.Equal(t, slices.Sorted(maps.Keys(checks)), files, "each example needs a check")

	w.start()
	for _, file := range files {
		w.subtest(file, func(t *testing.T, w *world) {
			service := w.awaitReady(w.applyExample(filepath.Join("aws", file), placeholders...))
			checks[file](w, service)
			assert.Empty(t, w.warnings(service))
		})
	}
}
