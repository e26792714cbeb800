package clientip

import (
	"net/netip"
	"strings"
)

// A list reads the lines of a header as one comma-separated list, from the
// right, and never looks past the entry that it returns.
type list struct {
	lines  []string
	rest   string // what is unread of the current line
	quoted bool   // commas may stand inside quotes, as in Forwarded
}

// previous returns the next entry that isn't empty, or "" at the end.
func (l *list) previous() string {
	for {
		for l.rest == "" {
			if len(l.lines) == 0 {
				return ""
			}
			l.lines, l.rest = l.lines[:len(l.lines)-1], l.lines[len(l.lines)-1]
		}
		var entry string
		if l.rest, entry = cutLast(l.rest, ',', l.quoted); entry != "" {
			return entry
		}
	}
}

// cutLast splits s at its last separator and trims the part after it. Reading
// from the right means that a quote the client left open swallows nothing that a
// proxy appended.
func cutLast(s string, separator byte, quoted bool) (before, last string) {
	if !quoted {
		i := strings.LastIndexByte(s, separator)
		return s[:max(i, 0)], trim(s[i+1:])
	}
	inQuotes := false
	for i := len(s) - 1; i >= 0; i-- {
		if c := s[i]; c == separator && !inQuotes {
			return s[:i], trim(s[i+1:])
		} else if c == '"' {
			inQuotes = !inQuotes || i > 0 && s[i-1] == '\\'
		}
	}
	return "", trim(s)
}

// trim removes HTTP's optional white space.
func trim(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

// parseForwarded returns the address in an RFC 7239 element's one "for".
func parseForwarded(element string) (netip.Addr, string) {
	var node string
	for found := false; element != ""; {
		var pair string
		element, pair = cutLast(element, ';', true)
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(name, "for") {
			if found {
				return netip.Addr{}, ""
			}
			node, found = value, true
		}
	}
	if len(node) >= 2 && node[0] == '"' && node[len(node)-1] == '"' {
		node = node[1 : len(node)-1]
	}
	node, _, _ = strings.Cut(node, ":_") // an obfuscated port
	return Parse(node)
}
