package ratelimit_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestIPKeyFunc(t *testing.T) {
	tests := map[string]string{
		"203.0.113.7:1":              "203.0.113.7",
		"[::ffff:203.0.113.7]:1":     "203.0.113.7",
		"[2001:DB8:1:2:a:b:c:d]:1":   "2001:db8:1:2::/64",
		"[::1]:1":                    "::/64",
		"[64:ff9b::cb00:7107]:1":     "203.0.113.7",
		"[2002:cb00:7107:beef::1]:1": "2002:cb00:7107::/48",
		"203.0.113.7:65536":          "unknown",
		"junk":                       "unknown",
		"":                           "unknown",
	}
	for peer, want := range tests {
		equal(t, peer, ratelimit.IPKeyFunc(request(peer, xff, "192.0.2.66")), want)
	}
}

func TestIPv6KeysPrintAsNetipDoes(t *testing.T) {
	// These make runs of zero groups, and groups of every length.
	byteValues := []byte{0, 0, 0, 1, 0x10, 0xab}

	random := rand.New(rand.NewPCG(5, 5))
	for range 5000 {
		bytes := [16]byte{9: 1} // a bit outside the /64, which the key must drop
		for i := range 8 {
			bytes[i] = byteValues[random.IntN(len(byteValues))]
		}
		addr := netip.AddrFrom16(bytes)

		want := netip.PrefixFrom(addr, 64).Masked().String()
		equal(t, "key", ratelimit.IPKeyFunc(request(addr.String())), want)
	}
}

func TestTrustedProxyKeyFunc(t *testing.T) {
	const realIP, cloudflare = "X-Real-IP", "CF-Connecting-IP"
	tests := []struct {
		headers []string
		want    string
	}{
		{
			headers: []string{xff, "192.0.2.66", xff, "192.0.2.67, 203.0.113.7", realIP, "192.0.2.68"},
			want:    "203.0.113.7",
		},
		{headers: []string{realIP, "203.0.113.7", cloudflare, "192.0.2.66"}, want: "203.0.113.7"},
		{headers: []string{cloudflare, "203.0.113.7"}, want: "203.0.113.7"},
		{headers: []string{xff, "junk", realIP, "192.0.2.66"}, want: "10.0.0.1"},
		{headers: []string{xff, "", realIP, "192.0.2.66"}, want: "10.0.0.1"},
		{headers: []string{realIP, "junk", cloudflare, "192.0.2.66"}, want: "10.0.0.1"},
		{headers: nil, want: "10.0.0.1"},
	}
	for _, c := range tests {
		r := request("10.0.0.1:1", c.headers...)
		equal(t, fmt.Sprint(c.headers), ratelimit.TrustedProxyKeyFunc(r), c.want)
		equal(t, fmt.Sprint(c.headers), ratelimit.GetClientIPFromHeaders(r), c.want)
	}

	r := request("10.0.0.1:1", xff, "2001:db8:1:2::7")
	equal(t, "an IPv6 key", ratelimit.TrustedProxyKeyFunc(r), "2001:db8:1:2::/64")
	equal(t, "an IPv6 address", ratelimit.GetClientIPFromHeaders(r), "2001:db8:1:2::7")
}

func TestHeaderKeyFunc(t *testing.T) {
	key := ratelimit.HeaderKeyFunc("x-api-key")
	equal(t, "present", key(request(alice, "X-API-Key", "k1", "X-API-Key", "k2")), "header:k1")
	equal(t, "empty", key(request(alice, "X-API-Key", "")), "ip:203.0.113.7")
	equal(t, "absent", key(request(alice)), "ip:203.0.113.7")
	equal(t, "Host", ratelimit.HeaderKeyFunc("host")(request(alice)), "header:example.com")
	mentions(t, panicOf(func() { ratelimit.HeaderKeyFunc("") }), "not a header name")
}

// composite returns the composite key of functions that return the given parts.
func composite(parts ...string) string {
	var fns []ratelimit.KeyFunc
	for _, part := range parts {
		fns = append(fns, func(*http.Request) string { return part })
	}
	return ratelimit.CompositeKeyFunc(fns...)(request(alice))
}

func TestCompositeKeyFunc(t *testing.T) {
	equal(t, "escaped", composite("a:b", `c\`, "d"), `a\:b:c\\:d`)
	equal(t, "a missing part", composite("", "/orders"), `ip\:203.0.113.7:/orders`)
	mentions(t, panicOf(func() { ratelimit.CompositeKeyFunc() }), "at least one")
	mentions(t, panicOf(func() { ratelimit.CompositeKeyFunc(nil) }), "is nil")
}

func TestDifferentPartsMakeDifferentCompositeKeys(t *testing.T) {
	parts := []string{"a", ":", `\`, "a:", `a\`, `\:`, ":a", `\\`}

	// Each pair is used as two parts, and joined into one. Some pairs join into the same text.
	keys := map[string]bool{}
	joined := map[string]bool{}
	for _, a := range parts {
		for _, b := range parts {
			keys[composite(a, b)] = true
			keys[composite(a+b)] = true
			joined[a+b] = true
		}
	}

	pairs := len(parts) * len(parts)
	equal(t, "distinct keys", len(keys), pairs+len(joined))
}
