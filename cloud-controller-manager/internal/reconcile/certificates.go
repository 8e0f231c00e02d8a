package reconcile

import (
	"cmp"
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// observeCertificates reads the members' Secrets. Those that a command's user may not read are left out.
func (p *pass) observeCertificates(ctx context.Context, pl *planned, members []member) model.Certificates {
	var secrets []types.NamespacedName
	pl.observedAll = true
	for _, m := range members {
		secrets = append(secrets, m.TLSSecrets...)
	}
	if len(secrets) == 0 {
		return model.Certificates{}
	}
	pl.certificates = p.Certificates.Observe(ctx, secrets)
	for _, m := range members {
		for _, secret := range m.TLSSecrets {
			if read, kept := pl.certificates.Secrets[secret]; !kept || apierrors.IsForbidden(read.Err) {
				delete(pl.certificates.Secrets, secret)
				done := pl.For(m.Service)
				pl.Warn(model.Caveat, "Secret %s was not checked, since these credentials may not list it; what is shown for its TLS ports may be wrong", secret)
				done()
			}
		}
	}
	return pl.certificates
}

// served returns the certificates that the listeners have once the operations that done selects have taken effect.
func (p *pass) served(pl *planned, done func(plan.ID) bool, resolve func(string) string) (all []certificates.Served) {
	for _, offer := range pl.Offers {
		if served, offered := p.offered(pl, offer, done, resolve); offered && !slices.Contains(all, served) {
			all = append(all, served)
		}
	}
	return all
}

// offered is served for one offer. It reports whether the listener has the certificate by then.
func (p *pass) offered(pl *planned, offer plan.Offer, done func(plan.ID) bool, resolve func(string) string) (certificates.Served, bool) {
	served := certificates.Served{Service: cmp.Or(offer.Member, nameOf(p.service)), ID: resolve(offer.Certificate)}
	for secret := range pl.certificates.Secrets {
		if certificates.CameFrom(plan.Input{Certificates: pl.certificates}, served.ID, secret) || offer.Certificate == certificates.PlaceholderFor(secret) {
			served.Secret = secret.Name
		}
	}
	return served, (offer.From == 0 || done(offer.From)) && !done(offer.Until) && served.ID != ""
}

// servedNow is served for a plan that is not executed.
func (s simulated) servedNow() []certificates.Served {
	at := unexecuted(s.planned)
	return s.served(s.planned, at.done, at.resolve)
}

// noteServed tells the keeper what a pass has found or left on the listeners, unless it may have missed some.
func (p *pass) noteServed(pl *planned, result *plan.Result, served []certificates.Served) {
	info := cmp.Or(result.Created, &pl.evidence.Info)
	// A Secret that cannot be used hides no listener.
	failed := slices.ContainsFunc(result.Steps[plan.LoadBalancer].Errors, func(err error) bool { return !certificates.IsLacking(err) })
	if info.ID != "" && pl.observedAll && (len(served) > 0 || !failed) {
		p.Certificates.Serves(info.ID, served)
	}
}

// tookMember judges by a member's own step whether the load balancer has taken it. One that waits
// for its certificate must get its address, or no certificate authority could reach it.
func tookMember(own plan.Step) bool {
	lacking := slices.ContainsFunc(own.Errors, certificates.IsLacking)
	own.Errors = slices.DeleteFunc(slices.Clone(own.Errors), certificates.IsLacking)
	return own.Complete() && (!own.Skipped || lacking)
}

// read is parse, and refuses a certificate that was uploaded from another namespace's Secret. What an adoption kept stays.
func (r *Reconciler) read(service *v1.Service, claim model.Claim) member {
	m := parse(r.Cloud, service, claim)
	for _, named := range m.CloudCertificates {
		kept := slices.ContainsFunc(m.kept, func(a model.Annotation) bool { return strings.Contains(a.Value, named) })
		if from := r.Certificates.NamespaceOf(named); from != "" && from != service.Namespace && !kept {
			m.Invalid = cmp.Or(m.Invalid, model.Refuse(model.InvalidConfiguration,
				"certificate %q comes from a Secret in another namespace; put one in this namespace, and name it in %s", named, certificates.KeySecrets.Name()))
		}
	}
	return m
}

// SecretsOf returns the Secrets that a Service names, or still has in a version that a roster serves.
func (r *Reconciler) SecretsOf(service *v1.Service) []types.NamespacedName {
	named := func(values map[string]string) []types.NamespacedName {
		if values[certificates.KeySecrets.Name()] == "" {
			return nil
		}
		return certificates.SecretsIn(service, annotations.NewReader(values))
	}
	secrets := named(service.Annotations)
	for _, roster := range r.Records.RostersWith(service.UID) {
		if version := roster.SeatOf(service.UID).Served; version != nil {
			secrets = append(secrets, named(version.Annotations)...)
		}
	}
	return secrets
}

// NamedSecrets implements certificates.Cluster.
func (r *Reconciler) NamedSecrets() (own, others sets.Set[types.NamespacedName]) {
	own, others = sets.New[types.NamespacedName](), sets.New[types.NamespacedName]()
	services, _ := r.Services.List(labels.Everything()) // Listing a cache cannot fail.
	for _, service := range services {
		if r.KeepsTargets(service) {
			own.Insert(r.SecretsOf(service)...)
		} else if service.Spec.Type == v1.ServiceTypeLoadBalancer && service.DeletionTimestamp == nil {
			others.Insert(r.SecretsOf(service)...)
		}
	}
	return own, others
}

// Manages implements certificates.Cluster.
func (r *Reconciler) Manages(loadBalancer string) bool {
	record, _ := r.Records.On(loadBalancer)
	if model.IsStandIn(record.Name) {
		return r.standInWith(record.UID) != nil
	}
	service, err := r.Services.Services(record.Namespace).Get(record.Name)
	return err == nil && service.UID == record.UID && !r.OptionsOf(service).Disowned
}
