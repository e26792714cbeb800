package clientip

import (
	"math"
	"net/netip"
	"strings"
)

// maxAddrLength is enough for the longest address with a zone and a port. Longer
// text is never given to netip, which copies bad input into its errors.
const maxAddrLength = 128

// Parse reads an address that may have a port, brackets or a zone, and turns an
// IPv4-mapped address into plain IPv4. It returns the zero Addr for anything else.
//
// If s is known to hold the address in its canonical form, text is that part of s,
// which saves the caller from formatting the address. Otherwise text is "".
//
// A proxied request has three addresses, so the usual forms are read by hand, in one
// pass. A fuzz test checks that the results are the same as netip's.
func Parse(s string) (addr netip.Addr, text string) {
	addr, end := leadingIPv4(s)
	if end > 0 && isEmptyOrPort(s[end:]) {
		return addr, s[:end]
	}

	if s == "" || len(s) > maxAddrLength {
		return netip.Addr{}, ""
	}
	if s[0] == '[' {
		closing := strings.LastIndexByte(s, ']')
		if closing < 0 || !isEmptyOrPort(s[closing+1:]) {
			return netip.Addr{}, ""
		}
		s = s[1:closing]
	}
	return parseIPv6(s).Unmap(), ""
}

// parseIPv6 reads an IPv6 address and drops its zone. It returns the zero Addr for
// anything else.
func parseIPv6(s string) netip.Addr {
	if addr := eightGroups(s); addr.IsValid() {
		return addr
	}

	// The zone is cut off first, because netip would intern every zone that a client
	// invents. A "%" with nothing after it is left for netip to reject.
	if host, zone, _ := strings.Cut(s, "%"); zone != "" {
		s = host
	}
	addr, err := netip.ParseAddr(s)
	if err != nil || addr.Is4() {
		return netip.Addr{}
	}
	return addr
}

// isEmptyOrPort reports whether s may follow an address: it is either empty, or a
// colon and a port number.
func isEmptyOrPort(s string) bool {
	if s == "" {
		return true
	}
	if s[0] != ':' || len(s) < len(":0") || len(s) > len(":65535") {
		return false
	}

	port := 0
	for _, c := range []byte(s[1:]) {
		if !isDigit(c) {
			return false
		}
		port = port*10 + int(c-'0')
	}
	return port <= math.MaxUint16
}

func isDigit(c byte) bool {
	return '0' <= c && c <= '9'
}
