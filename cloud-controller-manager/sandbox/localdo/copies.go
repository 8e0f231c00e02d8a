package localdo

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

func itself[T any](item T) T { return item }

// reordered is how lists are read back. The API promises no order, and the
// reverse exposes every client that expects the order it sent.
func reordered[T any](items []T) []T {
	items = lists.Map(items, itself)
	slices.Reverse(items)
	return items
}

// deepCopy copies one of godo's types, all of which survive a trip through JSON.
func deepCopy[T any](value T) T {
	var copied T
	if err := json.Unmarshal(encode(value), &copied); err != nil {
		panic(fmt.Sprintf("localdo: %v", err))
	}
	return copied
}
