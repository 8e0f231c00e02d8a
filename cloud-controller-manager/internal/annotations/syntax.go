package annotations

// Syntax says as data which texts a Format accepts. The constructors of formats make it and the
// parser from the same arguments, and the admission policies are generated from it.
type Syntax interface{ isSyntax() }

// The kinds of syntax.
type (
	// Anything is any text.
	Anything struct{}
	// Pattern is text that a regular expression matches. Its anchors are part of it.
	Pattern struct{ Regexp string }
	// Number is a whole number within bounds.
	Number struct{ Low, High int }
	// IP is an address without a zone.
	IP struct{}
	// IPRange is a range in CIDR notation.
	IPRange struct{}
	// TimeSpan is a duration that is not negative.
	TimeSpan struct{}
	// Lowered is text that has a syntax once it is in lower case.
	Lowered struct{ Of Syntax }
	// Prefixed is text that starts with a match of Regexp, and goes on in a syntax.
	Prefixed struct {
		Regexp string
		Rest   Syntax
	}
	// Items are separated by commas. They are trimmed, empty ones are skipped, and one must remain.
	Items struct{ Of Syntax }
	// Union is text of either syntax.
	Union struct{ First, Second Syntax }
	// Difference is text of one syntax and not of another.
	Difference struct{ Of, Not Syntax }
)

func (Anything) isSyntax()   {}
func (Pattern) isSyntax()    {}
func (Number) isSyntax()     {}
func (IP) isSyntax()         {}
func (IPRange) isSyntax()    {}
func (TimeSpan) isSyntax()   {}
func (Lowered) isSyntax()    {}
func (Prefixed) isSyntax()   {}
func (Items) isSyntax()      {}
func (Union) isSyntax()      {}
func (Difference) isSyntax() {}

// Spaces are the characters that strings.TrimSpace removes, for use between the brackets of a regular expression.
const Spaces = `\s\v\x85\pZ`
