package bench

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// peakMemory reads Linux's high-water mark of a process's resident set.
func peakMemory(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // Other systems report zero.
	var kibibytes int64
	if _, rest, ok := strings.Cut(string(status), "VmHWM:"); ok {
		_, _ = fmt.Sscan(rest, &kibibytes)
	}
	return kibibytes << 10
}

// resetPeakMemory starts a new high-water mark. Where it fails, the mark covers earlier phases too.
func resetPeakMemory(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)
}

// cpuTime reads how long a process has run on Linux, in user and kernel mode.
func cpuTime(pid int) time.Duration {
	// The fields are counted from the end of the program's name, which may hold spaces.
	const userField, kernelField, tick = 11, 12, 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // Other systems report zero.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= kernelField {
		return 0
	}
	user, _ := strconv.Atoi(fields[userField])
	kernel, _ := strconv.Atoi(fields[kernelField])
	return time.Duration(user+kernel) * tick
}
