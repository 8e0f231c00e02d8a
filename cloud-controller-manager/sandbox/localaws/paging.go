package localaws

import (
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const pageTokenPrefix = "page-"

// page cuts one page from rows. A token is a position, so a listing skips
// entries when earlier ones are deleted meanwhile; AWS promises no better.
func page[T any](rows []T, token *string, size int) (part []T, next *string, ok bool) {
	start := 0
	if token != nil && *token != "" {
		digits, ours := strings.CutPrefix(*token, pageTokenPrefix)
		position, err := strconv.Atoi(digits)
		if !ours || err != nil || position < 0 {
			return nil, nil, false
		}
		start = min(position, len(rows))
	}
	end := min(start+size, len(rows))
	if end < len(rows) {
		next = new(pageTokenPrefix + strconv.Itoa(end))
	}
	return rows[start:end], next, true
}

func elbPage[T any](rows []T, marker *string, pageSize *int32) ([]T, *string, error) {
	const largest = 400
	size := valueOr(pageSize, largest)
	if err := checkRange("PageSize", size, 1, largest); err != nil {
		return nil, nil, err
	}
	part, next, ok := page(rows, marker, int(size))
	if !ok {
		return nil, nil, invalid("The marker '%s' is not valid", *marker)
	}
	return part, next, nil
}

func ec2Page[T any](rows []T, token *string, size int) ([]T, *string, error) {
	part, next, ok := page(rows, token, size)
	if !ok {
		return nil, nil, refuse("InvalidPaginationToken", "The token '%s' is not valid", aws.ToString(token))
	}
	return part, next, nil
}
