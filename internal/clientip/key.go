package clientip

import (
	"cmp"
	"encoding/binary"
	"net/netip"
)

// NoAddressKey is the key that all peers with no IP address share.
const NoAddressKey = "unknown"

// defaultIPv6Bits is the length of the smallest network that a subscriber gets.
const defaultIPv6Bits = 64

// Two kinds of IPv6 address stand for an IPv4 address.
const (
	// A NAT64 address is 64:ff9b::/96 followed by the IPv4 address. These are its
	// first 64 bits, and the next 32 are zero.
	nat64High = 0x0064_ff9b_0000_0000

	// A 6to4 address is 2002::/16 followed by the IPv4 address, whose owner gets
	// the whole /48.
	sixToFourFirstGroup = 0x2002
	sixToFourBits       = 48
)

// Key names the block of addresses that the client can choose from: one IPv4
// address, or an IPv6 network.
func (c *Client) Key() string {
	switch {
	case c.text != "": // only an IPv4 address has a text
		return c.text
	case c.Addr.Is4():
		return c.Addr.String()
	case c.Addr.Is6():
		return ipv6Key(c.Addr, cmp.Or(c.Resolver.IPv6Bits, defaultIPv6Bits))
	default:
		return NoAddressKey
	}
}

// ipv6Key returns the key of an IPv6 address, which is usually its network of the
// given length.
func ipv6Key(addr netip.Addr, bits int) string {
	bytes := addr.As16()
	high := binary.BigEndian.Uint64(bytes[:8])

	// One NAT64 network holds the whole IPv4 internet, so the key is the IPv4 address.
	if high == nat64High && binary.BigEndian.Uint32(bytes[8:12]) == 0 {
		return netip.AddrFrom4([4]byte(bytes[12:])).String()
	}
	if binary.BigEndian.Uint16(bytes[:2]) == sixToFourFirstGroup {
		bits = min(bits, sixToFourBits)
	}

	if bits == 64 {
		return network64(high)
	}
	network, _ := addr.Prefix(bits) // this can't fail, as bits is from 1 to 128
	return network.String()
}
