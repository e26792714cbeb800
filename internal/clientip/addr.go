package clientip

import (
	"net/netip"
	"strings"
)

// Parse reads an address that may have a port, brackets or a zone, and unmaps it.
// It returns the zero Addr for anything else. If s holds the address's canonical
// form, that is returned too, which saves formatting it.
func Parse(s string) (addr netip.Addr, text string) {
	// The longest address, zone and port; and netip copies bad input into errors.
	if s == "" || len(s) > 128 {
		return netip.Addr{}, ""
	}
	if s[0] == '[' {
		end := strings.LastIndexByte(s, ']')
		if end < 0 || end < len(s)-1 && !isPort(s[end+1:]) {
			return netip.Addr{}, ""
		}
		return parseIPv6(s[1:end]), ""
	}
	if colon := strings.IndexByte(s, ':'); colon >= 0 {
		if !isPort(s[colon:]) {
			return parseIPv6(s), ""
		}
		s = s[:colon]
	}
	addr, err := netip.ParseAddr(s)
	if err != nil {
		return netip.Addr{}, ""
	}
	return addr, s
}

func parseIPv6(s string) netip.Addr {
	// Cut here, as netip would intern every zone that a client invents.
	if zone := strings.IndexByte(s, '%'); 0 <= zone && zone < len(s)-1 {
		s = s[:zone]
	}
	addr, err := netip.ParseAddr(s)
	if err != nil || addr.Is4() {
		return netip.Addr{}
	}
	return addr.Unmap()
}

// isPort reports whether s is a colon and a port number.
func isPort(s string) bool {
	if len(s) < 2 || len(s) > 6 || s[0] != ':' {
		return false
	}
	port := 0
	for _, c := range []byte(s[1:]) {
		if c-'0' > 9 {
			return false
		}
		port = port*10 + int(c-'0')
	}
	return port <= 65535
}
