package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
)

// The limits, far above real use. The API server itself takes objects of up to 3 MiB.
const (
	maxFileMiB = 16
	maxNesting = 200
	// maxEntries bounds the memory: a node of two bytes in the file takes about 200 in a tree.
	maxEntries = 1_000_000
	// maxProblems keeps a file of the wrong sort from filling the screen.
	maxProblems = 20
)

// problem is something wrong at one line of a file.
type problem struct {
	line int
	text string
}

func (p problem) Error() string { return p.text }

func problemAt(node *yaml.Node, format string, args ...any) error {
	return problem{node.Line, fmt.Sprintf(format, args...)}
}

// parser collects the objects of one file, and what is wrong with it.
type parser struct {
	file  string
	found Objects
	errs  []error
}

// Parse reads a YAML or JSON file, and skips other kinds.
func Parse(file string, in io.Reader) (Objects, error) {
	p := &parser{file: file}
	all, err := readDocuments(in)
	if err != nil {
		p.fail(err)
		return Objects{}, p.errs[0]
	}
	for _, document := range all {
		p.visit(document, typeMeta{})
	}
	return p.found, errors.Join(p.errs...)
}

// fail records problems under the file's name, and under their line if they have one.
func (p *parser) fail(errs ...error) {
	for _, err := range errs {
		switch at, located := errors.AsType[problem](err); {
		case err == nil, len(p.errs) > maxProblems:
		case len(p.errs) == maxProblems:
			p.errs = append(p.errs, fmt.Errorf("%s: there are further problems", p.file))
		case located:
			p.errs = append(p.errs, fmt.Errorf("%s:%d: %w", p.file, at.line, err))
		default:
			p.errs = append(p.errs, fmt.Errorf("%s: %w", p.file, err))
		}
	}
}

type typeMeta struct{ apiVersion, kind string }

// visit takes one object, or a list of them. The items of a ServiceList have their type implied.
func (p *parser) visit(node *yaml.Node, implied typeMeta) {
	switch {
	case node.Tag == "!!null":
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			p.visit(item, implied)
		}
	case node.Kind == yaml.MappingNode:
		p.fail(p.visitObject(node, implied))
	default:
		p.fail(problemAt(node, "want a Kubernetes object, not plain text"))
	}
}

func (p *parser) visitObject(node *yaml.Node, implied typeMeta) error {
	object, err := fieldsOf(node)
	if err != nil || len(object) == 0 {
		return err
	}
	is := typeMeta{object.text("apiVersion", implied.apiVersion), object.text("kind", implied.kind)}
	itemKind, isList := strings.CutSuffix(is.kind, "List")
	p.found.hasAny = p.found.hasAny || !isList || object["items"] == nil
	switch {
	case is.kind == "":
		return problemAt(node, "the object has no kind")
	case isList && object["items"] != nil:
		p.visit(object["items"], typeMeta{is.apiVersion, itemKind})
	case meantAsResource(is):
		p.fail(p.addResource(node, object, is)...)
	case !meantAsService(is, object):
	case is != typeMeta{"v1", "Service"}:
		return problemAt(node, "want apiVersion \"v1\" and kind \"Service\", not %q and %q", is.apiVersion, is.kind)
	default:
		p.fail(p.addService(node, object)...)
	}
	return nil
}

// meantAsService is also true of a Service whose kind is misspelt, which must not be
// skipped in silence. It is false for another API group's Service, such as Knative's.
func meantAsService(is typeMeta, object fields) bool {
	if group, _, grouped := strings.Cut(is.apiVersion, "/"); grouped && strings.Contains(group, ".") {
		return false
	}
	spec, _ := fieldsOf(object["spec"]) // What is wrong inside other kinds is not ours to say.
	return strings.EqualFold(is.kind, "Service") || spec.text("type", "") == "LoadBalancer"
}

// Service is one Service's manifest, without what a cluster fills in: an export
// reads the same as the manifest that it came from.
type Service struct {
	// Source is the file and the line.
	Source string
	// Namespace is empty if the manifest leaves it to the command line.
	Namespace, Name string

	labels, annotations map[string]string
	// spec is kept as written, since a field that is left out differs from an empty one.
	spec json.RawMessage
}

// addService decodes a Service, or returns what is wrong with it.
func (p *parser) addService(node *yaml.Node, object fields) []error {
	var typed v1.Service
	if errs := decode(node, object, "Service", &typed); len(errs) > 0 {
		return errs
	}
	service := Service{Source: fmt.Sprint(p.file, ":", node.Line), Namespace: typed.Namespace, Name: typed.Name}
	service.labels, service.annotations = typed.Labels, typed.Annotations
	delete(service.annotations, v1.LastAppliedConfigAnnotation)
	if spec := object["spec"]; spec != nil && spec.Kind == yaml.MappingNode {
		service.spec, _ = toJSON(spec) // It has just been converted as part of the whole.
	}
	p.found.Services = append(p.found.Services, service)
	return nil
}

// decode is as strict as kubectl.
func decode(node *yaml.Node, object fields, kind string, typed metav1.Object) []error {
	if err := checkKeys(node); err != nil {
		return []error{err}
	}
	metadata, _ := fieldsOf(object["metadata"]) // The keys have been checked.
	name := metadata.text("name", "")
	subject := fmt.Sprintf("%s %q", kind, name)
	if errs := append(checkStrings(subject, "annotation", metadata["annotations"]), checkStrings(subject, "label", metadata["labels"])...); len(errs) > 0 {
		return errs
	}

	encoded, err := toJSON(node)
	if err != nil {
		return []error{err}
	}
	errs, err := strictjson.UnmarshalStrict(encoded, typed)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s is of type %s: want %s", wrong.Field, wrong.Value, inWords(wrong.Type))
	}
	if err != nil {
		errs = append(errs, err)
	} else if name == "" {
		return []error{problemAt(node, "the %s has no metadata.name", kind)}
	}
	for i, err := range errs {
		errs[i] = problemAt(node, "%s: %s", subject, strings.TrimPrefix(err.Error(), "json: "))
	}
	return errs
}

// inWords keeps Go's names for lists and objects out of messages.
func inWords(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "an object"
	default:
		return t.Kind().String()
	}
}

// checkStrings names each value that lacks its quotes. An empty one counts as "".
func checkStrings(subject, noun string, mapping *yaml.Node) []error {
	values, _ := fieldsOf(mapping) // The keys have been checked.
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		switch encoded, _ := toJSON(value); { // What cannot be converted is no string.
		case json.Unmarshal(encoded, new(string)) == nil:
		case value.Kind == yaml.ScalarNode:
			errs = append(errs, problemAt(value, "%s: %s %s must be a string: write %q, with the quotes", subject, noun, key, value.Value))
		default:
			errs = append(errs, problemAt(value, "%s: %s %s must be a string: put its value in quotes", subject, noun, key))
		}
	}
	return errs
}

// configuration is the manifest as kubectl apply sends it, with a copy of itself as the last applied one.
func (s Service) configuration() []byte {
	metadata := &metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, Labels: s.labels, Annotations: maps.Clone(s.annotations)}
	object := map[string]any{"apiVersion": "v1", "kind": "Service", "metadata": metadata}
	if s.spec != nil {
		object["spec"] = s.spec
	}
	encoded, _ := json.Marshal(object) // It was all decoded from JSON.
	metav1.SetMetaDataAnnotation(metadata, v1.LastAppliedConfigAnnotation, string(encoded))
	encoded, _ = json.Marshal(object)
	return encoded
}

// SameAs reports whether two manifests say the same, wherever they are.
func (s Service) SameAs(other Service) bool {
	return s.Namespace == other.Namespace && s.Name == other.Name && string(s.spec) == string(other.spec) &&
		maps.Equal(s.labels, other.labels) && maps.Equal(s.annotations, other.annotations)
}
