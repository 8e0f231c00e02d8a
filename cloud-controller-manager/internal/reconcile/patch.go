package reconcile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// patchTimeout is a patch's own, so that a pass that ran out of time can still say so.
const patchTimeout = 15 * time.Second

// servicePatch is a strategic merge patch. Its UID makes the API server refuse
// it for a Service that has been re-created under the same name.
type servicePatch struct {
	Metadata metadataPatch `json:"metadata"`
	Status   statusPatch   `json:"status,omitzero"`
}

type metadataPatch struct {
	UID types.UID `json:"uid"`
	// A nil annotation is removed.
	Annotations      map[string]*string `json:"annotations,omitempty"`
	AddFinalizers    []string           `json:"finalizers,omitempty"`
	RemoveFinalizers []string           `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
}

type statusPatch struct {
	LoadBalancer *ingressPatch    `json:"loadBalancer,omitempty"`
	Conditions   []conditionPatch `json:"conditions,omitempty"`
}

type ingressPatch struct {
	Ingress []v1.LoadBalancerIngress `json:"ingress"`
}

type conditionPatch struct {
	Type      string `json:"type"`
	Directive string `json:"$patch,omitempty"`
	*metav1.Condition
}

// live reads a Service from the API server. It returns nil if that Service is
// gone, even if another has its name. It lists, because the roles that
// cloud-controller-managers run under do not always allow get.
func (r *Reconciler) live(ctx context.Context, namespace, name string, uid types.UID) (*v1.Service, error) {
	if planned := r.outlook.version(uid); planned != nil {
		return planned, nil
	}
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	list, err := r.Client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
	if err != nil {
		return nil, fmt.Errorf("read Service %s/%s: %w", namespace, name, err)
	}
	if len(list.Items) == 0 || list.Items[0].UID != uid {
		return nil, nil
	}
	return &list.Items[0], nil
}

// confirm reads the Service again before a plan changes more than targets by a copy that may be old.
func (p *pass) confirm(ctx context.Context, pl *planned) error {
	if !p.unconfirmed || p.depth != everything && !pl.changesSettings() {
		return nil
	}
	p.unconfirmed = false
	now, err := p.live(ctx, p.service.Namespace, p.service.Name, p.service.UID)
	if err == nil && (now == nil || inputsOf(now) != inputsOf(p.service)) {
		return errors.New("the Service has changed since the pass began")
	}
	return err
}

// watched returns the watch's copy of a Service, if that is the one which the last pass left
// in order. Otherwise it returns nil: the watch may be behind.
func (r *Reconciler) watched(known *v1.Service, cache *passCache) *v1.Service {
	service, err := r.Services.Services(known.Namespace).Get(known.Name)
	if err != nil || service.UID != known.UID || cache.version == "" || service.ResourceVersion != cache.version || cache.inputs != inputsOf(service) || !r.Wants(service) {
		return nil
	}
	return service.DeepCopy()
}

func (p *pass) patch(ctx context.Context, what string, patch servicePatch, subresources ...string) error {
	if p.journal != nil {
		if len(patch.Metadata.Annotations) > 0 && !p.removing {
			p.journal.note(p.service.UID, plan.Op{Action: plan.Modify, Summary: "record the load balancer on the Service", InCluster: true})
		}
		return nil
	}
	patch.Metadata.UID = p.service.UID
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patchTimeout)
	defer cancel()
	patched, err := p.Client.CoreV1().Services(p.service.Namespace).Patch(ctx, p.service.Name,
		types.StrategicMergePatchType, body, metav1.PatchOptions{FieldManager: model.FieldManager}, subresources...)
	if p.cache.version = ""; err == nil && patched != nil {
		p.cache.version = patched.ResourceVersion
	}
	if err != nil && (!p.removing || !apierrors.IsNotFound(err)) {
		return fmt.Errorf("patch the Service's %s: %w", what, err)
	}
	return nil
}

// annotate also applies the changes to the pass's own copy of the Service. The
// patch's reply would not do: it may hold edits that this pass has not seen.
func (p *pass) annotate(ctx context.Context, changes map[string]*string) error {
	if len(changes) == 0 {
		return nil
	}
	if err := p.patch(ctx, "annotations", servicePatch{Metadata: metadataPatch{Annotations: changes}}); err != nil {
		return err
	}
	for key, value := range changes {
		if value == nil {
			delete(p.service.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(&p.service.ObjectMeta, key, *value)
		}
	}
	return nil
}

func (p *pass) patchStatus(ctx context.Context, status statusPatch) error {
	return p.patch(ctx, "status", servicePatch{Status: status}, "status")
}

func (p *pass) addFinalizer(ctx context.Context, finalizer string) error {
	if slices.Contains(p.service.Finalizers, finalizer) {
		return nil
	}
	err := p.patch(ctx, "finalizers", servicePatch{Metadata: metadataPatch{AddFinalizers: []string{finalizer}}})
	if err == nil {
		p.service.Finalizers = append(p.service.Finalizers, finalizer)
	}
	return err
}

func (p *pass) removeFinalizers(ctx context.Context, finalizers []string) error {
	if len(finalizers) == 0 {
		return nil
	}
	return p.patch(ctx, "finalizers", servicePatch{Metadata: metadataPatch{RemoveFinalizers: finalizers}})
}
