package clientip

import (
	"net/netip"
	"strings"
)

// An Addr is an IP address with no zone, unmapped, or the zero Addr for none.
type Addr struct {
	netip.Addr
	// text is the input, when that is already the canonical form. It saves
	// formatting, and so allocating, for IPv4.
	text string
}

// String returns the canonical form, or "" for the zero Addr.
func (a Addr) String() string {
	if a.text != "" || !a.IsValid() {
		return a.text
	}
	return a.Addr.String()
}

// Parse reads an address that may have a port, brackets or a zone. It returns
// the zero Addr for anything else.
func Parse(s string) Addr {
	// The longest address, zone and port; and netip copies bad input into errors.
	if s == "" || len(s) > 128 {
		return Addr{}
	}
	if s[0] == '[' {
		host, port, closed := strings.Cut(s[1:], "]")
		if !closed || port != "" && !isPort(port) {
			return Addr{}
		}
		return parseIPv6(host)
	}
	host := s
	if colon := strings.IndexByte(s, ':'); colon >= 0 {
		if !isPort(s[colon:]) {
			return parseIPv6(s)
		}
		host = s[:colon]
	}
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return Addr{}
	}
	return Addr{ip, host}
}

func parseIPv6(s string) Addr {
	// Cut here, as netip would intern every zone that a client invents.
	s, zone, zoned := strings.Cut(s, "%")
	ip, err := netip.ParseAddr(s)
	if err != nil || ip.Is4() || zoned && zone == "" {
		return Addr{}
	}
	return Addr{Addr: ip.Unmap()}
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

// NoAddressKey is the one key of all peers that have no IP address.
const NoAddressKey = "unknown"

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
)

// Key returns the block of addresses that one client can choose from.
func (a Addr) Key(ipv6Bits int) string {
	switch {
	case a.Is4():
		return a.String()
	case !a.IsValid():
		return NoAddressKey
	case nat64.Contains(a.Addr): // one /64 would hold the whole IPv4 internet
		bytes := a.As16()
		return netip.AddrFrom4([4]byte(bytes[12:])).String()
	case sixToFour.Contains(a.Addr): // one IPv4 address owns the /48
		ipv6Bits = min(ipv6Bits, 48)
	}
	return string(netip.PrefixFrom(a.Addr, ipv6Bits).Masked().AppendTo(make([]byte, 0, 64)))
}
