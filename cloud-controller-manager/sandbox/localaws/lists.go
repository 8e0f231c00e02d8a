package localaws

import "github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"

// resolve looks up every distinct key, and fails whole if one fails.
func resolve[T any](keys []string, lookup func(string) (T, error)) ([]T, error) {
	var found []T
	for _, key := range lists.Distinct(keys) {
		item, err := lookup(key)
		if err != nil {
			return nil, err
		}
		found = append(found, item)
	}
	return found, nil
}

func ids[T record](list []T) []string {
	return lists.Map(list, func(r T) string { return r.base().id })
}

// optional leaves an empty text out of a reply.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func valueOr[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}
