// Customkey limits each IPv4 /24 or IPv6 /48, with a KeyFunc built on GetClientIP.
package main

import (
	"net/http"
	"net/netip"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
)

func byNetwork(r *http.Request) string {
	addr, err := netip.ParseAddr(ratelimit.GetClientIP(r))
	if err != nil {
		return "" // the middleware falls back to its default key
	}
	bits := 48
	if addr.Is4() {
		bits = 24
	}
	return netip.PrefixFrom(addr, bits).Masked().String()
}

func main() {
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(3)),
		ratelimit.WithKeyFunc(byNetwork),
		ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("127.0.0.1")...))

	demo.Serve(limit(demo.Say("hello")),
		`  for i in 1 2 3 4; do curl -H "X-Forwarded-For: 203.0.113.$i" URL; done  # four neighbours share three requests`)
}
