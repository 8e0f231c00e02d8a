package annotations

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// derive makes a format from another. Limits and leniency are for the outermost format.
func derive[T, U any](from Format[T], syntax Syntax, parse func(text string) (U, error)) Format[U] {
	return Format[U]{Accepts: from.Accepts, Parse: parse, syntax: syntax, unchecked: from.unchecked}
}

// Convert accepts what format does, and changes the value.
func Convert[T, U any](format Format[T], convert func(T) U) Format[U] {
	return derive(format, format.syntax, func(text string) (zero U, _ error) {
		value, err := format.Parse(text)
		if err != nil {
			return zero, err
		}
		return convert(value), nil
	})
}

// Verbatim accepts what format does, and returns the text.
func Verbatim[T any](format Format[T]) Format[string] {
	return derive(format, format.syntax, func(text string) (string, error) {
		_, err := format.Parse(text)
		return text, err
	})
}

// Lower lower-cases the text before format sees it.
func Lower[T any](format Format[T]) Format[T] {
	return derive(format, Lowered{format.syntax}, func(text string) (T, error) { return format.Parse(strings.ToLower(text)) })
}

// After accepts text that starts with a match of pattern, and gives format the rest.
func After[T any](pattern string, format Format[T]) Format[T] {
	start := regexp.MustCompile(`^(?:` + pattern + `)`)
	return derive(format, Prefixed{start.String(), format.syntax}, func(text string) (zero T, _ error) {
		if found := start.FindStringIndex(text); found != nil {
			return format.Parse(text[found[1]:])
		}
		return zero, ErrMalformed
	})
}

// Either tries one format and then the other.
func Either[T any](first, second Format[T]) Format[T] {
	either := derive(first, Union{first.syntax, second.syntax}, func(text string) (T, error) {
		if value, err := first.Parse(text); err == nil {
			return value, nil
		}
		return second.Parse(text)
	})
	either.unchecked = cmp.Or(first.unchecked, second.unchecked)
	return either.Described(first.Accepts + " or " + second.Accepts)
}

// Except accepts what format does and not does not.
func Except[T, U any](format Format[T], not Format[U]) Format[T] {
	return derive(format, Difference{format.syntax, not.syntax}, func(text string) (zero T, _ error) {
		if _, err := not.Parse(text); err == nil {
			return zero, ErrMalformed
		}
		return format.Parse(text)
	})
}

// Beyond is for a parser that no Syntax can describe. Good values must also be accepted by outline,
// which is all that the admission policy checks. The manual lists unchecked as the rest.
func Beyond[T any](outline Format[string], unchecked string, parse func(text string) (T, error)) Format[T] {
	outline.unchecked = unchecked
	return derive(outline, outline.syntax, func(text string) (T, error) {
		value, err := parse(text)
		if err == nil {
			_, err = outline.Parse(text)
		}
		return value, err
	})
}

// List accepts comma-separated items, and skips empty ones. It needs at least
// one item, so that a mangled allow-list never reads as "no restriction".
func List[T any](item Format[T]) Format[[]T] {
	return derive(item, Items{item.syntax}, func(text string) ([]T, error) {
		var values []T
		var bad []string
		for part := range strings.SplitSeq(text, ",") {
			if part = strings.TrimSpace(part); part == "" {
				continue
			}
			if value, err := item.Parse(part); err != nil {
				bad = append(bad, quote(part))
			} else {
				values = append(values, value)
			}
		}
		if len(bad) > 0 {
			return nil, fmt.Errorf("cannot use %s", strings.Join(bad, ", "))
		}
		if len(values) == 0 {
			return nil, ErrMalformed
		}
		return values, nil
	}).Described("a comma-separated list, each " + item.Accepts)
}
