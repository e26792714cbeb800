package clientip

// This file holds two shortcuts for the usual IPv6 client. Each gives the same
// result as net/netip, and exists only for speed.

import (
	"encoding/binary"
	"net/netip"
)

// An IPv6 address is written as eight groups of up to four hex digits.
const (
	groupsPerAddr  = 8
	digitsPerGroup = 4
	bitsPerDigit   = 4
	bitsPerGroup   = digitsPerGroup * bitsPerDigit
)

const (
	lowerHexDigits = "0123456789abcdef"
	upperHexDigits = "0123456789ABCDEF"
	notHex         = 0xff
)

// hexValues maps a hex digit to its value, and any other byte to notHex.
var hexValues = makeHexValues()

func makeHexValues() [256]uint8 {
	var values [256]uint8
	for c := range values {
		values[c] = notHex
	}
	for value := range uint8(len(lowerHexDigits)) {
		values[lowerHexDigits[value]] = value
		values[upperHexDigits[value]] = value
	}
	return values
}

// eightGroups reads an IPv6 address that is written in full, with no "::", as most
// clients' addresses are. It returns the zero Addr for anything else.
func eightGroups(s string) netip.Addr {
	var bytes [16]byte
	for i := range groupsPerAddr {
		if i > 0 {
			if s == "" || s[0] != ':' {
				return netip.Addr{}
			}
			s = s[1:]
		}
		group, digits := leadingGroup(s)
		if digits == 0 {
			return netip.Addr{}
		}
		binary.BigEndian.PutUint16(bytes[2*i:], group)
		s = s[digits:]
	}
	if s != "" {
		return netip.Addr{}
	}
	return netip.AddrFrom16(bytes)
}

// leadingGroup reads up to four hex digits.
func leadingGroup(s string) (group uint16, digits int) {
	for digits < min(len(s), digitsPerGroup) && hexValues[s[digits]] != notHex {
		group = group<<bitsPerDigit | uint16(hexValues[s[digits]])
		digits++
	}
	return group, digits
}

// network64 prints the /64 network whose first 64 bits are high.
//
// It is faster than netip because it needn't search for the longest run of zeros,
// which "::" stands for. In a /64, that is always the run at the end.
func network64(high uint64) string {
	text := make([]byte, 0, len("ffff:ffff:ffff:ffff::/64"))

	// Print the leftmost group and shift it out, until only zeros are left.
	for high != 0 {
		if len(text) > 0 {
			text = append(text, ':')
		}
		text = appendHex(text, uint16(high>>(64-bitsPerGroup)))
		high <<= bitsPerGroup
	}

	text = append(text, "::/64"...)
	return string(text)
}

// appendHex appends a group in lower case, with no leading zeros.
func appendHex(text []byte, group uint16) []byte {
	digit := func(place int) byte {
		shifted := group >> (place * bitsPerDigit)
		return lowerHexDigits[shifted&0xf]
	}
	switch {
	case group > 0xfff:
		return append(text, digit(3), digit(2), digit(1), digit(0))
	case group > 0xff:
		return append(text, digit(2), digit(1), digit(0))
	case group > 0xf:
		return append(text, digit(1), digit(0))
	default:
		return append(text, digit(0))
	}
}
