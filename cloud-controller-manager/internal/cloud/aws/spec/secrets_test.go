package spec

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
)

func TestSecrets(t *testing.T) {
	for name, c := range map[string]struct {
		secrets, key, value string
		kind                Kind
		tls                 bool
		read                int
		says                string
	}{
		"one":                         {secrets: "a", kind: KindClassic, tls: true, read: 1},
		"one named twice":             {secrets: "a,a", kind: KindClassic, tls: true, read: 1},
		"several choose an NLB":       {secrets: "a,b", kind: KindNLB, tls: true, read: 2},
		"unless the type is Classic":  {secrets: "a,b", key: KeyType.Name(), value: "elb", kind: KindClassic, tls: true, read: 2, says: "several certificates"},
		"with an ARN too":             {secrets: "a", key: KeyCertificates.Name(), value: certificate, kind: KindClassic, tls: true, read: 1, says: "contradicts"},
		"a mistyped port still reads": {secrets: "a", key: KeySSLPorts.Name(), value: "433", kind: KindClassic, read: 1, says: "no such port"},
		"only a UDP port":             {secrets: "a,b", key: KeySSLPorts.Name(), value: "53", kind: KindNLB, says: "no port terminates TLS"},
		"another namespace's":         {secrets: "kube-system/a", kind: KindClassic, says: "in the Service's namespace"},
	} {
		t.Run(name, func(t *testing.T) {
			service := &v1.Service{Spec: v1.ServiceSpec{Ports: []v1.ServicePort{{Port: 443, NodePort: 30443, Protocol: v1.ProtocolTCP}}}}
			if c.value == "53" {
				service.Spec.Ports = append(service.Spec.Ports, v1.ServicePort{Port: 53, NodePort: 30053, Protocol: v1.ProtocolUDP})
			}
			r, settings := annotations.NewReader(map[string]string{certificates.KeySecrets.Name(): c.secrets, c.key: c.value}), &Settings{DefaultKind: KindClassic}
			assert.Equal(t, c.kind, KindFor(service, r, settings))
			var s LoadBalancer
			if c.kind == KindNLB {
				s = Parse(service, r, settings)
				assert.Equal(t, c.tls, s.Ports[0].Listener == TLS)
			} else {
				var classic Classic
				s, classic = ParseClassic(service, r, settings)
				assert.Equal(t, c.tls, classic.Listeners[0].Secure())
			}
			assert.Len(t, s.TLS.Secrets, c.read)
			if c.says == "" {
				require.NoError(t, r.Err())
			}
			assert.Contains(t, fmt.Sprint(r.Err(), r.Ignored()), c.says)
		})
	}
}
