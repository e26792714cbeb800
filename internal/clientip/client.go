package clientip

import (
	"cmp"
	"context"
	"encoding/binary"
	"math/bits"
	"net"
	"net/http"
	"net/netip"
)

// A Client is a request's peer, and after [Resolver.ResolveRequest] whoever is behind it.
// It is filled in place, as copying it would cost as much as parsing it.
type Client struct {
	Addr     netip.Addr // the zero Addr if there is none
	text     string     // Addr's canonical form, if the request had it
	Resolver *Resolver
	Stop     Stop
	UnixPeer bool
}

// String returns the exact address, or "" if there is none.
func (c *Client) String() string {
	if c.text != "" || !c.Addr.IsValid() {
		return c.text
	}
	return c.Addr.String()
}

// NoAddressKey is the one key of all peers that have no IP address.
const NoAddressKey = "unknown"

// Key returns the block of addresses that the client can choose from.
func (c *Client) Key() string {
	if c.text != "" {
		return c.text
	}
	if !c.Addr.Is6() {
		return cmp.Or(c.String(), NoAddressKey)
	}
	bytes, length := c.Addr.As16(), cmp.Or(c.Resolver.IPv6Bits, 64)
	high := binary.BigEndian.Uint64(bytes[:])
	switch {
	case high == 0x64_ff9b<<32 && [4]byte(bytes[8:]) == [4]byte{}: // NAT64: one /64 would hold the whole IPv4 internet
		return netip.AddrFrom4([4]byte(bytes[12:])).String()
	case high>>48 == 0x2002: // 6to4: one IPv4 address owns the /48
		length = min(length, 48)
	case length == 64:
		return network64(high)
	}
	network, _ := c.Addr.Prefix(length) // length is in range
	return network.String()
}

// network64 prints a /64 as netip does, but sooner: the longest run of
// zeros, which "::" stands for, is always the one at the end.
func network64(high uint64) string {
	var key [32]byte
	n := 0
	for ; high != 0; high <<= 16 {
		group := uint16(high >> 48)
		for shift := (bits.Len16(group|1) - 1) &^ 3; shift >= 0; shift -= 4 {
			key[n], n = "0123456789abcdef"[group>>uint(shift)&15], n+1
		}
		key[n], n = ':', n+1
	}
	n = max(0, n-1)
	return string(key[:n+copy(key[n:], "::/64")])
}

func (c *Client) setPeer(r *http.Request) {
	// A unix peer names itself, and could choose a trusted "10.0.0.1:80".
	if _, c.UnixPeer = r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr); !c.UnixPeer {
		c.Addr, c.text = Parse(r.RemoteAddr)
	}
}

// ResolveRequest fills in the zero Client c. Options that res leaves unset are
// those of the layer that resolved r before, if one did. The visitor may be nil.
func (res *Resolver) ResolveRequest(c *Client, r *http.Request, visit Visitor) {
	if outer := Resolved(r.Context()); outer != nil {
		res = res.inherit(outer.Resolver)
	}
	c.setPeer(r)
	res.resolve(c, r.Header, visit)
}

// A Context carries a resolved client to the handlers below.
type Context struct {
	context.Context
	Client Client
}

type contextKey struct{ _ byte }

var clientKey = new(contextKey)

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if key == clientKey {
		return &c.Client
	}
	return c.Context.Value(key)
}

// Resolved returns the client that an outer layer resolved, or nil.
func Resolved(ctx context.Context) *Client {
	client, _ := ctx.Value(clientKey).(*Client)
	return client
}

var trustNothing Resolver

// Of returns the resolved client of a request, or else its peer, which it puts in
// the zero Client scratch.
func Of(r *http.Request, scratch *Client) *Client {
	if client := Resolved(r.Context()); client != nil {
		return client
	}
	scratch.Resolver = &trustNothing
	scratch.setPeer(r)
	return scratch
}
