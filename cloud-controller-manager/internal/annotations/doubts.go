package annotations

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Doubt is about a value that is passed on to the cloud, which may refuse it.
type Doubt struct {
	Message string
	// Wrong is set if the value can never be right.
	Wrong bool
}

// Doubtful records that the cloud may refuse the key's value.
func (r *Reader) Doubtful(key Named, format string, args ...any) {
	r.doubt(key, false, fmt.Sprintf(format, args...))
}

// Wrong records that the cloud will refuse the key's value. Unlike Invalid, it holds up none of the other settings.
func (r *Reader) Wrong(key Named, format string, args ...any) {
	r.doubt(key, true, fmt.Sprintf(format, args...))
}

func (r *Reader) doubt(key Named, wrong bool, why string) {
	r.doubts = append(r.doubts, Doubt{Message: key.Name() + ": " + why, Wrong: wrong})
}

// Doubts lists each once, in order.
func (r *Reader) Doubts() []Doubt {
	return slices.Compact(slices.SortedFunc(slices.Values(r.doubts), func(a, b Doubt) int { return strings.Compare(a.Message, b.Message) }))
}

// NearMiss returns the known word that the text seems to be a misspelling of, or else nothing.
func NearMiss(text string, known []string) (meant string) {
	least := mostTypos + 1
	for _, word := range known {
		if distance := levenshtein.ComputeDistance(strings.ToLower(text), word); distance < least {
			meant, least = word, distance
		}
	}
	return meant
}
