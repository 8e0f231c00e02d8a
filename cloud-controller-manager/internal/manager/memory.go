package manager

import "runtime/debug"

// gcPercent lets the heap grow by half between collections, where Go would let it double.
const gcPercent = 50

// tuneCollector leaves the collector alone if the operator has set it up.
func tuneCollector(getenv func(string) string) {
	if getenv("GOGC") == "" && getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
