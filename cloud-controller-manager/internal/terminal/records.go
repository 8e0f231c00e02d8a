package terminal

import (
	"slices"
	"strings"
)

// Record is a row of a table, and the lines that go under it.
type Record struct {
	Cells []Span
	Under []Span
}

func columnWidths(header []string, records []Record) []int {
	widths := make([]int, len(header))
	for i, title := range header {
		widths[i] = len(title)
		for _, record := range records {
			widths[i] = max(widths[i], record.Cells[i].width())
		}
	}
	return widths
}

// WidthOf returns the columns that a table of the records takes.
func WidthOf(header []string, records []Record) (total int) {
	for _, width := range columnWidths(header, records) {
		total += width + columnGap
	}
	return total - columnGap
}

// Records writes a table of at most that width. A first cell that is too long for that gets lines of its own.
func (p *Printer) Records(header []string, records []Record, width int) {
	widths := columnWidths(header, records)
	widths[0] = max(widths[0]-max(WidthOf(header, records)-width, 0), len(header[0]))
	titles := Record{}
	for _, title := range header {
		titles.Cells = append(titles.Cells, Bold.Text(title))
	}
	for _, record := range append([]Record{titles}, records...) {
		var line []Span
		for i, cell := range record.Cells {
			if cell.width() > widths[i] {
				for piece := range slices.Chunk([]rune(cell.text), width) {
					p.Line(Span{cell.style, string(piece)})
				}
				cell = Span{}
			}
			line = append(line, cell, Plain.Text(strings.Repeat(" ", widths[i]-cell.width()+columnGap)))
		}
		p.Line(line...)
		for _, under := range record.Under {
			p.Line(under)
		}
	}
}
