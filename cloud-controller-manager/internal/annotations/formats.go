package annotations

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Format turns an annotation's text into a value. That of a declared key must come from
// this package's constructors, which also give it its Syntax.
type Format[T any] struct {
	// Accepts describes good values, in Markdown.
	Accepts string
	// Parse gets text that is trimmed and not empty.
	Parse func(text string) (T, error)

	syntax Syntax
	// unchecked says what Parse refuses although it has the syntax.
	unchecked string
	limits    []Limit
	lenient   bool
}

// ErrMalformed is for a Parse that has nothing to add to Accepts.
var ErrMalformed = errors.New("malformed")

// Lenient makes a bad value a Warning and the default, instead of an error. It
// is for keys on which existing manifests rely on just that.
func (f Format[T]) Lenient() Format[T] {
	f.lenient = true
	return f
}

// Described gives the format other words for its good values.
func (f Format[T]) Described(accepts string) Format[T] {
	f.Accepts = accepts
	return f
}

// Limit is a cloud's rule against some values that parse.
type Limit struct {
	// Regexp matches a part of the values that break it.
	Regexp, Why string

	matches func(text string) bool
}

// Refusing adds a limit. Parse does not apply it, since a take-over must be able to read
// a value that the cloud never got. Key.Enforce does.
func (f Format[T]) Refusing(pattern, why string) Format[T] {
	f.limits = append(slices.Clone(f.limits), Limit{Regexp: pattern, Why: why, matches: matcher(pattern)})
	return f
}

// Breach says why the text is beyond a limit. It is empty if the text is within all.
func (f Format[T]) Breach(text string) (why string) {
	for _, limit := range f.limits {
		if limit.matches(text) {
			return limit.Why
		}
	}
	return ""
}

func (f Format[T]) plain() string { return strings.ReplaceAll(f.Accepts, "`", "") }

// Explain turns an error from Parse into advice.
func (f Format[T]) Explain(err error) string {
	if errors.Is(err, ErrMalformed) {
		return "want " + f.plain()
	}
	return fmt.Sprintf("%v; want %s", err, f.plain())
}

// formatOf makes a Format from a parser that only says whether the text is good.
func formatOf[T any](accepts string, syntax Syntax, parse func(text string) (value T, ok bool)) Format[T] {
	return Format[T]{Accepts: accepts, syntax: syntax, Parse: func(text string) (zero T, _ error) {
		if value, ok := parse(text); ok {
			return value, nil
		}
		return zero, ErrMalformed
	}}
}

// matcher compiles on first use: a cluster uses few of the keys, and counted repeats take much memory.
func matcher(pattern string) func(text string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(text string) bool { return compiled().MatchString(text) }
}

// Text accepts anything.
func Text(accepts string) Format[string] {
	return formatOf(accepts, Anything{}, func(text string) (string, bool) { return text, true })
}

// Matching accepts text that matches pattern in full.
func Matching(pattern, accepts string) Format[string] {
	whole := `^(?:` + pattern + `)$`
	matches := matcher(whole)
	return formatOf(accepts, Pattern{whole}, func(text string) (string, bool) { return text, matches(text) })
}

// Bool accepts what strconv.ParseBool does, in any letter case.
var Bool = Convert(Lower(Matching(`true|false|t|f|1|0`, "`true` or `false`")), func(text string) bool {
	value, _ := strconv.ParseBool(text) // It takes all of those.
	return value
})

// Int accepts a whole number from low to high.
func Int(low, high int) Format[int] {
	return formatOf(fmt.Sprintf("a number from %d to %d", low, high), Number{low, high}, func(text string) (int, bool) {
		value, err := strconv.Atoi(text)
		return value, err == nil && low <= value && value <= high
	})
}

// Duration accepts what time.ParseDuration does, unless it is negative.
var Duration = func() Format[time.Duration] {
	format := Lower(formatOf("a duration such as `30m` or `2h`", TimeSpan{}, func(text string) (time.Duration, bool) {
		value, err := time.ParseDuration(text)
		return value, err == nil && value >= 0
	}))
	format.unchecked = "That the duration is under 292 years"
	return format
}()

// Port accepts a port number.
var Port = Int(1, 65535).Described("a port number")

// OneOf accepts the choices in any letter case, and returns them as declared.
func OneOf[T ~string](choices ...T) Format[T] {
	quoted, literals := make([]string, len(choices)), make([]string, len(choices))
	for i, choice := range choices {
		quoted[i], literals[i] = "`"+string(choice)+"`", regexp.QuoteMeta(string(choice))
	}
	accepts := quoted[len(quoted)-1]
	if len(quoted) > 1 {
		accepts = strings.Join(quoted[:len(quoted)-1], ", ") + " or " + accepts
	}
	return formatOf(accepts, Pattern{`(?i)^(?:` + strings.Join(literals, "|") + `)$`}, func(text string) (T, bool) {
		for _, choice := range choices {
			if strings.EqualFold(text, string(choice)) {
				return choice, true
			}
		}
		return "", false
	})
}

// Address accepts an IP address.
var Address = formatOf("an IP address", IP{}, func(text string) (netip.Addr, bool) {
	address, err := netip.ParseAddr(text)
	return address, err == nil && address.Zone() == ""
})

// Subdomain accepts what Kubernetes does as the name of most objects.
var Subdomain = Except(Matching(`[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*`, "a DNS subdomain"), Matching(`.{254,}`, ""))

// Hostname accepts what a Service's status does, in any letter case.
var Hostname = Lower(Except(Subdomain, Address)).Described("a host name")

// CIDR accepts an address range, and clears its host bits.
var CIDR = formatOf("a CIDR range", IPRange{}, func(text string) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err == nil
})

// pair starts with its key.
const pair = `[^,=` + Spaces + `][^,]*`

// Map accepts comma-separated key=value pairs. A key alone has the empty value.
var Map = Convert(Matching(`[,`+Spaces+`]*`+pair+`(,[`+Spaces+`]*(`+pair+`)?)*`, "comma-separated `key=value` pairs"), func(text string) map[string]string {
	values := map[string]string{}
	for item := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(item, "=")
		if key = strings.TrimSpace(key); key != "" {
			values[key] = strings.TrimSpace(value)
		}
	}
	return values
})
