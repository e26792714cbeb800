package clientip

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// A Set holds prefixes, sorted and disjoint, for a binary search.
type Set struct{ prefixes []netip.Prefix }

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
	disjoint := sorted[:0]
	for _, p := range sorted {
		if n := len(disjoint); n == 0 || !disjoint[n-1].Contains(p.Addr()) {
			disjoint = append(disjoint, p)
		}
	}
	return &Set{disjoint}, nil
}

// Contains reports whether a prefix holds addr. A nil Set is empty.
func (s *Set) Contains(addr netip.Addr) bool {
	if s == nil || len(s.prefixes) == 0 {
		return false
	}
	candidates := s.prefixes
	for len(candidates) > 1 {
		if mid := len(candidates) / 2; addr.Compare(candidates[mid].Addr()) < 0 {
			candidates = candidates[:mid]
		} else {
			candidates = candidates[mid:]
		}
	}
	return candidates[0].Contains(addr)
}
