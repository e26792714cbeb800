package clientip

import "strings"

// A list reads the lines of a header as one comma-separated list, from the right.
// It never looks past the entry that it returns.
type list struct {
	lines     []string // the lines that it hasn't started on
	rest      string   // what is unread of the current line
	hasQuotes bool     // whether a comma may stand inside quotes, as in Forwarded
}

// previous returns the next entry to the left that isn't empty, or "" if none is left.
func (l *list) previous() string {
	for {
		for l.rest == "" {
			if len(l.lines) == 0 {
				return ""
			}
			last := len(l.lines) - 1
			l.rest = l.lines[last]
			l.lines = l.lines[:last]
		}

		var entry string
		if l.hasQuotes {
			l.rest, entry = cutLastOutsideQuotes(l.rest, ',')
		} else {
			l.rest, entry = cutLast(l.rest, ',')
		}
		if entry != "" {
			return entry
		}
	}
}

// cutLast splits s at its last separator, and trims the part after it. If there is no
// separator, all of s is the last part.
func cutLast(s string, separator byte) (before, last string) {
	i := strings.LastIndexByte(s, separator)
	if i < 0 {
		return "", trim(s)
	}
	return s[:i], trim(s[i+1:])
}

// cutLastOutsideQuotes is cutLast, but passes over separators in quoted strings.
//
// It pairs the quotes from the right, so a quote that the client left open can't
// swallow what a proxy appended.
func cutLastOutsideQuotes(s string, separator byte) (before, last string) {
	inQuotes := false
	for i := len(s) - 1; i >= 0; i-- {
		if s[i] == separator && !inQuotes {
			return s[:i], trim(s[i+1:])
		}
		if s[i] != '"' {
			continue
		}

		// Only a quote inside a string can be escaped. The quote that closes a
		// string may follow a backslash too, as in "a\\".
		escaped := inQuotes && i > 0 && s[i-1] == '\\'
		if !escaped {
			inQuotes = !inQuotes
		}
	}
	return "", trim(s)
}

// trim removes HTTP's optional white space from both ends of s.
func trim(s string) string {
	for s != "" && isSpace(s[0]) {
		s = s[1:]
	}
	for s != "" && isSpace(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}

func isSpace(c byte) bool {
	return c == ' ' || c == '\t'
}
