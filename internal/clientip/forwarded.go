package clientip

import (
	"net/netip"
	"strings"
)

// parseForwarded is [Parse] for one entry of a Forwarded header (RFC 7239), such as
//
//	for="[2001:db8::7]:4711";proto=https
//
// It returns the zero Addr unless there is exactly one "for", and it holds an address.
func parseForwarded(entry string) (addr netip.Addr, text string) {
	var node string
	found := false
	for entry != "" {
		var pair string
		entry, pair = cutLastOutsideQuotes(entry, ';')
		name, value, _ := strings.Cut(pair, "=")
		if !strings.EqualFold(name, "for") {
			continue
		}
		if found {
			return netip.Addr{}, ""
		}
		node = unquote(value)
		found = true
	}

	// A proxy may hide the port behind a name that starts with "_".
	node, _, _ = strings.Cut(node, ":_")
	return Parse(node)
}

// unquote removes the double quotes around s, if it has them.
func unquote(s string) string {
	if len(s) >= 2 && s[0] == '"' && s[len(s)-1] == '"' {
		return s[1 : len(s)-1]
	}
	return s
}
