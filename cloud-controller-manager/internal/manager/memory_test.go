package manager

import (
	"fmt"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheOperatorsCollectorSettingsWin(t *testing.T) {
	const theirs = 123
	defer debug.SetGCPercent(debug.SetGCPercent(theirs))
	for variable, want := range map[string]int{"GOGC": theirs, "GOMEMLIMIT": theirs, "HOME": gcPercent} {
		tuneCollector(func(name string) string { return map[string]string{variable: "set"}[name] })
		assert.Equal(t, want, debug.SetGCPercent(theirs), variable)
	}
}

func TestOnlyPagesThatCanBeReadAgainAreDropped(t *testing.T) {
	const binary = "/opt/my tools/fairlead"
	for name, c := range map[string]struct {
		access, file    string
		anonymous, swap int
		dropped         bool
	}{
		"code":                  {access: "r-xp", file: binary, dropped: true},
		"constants":             {access: "r--p", file: binary, dropped: true},
		"variables":             {access: "rw-p", file: binary},
		"relocated":             {access: "r--p", file: binary, anonymous: 4},
		"relocated and swapped": {access: "r--p", file: binary, swap: 4},
		"another file":          {access: "r-xp", file: "/usr/lib/libc.so.6"},
		"no file":               {access: "r--p"},
	} {
		smaps := fmt.Sprintf("00400000-02b23000 %s 00000000 fe:00 1039    %s\nRss:  28400 kB\nAnonymous:  %d kB\nSwap:  %d kB\nVmFlags: rd mr\n", c.access, c.file, c.anonymous, c.swap)
		var want []region
		if c.dropped {
			want = []region{{0x400000, 0x2b23000}}
		}
		assert.Equal(t, want, unchangedRegions(smaps, binary), name)
	}
}
