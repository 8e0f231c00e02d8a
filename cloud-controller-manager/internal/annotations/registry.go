// Package annotations declares each annotation once, with its type, default and
// help. Parsing, misspelling hints, the admission policies and the reference page all come from that.
package annotations

import (
	"fmt"
	"slices"
	"strings"
)

// Registry is the set of keys that one part of Fairlead understands.
type Registry struct {
	// Title heads the registry's section of the reference.
	Title string
	// Prefixes are the starts of keys that belong here, known or not. Names
	// without a slash are declared under the first.
	Prefixes []string
	// Note is further Markdown for the top of that section.
	Note string
	// Lacks says, by their common start, why keys that another cloud has do nothing here.
	Lacks map[string]string

	entries []entry
}

// EveryCloud holds the keys that mean the same on every cloud.
var EveryCloud = &Registry{Title: "Every cloud", Prefixes: []string{"fairlead.dev/"}}

type entry struct {
	name, accepts, fallback, help string
	// placeholder is set for a family of keys, name + "." + placeholder.
	placeholder string
	restricts   bool
	declared    Declaration
}

func (e entry) matches(key string) bool {
	if e.placeholder != "" {
		return strings.HasPrefix(key, e.name+".")
	}
	return key == e.name
}

// DeclareRestriction is Declare for a key that shuts clients out. A near miss of it is an error, not a Warning.
func DeclareRestriction[T any](r *Registry, name string, format Format[T], fallback Default, help string) Key[T] {
	key := Declare(r, name, format, fallback, help)
	r.entries[len(r.entries)-1].restricts = true
	return key
}

// Names lists the declared keys, a family by its common start.
func (r *Registry) Names() []string {
	names := make([]string, len(r.entries))
	for i, e := range r.entries {
		names[i] = e.name
	}
	return names
}

// Declares reports whether the key is one of the registry's.
func (r *Registry) Declares(key string) bool {
	return slices.ContainsFunc(r.entries, func(e entry) bool { return e.matches(key) })
}

func (r *Registry) add(e entry) string {
	if !strings.Contains(e.name, "/") {
		e.name = r.Prefixes[0] + e.name
	}
	r.entries = append(r.entries, e)
	return e.name
}

// Default is what applies when a key is absent or blank.
type Default struct{ value, description string }

// Is gives the default as a user would write it.
func Is(value string) Default { return Default{value: value, description: "`" + value + "`"} }

// Unset describes a default that is not one fixed value.
func Unset(description string) Default { return Default{description: description} }

// None is the default of a key that does nothing when absent.
var None = Unset("none")

// Key is one declared annotation.
type Key[T any] struct {
	name     string
	format   Format[T]
	fallback T
}

// Declare adds a key to a registry.
func Declare[T any](r *Registry, name string, format Format[T], fallback Default, help string) Key[T] {
	key := Key[T]{format: format}
	key.name = r.add(entry{name: name, accepts: format.Accepts, fallback: fallback.description, help: help, declared: format.declaration()})
	if fallback.value != "" {
		var err error
		if key.fallback, err = format.Parse(fallback.value); err != nil {
			panic(fmt.Sprintf("default of %s: %v", key.name, err))
		}
	}
	return key
}

// Name is the key as it stands on a Service.
func (k Key[T]) Name() string { return k.name }

// Get returns the key's value, or its default if it is absent, blank or bad.
func (k Key[T]) Get(r *Reader) T {
	value, _ := k.Lookup(r)
	return value
}

// Lookup is Get, and also reports whether the key holds a good value.
func (k Key[T]) Lookup(r *Reader) (T, bool) {
	text := strings.TrimSpace(r.values[k.name])
	if text == "" {
		return k.fallback, false
	}
	value, err := k.format.Parse(text)
	switch {
	case err == nil:
		return value, true
	case k.format.lenient:
		r.NoEffect(k, fmt.Sprintf("%s is not %s", quote(text), k.format.plain()))
	default:
		r.Invalid(k, k.format.Explain(err))
	}
	return k.fallback, false
}

// Enforce is Get, and also records a value that is beyond the format's limits as invalid.
func (k Key[T]) Enforce(r *Reader) T {
	value, good := k.Lookup(r)
	if good {
		if why := k.format.Breach(strings.TrimSpace(r.values[k.name])); why != "" {
			r.Invalid(k, why)
		}
	}
	return value
}

// Family is a set of keys that differ in a suffix, such as a port.
type Family[T any] struct {
	name   string
	format Format[T]
}

// DeclareFamily adds the keys name.<placeholder> to a registry.
func DeclareFamily[T any](r *Registry, name, placeholder string, format Format[T], help string) Family[T] {
	e := entry{name: name, placeholder: placeholder, accepts: format.Accepts, fallback: None.description, help: help, declared: format.declaration()}
	return Family[T]{name: r.add(e), format: format}
}

// Members returns the family's keys that r holds, by suffix.
func (f Family[T]) Members(r *Reader) map[string]Key[T] {
	members := map[string]Key[T]{}
	for name := range r.values {
		if suffix, ok := strings.CutPrefix(name, f.name+"."); ok {
			members[suffix] = Key[T]{name: name, format: f.format}
		}
	}
	return members
}

// Markdown renders the registry as a section of the reference page.
func (r *Registry) Markdown() string {
	var page strings.Builder
	fmt.Fprintf(&page, "## %s\n\nKeys without a slash take the prefix `%s`.\n\n", r.Title, r.Prefixes[0])
	if r.Note != "" {
		page.WriteString(r.Note + "\n\n")
	}
	page.WriteString("| Key | Value | Default | Meaning |\n|---|---|---|---|\n")
	for _, e := range r.entries {
		name := strings.TrimPrefix(e.name, r.Prefixes[0])
		if e.placeholder != "" {
			name += "." + e.placeholder
		}
		fmt.Fprintf(&page, "| `%s` | %s | %s | %s |\n", name, e.accepts, e.fallback, e.help)
	}
	return page.String()
}
