package ratelimit

import (
	"fmt"
	"net/http"
	"net/netip"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// WithTrustedProxies names your own proxies. When the peer is one of them, the
// client is the first X-Forwarded-For entry from the right that isn't. List as
// little as you can: whoever is inside these ranges can pose as any client.
// Given several times, the prefixes add up.
func WithTrustedProxies(prefixes ...netip.Prefix) Option {
	return option("WithTrustedProxies", forClientIP, func(c *config) {
		c.trustsProxies = true
		c.proxies = append(c.proxies, prefixes...)
	}).repeatable()
}

// WithTrustedHops takes the nth X-Forwarded-For entry from the right as the
// client, for platforms that publish no ranges. Alone it trusts any peer, so
// there must be no way around the proxies; with [WithTrustedProxies] or
// [WithTrustedUnixSocket], it trusts only those peers.
func WithTrustedHops(n int) Option {
	return option("WithTrustedHops", forClientIP, func(c *config) {
		c.require(n >= 1, "WithTrustedHops(%d): pass the number of proxies in front, at least 1", n)
		c.resolver.Hops = n
	})
}

// WithTrustedUnixSocket trusts a peer on a unix socket as a proxy.
func WithTrustedUnixSocket() Option {
	return option("WithTrustedUnixSocket", forClientIP, func(c *config) {
		c.resolver.UnixSocket = true
	}).repeatable()
}

// WithClientIPHeader reads the named header instead of X-Forwarded-For. Forwarded
// (RFC 7239) is read from the right too; any other header, such as X-Real-IP or
// CF-Connecting-IP, holds one address on its last line, and your proxy must
// always set it. It needs one of the WithTrusted options.
func WithClientIPHeader(name string) Option {
	return option("WithClientIPHeader", forClientIP, func(c *config) {
		c.resolver.Header = mustBeHeaderName("WithClientIPHeader", name)
	})
}

// WithIPv6Prefix sets how many leading bits of an IPv6 address make one key. The
// default is 64, the least that a subscriber gets; many get a 56 or a 48.
func WithIPv6Prefix(bits int) Option {
	return option("WithIPv6Prefix", forClientIP, func(c *config) {
		c.require(1 <= bits && bits <= 128, "WithIPv6Prefix(%d): pass 1 to 128, such as 64 or 56", bits)
		c.resolver.IPv6Bits = bits
	})
}

// FromNetworks returns a test, for [WithSkip], of whether the client is inside
// one of the prefixes. It is false when the address may be a proxy's, which
// strangers can hide behind: when a trusted proxy named no client, and when an
// untrusted peer sent forwarding headers. It panics on an invalid prefix.
func FromNetworks(prefixes ...netip.Prefix) func(*http.Request) bool {
	networks := mustMakeSet("FromNetworks", prefixes)
	return func(r *http.Request) bool {
		client := clientip.Of(r, new(clientip.Client))
		if !networks.Contains(client.Addr) {
			return false
		}
		return !client.Stop.FellBack() && !isUnlistedProxy(r, client)
	}
}

// isUnlistedProxy reports whether the client is a peer that sent forwarding headers
// though it isn't trusted.
func isUnlistedProxy(r *http.Request, client *clientip.Client) bool {
	return client.Stop == clientip.UntrustedPeer && client.Resolver.IsForwarded(r.Header)
}

func mustMakeSet(caller string, prefixes []netip.Prefix) *clientip.Set {
	set, err := clientip.NewSet(prefixes)
	if err != nil {
		panic(fmt.Sprintf("ratelimit: %s: %v", caller, err))
	}
	return set
}
