package manager

import (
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
