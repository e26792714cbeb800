package ratelimit

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"unicode"

	"github.com/ratelimit/ratelimit/internal/clientip"
	"github.com/ratelimit/ratelimit/internal/textfile"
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
	return option("WithTrustedUnixSocket", forClientIP, func(c *config) { c.resolver.UnixSocket = true }).repeatable()
}

// WithClientIPHeader reads the named header instead of X-Forwarded-For. Forwarded
// (RFC 7239) is walked in the same way; any other header, such as X-Real-IP or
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
// strangers can hide behind: when the walk fell back to the proxy, and when an
// untrusted peer sent forwarding headers. It panics on an invalid prefix.
func FromNetworks(prefixes ...netip.Prefix) func(*http.Request) bool {
	networks := mustMakeSet("FromNetworks", prefixes)
	return func(r *http.Request) bool {
		client := clientip.Of(r, new(clientip.Client))
		if !networks.Contains(client.Addr) || client.Stop.FellBack() {
			return false
		}
		return client.Stop != clientip.UntrustedPeer || !client.Resolver.IsForwarded(r.Header)
	}
}

func mustMakeSet(caller string, prefixes []netip.Prefix) *clientip.Set {
	set, err := clientip.NewSet(prefixes)
	if err != nil {
		panic(fmt.Sprintf("ratelimit: %s: %v", caller, err))
	}
	return set
}

// PrivateNetworks returns the private (RFC 1918 and RFC 4193) and loopback
// ranges. Trusting them all lets any client inside them forge its address.
func PrivateNetworks() []netip.Prefix {
	return MustParsePrefixes("10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 127.0.0.0/8 fc00::/7 ::1")
}

// ParsePrefixes reads CIDR ranges and bare addresses. Each value may be a whole
// list, such as an environment variable or a file: commas, semicolons, white space
// and quotes separate entries, and "#" starts a comment.
func ParsePrefixes(values ...string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, value := range values {
		for number, line := range textfile.Lines(value) {
			for entry := range strings.FieldsFuncSeq(line, separatesPrefixes) {
				prefix, err := parsePrefix(entry)
				if err != nil {
					return nil, fmt.Errorf("ratelimit: line %d: %.64q: %w", number, entry, err)
				}
				prefixes = append(prefixes, prefix)
			}
		}
	}
	return prefixes, nil
}

// MustParsePrefixes is [ParsePrefixes], but panics on a bad entry.
func MustParsePrefixes(values ...string) []netip.Prefix {
	prefixes, err := ParsePrefixes(values...)
	if err != nil {
		panic(err.Error())
	}
	return prefixes
}

func separatesPrefixes(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;"'`, r) }

func parsePrefix(entry string) (netip.Prefix, error) {
	host, bits, isRange := strings.Cut(entry, "/")
	// A failure leaves an invalid prefix, which Normalize explains.
	addr, _ := clientip.Parse(host)
	prefix := netip.PrefixFrom(addr, addr.BitLen())
	if isRange {
		host, _, _ = strings.Cut(strings.Trim(host, "[]"), "%")
		prefix, _ = netip.ParsePrefix(host + "/" + bits)
	}
	return clientip.Normalize(prefix)
}
