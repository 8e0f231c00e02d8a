package spec

import (
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// What an adoption keeps.
var (
	Sources = model.Protection{
		Keys:    []string{model.SourceRangesField, keySourceRanges.Name(), keyPrefixLists.Name(), KeyGroups.Name()},
		Details: []string{keyManageBackend.Name()},
	}
	Encryption = model.Protection{
		Keys:    []string{KeyCertificates.Name(), certificates.KeySecrets.Name()},
		Details: []string{KeySSLPorts.Name(), keyALPN.Name(), keyBackendProtocol.Name()},
	}
)

// Admitting returns the annotations that admit the ranges and prefix lists among the peers.
func Admitting(peers []model.Peer) []model.Annotation {
	ids := map[model.PeerKind][]string{}
	for _, peer := range peers {
		ids[peer.Kind] = model.Unique(append(ids[peer.Kind], peer.ID))
	}
	return append(model.ListAnnotation(keySourceRanges.Name(), ids[model.PeerRange]...), model.ListAnnotation(keyPrefixLists.Name(), ids[model.PeerPrefixList]...)...)
}

// GuardedBy returns the annotations that leave it to these security groups who is admitted.
func (s LoadBalancer) GuardedBy(groups []string) []model.Annotation {
	kept := model.ListAnnotation(KeyGroups.Name(), groups...)
	if s.Defaults == resource.LBC {
		kept = append(kept, model.ListAnnotation(keyManageBackend.Name(), true)...)
	}
	return kept
}

// Ending returns the annotations that end TLS on the ports and, with again, encrypt it again.
func Ending(ports []int32, tls TLSSettings, again bool) []model.Annotation {
	kept := append(model.ListAnnotation(KeyCertificates.Name(), tls.Certificates...), model.ListAnnotation(KeySSLPorts.Name(), ports...)...)
	if tls.ALPN != "" && tls.ALPN != NoALPN {
		kept = append(kept, model.ListAnnotation(keyALPN.Name(), tls.ALPN)...)
	}
	if again {
		kept = append(kept, model.ListAnnotation(keyBackendProtocol.Name(), "ssl")...)
	}
	return kept
}
