package annotations

import (
	"maps"
	"slices"
	"strings"
)

// Declaration is a key or a family of keys, whatever the type of its values.
type Declaration struct {
	// Name is the key, or the start of a family's keys up to their last dot.
	Name   string
	Family bool
	// Accepts describes good values, in plain text.
	Accepts string
	// Syntax is nil if the format did not come from this package's constructors.
	Syntax Syntax
	Limits []Limit
	// Unchecked says what the parser demands beyond Syntax and Limits. It is empty for most keys.
	Unchecked string
	// Lenient is set if the controller answers a bad value with a Warning and the default.
	Lenient bool
	// Check returns advice on a bad value. It is empty for a good or blank one.
	Check func(value string) (advice string)
}

func (f Format[T]) declaration() Declaration {
	return Declaration{
		Accepts: f.plain(), Syntax: f.syntax, Limits: f.limits, Unchecked: f.unchecked, Lenient: f.lenient,
		Check: func(value string) string {
			if value = strings.TrimSpace(value); value == "" {
				return ""
			}
			if _, err := f.Parse(value); err != nil {
				return f.Explain(err)
			}
			return f.Breach(value)
		},
	}
}

// Declarations lists the registry's keys in the order of their declaration.
func (r *Registry) Declarations() []Declaration {
	all := make([]Declaration, len(r.entries))
	for i, e := range r.entries {
		all[i] = e.declared
		all[i].Name, all[i].Family = e.name, e.placeholder != ""
	}
	return all
}

// BadValue is an annotation whose value does not have its declared format.
type BadValue struct {
	Key string
	// Message names the key, the value and what is allowed.
	Message string
	// Lenient is that of the Declaration.
	Lenient bool
}

// BadValues checks each declared key on its own, whether or not the load balancer would use it. It
// leaves out the keys that r has already found invalid, and records nothing.
func (r *Reader) BadValues(registries ...*Registry) (bad []BadValue) {
	for _, name := range slices.Sorted(maps.Keys(r.values)) {
		for _, registry := range registries {
			i := slices.IndexFunc(registry.entries, func(e entry) bool { return e.matches(name) })
			if i < 0 || r.bad[name] {
				continue
			}
			declared := registry.entries[i].declared
			if advice := declared.Check(r.values[name]); advice != "" {
				bad = append(bad, BadValue{Key: name, Message: name + ": " + quote(r.values[name]) + ": " + advice, Lenient: declared.Lenient})
			}
		}
	}
	return bad
}
