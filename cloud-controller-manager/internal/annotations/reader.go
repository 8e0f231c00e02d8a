package annotations

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	v1 "k8s.io/api/core/v1"
)

const (
	// quotedAtMost keeps a huge value from filling an event.
	quotedAtMost = 120
	// mostTypos is how far a key may be from a known one, and still count as a misspelling of it.
	mostTypos = 2
)

// Named is a key of any type.
type Named interface{ Name() string }

// Reader reads one object's annotations, and collects everything wrong with them.
type Reader struct {
	values   map[string]string
	problems map[string]bool
	bad      map[string]bool
	ignored  map[string]string
	doubts   []Doubt
}

// NewReader reads values, which it never changes.
func NewReader(values map[string]string) *Reader {
	return &Reader{values: values, problems: map[string]bool{}, bad: map[string]bool{}, ignored: map[string]string{}}
}

// Has reports whether the key is present, whatever its value.
func (r *Reader) Has(key Named) bool {
	_, ok := r.values[key.Name()]
	return ok
}

// States reports whether the key has a value that is not blank.
func (r *Reader) States(key Named) bool { return strings.TrimSpace(r.values[key.Name()]) != "" }

// Again returns a reader of the same values that has found nothing wrong yet.
func (r *Reader) Again() *Reader { return NewReader(r.values) }

// Continued is Again, but keeps the problems that were found.
func (r *Reader) Continued() *Reader {
	return &Reader{values: r.values, problems: maps.Clone(r.problems), bad: maps.Clone(r.bad), ignored: map[string]string{}}
}

// Bad reports whether the key's value has been found invalid.
func (r *Reader) Bad(key Named) bool { return r.bad[key.Name()] }

// Invalid records that the key's value cannot be used.
func (r *Reader) Invalid(key Named, why string) {
	r.bad[key.Name()] = true
	r.Refuse("%s: %s: %s", key.Name(), quote(r.values[key.Name()]), why)
}

// Refuse records a problem that lies outside any one annotation.
func (r *Reader) Refuse(format string, args ...any) {
	r.problems[fmt.Sprintf(format, args...)] = true
}

// NoEffect records that the key, if present, is not acted on.
func (r *Reader) NoEffect(key Named, why string) {
	if r.Has(key) {
		r.Unused(key.Name(), why)
	}
}

// Unused is NoEffect for what is not a whole declared key, such as a spec field.
func (r *Reader) Unused(what, why string) {
	if r.ignored[what] == "" {
		r.ignored[what] = why
	}
}

// Err joins all problems, or is nil.
func (r *Reader) Err() error {
	if len(r.problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(slices.Sorted(maps.Keys(r.problems)), "; "))
}

// Ignored describes the keys that have no effect.
func (r *Reader) Ignored() []string {
	var notes []string
	for _, name := range slices.Sorted(maps.Keys(r.ignored)) {
		notes = append(notes, name+" has no effect: "+r.ignored[name])
	}
	return notes
}

// Unknown describes the keys that look like ours but are in none of the
// registries, each with the nearest known key. One that is almost a restriction is also a problem.
func (r *Reader) Unknown(registries ...*Registry) []string {
	unknown := slices.DeleteFunc(slices.Sorted(maps.Keys(r.values)), func(name string) bool {
		return slices.ContainsFunc(registries, func(registry *Registry) bool {
			return slices.ContainsFunc(registry.entries, func(e entry) bool { return e.matches(name) })
		})
	})
	if len(unknown) == 0 {
		return nil
	}
	var known []entry
	var prefixes []string
	for _, registry := range registries {
		known = append(known, registry.entries...)
		prefixes = append(prefixes, registry.Prefixes...)
	}
	var notes []string
	for _, name := range unknown {
		if why := lacking(name, registries); why != "" {
			r.Unused(name, why)
			continue
		}
		nearest, distance := nearestKey(name, known)
		ours := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if meant, ok := misprefixed(name, known, prefixes); ok {
			nearest, distance = meant, 1
		}
		if nearest.restricts && distance <= mostTypos && strings.TrimSpace(r.values[nearest.name]) == "" {
			r.Refuse("%s is not a known annotation, and ignoring it could open what %s would protect; correct or remove it", name, nearest.name)
		} else if ours || distance <= mostTypos {
			notes = append(notes, fmt.Sprintf("%s is not a known annotation; the nearest is %s", name, nearest.name))
		}
	}
	return notes
}

func lacking(name string, registries []*Registry) (why string) {
	for _, registry := range registries {
		for start, why := range registry.Lacks {
			if strings.HasPrefix(name, start) {
				return why
			}
		}
	}
	return ""
}

// misprefixed finds the key that ends as name does, after a prefix that names this cloud in any domain.
func misprefixed(name string, known []entry, prefixes []string) (_ entry, found bool) {
	_, local, _ := strings.Cut(name, "/")
	for _, prefix := range prefixes {
		_, cloud, _ := strings.Cut(prefix, "/")
		rest, ok := strings.CutPrefix(local, cloud)
		if !ok || cloud == "" {
			continue
		}
		for _, e := range known {
			if strings.HasSuffix(e.name, "balancer-"+rest) {
				return e, true
			}
		}
	}
	return entry{}, false
}

func nearestKey(name string, known []entry) (nearest entry, distance int) {
	for _, e := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), e.name); nearest.name == "" || d < distance {
			nearest, distance = e, d
		}
	}
	return nearest, distance
}

// quote makes a user's text safe to show.
func quote(text string) string {
	if len(text) > quotedAtMost {
		return strconv.Quote(text[:quotedAtMost]) + "..."
	}
	return strconv.Quote(text)
}

// SourceRanges reads spec.loadBalancerSourceRanges.
func SourceRanges(service *v1.Service, reader *Reader) []netip.Prefix {
	var ranges []netip.Prefix
	for _, text := range service.Spec.LoadBalancerSourceRanges {
		prefix, err := CIDR.Parse(strings.TrimSpace(text))
		if err != nil {
			reader.Refuse("spec.loadBalancerSourceRanges: %q: want a CIDR range", text)
			continue
		}
		ranges = append(ranges, prefix)
	}
	return ranges
}
