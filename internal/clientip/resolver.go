// Package clientip finds the address of a request's client.
package clientip

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strings"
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

// Inherit returns res with the options that it leaves unset taken from outer.
func (res *Resolver) Inherit(outer *Resolver) *Resolver {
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

// A Client is the result of a walk.
type Client struct {
	Addr     Addr
	Stop     Stop
	Resolver *Resolver
}

// Key returns the client's rate-limiting key.
func (c *Client) Key() string { return c.Addr.Key(cmp.Or(c.Resolver.IPv6Bits, 64)) }

// A Peer is the other end of a connection.
type Peer struct {
	Addr Addr
	Unix bool
}

// PeerOf returns the peer of a request.
func PeerOf(r *http.Request) Peer {
	// A unix peer names itself, and could choose a trusted "10.0.0.1:80".
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok && strings.HasPrefix(local.Network(), "unix") {
		return Peer{Unix: true}
	}
	return Peer{Addr: Parse(r.RemoteAddr)}
}

// A Visitor is shown each entry that a walk reads, from the right.
type Visitor func(entry string, addr Addr, trusted bool)

// Resolve finds the client behind peer. The visitor may be nil.
func (res *Resolver) Resolve(peer Peer, header http.Header, visit Visitor) Client {
	if !res.trustsPeer(peer) {
		return Client{peer.Addr, UntrustedPeer, res}
	}
	addr, stop := res.walk(header[res.HeaderName()], visit)
	if stop.FellBack() {
		addr = peer.Addr
	}
	return Client{addr, stop, res}
}

func (res *Resolver) trustsPeer(peer Peer) bool {
	switch {
	case res.Proxies == nil && !res.UnixSocket:
		return res.Hops > 0
	case peer.Unix:
		return res.UnixSocket
	default:
		return res.Proxies.Contains(peer.Addr.Addr)
	}
}

// walk goes from the right, where our own proxies wrote, and stops at the first
// entry that it can't vouch for: all to the left of that is the client's text.
func (res *Resolver) walk(lines []string, visit Visitor) (Addr, Stop) {
	if !res.ReadsList() {
		return readSingle(lines, visit)
	}
	entries := list{lines: lines, quoted: res.Header == Forwarded}
	for hop := 1; ; hop++ {
		entry := entries.previous()
		switch {
		case entry != "":
		case hop == 1:
			return Addr{}, NoEntries
		case res.Hops > 0:
			return Addr{}, TooFewEntries
		default:
			return Addr{}, AllTrusted
		}
		var addr Addr
		if entries.quoted {
			addr = parseForwarded(entry)
		} else {
			addr = Parse(entry)
		}
		trusted := addr.IsValid() && (hop < res.Hops || res.Hops == 0 && res.Proxies.Contains(addr.Addr))
		if visit != nil {
			visit(entry, addr, trusted)
		}
		switch {
		case trusted:
		case !addr.IsValid():
			return Addr{}, BadEntry
		case res.Hops > 0:
			return addr, CountedHops
		default:
			return addr, UntrustedEntry
		}
	}
}

// readSingle takes the last line, since a proxy that adds a line instead of
// replacing it leaves the client's own before it.
func readSingle(lines []string, visit Visitor) (Addr, Stop) {
	if len(lines) == 0 {
		return Addr{}, NoEntries
	}
	entry := trim(lines[len(lines)-1])
	addr := Parse(entry)
	if visit != nil {
		visit(entry, addr, false)
	}
	if !addr.IsValid() {
		return Addr{}, BadEntry
	}
	return addr, SingleHeader
}

// IsForwarded reports whether the header has the marks of a proxy.
func IsForwarded(h http.Header) bool {
	return h[XForwardedFor] != nil || h[XRealIP] != nil || h[Forwarded] != nil || h[CFConnectingIP] != nil
}

// A Context carries a resolved client to the handlers below.
type Context struct {
	context.Context
	Client Client
}

type contextKey struct{}

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if key == (contextKey{}) {
		return &c.Client
	}
	return c.Context.Value(key)
}

// Resolved returns the client that an outer layer resolved, or nil.
func Resolved(ctx context.Context) *Client {
	client, _ := ctx.Value(contextKey{}).(*Client)
	return client
}

var trustNothing Resolver

// Of returns the resolved client of a request, or else its peer.
func Of(r *http.Request) Client {
	if client := Resolved(r.Context()); client != nil {
		return *client
	}
	return Client{PeerOf(r).Addr, UntrustedPeer, &trustNothing}
}
