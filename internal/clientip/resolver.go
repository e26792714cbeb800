package clientip

import (
	"cmp"
	"net/http"
)

// Header names, in the canonical form that indexes an http.Header.
const (
	XForwardedFor  = "X-Forwarded-For"
	Forwarded      = "Forwarded"
	XRealIP        = "X-Real-Ip"
	CFConnectingIP = "Cf-Connecting-Ip"

	cloudFrontViewerAddress = "Cloudfront-Viewer-Address"
)

// A Resolver holds the client IP options. Its zero value trusts nothing.
type Resolver struct {
	Proxies    *Set   // the addresses of trusted proxies; nil if none were given
	Hops       int    // how many proxies stand in front; 0 if they aren't counted
	UnixSocket bool   // whether a peer on a unix socket is a trusted proxy
	Header     string // the header to read, in canonical form; "" means X-Forwarded-For
	IPv6Bits   int    // how many leading bits of an IPv6 address make a key; 0 means 64
}

// ResolveRequest fills in the zero Client c with the client of r. If an outer layer
// has resolved r before, its options stand in for those that res leaves unset. The
// visitor may be nil.
func (res *Resolver) ResolveRequest(c *Client, r *http.Request, visit Visitor) {
	if outer := Resolved(r.Context()); outer != nil {
		res = res.inherit(outer.Resolver)
	}
	c.Resolver = res

	c.setPeer(r)
	if !res.trustsPeer(c) {
		c.Stop = UntrustedPeer
		return
	}

	lines := r.Header[res.HeaderName()]
	if res.ReadsList() {
		c.Stop = res.walk(c, lines, visit)
	} else {
		c.Stop = res.readSingle(c, lines, visit)
	}
}

// inherit returns a copy of res in which unset options are taken from outer.
func (res *Resolver) inherit(outer *Resolver) *Resolver {
	return &Resolver{
		Proxies:    cmp.Or(res.Proxies, outer.Proxies),
		Hops:       cmp.Or(res.Hops, outer.Hops),
		UnixSocket: res.UnixSocket || outer.UnixSocket,
		Header:     cmp.Or(res.Header, outer.Header),
		IPv6Bits:   cmp.Or(res.IPv6Bits, outer.IPv6Bits),
	}
}

// trustsPeer reports whether the peer is a proxy whose header may be believed.
func (res *Resolver) trustsPeer(peer *Client) bool {
	switch {
	case res.Proxies == nil && !res.UnixSocket:
		// No option says which peers are proxies, so a count of hops trusts them all.
		return res.Hops > 0
	case peer.UnixPeer:
		return res.UnixSocket
	default:
		return res.Proxies.Contains(peer.Addr)
	}
}

// Trusts reports whether any trust option is set.
func (res *Resolver) Trusts() bool {
	return res.Proxies != nil || res.Hops > 0 || res.UnixSocket
}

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

// IsForwarded reports whether h has a header that proxies add: a well-known one, or
// the one that the resolver reads.
func (res *Resolver) IsForwarded(h http.Header) bool {
	for _, name := range [...]string{XForwardedFor, XRealIP, Forwarded, CFConnectingIP} {
		if h[name] != nil {
			return true
		}
	}
	return res.Header != "" && h[res.Header] != nil
}
