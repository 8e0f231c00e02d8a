package nlb

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// secured is a scene whose port ends TLS. The uploads of Secret a are a-old and a-new, which is what it holds now.
type secured struct{ scene }

func secretNamed(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "shop", Name: name}
}

func newSecured(secrets []string, byDefault string, listed ...string) secured {
	s := secured{newScene()}
	service := s.Owner.Service
	service.Annotations[certificates.KeySecrets.Name()] = strings.Join(secrets, ",")
	*s.Owner = *ParseMember(cluster, service, annotations.NewReader(service.Annotations), &spec.Settings{})
	s.Certificates.Secrets = map[types.NamespacedName]model.Read[model.Certificate]{}
	for _, name := range secrets {
		s.Certificates.Secrets[secretNamed(name)] = model.ReadOf(model.Certificate{Digest: "new", Key: model.ECDSAP256, NotAfter: now.Add(time.Hour)}, nil)
	}
	l := s.Listeners[0]
	l.Protocol, l.SslPolicy, l.Certificates.Value = spec.TLS, new(spec.DefaultSSLPolicy), slices.Clone(listed)
	s.setDefault(byDefault)
	for _, id := range s.served() {
		s.upload(id)
	}
	return s
}

func (s secured) upload(id string) {
	if name, content, ours := strings.Cut(id, "-"); ours {
		s.Certificates.Uploads.Value = append(s.Certificates.Uploads.Value, model.Upload{ID: id, UploadMark: model.MarkOf(secretNamed(name), model.Certificate{Digest: content})})
	}
}

func (s secured) spoil(name string) {
	s.Certificates.Secrets[secretNamed(name)] = model.Read[model.Certificate]{Err: errors.New("unusable")}
}

func (s secured) setDefault(id string) {
	s.Listeners[0].Listener.Certificates = []elbtypes.Certificate{{CertificateArn: &id}}
}

// served has the default first.
func (s secured) served() []string {
	return append([]string{settingsOf(s.Listeners[0]).Certificate}, s.Listeners[0].Certificates.Value...)
}

func (s secured) serves(name string) bool {
	return slices.ContainsFunc(s.served(), func(id string) bool { return strings.HasPrefix(id, name+"-") })
}

// pass applies a plan to the listener. It asks before each write, and returns the writes and what the plan's offers say is served then.
func (s secured) pass(permit func(plan.Request) error) (written int, offered []string) {
	var p plan.Plan
	s.Plan(&p)
	list := &s.Listeners[0].Certificates.Value
	result := p.Execute(func(op plan.Op, outputs *plan.Outputs) plan.Outcome {
		if op.Summary == "" {
			return op.Outcome(nil)
		}
		if err := permit(op.Request); err != nil {
			return op.Outcome(err)
		}
		switch written++; r := op.Request.(type) {
		case certificates.Upload:
			outputs.IDs[r.ID()] = r.Secret.Name + "-new"
			s.upload(r.Secret.Name + "-new")
		case SetDefaultCertificate:
			s.setDefault(outputs.Resolve(r.Certificate))
		case SetCertificate:
			id := outputs.Resolve(r.Certificate)
			if *list = slices.DeleteFunc(slices.Clone(*list), func(other string) bool { return other == id }); r.Offered {
				*list = append(*list, id)
			}
		}
		return op.Outcome(nil)
	})
	for _, offer := range p.Offers {
		if (offer.From == 0 || result.Done(offer.From)) && !result.Done(offer.Until) {
			offered = append(offered, result.Resolve(offer.Certificate))
		}
	}
	return written, offered
}

func always(plan.Request) error { return nil }

func TestEveryNameIsServedAfterEveryWrite(t *testing.T) {
	all := []string{"a-old", "a-new", "b-old", "b-new", "c-old", "c-new", "stranger"}
	rapid.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3, rapid.ID).Draw(t, "secrets")
		s := newSecured(secrets, rapid.SampledFrom(all).Draw(t, "default"), rapid.SliceOfNDistinct(rapid.SampledFrom(all), 0, 4, rapid.ID).Draw(t, "listed")...)
		s.Frozen = rapid.IntRange(0, 3).Draw(t, "frozen") == 0
		var usable []string
		for _, name := range secrets {
			if rapid.IntRange(0, 2).Draw(t, "spoilt") == 0 {
				s.spoil(name)
			} else {
				usable = append(usable, name)
			}
		}
		missing := func(name string) bool { return !s.serves(name) }
		had, hadStranger := slices.DeleteFunc(slices.Clone(secrets), missing), slices.Contains(s.served(), "stranger")
		check := func() {
			require.False(t, slices.ContainsFunc(had, missing), "a Secret is no longer among %v", s.served())
			require.NotContains(t, s.served(), "")
			if hadStranger && slices.ContainsFunc(secrets, missing) {
				require.Contains(t, s.served(), "stranger", "it may have the names of a Secret that is not served")
			}
		}

		_, offered := s.pass(func(plan.Request) error {
			if check(); rapid.IntRange(0, 2).Draw(t, "refused") == 0 {
				return errors.New("refused")
			}
			return nil
		})
		require.ElementsMatch(t, s.served(), offered)
		s.pass(func(plan.Request) error { check(); return nil })
		check()

		written, _ := s.pass(always)
		require.Zero(t, written, "it has not settled")
		for _, name := range usable {
			require.NotContains(t, s.served(), name+"-old")
			if !s.Frozen {
				require.Contains(t, s.served(), name+"-new")
			}
		}
		if !s.Frozen && slices.Contains(usable, secrets[0]) {
			require.Equal(t, secrets[0]+"-new", s.served()[0])
		}
		if !s.Frozen && len(usable) == len(secrets) {
			require.Len(t, model.Unique(s.served()), len(secrets))
		}
	})
}

func TestRenewalsNeedOnlyOneFreePlace(t *testing.T) {
	for secrets, want := range map[int]string{listQuota: "-new", listQuota + 1: "-old"} {
		var names, old []string
		for i := range secrets {
			names, old = append(names, fmt.Sprint("s", i)), append(old, fmt.Sprint("s", i, "-old"))
		}
		s := newSecured(names, old[0], old[1:]...)
		s.pass(func(request plan.Request) error {
			if r, sets := request.(SetCertificate); sets && r.Offered && len(s.served()) > listQuota {
				return errors.New("TooManyCertificates")
			}
			return nil
		})
		for _, name := range names[1:] {
			assert.Contains(t, s.served(), name+want)
		}
		var p plan.Plan
		s.Plan(&p)
		assert.Equal(t, want == "-old", strings.Contains(fmt.Sprint(p.Notices), "room for one more"))
	}
}

func TestCertificatesAddedByHandStayOnALoadBalancerOfCPAs(t *testing.T) {
	s := newSecured([]string{"a"}, "a-old", "stranger", "b-old")
	s.LB.Tags = s.LB.Tags.With(resource.Tags{resource.CPAServiceTag: "shop/web"}.OfMaker())
	s.pass(always)
	assert.Equal(t, []string{"a-new", "stranger"}, s.served())
}

func TestAnUnreadListHoldsUpAllButTheDefaultsRenewal(t *testing.T) {
	for first, want := range map[string]string{"a": "a-new", "b": "a-old"} {
		s := newSecured([]string{first, map[string]string{"a": "b", "b": "a"}[first]}, "a-old")
		s.Listeners[0].Certificates.Err = errors.New("no reply")
		s.pass(always)
		assert.Equal(t, []string{want}, s.served())
	}
}

func TestAPlainListenerOfAnothersClosesWithoutACertificate(t *testing.T) {
	s := newSecured([]string{"a"}, "")
	s.Listeners[0].Protocol, s.old.Foreign = spec.TCP, true
	s.spoil("a")
	s.expect(t, false, []string{"stop listening", "rules"}, "", "unusable")
}
