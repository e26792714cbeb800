// Package clientip finds the address of a request's client.
package clientip

import (
	"cmp"
	"net/http"
	"net/netip"
)

// Header names, in the canonical form that indexes an http.Header.
const (
	XForwardedFor  = "X-Forwarded-For"
	Forwarded      = "Forwarded"
	XRealIP        = "X-Real-Ip"
	CFConnectingIP = "Cf-Connecting-Ip"
)

// A Resolver holds the client IP options. Its zero value trusts nothing.
type Resolver struct {
	Proxies    *Set
	Hops       int
	UnixSocket bool
	Header     string // canonical; "" means X-Forwarded-For
	IPv6Bits   int    // 0 means 64
}

// Trusts reports whether any trust option is set.
func (res *Resolver) Trusts() bool { return res.Proxies != nil || res.Hops > 0 || res.UnixSocket }

// HeaderName returns the header that the resolver reads.
func (res *Resolver) HeaderName() string {
	if res.Header == "" {
		return XForwardedFor
	}
	return res.Header
}

// ReadsList reports whether the header lists hops, as opposed to one address.
func (res *Resolver) ReadsList() bool {
	return res.Header == "" || res.Header == XForwardedFor || res.Header == Forwarded
}

// inherit returns res with the options that it leaves unset taken from outer.
func (res *Resolver) inherit(outer *Resolver) *Resolver {
	return &Resolver{
		Proxies:    cmp.Or(res.Proxies, outer.Proxies),
		Hops:       cmp.Or(res.Hops, outer.Hops),
		UnixSocket: res.UnixSocket || outer.UnixSocket,
		Header:     cmp.Or(res.Header, outer.Header),
		IPv6Bits:   cmp.Or(res.IPv6Bits, outer.IPv6Bits),
	}
}

// A Stop is why a walk ended.
type Stop uint8

// The stops. From NoEntries on, the walk fell back to a trusted peer.
const (
	UntrustedPeer Stop = iota
	UntrustedEntry
	CountedHops
	SingleHeader
	NoEntries
	BadEntry
	AllTrusted
	TooFewEntries
)

// FellBack reports whether the result is a proxy, for want of a client.
func (s Stop) FellBack() bool { return s >= NoEntries }

func (s Stop) String() string {
	return [...]string{
		UntrustedPeer:  "the peer is not a trusted proxy, so no header is read",
		UntrustedEntry: "this is the first address from the right that is not a trusted proxy",
		CountedHops:    "this entry is as many from the right as there are trusted hops",
		SingleHeader:   "a trusted proxy gave this address",
		NoEntries:      "the trusted proxy sent no address",
		BadEntry:       "an entry is not an IP address",
		AllTrusted:     "every entry is a trusted proxy",
		TooFewEntries:  "there are fewer entries than trusted hops",
	}[s]
}

// A Visitor is shown each entry that a walk reads, from the right.
type Visitor func(entry string, addr netip.Addr, trusted bool)

// resolve changes c from a peer to the client behind it.
func (res *Resolver) resolve(c *Client, header http.Header, visit Visitor) {
	c.Resolver = res
	if !res.trustsPeer(c) {
		c.Stop = UntrustedPeer
	} else if lines := header[res.HeaderName()]; res.ReadsList() {
		c.Stop = res.walk(c, lines, visit)
	} else {
		c.Stop = readSingle(c, lines, visit)
	}
}

func (res *Resolver) trustsPeer(peer *Client) bool {
	switch {
	case res.Proxies == nil && !res.UnixSocket:
		return res.Hops > 0
	case peer.UnixPeer:
		return res.UnixSocket
	default:
		return res.Proxies.Contains(peer.Addr)
	}
}

// walk goes from the right, where our own proxies wrote, and stops at the first
// entry that it can't vouch for: all to the left of that is the client's text.
func (res *Resolver) walk(c *Client, lines []string, visit Visitor) Stop {
	entries, parse := list{lines: lines}, Parse
	if res.Header == Forwarded {
		entries.quoted, parse = true, parseForwarded
	}
	for hop := 1; ; hop++ {
		entry := entries.previous()
		switch {
		case entry != "":
		case hop == 1:
			return NoEntries
		case res.Hops > 0:
			return TooFewEntries
		default:
			return AllTrusted
		}
		addr, text := parse(entry)
		trusted := addr.IsValid() && (hop < res.Hops || res.Hops == 0 && res.Proxies.Contains(addr))
		if visit != nil {
			visit(entry, addr, trusted)
		}
		if trusted {
			continue
		}
		if !addr.IsValid() {
			return BadEntry
		}
		if c.Addr, c.text = addr, text; res.Hops > 0 {
			return CountedHops
		}
		return UntrustedEntry
	}
}

// readSingle takes the last line, since a proxy that adds a line instead of
// replacing it leaves the client's own before it.
func readSingle(c *Client, lines []string, visit Visitor) Stop {
	if len(lines) == 0 {
		return NoEntries
	}
	entry := trim(lines[len(lines)-1])
	addr, text := Parse(entry)
	if visit != nil {
		visit(entry, addr, false)
	}
	if !addr.IsValid() {
		return BadEntry
	}
	c.Addr, c.text = addr, text
	return SingleHeader
}

// IsForwarded reports whether the header has the marks of a proxy.
func (res *Resolver) IsForwarded(h http.Header) bool {
	return h[XForwardedFor] != nil || h[XRealIP] != nil || h[Forwarded] != nil || h[CFConnectingIP] != nil ||
		res.Header != "" && h[res.Header] != nil
}
