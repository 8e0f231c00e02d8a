package certificates

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// Upload is the request that puts a Secret's certificate in the cloud. Its Resource is a placeholder. It holds no key.
type Upload struct {
	plan.Resource
	Secret types.NamespacedName
	Mark   model.UploadMark
}

// Server is a kind of load balancer, as far as certificates go.
type Server struct {
	// Name completes "… cannot serve", as "a Classic load balancer" does.
	Name string
	Keys []model.KeyType
}

// Choice is the certificate that listeners are to serve for a Secret.
type Choice struct {
	// ID is the cloud's, or a placeholder until Uploaded has taken effect. If it is empty, there is none to give: a
	// listener then keeps the certificate that it has, and a port that has none is not served.
	ID       string
	Uploaded plan.ID
}

// Choose plans the upload of a Secret's certificate, if the cloud lacks it. If the Secret cannot be
// served, it adds the failure or the wait that says why. Asking again for one member adds no second upload.
func Choose(p *plan.Plan, in plan.Input, server Server, secret types.NamespacedName) Choice {
	read, asked := in.Certificates.Secrets[secret]
	certificate, uploads := read.Value, in.Certificates.Uploads
	switch {
	case !asked:
	case read.Err != nil:
		p.Fail(plan.LoadBalancer, Lacking(read.Err))
	case !in.Now.Before(certificate.NotAfter):
		p.Fail(plan.LoadBalancer, unusable(secret, "its certificate expired at %s; renew it", timestamp(certificate.NotAfter)))
	case !slices.Contains(server.Keys, certificate.Key):
		p.Fail(plan.LoadBalancer, unusable(secret, "its key is %s, which %s cannot serve; issue it with one of %s", certificate.Key, server.Name, list(server.Keys)))
	case in.Now.Before(certificate.NotBefore):
		wait := plan.WaitFor("the certificate in Secret %s to become valid at %s; until then its TLS ports keep the certificate that they have, or stay closed if they have none", secret, timestamp(certificate.NotBefore))
		wait.Until = certificate.NotBefore
		p.Add(plan.Op{Wait: wait})
	case uploads.Err != nil:
		p.Fail(plan.LoadBalancer, Lacking(fmt.Errorf("look for the certificate of Secret %s in the cloud: %w", secret, uploads.Err)))
	default:
		return planUpload(p, uploads.Value, secret, certificate)
	}
	return Choice{}
}

func planUpload(p *plan.Plan, uploads []model.Upload, secret types.NamespacedName, certificate model.Certificate) Choice {
	mark := model.MarkOf(secret, certificate)
	if id := idOf(uploads, mark); id != "" {
		return Choice{ID: id}
	}
	request := Upload{plan.Resource(PlaceholderFor(secret)), secret, mark}
	planned := plan.ID(1 + slices.IndexFunc(p.Ops, func(op plan.Op) bool {
		other, uploads := op.Request.(Upload)
		return uploads && other == request && op.Member == p.Member()
	}))
	if planned == 0 {
		planned = p.Add(plan.Op{
			Action: plan.Add, Summary: "upload the certificate of Secret " + secret.String(), Request: request,
			Settings: []plan.Setting{{Name: "key type", To: string(certificate.Key)}, {Name: "expires", To: timestamp(certificate.NotAfter)}},
		})
	}
	return Choice{request.ID(), planned}
}

// PlaceholderFor stands for the ID of a Secret's certificate until it is uploaded.
func PlaceholderFor(secret types.NamespacedName) string {
	return model.Placeholder("of Secret " + secret.String())
}

// Renew is Choose for a load balancer whose settings are frozen. It follows the Secret
// that a served certificate came from, if a member still names that.
func Renew(p *plan.Plan, in plan.Input, server Server, served string) Choice {
	for secret := range in.Certificates.Secrets {
		if CameFrom(in, served, secret) {
			return Choose(p, in, server, secret)
		}
	}
	return Choice{}
}

// CameFrom reports whether a certificate in the cloud is known to hold some version of the Secret.
func CameFrom(in plan.Input, id string, secret types.NamespacedName) bool {
	return slices.ContainsFunc(in.Certificates.Uploads.Value, func(u model.Upload) bool { return u.ID == id && u.IsOf(secret) })
}

func idOf(uploads []model.Upload, mark model.UploadMark) string {
	if i := slices.IndexFunc(uploads, func(u model.Upload) bool { return u.UploadMark == mark }); i >= 0 {
		return uploads[i].ID
	}
	return ""
}

// unusable is a fault that only a change of the Secret, or of the permission to read it, can cure.
func unusable(secret types.NamespacedName, format string, args ...any) error {
	return model.Refuse(model.CertificateUnavailable, "cannot use Secret %s: %s. Until then its TLS ports keep the certificate that they have, or stay closed if they have none",
		secret, fmt.Sprintf(format, args...))
}

type lacking struct{ error }

func (l lacking) Unwrap() error { return l.error }

// Lacking marks an error that leaves a Secret's ports without its certificate, and holds up nothing else.
func Lacking(err error) error { return lacking{err} }

// IsLacking also holds for a Secret that cannot be used.
func IsLacking(err error) bool {
	_, marked := errors.AsType[lacking](err)
	return marked || model.ReasonOf(err, "") == model.CertificateUnavailable
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func list(keys []model.KeyType) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = string(key)
	}
	return strings.Join(names, ", ")
}
