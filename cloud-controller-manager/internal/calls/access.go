package calls

// Access says whether a client may change anything.
type Access int

// ReadOnly keeps a mistake in a dry run from reaching the account.
const (
	ReadOnly Access = iota
	ReadWrite
)

// Permit returns an *Error for a call that must not be sent.
func (a Access) Permit(op string, writes bool) error {
	if writes && a != ReadWrite {
		return &Error{Op: op, Kind: Denied, Message: "not sent: this command only reads"}
	}
	return nil
}
