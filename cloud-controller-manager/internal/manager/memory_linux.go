package manager

import (
	"os"

	"golang.org/x/sys/unix"
)

// dropStartupPages takes the binary out of the resident set. The libraries' initialisers have touched
// much of it that never runs again. What is still needed comes back from the page cache when it is used.
func dropStartupPages() {
	// Any failure only leaves the pages where they are.
	binary, _ := os.Executable()
	smaps, _ := os.ReadFile("/proc/self/smaps")
	for _, r := range unchangedRegions(string(smaps), binary) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, r.start, r.end-r.start, unix.MADV_DONTNEED)
	}
}
