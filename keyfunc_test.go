package ratelimit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestIPKeyFunc(t *testing.T) {
	for peer, want := range map[string]string{
		"203.0.113.7:1":              "203.0.113.7",
		"[::ffff:203.0.113.7]:1":     "203.0.113.7",
		"[2001:DB8:1:2:a:b:c:d]:1":   "2001:db8:1:2::/64",
		"[::1]:1":                    "::/64",
		"[64:ff9b::cb00:7107]:1":     "203.0.113.7",
		"[2002:cb00:7107:beef::1]:1": "2002:cb00:7107::/48",
		"203.0.113.7:65536":          "unknown",
		"junk":                       "unknown",
		"":                           "unknown",
	} {
		equal(t, peer, ratelimit.IPKeyFunc(request(peer, xff, "192.0.2.66")), want)
	}
}

func TestIPv6KeysPrintAsNetipDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for range 5000 {
		bytes := [16]byte{9: 1}
		for i := range 8 {
			bytes[i] = []byte{0, 0, 0, 1, 0x10, 0xab}[random.IntN(6)]
		}
		addr := netip.AddrFrom16(bytes)
		equal(t, "key", ratelimit.IPKeyFunc(request(addr.String())), netip.PrefixFrom(addr, 64).Masked().String())
	}
}

func TestTrustedProxyKeyFunc(t *testing.T) {
	const realIP, cloudflare = "X-Real-IP", "CF-Connecting-IP"
	for _, c := range []struct {
		headers []string
		want    string
	}{
		{[]string{xff, "192.0.2.66", xff, "192.0.2.67, 203.0.113.7", realIP, "192.0.2.68"}, "203.0.113.7"},
		{[]string{realIP, "203.0.113.7", cloudflare, "192.0.2.66"}, "203.0.113.7"},
		{[]string{cloudflare, "203.0.113.7"}, "203.0.113.7"},
		{[]string{xff, "junk", realIP, "192.0.2.66"}, "10.0.0.1"},
		{[]string{xff, "", realIP, "192.0.2.66"}, "10.0.0.1"},
		{[]string{realIP, "junk", cloudflare, "192.0.2.66"}, "10.0.0.1"},
		{nil, "10.0.0.1"},
	} {
		r := request("10.0.0.1:1", c.headers...)
		equal(t, fmt.Sprint(c.headers), ratelimit.TrustedProxyKeyFunc(r), c.want)
		equal(t, fmt.Sprint(c.headers), ratelimit.GetClientIPFromHeaders(r), c.want)
	}
	r := request("10.0.0.1:1", xff, "2001:db8:1:2::7")
	equal(t, "IPv6", ratelimit.TrustedProxyKeyFunc(r)+" "+ratelimit.GetClientIPFromHeaders(r), "2001:db8:1:2::/64 2001:db8:1:2::7")
}

func TestHeaderKeyFunc(t *testing.T) {
	key := ratelimit.HeaderKeyFunc("x-api-key")
	equal(t, "present", key(request(alice, "X-API-Key", "k1", "X-API-Key", "k2")), "header:k1")
	equal(t, "empty", key(request(alice, "X-API-Key", "")), "ip:203.0.113.7")
	equal(t, "absent", key(request(alice)), "ip:203.0.113.7")
	equal(t, "Host", ratelimit.HeaderKeyFunc("host")(request(alice)), "header:example.com")
	mentions(t, panicOf(func() { ratelimit.HeaderKeyFunc("") }), "not a header name")
}

type (
	userKey  struct{}
	userName string
	account  struct{ id int }
)

func (a *account) String() string { return fmt.Sprint("acct-", a.id) }

func TestUserIDKeyFunc(t *testing.T) {
	const byAddress = "ip:203.0.113.7"
	for _, c := range []struct {
		value any
		want  string
		warns bool
	}{
		{"ada", "user:ada", false},
		{userName("ada"), "user:ada", false},
		{new("ada"), "user:ada", false},
		{0, "user:0", false},
		{int64(-7), "user:-7", false},
		{new(uint8(7)), "user:7", false},
		{[2]byte{1, 2}, "user:[1 2]", false},
		{&account{7}, "user:acct-7", false},
		{new(netip.IPv6Loopback()), "user:::1", false},
		{nil, byAddress, false},
		{net.IP(nil), byAddress, false},
		{"", byAddress, false},
		{(*account)(nil), byAddress, false},
		{struct{ p *int }{new(1)}, byAddress, true},
		{[1]*int{new(1)}, byAddress, true},
		{map[string]int{}, byAddress, true},
	} {
		log := captureLog(t)
		r := request(alice).WithContext(context.WithValue(t.Context(), userKey{}, c.value))
		equal(t, fmt.Sprintf("%T", c.value), ratelimit.UserIDKeyFunc(userKey{})(r), c.want)
		equal(t, fmt.Sprintf("%T warns", c.value), log.lines() == 1, c.warns)
	}
	mentions(t, panicOf(func() { ratelimit.UserIDKeyFunc(nil) }), "context.WithValue")
}

func TestPathKeys(t *testing.T) {
	for _, target := range []string{"/orders", "//orders/", "/%6frders?page=2", "/x/../orders/."} {
		r := httptest.NewRequest(http.MethodPost, target, nil)
		got := fmt.Sprint(ratelimit.PathKeyFunc(r), " ", ratelimit.MethodPathKeyFunc(r), " ", ratelimit.IPPathKeyFunc(r))
		equal(t, target, got, "/orders POST:/orders 192.0.2.1:/orders")
	}
	for method, want := range map[string]string{"HEAD": "GET:/", "DELETE": "DELETE:/", "get": "OTHER:/", "INVENTED": "OTHER:/"} {
		equal(t, method, ratelimit.MethodPathKeyFunc(httptest.NewRequest(method, "http://example.com", nil)), want)
	}
}

func TestRouteKeyFunc(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("GET /users/{id}", okHandler)
	mux.Handle("/teams/{id}/", okHandler)
	key := ratelimit.RouteKeyFunc(mux)
	for _, c := range [][3]string{
		{"GET", "/users/1", "GET /users/{id}"},
		{"HEAD", "/users/..%2Flogin", "GET /users/{id}"},
		{"GET", "//users/2", "GET /users/{id}"},
		{"GET", "/teams/1", "/teams/{id}/"},
		{"CONNECT", "/teams/1/", "/teams/{id}/"},
		{"CONNECT", "/teams/1", "unmatched"},
		{"POST", "/users/1", "unmatched"},
		{"GET", "/nothing", "unmatched"},
	} {
		equal(t, c[0]+" "+c[1], key(httptest.NewRequest(c[0], c[1], nil)), c[2])
	}
}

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
	parts, seen := []string{"a", ":", `\`, "a:", `a\`, `\:`, ":a", `\\`}, map[string]bool{}
	for _, a := range parts {
		for _, b := range parts {
			seen[composite(a, b)], seen[composite(a+b)] = true, true
		}
	}
	joined := map[string]bool{}
	for _, a := range parts {
		for _, b := range parts {
			joined[a+b] = true
		}
	}
	equal(t, "distinct keys", len(seen), len(parts)*len(parts)+len(joined))
	mentions(t, panicOf(func() { ratelimit.CompositeKeyFunc() }), "at least one")
	mentions(t, panicOf(func() { ratelimit.CompositeKeyFunc(nil) }), "is nil")
}
