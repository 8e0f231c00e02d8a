package model

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// Reason is the machine-readable cause on a condition or an event.
type Reason string

// Reasons for failure.
const (
	InvalidConfiguration   Reason = "InvalidConfiguration"
	ReplacementRefused     Reason = "ReplacementRefused"
	SharingConflict        Reason = "SharingConflict"
	SharingRefused         Reason = "SharingRefused"
	OwnershipConflict      Reason = "OwnershipConflict"
	AdoptionRefused        Reason = "AdoptionRefused"
	IDChangeRefused        Reason = "IDChangeRefused"
	LoadBalancerNotFound   Reason = "LoadBalancerNotFound"
	Unsupported            Reason = "Unsupported"
	DeletionProtected      Reason = "DeletionProtected"
	StillInUse             Reason = "StillInUse"
	TargetGroupNotFound    Reason = "TargetGroupNotFound"
	ServiceNotFound        Reason = "ServiceNotFound"
	NodeHasNoFirewall      Reason = "NodeHasNoFirewall"
	MachineNotFound        Reason = "MachineNotFound"
	QuotaExceeded          Reason = "QuotaExceeded"
	NoHealthyNodes         Reason = "NoHealthyNodes"
	CertificateUnavailable Reason = "CertificateUnavailable"
	LoadBalancerFailed     Reason = "LoadBalancerFailed"
	TargetsFailed          Reason = "TargetsFailed"
	FirewallFailed         Reason = "FirewallFailed"
)

// Reasons for a Notice.
const (
	UnknownAnnotation Reason = "UnknownAnnotation"
	AnnotationIgnored Reason = "AnnotationIgnored"
	// Caveat is for a spec that is applied, but may not do what its author meant.
	Caveat Reason = "Caveat"
	// OnlyFirewall is about a machine that Fairlead's firewall closes to all else.
	OnlyFirewall Reason = "OnlyFirewall"
)

// Reasons on conditions that are not failures.
const (
	Paused                  Reason = "Paused"
	NothingToOpen           Reason = "NothingToOpen"
	Synced                  Reason = "Synced"
	Provisioning            Reason = "Provisioning"
	Draining                Reason = "Draining"
	Replacing               Reason = "Replacing"
	AwaitingVerification    Reason = "AwaitingVerification"
	Disowned                Reason = "Disowned"
	LoadBalancerUnavailable Reason = "LoadBalancerUnavailable"
)

// Reasons on the condition LoadBalancerServing, besides some of those above.
const (
	Serving            Reason = "Serving"
	NoListener         Reason = "NoListener"
	NoEndpoints        Reason = "NoEndpoints"
	NoHealthyTargets   Reason = "NoHealthyTargets"
	CertificateExpired Reason = "CertificateExpired"
	// FirewallBlocked is found only by the commands, which read every firewall.
	FirewallBlocked Reason = "FirewallBlocked"
	NotChecked      Reason = "NotChecked"
)

// Reasons on Normal events.
const (
	LoadBalancerCreated  Reason = "LoadBalancerCreated"
	LoadBalancerAdopted  Reason = "LoadBalancerAdopted"
	LoadBalancerShared   Reason = "LoadBalancerShared"
	LoadBalancerReplaced Reason = "LoadBalancerReplaced"
	LoadBalancerUpdated  Reason = "LoadBalancerUpdated"
	Applied              Reason = "Applied"
	LoadBalancerReleased Reason = "LoadBalancerReleased"
	DriftRepaired        Reason = "DriftRepaired"
)

type refusal struct {
	reason Reason
	error
}

func (r refusal) Unwrap() error { return r.error }

// Refuse returns an error that is reported under the given reason.
func Refuse(reason Reason, format string, args ...any) error {
	return refusal{reason, fmt.Errorf(format, args...)}
}

// ReasonOf returns the reason under which err is reported.
func ReasonOf(err error, fallback Reason) Reason {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.reason
	}
	if calls.Is(err, calls.Quota) {
		return QuotaExceeded
	}
	return fallback
}

// NeedsEdit reports whether only an edit of a Service, or of its Secret, can cure err. Retrying
// would burn the quota; the edit itself starts the next pass.
func NeedsEdit(err error) bool {
	switch ReasonOf(err, "") {
	case InvalidConfiguration, ReplacementRefused, IDChangeRefused, Unsupported, SharingConflict, SharingRefused, CertificateUnavailable:
		return true
	default:
		return false
	}
}

// Repeats reports whether err will come again until someone changes the account.
func Repeats(err error) bool { return CauseOf(err) != "" }

// lasting marks a refusal that no other Service's pass can end.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

// Lasting makes Repeats true of err.
func Lasting(err error) error { return lasting{err} }

// CauseOf is the same for errors that one change to the account could end, and empty for those that may pass by themselves.
func CauseOf(err error) string {
	if failure, ok := errors.AsType[*calls.Error](err); ok && (failure.Kind == calls.Quota || failure.Kind == calls.Denied || failure.Kind == calls.Rejected) {
		return failure.Error()
	}
	switch reason := ReasonOf(err, ""); reason {
	case LoadBalancerNotFound, TargetGroupNotFound:
		return string(reason)
	case QuotaExceeded, AdoptionRefused, NodeHasNoFirewall:
		return err.Error()
	}
	if _, ok := errors.AsType[lasting](err); ok {
		return err.Error()
	}
	return ""
}

// Notice is something the user should know that is not a failure.
type Notice struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// Member is the Service that it is about, as in plan.Op. If empty, it is for all.
	Member types.NamespacedName `json:"-"`
}
