package clientip

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
)

// A Set holds prefixes, sorted and disjoint, for a binary search.
type Set struct {
	ipv4 []ipv4Range // as integers, which compare several times as fast
	ipv6 []netip.Prefix
}

type ipv4Range struct{ first, last uint32 }

func ipv4Bits(addr netip.Addr) uint32 {
	bytes := addr.As4()
	return binary.BigEndian.Uint32(bytes[:])
}

// Normalize unmaps and masks a prefix, so that it can contain what [Parse] returns.
func Normalize(p netip.Prefix) (netip.Prefix, error) {
	if !p.IsValid() {
		return p, errors.New("not a valid prefix; write an address or a CIDR range such as 10.0.0.0/24")
	}
	if p.Addr().Is4In6() {
		if p.Bits() < 96 {
			return p, errors.New("an IPv4-mapped prefix needs at least 96 bits; write it as plain IPv4")
		}
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked(), nil
}

// NewSet returns the union of the prefixes.
func NewSet(prefixes []netip.Prefix) (*Set, error) {
	sorted := make([]netip.Prefix, len(prefixes))
	for i, p := range prefixes {
		var err error
		if sorted[i], err = Normalize(p); err != nil {
			return nil, fmt.Errorf("prefix %d (%v): %w", i+1, p, err)
		}
	}
	slices.SortFunc(sorted, netip.Prefix.Compare)
	set := new(Set)
	for _, p := range sorted {
		switch {
		case set.Contains(p.Addr()): // inside a wider one, which sorts first
		case p.Addr().Is4():
			first := ipv4Bits(p.Addr())
			set.ipv4 = append(set.ipv4, ipv4Range{first, first | math.MaxUint32>>p.Bits()})
		default:
			set.ipv6 = append(set.ipv6, p)
		}
	}
	return set, nil
}

// Contains reports whether a prefix holds addr. A nil Set is empty.
func (s *Set) Contains(addr netip.Addr) bool {
	if s == nil {
		return false
	}
	if !addr.Is4() {
		i, found := slices.BinarySearchFunc(s.ipv6, addr, func(p netip.Prefix, addr netip.Addr) int { return p.Addr().Compare(addr) })
		return found || i > 0 && s.ipv6[i-1].Contains(addr)
	}
	bits, ranges := ipv4Bits(addr), s.ipv4
	for len(ranges) > 0 && ranges[0].first <= bits && bits <= ranges[len(ranges)-1].last {
		switch mid := len(ranges) / 2; {
		case bits <= ranges[0].last:
			return true
		case bits < ranges[mid].first:
			ranges = ranges[:mid]
		default:
			ranges = ranges[mid:]
		}
	}
	return false
}
