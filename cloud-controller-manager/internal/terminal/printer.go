// Package terminal writes for people: lines, tables and progress. All text is
// escaped, since much of it comes from annotations and from the cloud.
package terminal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// Style is an ANSI rendition, used only on a terminal.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Span is text in one style.
type Span struct {
	style Style
	text  string
}

// Text returns text in this style.
func (s Style) Text(text string) Span { return Span{s, Escape(text)} }

// Textf is Text with a format.
func (s Style) Textf(format string, args ...any) Span { return s.Text(fmt.Sprintf(format, args...)) }

func (s Span) width() int { return utf8.RuneCountInString(s.text) }

// Printer buffers output until Flush.
type Printer struct {
	// Reword, if set, is applied to each span, after the columns have been measured.
	Reword func(string) string

	out    *bufio.Writer
	colour bool
}

// NewPrinter uses colour if out is a terminal, unless NO_COLOR is set.
func NewPrinter(out io.Writer) *Printer {
	return &Printer{out: bufio.NewWriter(out), colour: canRedraw(out) && os.Getenv("NO_COLOR") == ""}
}

// Is reports whether a stream is a terminal.
func Is[S any](stream S) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func canRedraw(out io.Writer) bool { return Is(out) && os.Getenv("TERM") != "dumb" }

// Line writes spans, with nothing between them, and ends the line.
func (p *Printer) Line(spans ...Span) {
	var line strings.Builder
	for _, span := range spans {
		if p.Reword != nil {
			span.text = p.Reword(span.text)
		}
		if p.colour && span.style != Plain && span.text != "" {
			span.text = "\x1b[" + string(span.style) + "m" + span.text + "\x1b[0m"
		}
		line.WriteString(span.text)
	}
	fmt.Fprintln(p.out, strings.TrimRight(line.String(), " "))
}

const columnGap = 2

// Table writes rows in aligned columns, under the header unless that is nil.
func (p *Printer) Table(header []string, rows [][]Span) {
	if header != nil {
		titles := make([]Span, len(header))
		for i, title := range header {
			titles[i] = Bold.Text(title)
		}
		rows = append([][]Span{titles}, rows...)
	}
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], cell.width())
		}
	}
	for _, row := range rows {
		var line []Span
		for i, cell := range row {
			line = append(line, cell, Plain.Text(strings.Repeat(" ", widths[i]-cell.width()+columnGap)))
		}
		p.Line(line...)
	}
}

// Flush writes what has been printed, and returns the first failure to.
func (p *Printer) Flush() error { return p.out.Flush() }

// Escape spells out all that a terminal would act on or hide, line breaks included.
func Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

// WriteJSON writes indented JSON that is as safe to show as escaped text.
func WriteJSON[V any](out io.Writer, value V) error {
	var encoded, safe bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// The encoder leaves C1 controls and direction marks as they are.
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(out)
	return err
}
