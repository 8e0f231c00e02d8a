package localaws

import "net/netip"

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

// optionalAddress leaves a zero address out of a reply.
func optionalAddress(address netip.Addr) *string {
	if !address.IsValid() {
		return nil
	}
	return new(address.String())
}
