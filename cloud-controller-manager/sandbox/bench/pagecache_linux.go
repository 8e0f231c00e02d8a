package bench

import (
	"os"

	"golang.org/x/sys/unix"
)

// Evict takes the binary out of the page cache, so that all contenders start alike. Linux maps
// a binary that was just written in larger pieces, which adds up to 15 MiB to its resident set.
func (c Contender) Evict() error {
	file, err := os.Open(c.binary)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); err != nil {
		return err
	}
	return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}
