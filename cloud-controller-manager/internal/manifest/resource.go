package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"go.yaml.in/yaml/v3"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
)

// The kinds of a Resource.
var (
	Binding      = v1alpha1.GroupVersion.WithKind("TargetGroupBinding")
	FirewallRule = v1alpha1.GroupVersion.WithKind("FirewallRule")
	// LBCBinding is the AWS Load Balancer Controller's.
	LBCBinding = schema.GroupVersionKind{Group: "elbv2.k8s.aws", Version: "v1beta1", Kind: Binding.Kind}
)

// Resource is the manifest of a TargetGroupBinding or a FirewallRule.
type Resource struct {
	// Source is the file and the line.
	Source string
	Kind   schema.GroupVersionKind
	// Namespace is empty if the manifest leaves it to the command line, and for a FirewallRule.
	Namespace, Name string

	labels map[string]string
	spec   json.RawMessage
	// unreadable is what is wrong with another program's kind. It matters only if Fairlead is to serve that.
	unreadable error
}

func (is typeMeta) parsed() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(is.apiVersion, is.kind)
}

// meantAsResource is also true if the kind or the version is misspelt, which must not be
// skipped in silence. It is false for another API group's kind of the same name.
func meantAsResource(is typeMeta) bool {
	hasOurName := strings.EqualFold(is.kind, Binding.Kind) || strings.EqualFold(is.kind, FirewallRule.Kind)
	version := strings.ToLower(is.apiVersion)
	return is.parsed() == LBCBinding || strings.HasPrefix(version, v1alpha1.GroupVersion.Group) ||
		hasOurName && (strings.Contains(version, "fairlead") || !strings.Contains(version, "."))
}

func emptyOf(kind schema.GroupVersionKind) client.Object {
	if kind == FirewallRule {
		return &v1alpha1.FirewallRule{}
	}
	return &v1alpha1.TargetGroupBinding{}
}

func (p *parser) addResource(node *yaml.Node, object fields, is typeMeta) []error {
	kind := is.parsed()
	if kind != Binding && kind != FirewallRule && kind != LBCBinding {
		return []error{problemAt(node, "want apiVersion %q and kind %q or %q, not %q and %q", v1alpha1.GroupVersion, Binding.Kind, FirewallRule.Kind, is.apiVersion, is.kind)}
	}
	typed := emptyOf(kind)
	errs := decode(node, object, kind.Kind, typed)
	if len(errs) > 0 && kind != LBCBinding {
		return errs
	}
	metadata, _ := fieldsOf(object["metadata"]) // What is wrong with it is among errs.
	r := Resource{Source: fmt.Sprint(p.file, ":", node.Line), Kind: kind, Name: metadata.text("name", ""), labels: typed.GetLabels(), unreadable: errors.Join(errs...)}
	if kind != FirewallRule {
		r.Namespace = metadata.text("namespace", "")
	}
	if spec := object["spec"]; spec != nil && spec.Kind == yaml.MappingNode {
		r.spec, _ = toJSON(spec) // So is what is wrong with this.
	}
	p.found.Resources = append(p.found.Resources, r)
	return nil
}

// SameAs reports whether two manifests of one object say the same, wherever they are.
func (r Resource) SameAs(other Resource) bool {
	return string(r.spec) == string(other.spec) && maps.Equal(r.labels, other.labels)
}

// Apply does what kubectl apply would, without asking a cluster. live is nil if the object does not exist.
// With an error, the result only names the object.
func (r Resource) Apply(live client.Object) (client.Object, error) {
	named := emptyOf(r.Kind)
	named.GetObjectKind().SetGroupVersionKind(r.Kind)
	named.SetNamespace(r.Namespace)
	named.SetName(r.Name)
	named.SetLabels(r.labels)
	if r.unreadable != nil {
		return named, r.unreadable
	}
	before, after, err := r.merge(live)
	if err != nil {
		return named, fmt.Errorf("merge the manifest with the live %s: %w", r.Kind.Kind, err)
	}
	errs := apivalidation.ValidateObjectMetaAccessor(named, r.Kind != FirewallRule, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	if check := schemas[r.Kind]; check != nil {
		errs = append(errs, check().validate(after, before)...)
	}
	if len(errs) > 0 {
		return named, fmt.Errorf("the API server would refuse it: %w", errs.ToAggregate())
	}
	applied := emptyOf(r.Kind)
	if err := json.Unmarshal(after, applied); err != nil {
		return named, err
	}
	applied.GetObjectKind().SetGroupVersionKind(r.Kind)
	applied.SetUID(cmp.Or(applied.GetUID(), uuid.NewUUID()))
	if !jsonpatch.Equal(specOf(before), specOf(after)) {
		applied.SetGeneration(applied.GetGeneration() + 1)
	}
	return applied, nil
}

// document is an object in JSON, without what a cluster fills in.
type document struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     json.RawMessage   `json:"spec,omitempty"`
}

func specOf(object []byte) []byte {
	d := document{Spec: []byte("{}")}
	_ = json.Unmarshal(object, &d) // What is absent has no spec.
	return d.Spec
}

// merge removes what the last manifest had and this one lacks. before is nil without a live object.
func (r Resource) merge(live client.Object) (before, after []byte, _ error) {
	wanted, _ := json.Marshal(document{metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name, Labels: r.labels}, r.spec}) // It was all decoded from JSON.
	if live == nil {
		return nil, wanted, nil
	}
	before, _ = json.Marshal(live) // API objects always marshal.
	previous, _ := json.Marshal(document{Spec: ownedSpec(live, before)})
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(previous, wanted, before)
	if err == nil {
		after, err = jsonpatch.MergePatch(before, patch)
	}
	return before, after, err
}

// ownedSpec is what the last manifest had. After a server-side apply or Helm, that is taken to be the whole spec.
func ownedSpec(live client.Object, encoded []byte) []byte {
	if record := live.GetAnnotations()[v1.LastAppliedConfigAnnotation]; record != "" {
		return specOf([]byte(record))
	}
	if slices.ContainsFunc(live.GetManagedFields(), applies) {
		return specOf(encoded)
	}
	return nil
}
