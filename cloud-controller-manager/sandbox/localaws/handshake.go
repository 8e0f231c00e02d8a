package localaws

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"strings"

	acmtypes "github.com/aws/aws-sdk-go-v2/service/acm/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// offer is a listener's certificates at the moment of a connection. Its default is nil if it has none.
type offer struct {
	byDefault *certificate
	byName    []*certificate
}

func (a *account) offerOf(byDefault string, byName ...string) offer {
	return offer{a.certificates.byID[byDefault], lists.Map(byName, a.certificates.must)}
}

func (c *certificate) isECDSA() bool { return strings.HasPrefix(string(c.algorithm), "EC_") }

// breaksNLB reports whether it has a key that an NLB takes without complaint, and then cannot serve.
func (o offer) breaksNLB() bool {
	return slices.ContainsFunc(append([]*certificate{o.byDefault}, o.byName...), func(c *certificate) bool { return c != nil && c.algorithm == acmtypes.KeyAlgorithmRsa4096 })
}

// before ends TLS in front of a connection to a target, if there is a key to do it with. The sandbox's nodes speak no TLS, so nothing is encrypted again.
func (o offer) before(target net.Conn, err error) (net.Conn, error) {
	if err != nil || o.byDefault == nil || o.byDefault.pair == nil {
		return target, err
	}
	return network.EndTLS(&tls.Config{GetCertificate: o.choose}, target)
}

// choose takes the default only if nothing on the list has the name. Among those that do, it prefers ECDSA, and then the one that lasts longest.
func (o offer) choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	matches := lists.Where(o.byName, func(c *certificate) bool {
		return c.pair != nil && hello.ServerName != "" && hello.SupportsCertificate(c.pair) == nil
	})
	if len(matches) == 0 {
		return o.byDefault.pair, nil
	}
	rank := map[bool]int{true: 1}
	return slices.MaxFunc(matches, func(a, b *certificate) int {
		return cmp.Or(rank[a.isECDSA()]-rank[b.isECDSA()], a.notAfter.Compare(b.notAfter))
	}).pair, nil
}
