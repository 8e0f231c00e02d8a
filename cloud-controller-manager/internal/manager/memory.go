package manager

import (
	"fmt"
	"runtime/debug"
	"strings"
)

// gcPercent lets the heap grow by half between collections, where Go would let it double.
const gcPercent = 50

// tuneCollector leaves the collector alone if the operator has set it up.
func tuneCollector(getenv func(string) string) {
	if getenv("GOGC") == "" && getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// region is a range of addresses.
type region struct{ start, end uintptr }

// unchangedRegions finds in /proc/self/smaps the read-only parts of a file that are exactly as on disk.
// One with pages of its own has been changed, by relocation or for a breakpoint.
func unchangedRegions(smaps, file string) (regions []region) {
	var candidate region
	for line := range strings.Lines(smaps) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			candidate = region{}
			if strings.HasSuffix(line, " "+file+"\n") && (fields[1] == "r--p" || fields[1] == "r-xp") {
				_, _ = fmt.Sscanf(fields[0], "%x-%x", &candidate.start, &candidate.end) // A failure leaves it empty.
			}
		case fields[0] == "Anonymous:" && fields[1] != "0":
			candidate = region{}
		case fields[0] == "Swap:" && fields[1] == "0" && candidate.start < candidate.end:
			regions = append(regions, candidate)
		}
	}
	return regions
}
