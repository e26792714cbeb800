package ratelimit_test

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/ratelimit/ratelimit"
)

const xff = "X-Forwarded-For"

// clientOf returns the client that a handler sees under the given options.
func clientOf(r *http.Request, opts ...ratelimit.Option) string {
	return seenBelow(r, ratelimit.GetClientIP, ratelimit.ResolveClientIP(opts...))
}

// overUnixSocket marks r as net/http does when it arrives on a unix socket.
func overUnixSocket(r *http.Request) *http.Request {
	socket := &net.UnixAddr{Net: "unix", Name: "app.sock"}
	return r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, socket))
}

// The cases are model-labelled. Those of kind "known-limit" are deployments that no walk can save.
func TestClientIPCases(t *testing.T) {
	captureLog(t)
	data, err := os.ReadFile("testdata/clientip-cases.json")
	noError(t, err)
	var cases []struct {
		Name, Client, Why string
		Trusted           []string
		RemoteAddr        string `json:"remote_addr"`
		Headers           [][]string
	}
	noError(t, json.Unmarshal(data, &cases))
	equal(t, "there are cases", len(cases) > 70, true)

	for _, c := range cases {
		r := request(c.RemoteAddr, slices.Concat(c.Headers...)...)
		limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(9)), trusting(c.Trusted...))
		equal(t, c.Name+" ("+c.Why+")", seenBelow(r, ratelimit.GetClientIP, limit), c.Client)

		key := ratelimit.TrustedProxiesKeyFunc(c.Trusted...)(r)
		equal(t, c.Name+", as a key", key, ratelimit.IPKeyFunc(request(c.Client)))
	}
}

func TestTrustOptions(t *testing.T) {
	captureLog(t)
	type opts = []ratelimit.Option
	const (
		proxy = "10.0.0.1:1"
		chain = "192.0.2.66, 203.0.113.7, 198.51.100.9"
	)
	hops := ratelimit.WithTrustedHops
	unix := ratelimit.WithTrustedUnixSocket()
	tenNetwork := trusting("10.0.0.0/8")
	realIP := ratelimit.WithClientIPHeader("x-real-ip")

	tests := map[string]struct {
		r    *http.Request
		opts opts
		want string
	}{
		"hops": {
			r:    request(bob, xff, chain),
			opts: opts{hops(2)},
			want: "203.0.113.7",
		},
		"hops with no peer": {
			r:    request("", xff, chain),
			opts: opts{hops(1)},
			want: "198.51.100.9",
		},
		"too few hops": {
			r:    request(proxy, xff, chain),
			opts: opts{hops(4)},
			want: "10.0.0.1",
		},
		"junk among the hops": {
			r:    request(proxy, xff, "192.0.2.66, junk"),
			opts: opts{hops(2)},
			want: "10.0.0.1",
		},
		"hops from an unlisted peer": {
			r:    request(bob, xff, chain),
			opts: opts{hops(1), tenNetwork},
			want: "203.0.113.8",
		},
		"hops from a listed peer": {
			r:    request(proxy, xff, chain+",10.0.0.2"),
			opts: opts{tenNetwork, hops(1)},
			want: "10.0.0.2",
		},
		"hops with an empty list": {
			r:    request(proxy, xff, chain),
			opts: opts{hops(1), trusting("")},
			want: "10.0.0.1",
		},
		"lists add up": {
			r:    request(proxy, xff, chain),
			opts: opts{tenNetwork, trusting("198.51.100.9")},
			want: "203.0.113.7",
		},
		"all IPv6 is no IPv4": {
			r:    request(proxy, xff, chain),
			opts: opts{trusting("::/0"), ratelimit.WithTrustedHops(1)},
			want: "10.0.0.1",
		},
		"a unix socket": {
			r:    overUnixSocket(request("@", xff, chain)),
			opts: opts{unix},
			want: "198.51.100.9",
		},
		"a unix peer named as a proxy": {
			r:    overUnixSocket(request(proxy, xff, chain)),
			opts: opts{tenNetwork},
			want: "",
		},
		"a TCP peer named as a unix one": {
			r:    request("@", xff, chain),
			opts: opts{unix},
			want: "",
		},
		"unix hops from a TCP peer": {
			r:    request(bob, xff, chain),
			opts: opts{unix, hops(1)},
			want: "203.0.113.8",
		},
		"a header's last line": {
			r:    request(proxy, "X-Real-IP", "192.0.2.66", "X-Real-IP", " 10.0.0.5 "),
			opts: opts{realIP, tenNetwork},
			want: "10.0.0.5",
		},
		"a header that is a list": {
			r:    request(proxy, "X-Real-IP", chain),
			opts: opts{realIP, tenNetwork},
			want: "10.0.0.1",
		},
		"a header that is absent": {
			r:    request(proxy, xff, chain),
			opts: opts{realIP, tenNetwork},
			want: "10.0.0.1",
		},
		"a header from an untrusted peer": {
			r:    request(bob, "X-Real-IP", "192.0.2.66"),
			opts: opts{realIP, tenNetwork},
			want: "203.0.113.8",
		},
		"X-Forwarded-For by name": {
			r:    request(proxy, xff, chain, xff, "10.0.0.2"),
			opts: opts{ratelimit.WithClientIPHeader(xff), tenNetwork},
			want: "198.51.100.9",
		},
	}
	for name, c := range tests {
		equal(t, name, clientOf(c.r, c.opts...), c.want)
	}
}

var viaForwarded = []ratelimit.Option{trusting("10.0.0.0/8"), ratelimit.WithClientIPHeader("Forwarded")}

func TestForwarded(t *testing.T) {
	captureLog(t)
	const client, proxy = "203.0.113.7", "10.0.0.1"
	tests := map[string]string{
		`for=192.0.2.66, For=203.0.113.7;proto=https, for=10.0.0.2`: client,
		`by=10.0.0.2; for="203.0.113.7:4711"`:                       client,
		`for="[2001:db8::7]:_port"`:                                 "2001:db8::7",
		`for="192.0.2.66, for=203.0.113.7`:                          client,
		`for=203.0.113.7;host="a,for=192.0.2.66"`:                   client,
		`for=203.0.113.7;host="\";for=192.0.2.66;x=\""`:             client,
		`for=203.0.113.7;host="a\\"`:                                client,
		`for=192.0.2.66, for=unknown`:                               proxy,
		`for=192.0.2.66, for=_hidden`:                               proxy,
		`for=192.0.2.66, proto=https`:                               proxy,
		`for=192.0.2.66;for=203.0.113.7`:                            proxy,
		`203.0.113.7`:                                               proxy,
	}
	for header, want := range tests {
		equal(t, header, clientOf(request(proxy, "Forwarded", header), viaForwarded...), want)
	}
}

func TestOneAnswerEverywhere(t *testing.T) {
	type answers struct {
		clientIP, clientIPFromHeaders string
		ipKey, proxyKey, proxiesKey   string
		fallbackKey                   string
	}
	askEverything := func(r *http.Request) answers {
		return answers{
			clientIP:            ratelimit.GetClientIP(r),
			clientIPFromHeaders: ratelimit.GetClientIPFromHeaders(r),
			ipKey:               ratelimit.IPKeyFunc(r),
			proxyKey:            ratelimit.TrustedProxyKeyFunc(r),
			proxiesKey:          ratelimit.TrustedProxiesKeyFunc("10.0.0.1")(r),
			fallbackKey:         ratelimit.HeaderKeyFunc("Absent")(r),
		}
	}
	const (
		client = "2001:db8:1:2ff::7"
		key    = "2001:db8:1:200::/56"
	)
	want := answers{
		clientIP:            client,
		clientIPFromHeaders: client,
		ipKey:               key,
		proxyKey:            key,
		proxiesKey:          key,
		fallbackKey:         "ip:" + key,
	}

	r := request("10.0.0.1:1", xff, client+", 10.0.0.2")
	trust := ratelimit.ResolveClientIP(trusting("10.0.0.0/8"))
	prefix := ratelimit.ResolveClientIP(ratelimit.WithIPv6Prefix(56))
	l := ratelimit.InMemory(ratelimit.PerHour(5))

	equal(t, "trust outside", seenBelow(r, askEverything, trust, prefix, ratelimit.Middleware(l)), want)
	equal(t, "trust inside", seenBelow(r, askEverything, prefix, trust, ratelimit.Middleware(l)), want)
	equal(t, "left for the key", peek(t, l, Check{Key: key}).Remaining, 3)
	equal(t, "elsewhere", ratelimit.GetClientIP(r), "10.0.0.1")
}

func TestFromNetworksNeverExemptsAProxy(t *testing.T) {
	captureLog(t)
	internal := ratelimit.FromNetworks(ratelimit.PrivateNetworks()...)
	tests := map[string]struct {
		r    *http.Request
		want bool
	}{
		"direct and inside":  {r: request("192.168.1.1:1"), want: true},
		"proxied and inside": {r: request("10.0.0.1:1", xff, "192.168.1.1"), want: true},
		"outside":            {r: request("10.0.0.1:1", xff, "192.168.1.1, 203.0.113.7"), want: false},
		"forged":             {r: request(alice, xff, "192.168.1.1"), want: false},
		"header dropped":     {r: request("10.0.0.1:1"), want: false},
		"junk":               {r: request("10.0.0.1:1", xff, "junk"), want: false},
		"an unlisted proxy":  {r: request("10.0.0.2:1", xff, "203.0.113.7"), want: false},
	}
	for name, c := range tests {
		equal(t, name, seenBelow(c.r, internal, ratelimit.ResolveClientIP(trusting("10.0.0.1"))), c.want)
	}

	byHeader := ratelimit.ResolveClientIP(trusting("10.0.0.1"), ratelimit.WithClientIPHeader("True-Client-IP"))
	r := request("10.0.0.2:1", "True-Client-IP", "203.0.113.7")
	equal(t, "an unlisted proxy with our own header", seenBelow(r, internal, byHeader), false)
}

// fuzzWalk checks that a client's text never changes the answer once a proxy has
// appended to it, and that on its own it gives only canonical addresses.
func fuzzWalk(f *testing.F, name, appended string, opts ...ratelimit.Option) {
	captureLog(f)
	f.Fuzz(func(t *testing.T, forged string) {
		oneLine := request("10.0.0.1:1", name, forged+", "+appended)
		equal(t, "appended", clientOf(oneLine, opts...), "203.0.113.7")

		twoLines := request("10.0.0.1:1", name, forged, name, appended)
		equal(t, "as a line", clientOf(twoLines, opts...), "203.0.113.7")

		got := clientOf(request("10.0.0.1:1", name, forged), opts...)
		addr, err := netip.ParseAddr(got)
		if err != nil || addr.Unmap().WithZone("").String() != got {
			t.Errorf("%q gave %q", forged, got)
		}
	})
}

func FuzzWalk(f *testing.F) {
	for _, seed := range []string{"", "192.0.2.66:80", "[::ffff:1.2.3.4%x]:0,,", "::1%"} {
		f.Add(seed)
	}
	fuzzWalk(f, xff, "203.0.113.7, 10.0.0.2", trusting("10.0.0.0/8"))
}

func FuzzForwarded(f *testing.F) {
	for _, seed := range []string{`for="`, `for="[::1]:80";by=x`, `a="\`} {
		f.Add(seed)
	}
	fuzzWalk(f, "Forwarded", `for=203.0.113.7;host="a\",b", for="10.0.0.2:80"`, viaForwarded...)
}
