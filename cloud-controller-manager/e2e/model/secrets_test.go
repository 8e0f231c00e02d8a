package model

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/acm"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// securePort is the only one that ends TLS with a Secret's certificate.
const securePort = 443

// byDefault stands for a Secret's name where a client asks for no server.
const byDefault = ""

func serverOf(secret string) string { return secret + ".example.com" }

func secretsOf(s *v1.Service) []string {
	return lists.Without(strings.Split(s.Annotations[harness.TLSSecretKey], ","), "")
}

func isSecure(s *v1.Service, port int32) bool { return port == securePort && len(secretsOf(s)) > 0 }

// withSecrets makes the secure port a plain one if there are none.
func (m *modelRig) withSecrets(names ...string) harness.Edit {
	return func(s *v1.Service) {
		if len(names) == 0 {
			harness.AWSUnset(harness.TLSSecretKey, "ssl-ports")(s)
			return
		}
		if harness.WithTLSSecrets(names...)(s); m.onAWS() {
			harness.AWSSet("ssl-ports", fmt.Sprint(securePort))(s)
		}
	}
}

func (m *modelRig) nameSecrets(s *modelService, names ...string) {
	s.uncertified = len(names) > 0 && (s.uncertified || len(secretsOf(s.Service)) == 0)
	m.editService(s, m.withSecrets(names...))
}

// issue creates or renews a Secret.
func (m *modelRig) issue(secret string, key authority.KeyType) {
	issued := authority.Issue(authority.Request{Names: []string{serverOf(secret)}, Key: key})
	m.secrets[secret] = issued.Leaf
	m.locked(func() { m.guard.issued[string(issued.Leaf.Raw)] = secret })
	m.PutSecret(metav1.NamespaceDefault, secret, issued.Certificates(), issued.PrivateKey())
}

func (m *modelRig) deleteSecret(secret string) {
	delete(m.secrets, secret)
	m.DeleteSecret(metav1.NamespaceDefault, secret)
}

// lacking lists the Secrets that a Service names and cannot be given.
func (m *modelRig) lacking(s *modelService) []string {
	return lists.Where(secretsOf(s.Service), func(secret string) bool {
		leaf := m.secrets[secret]
		return leaf == nil || m.isClassic(s.Service) && leaf.PublicKeyAlgorithm != x509.RSA
	})
}

// plainRequests leaves out those to a port that ends TLS, which checkTLS judges.
func (s *modelService) plainRequests() sets.Set[request] {
	return sets.New(lists.Where(s.requests().UnsortedList(), func(r request) bool { return !isSecure(s.Service, int32(r.port)) })...)
}

// readyPassages are those of the ports that wait for a certificate. They may be open or not.
func (m *modelRig) readyPassages() (all []modelPassage) {
	for _, s := range m.lodgers() {
		if certified := *s; s.uncertified {
			certified.uncertified = false
			all = append(all, m.servicePassages(&certified)...)
		}
	}
	return all
}

// secureTraffic is what a Service has asked of its secure port since the last rest. Its sets hold names of Secrets, and byDefault.
type secureTraffic struct {
	// named has what any spec named, and withdrawn what a later one did not.
	wanted, named, withdrawn sets.Set[string]
	// serving has those for which a client got the right certificate after the last write.
	serving sets.Set[string]
	// plain is set if any spec had the port without TLS.
	plain bool
}

func (t *secureTraffic) ask(s *modelService) {
	if t.wanted = sets.New(secretsOf(s.Service)...); len(t.wanted) > 0 {
		t.wanted.Insert(byDefault)
	}
	t.named = t.named.Union(t.wanted)
	t.plain = t.plain || len(t.wanted) == 0 && hasPort(s.Service, securePort)
}

// checkTLS and checkCertificates need the guard locked.

func secureRoute(address, secret string) harness.Route {
	route := routeTo("", address, request{harness.Someone, securePort})
	if route.TLS = true; secret != byDefault {
		route.ServerName = serverOf(secret)
	}
	return route
}

// checkTLS is promises 11 and 12 for the ports that end TLS.
func (m *modelRig) checkTLS(account *modelAccount) error {
	for _, lb := range account.loadBalancers {
		users, named := m.askersOf(lb.ID), sets.New[string]()
		for _, t := range users {
			named = named.Union(t.secure.named)
		}
		if _, listens := account.paths[lb.ID][securePort]; !listens || len(named) == 0 {
			continue
		}
		route := secureRoute(lb.Address, byDefault)
		if err := m.NoPlainText(route); err != nil && !slices.ContainsFunc(users, func(t *traffic) bool { return t.secure.plain }) {
			return err
		}
		if _, chain, _ := m.AskAndSee(route); len(chain) > 0 {
			if secret, usable := m.guard.issued[string(chain[0].Raw)]; !usable || !named.Has(secret) {
				return fmt.Errorf("%s presents %s, which is not a usable certificate of its Secrets", lb.Name, chain[0].Subject)
			}
		}
	}
	for name, t := range m.guard.traffic {
		for secret := range t.secure.wanted.Difference(t.secure.withdrawn) {
			err := m.followPath(account, t, securePort, t.secure.serving.Has(secret), func(address string) error {
				chain, err := m.askHealthy(secureRoute(address, secret))
				if err == nil && secret != byDefault && m.guard.issued[string(chain[0].Raw)] != secret {
					return fmt.Errorf("it presents %s", chain[0].Subject)
				}
				return err
			})
			switch {
			case err == nil:
				t.secure.serving.Insert(secret)
			case errors.Is(err, errNotOwed):
				t.secure.serving.Delete(secret)
			default:
				return fmt.Errorf("%s has stopped serving TLS to clients that ask for %q: %w", name, secret, err)
			}
		}
	}
	return nil
}

// checkCertificates is for a rest. Timing decides whether a port got a certificate before its Secret became unusable, so that is noted here.
func (m *modelRig) checkCertificates(account *modelAccount) error {
	for _, s := range m.lodgers() {
		secrets, lacking := secretsOf(s.Service), m.lacking(s)
		_, listens := account.paths[s.loadBalancer][securePort]
		if s.uncertified = len(secrets) > 0 && !listens && slices.Contains(lacking, secrets[0]); s.uncertified || len(secrets) == 0 {
			continue
		}
		for i, asked := range append([]string{byDefault}, secrets...) {
			secret := secrets[max(0, i-1)]
			chain, err := m.askHealthy(secureRoute(account.address(s.loadBalancer), asked))
			if err != nil {
				return fmt.Errorf("%s: %w", s.Name, err)
			}
			if !slices.Contains(lacking, secret) && !chain[0].Equal(m.secrets[secret]) {
				return fmt.Errorf("%s presents %s to clients that ask for %q, not what %s holds", s.Name, chain[0].Subject, asked, secret)
			}
		}
	}
	return nil
}

// checkUploads wants one for each Secret in use, and a record of each. Beside a Secret that is lacking, listeners may keep what they have.
func (m *modelRig) checkUploads() error {
	if len(m.guard.issued) == 0 {
		return nil
	}
	inUse, served, lacks := sets.New[string](), sets.New[string](), false
	for _, s := range m.lodgers() {
		lacking := m.lacking(s)
		lacks = lacks || len(lacking) > 0
		mayBeClosed := len(lacking) > 0 && lacking[0] == secretsOf(s.Service)[0]
		for _, secret := range lists.Where(secretsOf(s.Service), func(secret string) bool { return m.secrets[secret] != nil }) {
			if inUse.Insert(secret); !mayBeClosed && !slices.Contains(lacking, secret) {
				served.Insert(secret)
			}
		}
	}
	uploads, idle := m.uploads()
	if !lacks && len(uploads) != len(inUse) || len(idle) > len(inUse)-len(served) {
		return fmt.Errorf("the Secrets in use are %v, but the uploads are %v, of which no listener has %v", sets.List(inUse), uploads, idle)
	}
	var recorded []string
	for _, lease := range m.Records("certificate") {
		var record struct{ ID string }
		if err := json.Unmarshal([]byte(lease.Annotations["fairlead.dev/record"]), &record); err != nil {
			return fmt.Errorf("record %s: %w", lease.Name, err)
		}
		recorded = append(recorded, record.ID)
	}
	// The record of an upload that got no answer has no ID, and stays for ten minutes.
	if err := harness.Same(slices.Sorted(slices.Values(uploads)), slices.Sorted(slices.Values(lists.Without(recorded, "")))); err != nil {
		return fmt.Errorf("the records of the uploads: %w", err)
	}
	return nil
}

// uploads returns the IDs of all, and of those that no load balancer has.
func (m *modelRig) uploads() (all, idle []string) {
	used := sets.New[string]()
	if m.onAWS() {
		for arn := range m.AWSAPI().ImportedCertificates() {
			described, err := m.AWSAPI().ACM().DescribeCertificate(m.Ctx, &acm.DescribeCertificateInput{CertificateArn: &arn})
			if all = append(all, arn); err == nil && len(described.Certificate.InUseBy) > 0 {
				used.Insert(arn)
			}
		}
	} else {
		for _, certificate := range m.DOAPI().Certificates() {
			all = append(all, certificate.ID)
		}
		for _, lb := range m.DOAPI().LoadBalancers() {
			for _, rule := range lb.ForwardingRules {
				used.Insert(rule.CertificateID)
			}
		}
	}
	return all, slices.DeleteFunc(slices.Clone(all), used.Has)
}

// checkReadiness wants a Service ready, unless it is to tell what it waits for.
func (m *modelRig) checkReadiness(s *modelService) error {
	lacking := m.lacking(s)
	switch {
	case s.leaving:
		return checkRefusal(s.Service, harness.LoadBalancerReady, stillInUse, "vpce-")
	case len(lacking) == 0:
		return checkConditions(s.Service)
	case !meta.IsStatusConditionTrue(s.Status.Conditions, harness.TargetsSynced) || !meta.IsStatusConditionTrue(s.Status.Conditions, harness.FirewallSynced):
		return errors.New("a Secret holds up its targets or its firewall rules")
	default:
		return checkRefusal(s.Service, harness.LoadBalancerReady, harness.CertificateUnavailable, s.Namespace+"/"+lacking[0])
	}
}

func checkRefusal(s *v1.Service, kind, reason, text string) error {
	if c := meta.FindStatusCondition(s.Status.Conditions, kind); c == nil || c.Status != metav1.ConditionFalse || c.Reason != reason || !strings.Contains(c.Message, text) {
		return fmt.Errorf("%s does not tell of %s, with %s", kind, reason, text)
	}
	return nil
}
