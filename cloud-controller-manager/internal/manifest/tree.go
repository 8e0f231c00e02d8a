package manifest

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// kubectl reads YAML 1.1, in which these words are booleans.
var (
	trueWords  = strings.Fields("y Y yes Yes YES on On ON true True TRUE")
	falseWords = strings.Fields("n N no No NO off Off OFF false False FALSE")
)

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// fields are the entries of a mapping.
type fields map[string]*yaml.Node

// fieldsOf applies merge keys. It returns nothing for what is not a mapping.
func fieldsOf(node *yaml.Node) (fields, error) {
	own := fields{}
	if node == nil || node.Kind != yaml.MappingNode {
		return own, nil
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		switch key, value := resolved(pair[0]), resolved(pair[1]); {
		case key.Kind != yaml.ScalarNode:
			return nil, problemAt(key, "a key must be text; if this is a template, render it first")
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case key.Style == 0 && strings.Contains(key.Value, noBreakSpace):
			return nil, problemAt(key, "the line has a no-break space, as text from a web page does; use plain spaces")
		case own[key.Value] != nil:
			return nil, problemAt(key, "%q is there twice; between objects, put a line of ---", key.Value)
		default:
			own[key.Value] = value
		}
	}
	for _, source := range merged {
		inherited, err := fieldsOf(resolved(source))
		if err != nil {
			return nil, err
		}
		for key, value := range inherited {
			if own[key] == nil {
				own[key] = value
			}
		}
	}
	return own, nil
}

func (f fields) text(key, fallback string) string {
	if f[key] == nil || f[key].ShortTag() == "!!null" {
		return fallback
	}
	return f[key].Value
}

// isText reports whether kubectl would read the node as a string.
func isText(node *yaml.Node) bool {
	if node.Kind != yaml.ScalarNode || node.Style == 0 && (slices.Contains(trueWords, node.Value) || slices.Contains(falseWords, node.Value)) {
		return false
	}
	return !slices.Contains([]string{"!!bool", "!!int", "!!float", "!!null"}, node.ShortTag())
}

// toJSON converts a tree as kubectl does.
func toJSON(node *yaml.Node) (json.RawMessage, error) {
	switch node = resolved(node); {
	case node.Kind == yaml.MappingNode:
		object, err := fieldsOf(node)
		if err != nil {
			return nil, err
		}
		return object.toJSON()
	case node.Kind == yaml.SequenceNode:
		items := make([]json.RawMessage, len(node.Content))
		for i, item := range node.Content {
			var err error
			if items[i], err = toJSON(item); err != nil {
				return nil, err
			}
		}
		return json.Marshal(items)
	case isText(node):
		return json.Marshal(node.Value)
	case node.ShortTag() == "!!null":
		return json.RawMessage("null"), nil
	case node.ShortTag() == "!!int", node.ShortTag() == "!!float":
		var number float64
		if node.Decode(&number) == nil {
			if encoded, err := json.Marshal(number); err == nil {
				return encoded, nil
			}
		}
		return nil, problemAt(node, "%q is not a number that JSON can hold", node.Value)
	default:
		return json.Marshal(slices.Contains(trueWords, node.Value))
	}
}

func (f fields) toJSON() (json.RawMessage, error) {
	object := map[string]json.RawMessage{}
	for key, value := range f {
		var err error
		if object[key], err = toJSON(value); err != nil {
			return nil, err
		}
	}
	return json.Marshal(object)
}
