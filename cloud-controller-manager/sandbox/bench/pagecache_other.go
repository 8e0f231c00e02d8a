//go:build !linux

package bench

// Evict does nothing where memory is not measured.
func (Contender) Evict() error { return nil }
