package clientip

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
)

// A Set is a union of prefixes. A nil Set is empty.
type Set struct {
	// Both lists are sorted and have no overlaps, for a binary search.
	ipv4 []ipv4Range
	ipv6 []netip.Prefix
}

// An ipv4Range is a prefix as integers, which compare several times as fast as
// netip's addresses. It includes both ends.
type ipv4Range struct {
	first, last uint32
}

// NewSet returns the union of the prefixes.
func NewSet(prefixes []netip.Prefix) (*Set, error) {
	sorted := make([]netip.Prefix, len(prefixes))
	for i, p := range prefixes {
		normal, err := Normalize(p)
		if err != nil {
			return nil, fmt.Errorf("prefix %d (%v): %w", i+1, p, err)
		}
		sorted[i] = normal
	}
	slices.SortFunc(sorted, netip.Prefix.Compare)

	set := new(Set)
	for _, p := range sorted {
		// Two prefixes overlap only if one is inside the other, and the wider one
		// sorts first. So if the set holds the start of p, it holds all of p.
		if set.Contains(p.Addr()) {
			continue
		}
		if p.Addr().Is4() {
			set.ipv4 = append(set.ipv4, ipv4RangeOf(p))
		} else {
			set.ipv6 = append(set.ipv6, p)
		}
	}
	return set, nil
}

// mappedPrefixBits is the length of ::ffff:0:0/96, which IPv4-mapped addresses start with.
const mappedPrefixBits = 96

// Normalize turns an IPv4-mapped prefix into plain IPv4, so that it can contain what
// [Parse] returns. It also clears the bits after the prefix's length.
func Normalize(p netip.Prefix) (netip.Prefix, error) {
	if !p.IsValid() {
		return p, errors.New("not a valid prefix; write an address or a CIDR range such as 10.0.0.0/24")
	}
	if p.Addr().Is4In6() {
		if p.Bits() < mappedPrefixBits {
			return p, errors.New("an IPv4-mapped prefix needs at least 96 bits; write it as plain IPv4")
		}
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-mappedPrefixBits)
	}
	return p.Masked(), nil
}

// Contains reports whether one of the set's prefixes holds addr.
func (s *Set) Contains(addr netip.Addr) bool {
	if s == nil {
		return false
	}
	if addr.Is4() {
		return s.containsIPv4(ipv4Bits(addr))
	}
	return s.containsIPv6(addr)
}

// HoldsEveryone reports whether the set has all IPv4 addresses, or all public IPv6 ones. It
// judges by addresses that are far apart, so that halves such as 0.0.0.0/1 count too.
func (s *Set) HoldsEveryone() bool {
	holdsAll := func(addresses ...string) bool {
		return !slices.ContainsFunc(addresses, func(text string) bool { return !s.Contains(netip.MustParseAddr(text)) })
	}
	return holdsAll("1.0.0.0", "63.0.0.0", "126.0.0.0", "128.0.0.0", "191.0.0.0", "223.0.0.0") ||
		holdsAll("2000::", "2400::", "2600::", "2a00::", "2c00::", "3fff::")
}

// containsIPv4 halves the ranges until addr is in the first of them, or is outside
// the span of them all. Most addresses need no halving.
func (s *Set) containsIPv4(addr uint32) bool {
	ranges := s.ipv4
	for len(ranges) > 0 && ranges[0].first <= addr && addr <= ranges[len(ranges)-1].last {
		if addr <= ranges[0].last {
			return true
		}

		middle := len(ranges) / 2
		if addr < ranges[middle].first {
			ranges = ranges[:middle]
		} else {
			ranges = ranges[middle:]
		}
	}
	return false
}

func (s *Set) containsIPv6(addr netip.Addr) bool {
	i, startsPrefix := slices.BinarySearchFunc(s.ipv6, addr, func(p netip.Prefix, addr netip.Addr) int {
		return p.Addr().Compare(addr)
	})
	if startsPrefix {
		return true
	}

	// Only the last prefix that starts before addr can hold it.
	return i > 0 && s.ipv6[i-1].Contains(addr)
}

// ipv4RangeOf converts a normalized IPv4 prefix.
func ipv4RangeOf(p netip.Prefix) ipv4Range {
	first := ipv4Bits(p.Addr())
	hostMask := uint32(math.MaxUint32) >> p.Bits()
	return ipv4Range{first: first, last: first | hostMask}
}

func ipv4Bits(addr netip.Addr) uint32 {
	bytes := addr.As4()
	return binary.BigEndian.Uint32(bytes[:])
}
