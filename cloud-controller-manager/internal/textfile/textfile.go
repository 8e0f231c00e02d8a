// Package textfile reads text as people save it, on any system.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MiB is the unit of limits.
const MiB = 1 << 20

// Read returns UTF-8 with \n for line ends and no byte-order mark. It stops at
// once past the limit, so an endless input is an error too.
func Read(in io.Reader, limitMiB int) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(in, int64(limitMiB)*MiB+1))
	if err != nil {
		return nil, err
	}
	if len(content) > limitMiB*MiB {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", limitMiB)
	}
	// Editors on Windows add a byte-order mark, and PowerShell saves as UTF-16.
	if content, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content); err != nil {
		return nil, err
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return nil, errors.New("it is not text: want UTF-8, or UTF-16 with a byte-order mark")
	}
	content = bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))
	content = bytes.ReplaceAll(content, []byte("\r"), []byte("\n"))
	// Files joined with cat keep their marks.
	return bytes.ReplaceAll(content, []byte("\n\ufeff"), []byte("\n")), nil
}
