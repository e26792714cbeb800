// Package textfile splits the small text formats that people edit by hand.
package textfile

import (
	"encoding/binary"
	"iter"
	"strings"
	"unicode/utf16"
)

// Editors and web pages leave these in text without showing them.
var invisible = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", "\u200b", "", "\x1a", "")

// Lines yields each line's number, from 1, and its text before any "#".
func Lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.SplitSeq(invisible.Replace(fromUTF16(text)), "\n") {
			number++
			if line, _, _ = strings.Cut(line, "#"); !yield(number, line) {
				return
			}
		}
	}
}

// fromUTF16 decodes what Notepad's "Unicode" and PowerShell's ">" write.
func fromUTF16(text string) string {
	var order binary.ByteOrder
	switch {
	case len(text)%2 != 0:
		return text
	case strings.HasPrefix(text, "\xff\xfe"):
		order = binary.LittleEndian
	case strings.HasPrefix(text, "\xfe\xff"):
		order = binary.BigEndian
	default:
		return text
	}
	units := make([]uint16, len(text)/2)
	_, _ = binary.Decode([]byte(text), order, units) // the sizes match
	return string(utf16.Decode(units))
}
