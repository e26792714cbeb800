package clientip

import (
	"encoding/binary"
	"math"
	"net/netip"
)

// leadingIPv4 reads the IPv4 address that s starts with, and returns the index of
// the first byte after it. That index is 0 if there is no such address.
//
// It accepts only the canonical form, so s[:end] is how the address prints.
func leadingIPv4(s string) (addr netip.Addr, end int) {
	var bits uint32
	for field := range 4 {
		if field > 0 {
			if end >= len(s) || s[end] != '.' {
				return netip.Addr{}, 0
			}
			end++
		}

		if end >= len(s) || !isDigit(s[end]) {
			return netip.Addr{}, 0
		}
		octet := uint32(s[end] - '0')
		end++

		// Leading zeros are not allowed, so an octet that starts with 0 ends there.
		for octet > 0 && end < len(s) && isDigit(s[end]) {
			octet = octet*10 + uint32(s[end]-'0')
			if octet > math.MaxUint8 {
				return netip.Addr{}, 0
			}
			end++
		}
		bits = bits<<8 | octet
	}

	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], bits)
	return netip.AddrFrom4(octets), end
}
