package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// documents parses a stream of YAML or JSON into trees that know their lines.
// JSON has its own reader, since YAML lacks its surrogate pairs and bare sequences of objects.
func documents(content []byte) ([]*yaml.Node, error) {
	start := bytes.TrimSpace(content)
	if !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
		return yamlDocuments(content)
	}
	all, err := jsonDocuments(content)
	if err == nil || errors.Is(err, errTooDeep) {
		return all, err
	}
	// YAML can start with a brace too.
	if all, yamlErr := yamlDocuments(content); yamlErr == nil {
		return all, nil
	}
	return nil, err
}

func yamlDocuments(content []byte) ([]*yaml.Node, error) {
	var all []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil && strings.Contains(err.Error(), "exceeded max depth"):
			return nil, errTooDeep
		case err != nil:
			return nil, fmt.Errorf("invalid YAML: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), likelyCause(content))
		}
		all = append(all, document.Content...)
	}
}

// likelyCause names what the parser's own messages hide.
func likelyCause(content []byte) string {
	number := 0
	for line := range bytes.Lines(content) {
		number++
		switch unindented := bytes.TrimLeft(line, " "); {
		case bytes.HasPrefix(unindented, []byte("\t")):
			return fmt.Sprintf(" (line %d is indented with a tab; YAML takes only spaces)", number)
		case bytes.Contains(line, []byte(noBreakSpace)):
			return fmt.Sprintf(" (line %d has a no-break space, as text from a web page does)", number)
		case bytes.HasPrefix(unindented, []byte("```")):
			return fmt.Sprintf(" (line %d is a Markdown fence; remove it)", number)
		case bytes.HasPrefix(unindented, []byte("//")):
			return fmt.Sprintf(" (line %d is a // comment, which neither YAML nor JSON has)", number)
		case bytes.HasPrefix(unindented, []byte("{{")):
			return fmt.Sprintf(" (line %d looks like a template; render it first)", number)
		}
	}
	return ""
}

const noBreakSpace = "\u00a0"

// jsonReader builds trees from JSON's tokens.
type jsonReader struct {
	*json.Decoder
	content []byte
	// line is that of the byte at offset.
	line   int
	offset int64
}

func jsonDocuments(content []byte) ([]*yaml.Node, error) {
	r := &jsonReader{Decoder: json.NewDecoder(bytes.NewReader(content)), content: content, line: 1}
	r.UseNumber()
	var all []*yaml.Node
	for len(bytes.TrimSpace(content[r.InputOffset():])) > 0 {
		document, err := r.value(1)
		if err != nil {
			return nil, err
		}
		all = append(all, document)
	}
	return all, nil
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.Token()
	r.line += bytes.Count(r.content[r.offset:r.InputOffset()], []byte("\n"))
	r.offset = r.InputOffset()
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, problem{r.line, "invalid JSON: it ends too early"}
	case err != nil:
		return nil, problem{r.line, "invalid JSON: " + err.Error()}
	default:
		return token, nil
	}
}

func (r *jsonReader) value(depth int) (*yaml.Node, error) {
	if depth > maxNesting {
		return nil, errTooDeep
	}
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case json.Delim:
		if node.Kind = yaml.SequenceNode; token == '{' {
			node.Kind = yaml.MappingNode
		}
		for r.More() {
			child, err := r.value(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = r.token()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}
