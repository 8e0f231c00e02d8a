package admission

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

const (
	// wholeNumber guards int(), which fails on other text. Eighteen digits always fit.
	wholeNumber = `^[+-]?0*[0-9]{1,18}$`
	timeSpan    = `^[+-]?(0|((\d+\.?\d*|\.\d+)(ns|[u\x{b5}\x{3bc}]s|ms|s|m|h))+)$`
	// wholeUnit finds a part of a signed duration that is at least one unit long. Without one, duration() cannot overflow.
	wholeUnit = `[^.0-9]0*[1-9]`
	// lowered follows strings.ToLower for the three other letters that it turns into ones which a format takes.
	lowered = `.lowerAscii().replace('\u212a', 'k').replace('\u0130', 'i').replace('\u039c', '\u03bc')`
)

// Kubernetes 1.30 has isIP, but takes it in a new policy only from 1.31. It also refuses IPv4 mapped into IPv6, and the controller does not.
const (
	endsInIPv4 = `(^|:)((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}$`
	group      = `[\da-f]{1,4}`
	dotted     = `\d+\.[\d.]+`
	fullIPv6   = `(?i)^(` + group + `:){6}(` + group + `:` + group + `|` + dotted + `)$`
	shortIPv6  = `(?i)^(` + group + `(:` + group + `)*)?::((` + group + `:)*(` + group + `|` + dotted + `))?$`
	// eightGroups leave no room for the zeros that two colons stand for. An IPv4 address counts as two.
	eightGroups  = `([^:]+:+){6}([^:]+:+[^:]|\d+\.)`
	prefixLength = `^[^/]+/(0|[1-9]\d{0,2})$`
)

// has returns an expression that says whether the variable text has the syntax. No text makes it fail.
func has(syntax annotations.Syntax, text string) string {
	switch s := syntax.(type) {
	case annotations.Anything:
		return "true"
	case annotations.Pattern:
		return matches(text, s.Regexp)
	case annotations.Number:
		return fmt.Sprintf("(%s && int(%s) >= %d && int(%[2]s) <= %[4]d)", matches(text, wholeNumber), text, s.Low, s.High)
	case annotations.IP:
		return fmt.Sprintf("((%[1]s.contains('.') ? %[2]s : %[1]s.contains(':')) &&\n  (%[1]s.contains('::') ? %[3]s && !%[4]s :\n  !%[1]s.contains(':') || %[5]s))",
			text, matches(text, endsInIPv4), matches(text, shortIPv6), matches(text, eightGroups), matches(text, fullIPv6))
	case annotations.IPRange:
		return fmt.Sprintf("(%s && [%s.split('/')[0]].all(address,\n  int(%[2]s.split('/')[1]) <= (address.contains(':') ? 128 : 32) && %s))",
			matches(text, prefixLength), text, has(annotations.IP{}, "address"))
	case annotations.TimeSpan:
		return fmt.Sprintf("(%s && (!%s.startsWith('-') || !%s && duration(%[2]s) == duration('0s')))", matches(text, timeSpan), text, matches(text, wholeUnit))
	case annotations.Lowered:
		return fmt.Sprintf("[%s].all(lower, %s)", text+lowered, has(s.Of, "lower"))
	case annotations.Prefixed:
		return fmt.Sprintf("(%s && [%s.substring(size(%[2]s.find(%s)))].all(rest, %s))", matches(text, s.Regexp), text, raw(s.Regexp), has(s.Rest, "rest"))
	case annotations.Union:
		return fmt.Sprintf("(%s || %s)", has(s.First, text), has(s.Second, text))
	case annotations.Difference:
		return fmt.Sprintf("(%s && !%s)", has(s.Of, text), has(s.Not, text))
	default:
		panic(fmt.Sprintf("there is no CEL for the syntax %T here: build the format from the constructors of package annotations, with a list outermost", syntax))
	}
}

func matches(text, regexp string) string { return text + ".matches(" + raw(regexp) + ")" }

// raw is literal, but spares a regular expression its doubled backslashes.
func raw(regexp string) string {
	if strings.ContainsAny(regexp, "'\n") {
		return literal(regexp)
	}
	return "r'" + regexp + "'"
}

// literal relies on CEL's having the escapes of Go.
func literal(text string) string { return strconv.QuoteToASCII(text) }

func literals(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = literal(text)
	}
	return "[" + strings.Join(quoted, ",\n ") + "]"
}

// first cuts a list short, which Kubernetes 1.30 has no function for.
func first(n int, list string) string {
	return fmt.Sprintf("%s.filter(i, i < size(%s)).map(i, %[2]s[i])", count(0, n-1), list)
}

func count(from, to int) string {
	var numbers []string
	for n := from; n <= to; n++ {
		numbers = append(numbers, strconv.Itoa(n))
	}
	return "[" + strings.Join(numbers, ",") + "]"
}

// shown makes a user's text short and safe for a terminal. The API server would also drop a warning that has a control character.
func shown(text string) string {
	return fmt.Sprintf(`strings.quote(size(%s) > %d ? %[1]s.substring(0, %[2]d) + '...' : %[1]s).findAll(r'[^\pC\p{Zl}\p{Zp}]+').join('?')`, text, shownAtMost)
}
