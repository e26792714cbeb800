package prefixlist

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// parseEntry reads a range or one address.
func parseEntry(entry string) (netip.Prefix, error) {
	host, length, isRange := strings.Cut(entry, "/")
	if !isRange {
		addr, _ := clientip.Parse(host)
		if isMask(addr) {
			return netip.Prefix{}, errors.New("this is a netmask with no address before it; write a CIDR range such as 10.0.0.0/24")
		}
		return normalize(netip.PrefixFrom(addr, addr.BitLen()), entry)
	}

	host = strings.Trim(host, "[]")
	host, _, _ = strings.Cut(host, "%") // Drop a zone.
	if mask, err := netip.ParseAddr(length); err == nil && mask.Is4() {
		ones, ok := lengthOf(mask)
		if !ok || strings.Contains(host, ":") {
			return netip.Prefix{}, errors.New("that mask is a wildcard mask, has gaps, or doesn't suit the address; " +
				"write a CIDR range such as 10.0.0.0/24")
		}
		length = strconv.Itoa(ones)
	}
	prefix, _ := netip.ParsePrefix(host + "/" + length)
	return normalize(prefix, entry)
}

// normalize names the likely cause if the prefix is invalid.
func normalize(prefix netip.Prefix, entry string) (netip.Prefix, error) {
	first, _, hasDash := strings.Cut(entry, "-")
	firstAddr, _ := clientip.Parse(first)
	switch {
	case prefix.IsValid():
		return clientip.Normalize(prefix)
	case hasDash && (first == "" || firstAddr.IsValid()):
		return prefix, errors.New("a span from one address to another isn't read; write CIDR ranges such as 10.0.0.0/24")
	case strings.Contains(entry, "*"):
		return prefix, errors.New("a wildcard isn't read; write a CIDR range such as 10.0.0.0/24")
	default:
		return clientip.Normalize(prefix)
	}
}

// maskAt returns the netmask that some words start with, and how many of them it takes.
func maskAt(words []string) (mask string, count int) {
	if len(words) > 1 && (strings.EqualFold(words[0], "netmask") || strings.EqualFold(words[0], "mask")) {
		return withoutListBrackets(words[1]), 2
	}
	if len(words) == 0 {
		return "", 0
	}
	mask = withoutListBrackets(words[0])
	if addr, _ := netip.ParseAddr(mask); !isMask(addr) {
		return "", 0
	}
	return mask, 1
}

// isMask reports whether an address can only be a netmask or a wildcard mask. No host has one
// that starts with 255 or with 0, apart from 0.0.0.0.
func isMask(addr netip.Addr) bool {
	return addr.Is4() && !addr.IsUnspecified() && (addr.As4()[0] == 255 || addr.As4()[0] == 0)
}

// lengthOf returns how many leading ones a mask has, if it has no others.
func lengthOf(mask netip.Addr) (ones int, ok bool) {
	bytes := mask.As4()
	word := binary.BigEndian.Uint32(bytes[:])
	ones = bits.OnesCount32(word)
	return ones, bits.LeadingZeros32(^word) == ones
}
