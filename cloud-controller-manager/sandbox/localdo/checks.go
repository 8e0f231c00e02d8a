package localdo

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const maxPort = 65535

var uuidPattern = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

func checkOneOf(field, value string, accepted ...string) *apiError {
	if !slices.Contains(accepted, value) {
		return invalid("%s is %q but must be one of %s", field, value, strings.Join(accepted, ", "))
	}
	return nil
}

func checkBetween[T cmp.Ordered](field string, value, lowest, highest T) *apiError {
	if value < lowest || value > highest {
		return invalid("%s is %v but must be between %v and %v", field, value, lowest, highest)
	}
	return nil
}

func checkNotEmpty[T any](field string, items []T) *apiError {
	if len(items) == 0 {
		return invalid("%s needs at least one entry", field)
	}
	return nil
}

func checkUUID(field, value string) *apiError {
	if !uuidPattern.MatchString(value) {
		return invalid("%s is %q but must be a UUID", field, value)
	}
	return nil
}
