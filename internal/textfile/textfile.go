// Package textfile splits the small text formats that people edit by hand.
package textfile

import (
	"encoding/binary"
	"iter"
	"regexp"
	"strings"
	"unicode/utf16"
)

// cleaner makes every line end in "\n", and removes the characters that editors and
// web pages leave in text without showing them.
var cleaner = strings.NewReplacer(
	"\r\n", "\n",
	"\r", "\n",
	"\ufeff", "", // byte order mark
	"\u200b", "", // zero-width space
	"\x1a", "", // Ctrl-Z, which ends a DOS file
)

// Clean returns text in UTF-8, with "\n" at the end of each line. It may have been in UTF-8, or
// in UTF-16 with a byte order mark.
func Clean(text string) string { return cleaner.Replace(fromUTF16(text)) }

// comment matches "#", a ";" that starts a line, or "//" that starts a word.
var comment = regexp.MustCompile(`#|^\s*;|(^|\s)//`)

// Lines yields each clean line's number, counted from 1, and its text before any comment.
func Lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.SplitSeq(Clean(text), "\n") {
			number++
			if start := comment.FindStringIndex(line); start != nil {
				line = line[:start[0]]
			}
			if !yield(number, line) {
				return
			}
		}
	}
}

// WithoutRemark cuts a line at the first ";" after which nothing matches meant. That is given the
// text from each ";" to the next.
func WithoutRemark(line string, meant *regexp.Regexp) string {
	end := len(line)
	for {
		i := strings.LastIndexByte(line[:end], ';')
		if i < 0 || meant.MatchString(line[i:end]) {
			return line[:end]
		}
		end = i
	}
}

const quotes = "\"'`“”‘’"

// Unquote removes the spaces around text, and a pair of quotes around all the rest.
func Unquote(text string) string {
	text = strings.TrimSpace(text)
	inside := strings.Trim(text, quotes)
	isPair := !strings.HasPrefix(text, inside) && !strings.HasSuffix(text, inside)
	if !isPair || strings.ContainsAny(inside, quotes) {
		return text
	}
	return strings.TrimSpace(inside)
}

// The byte order marks that UTF-16 text starts with.
const (
	littleEndianMark = "\xff\xfe"
	bigEndianMark    = "\xfe\xff"
)

// fromUTF16 decodes UTF-16, which Notepad's "Unicode" and PowerShell's ">" write. It
// returns any other text unchanged.
func fromUTF16(text string) string {
	const bytesPerUnit = 2
	if len(text)%bytesPerUnit != 0 {
		return text
	}

	var order binary.ByteOrder
	switch {
	case strings.HasPrefix(text, littleEndianMark):
		order = binary.LittleEndian
	case strings.HasPrefix(text, bigEndianMark):
		order = binary.BigEndian
	default:
		return text
	}

	units := make([]uint16, len(text)/bytesPerUnit)
	_, _ = binary.Decode([]byte(text), order, units) // this can't fail, as the sizes match
	return string(utf16.Decode(units))
}
