package clientip

// This file holds two shortcuts for the usual IPv6 client. Each gives the same
// result as net/netip, and exists only for speed.

import (
	"encoding/binary"
	"math/bits"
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
	var (
		addr   uint128 // the groups that are complete
		colons int
		group  uint64 // the group that is being read
		digits int    // how many digits that group has so far
	)
	for i := range len(s) {
		if value := hexValues[s[i]]; value != notHex {
			group = group<<bitsPerDigit + uint64(value)
			digits++
			continue
		}

		if s[i] != ':' || !isGroupLength(digits) {
			return netip.Addr{}
		}
		addr = addr.appendGroup(group)
		colons++
		group = 0
		digits = 0
	}

	if colons != groupsPerAddr-1 || !isGroupLength(digits) {
		return netip.Addr{}
	}
	addr = addr.appendGroup(group)

	var bytes [16]byte
	binary.BigEndian.PutUint64(bytes[:8], addr.high)
	binary.BigEndian.PutUint64(bytes[8:], addr.low)
	return netip.AddrFrom16(bytes)
}

func isGroupLength(digits int) bool {
	return 1 <= digits && digits <= digitsPerGroup
}

// A uint128 holds the bits of an IPv6 address.
type uint128 struct {
	high, low uint64
}

// appendGroup shifts u left by one group, and puts group in the bits that frees.
func (u uint128) appendGroup(group uint64) uint128 {
	return uint128{
		high: u.high<<bitsPerGroup | u.low>>(64-bitsPerGroup),
		low:  u.low<<bitsPerGroup | group,
	}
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
	highestBit := max(bits.Len16(group)-1, 0)
	firstDigitShift := highestBit / bitsPerDigit * bitsPerDigit
	for shift := firstDigitShift; shift >= 0; shift -= bitsPerDigit {
		digit := (group >> shift) & 0xf
		text = append(text, lowerHexDigits[digit])
	}
	return text
}
