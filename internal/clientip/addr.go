package clientip

import (
	"encoding/binary"
	"net/netip"
	"strings"
)

// Parse reads an address that may have a port, brackets or a zone, and unmaps it.
// It returns the zero Addr for anything else. If s holds the address's canonical
// form, that is returned too, which saves formatting it.
//
// A proxied request has three addresses, so the usual forms are read here, in one
// pass. A fuzz test holds this equal to netip.
func Parse(s string) (addr netip.Addr, text string) {
	if addr, end := leadingIPv4(s); end > 0 && (end == len(s) || isPort(s[end:])) {
		return addr, s[:end]
	}
	// The longest address, zone and port; and netip copies bad input into errors.
	if s == "" || len(s) > 128 {
		return netip.Addr{}, ""
	}
	if s[0] == '[' {
		end := strings.LastIndexByte(s, ']')
		if end < 0 || end < len(s)-1 && !isPort(s[end+1:]) {
			return netip.Addr{}, ""
		}
		s = s[1:end]
	}
	return parseIPv6(s).Unmap(), ""
}

// leadingIPv4 reads the address that s starts with. Its end is 0 if there is none.
func leadingIPv4(s string) (addr netip.Addr, end int) {
	var bits uint32
	for field := range 4 {
		if field > 0 {
			if end >= len(s) || s[end] != '.' {
				return netip.Addr{}, 0
			}
			end++
		}
		if end >= len(s) || s[end]-'0' > 9 {
			return netip.Addr{}, 0
		}
		octet := uint32(s[end] - '0')
		for end++; octet > 0 && end < len(s) && s[end]-'0' <= 9; end++ { // nothing may follow a leading zero
			if octet = octet*10 + uint32(s[end]-'0'); octet > 255 {
				return netip.Addr{}, 0
			}
		}
		bits = bits<<8 | octet
	}
	return netip.AddrFrom4([4]byte{byte(bits >> 24), byte(bits >> 16), byte(bits >> 8), byte(bits)}), end
}

func parseIPv6(s string) netip.Addr {
	if addr := eightGroups(s); addr.IsValid() {
		return addr
	}
	// Cut here, as netip would intern every zone that a client invents.
	if zone := strings.IndexByte(s, '%'); 0 <= zone && zone < len(s)-1 {
		s = s[:zone]
	}
	if addr, err := netip.ParseAddr(s); err == nil && !addr.Is4() {
		return addr
	}
	return netip.Addr{}
}

// hexValues has each hex digit's value plus one, and 0 for any other byte.
var hexValues = [256]uint8{
	'0': 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
	'A': 11, 12, 13, 14, 15, 16,
	'a': 11, 12, 13, 14, 15, 16,
}

// eightGroups reads an IPv6 address that is written in full, as clients' mostly are.
func eightGroups(s string) netip.Addr {
	var high, low, group uint64
	digits, colons := 0, 0
	for i := range len(s) {
		if value := hexValues[s[i]]; value != 0 {
			group, digits = group<<4+uint64(value)-1, digits+1
			continue
		}
		if s[i] != ':' || digits == 0 || digits > 4 {
			return netip.Addr{}
		}
		high, low, group, digits, colons = high<<16|low>>48, low<<16|group, 0, 0, colons+1
	}
	if colons != 7 || digits == 0 || digits > 4 {
		return netip.Addr{}
	}
	var bytes [16]byte
	binary.BigEndian.PutUint64(bytes[:], high<<16|low>>48)
	binary.BigEndian.PutUint64(bytes[8:], low<<16|group)
	return netip.AddrFrom16(bytes)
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
