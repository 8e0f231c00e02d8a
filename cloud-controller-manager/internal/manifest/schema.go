package manifest

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/openapi"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	openapivalidate "k8s.io/kube-openapi/pkg/validation/validate"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/fairlead-ccm/fairlead/manifests"
)

// specSchema checks a spec as the API server does, by the definition itself. The API server's own
// package for that would add feature gates to the controller, and megabytes to its binary.
type specSchema struct {
	root *spec.Schema
	// programs are the CEL rules, by their text.
	programs map[string]cel.Program
}

var schemas = map[schema.GroupVersionKind]func() specSchema{
	Binding:      sync.OnceValue(func() specSchema { return loadSchema(manifests.TargetGroupBindings) }),
	FirewallRule: sync.OnceValue(func() specSchema { return loadSchema(manifests.FirewallRules) }),
}

// loadSchema panics on a definition that it cannot read, since those are compiled in.
func loadSchema(text string) specSchema {
	var definition struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema spec.Schema }
			}
		}
	}
	utilruntime.Must(kubeyaml.Unmarshal([]byte(text), &definition))
	s := specSchema{new(definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]), map[string]cel.Program{}}
	env, err := cel.NewEnv(cel.Variable("self", cel.DynType), cel.Variable("oldSelf", cel.DynType), ext.Strings())
	utilruntime.Must(err)
	s.compile(env, s.root)
	return s
}

func (s specSchema) compile(env *cel.Env, node *spec.Schema) {
	for _, rule := range (&openapi.Schema{Schema: node}).XValidations() {
		checked, issues := env.Compile(rule.Rule())
		utilruntime.Must(issues.Err())
		program, err := env.Program(checked)
		utilruntime.Must(err)
		s.programs[rule.Rule()] = program
	}
	for _, property := range node.Properties {
		s.compile(env, &property)
	}
	if node.Items != nil {
		s.compile(env, node.Items.Schema)
	}
}

// validate takes whole objects in JSON. before is nil for a new one.
func (s specSchema) validate(after, before []byte) (errs field.ErrorList) {
	var value, old any
	_ = utiljson.Unmarshal(specOf(after), &value) // Both have been decoded before.
	if before != nil {
		_ = utiljson.Unmarshal(specOf(before), &old)
	}
	dropNulls(value)
	for _, err := range openapivalidate.NewSchemaValidator(s.root, nil, "spec", strfmt.Default).Validate(value).Errors {
		errs = append(errs, asFieldError(err))
	}
	// The rules count on the required fields, and on their types.
	if !slices.ContainsFunc(errs, func(err *field.Error) bool { return err.Type != field.ErrorTypeInvalid }) {
		explained := s.checkRules(field.NewPath("spec"), s.root, value, old)
		// A rule's message is plainer than a pattern.
		errs = append(slices.DeleteFunc(errs, func(err *field.Error) bool {
			return slices.ContainsFunc(explained, func(other *field.Error) bool { return other.Field == err.Field })
		}), explained...)
	}
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	return errs
}

// dropNulls does what the API server does with a field that has no value.
func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, child any) bool { dropNulls(child); return child == nil })
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}

func asFieldError(err error) *field.Error {
	failure, ok := errors.AsType[*openapierrors.Validation](err)
	if !ok {
		return field.TypeInvalid(field.NewPath("spec"), field.OmitValueType{}, err.Error())
	}
	path, detail := field.NewPath(failure.Name), strings.TrimPrefix(failure.Error(), failure.Name+" in body ")
	switch failure.Code() {
	case openapierrors.RequiredFailCode:
		return field.Required(path, "")
	case openapierrors.InvalidTypeCode:
		return field.TypeInvalid(path, field.OmitValueType{}, detail)
	case openapierrors.EnumFailCode:
		var allowed []string
		for _, choice := range failure.Values {
			text, _ := choice.(string) // The definitions list only strings.
			allowed = append(allowed, text)
		}
		return field.NotSupported(path, failure.Value, allowed)
	default:
		return field.Invalid(path, failure.Value, detail)
	}
}

func (s specSchema) checkRules(path *field.Path, node *spec.Schema, value, old any) (errs field.ErrorList) {
	shown := value
	switch value := value.(type) {
	case map[string]any:
		oldFields, _ := old.(map[string]any)
		for name, property := range node.Properties {
			if child, set := value[name]; set {
				errs = append(errs, s.checkRules(path.Child(name), &property, child, oldFields[name])...)
			}
		}
		shown = field.OmitValueType{}
	case []any:
		for i, item := range value {
			errs = append(errs, s.checkRules(path.Index(i), node.Items.Schema, item, nil)...)
		}
		shown = field.OmitValueType{}
	}
	for _, rule := range (&openapi.Schema{Schema: node}).XValidations() {
		if old == nil && strings.Contains(rule.Rule(), "oldSelf") {
			continue
		}
		if result, _, err := s.programs[rule.Rule()].Eval(map[string]any{"self": value, "oldSelf": old}); err != nil || result != types.True {
			errs = append(errs, field.Invalid(path, shown, rule.Message()))
		}
	}
	return errs
}
