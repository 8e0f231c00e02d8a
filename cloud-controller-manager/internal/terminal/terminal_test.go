package terminal

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTablesAlignWithAndWithoutColour(t *testing.T) {
	for colour, want := range map[bool]string{
		false: "NAME    STATE  NOTE\nbüro    ok\na\\x1bb  bad    two\\nlines\n",
		true: "\x1b[1mNAME\x1b[0m    \x1b[1mSTATE\x1b[0m  \x1b[1mNOTE\x1b[0m\nbüro    \x1b[32mok\x1b[0m\n" +
			"a\\x1bb  \x1b[31mbad\x1b[0m    two\\nlines\n",
	} {
		var out strings.Builder
		printer := &Printer{out: bufio.NewWriter(&out), colour: colour}
		printer.Table([]string{"NAME", "STATE", "NOTE"}, [][]Span{
			{Plain.Text("büro"), Green.Text("ok"), Plain.Text("")},
			{Plain.Text("a\x1bb"), Red.Text("bad"), Plain.Text("two\nlines")},
		})
		require.NoError(t, printer.Flush())
		assert.Equal(t, want, out.String())
	}
}

func TestAPipeGetsNeitherColourNorProgress(t *testing.T) {
	var out strings.Builder
	StartProgress(&out, "Scanning", 1).Stop()
	printer := NewPrinter(&out)
	printer.Line(Red.Text("error"))
	require.NoError(t, printer.Flush())
	assert.Equal(t, "error\n", out.String())
}

func TestProgressShowsOnlyOnceAScanIsLong(t *testing.T) {
	for lasts, want := range map[time.Duration]string{
		redrawEvery / 2:     clearLine,
		redrawEvery * 3 / 2: clearLine + "Scanning: 1 of 2 (1s)" + clearLine,
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			progress := &Progress{stop: make(chan struct{})}
			progress.drawing.Go(func() { progress.draw(&out, "Scanning", 2) })
			progress.Advance()
			time.Sleep(lasts)
			progress.Stop()
			assert.Equal(t, want, out.String())
		})
	}
}

func TestNoTextReachesTheTerminalAsAControl(t *testing.T) {
	hidden := func(r rune) bool { return !unicode.IsGraphic(r) }
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		require.False(t, strings.ContainsFunc(Escape(text), hidden))

		var out strings.Builder
		require.NoError(t, WriteJSON(&out, text))
		require.False(t, strings.ContainsFunc(strings.TrimSuffix(out.String(), "\n"), hidden))
		var decoded string
		require.NoError(t, json.Unmarshal([]byte(out.String()), &decoded))
		require.Equal(t, text, decoded)
	})
}
