package ratelimit_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
)

const xff = "X-Forwarded-For"

func clientOf(r *http.Request, opts ...ratelimit.Option) string {
	return seenBelow(r, ratelimit.GetClientIP, ratelimit.ResolveClientIP(opts...))
}

func overUnixSocket(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, &net.UnixAddr{Net: "unix", Name: "app.sock"}))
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
		equal(t, c.Name+", as a key", ratelimit.TrustedProxiesKeyFunc(c.Trusted...)(r), ratelimit.IPKeyFunc(request(c.Client)))
	}
}

func TestTrustOptions(t *testing.T) {
	captureLog(t)
	type opts = []ratelimit.Option
	const proxy, chain = "10.0.0.1:1", "192.0.2.66, 203.0.113.7, 198.51.100.9"
	hops, unix, ten := ratelimit.WithTrustedHops, ratelimit.WithTrustedUnixSocket(), trusting("10.0.0.0/8")
	realIP := ratelimit.WithClientIPHeader("x-real-ip")
	for name, c := range map[string]struct {
		r    *http.Request
		opts opts
		want string
	}{
		"hops":                            {request(bob, xff, chain), opts{hops(2)}, "203.0.113.7"},
		"hops with no peer":               {request("", xff, chain), opts{hops(1)}, "198.51.100.9"},
		"too few hops":                    {request(proxy, xff, chain), opts{hops(4)}, "10.0.0.1"},
		"junk among the hops":             {request(proxy, xff, "192.0.2.66, junk"), opts{hops(2)}, "10.0.0.1"},
		"hops from an unlisted peer":      {request(bob, xff, chain), opts{hops(1), ten}, "203.0.113.8"},
		"hops from a listed peer":         {request(proxy, xff, chain+",10.0.0.2"), opts{ten, hops(1)}, "10.0.0.2"},
		"hops with an empty list":         {request(proxy, xff, chain), opts{hops(1), trusting("")}, "10.0.0.1"},
		"lists add up":                    {request(proxy, xff, chain), opts{ten, trusting("198.51.100.9")}, "203.0.113.7"},
		"all IPv6 is no IPv4":             {request(proxy, xff, chain), opts{trusting("::/0")}, "10.0.0.1"},
		"a unix socket":                   {overUnixSocket(request("@", xff, chain)), opts{unix}, "198.51.100.9"},
		"a unix peer named as a proxy":    {overUnixSocket(request(proxy, xff, chain)), opts{ten}, ""},
		"a TCP peer named as a unix one":  {request("@", xff, chain), opts{unix}, ""},
		"unix hops from a TCP peer":       {request(bob, xff, chain), opts{unix, hops(1)}, "203.0.113.8"},
		"a header's last line":            {request(proxy, "X-Real-IP", "192.0.2.66", "X-Real-IP", " 10.0.0.5 "), opts{realIP, ten}, "10.0.0.5"},
		"a header that is a list":         {request(proxy, "X-Real-IP", chain), opts{realIP, ten}, "10.0.0.1"},
		"a header that is absent":         {request(proxy, xff, chain), opts{realIP, ten}, "10.0.0.1"},
		"a header from an untrusted peer": {request(bob, "X-Real-IP", "192.0.2.66"), opts{realIP, ten}, "203.0.113.8"},
		"X-Forwarded-For by name":         {request(proxy, xff, chain, xff, "10.0.0.2"), opts{ratelimit.WithClientIPHeader(xff), ten}, "198.51.100.9"},
	} {
		equal(t, name, clientOf(c.r, c.opts...), c.want)
	}
}

var viaForwarded = []ratelimit.Option{trusting("10.0.0.0/8"), ratelimit.WithClientIPHeader("Forwarded")}

func TestForwarded(t *testing.T) {
	captureLog(t)
	const client, proxy = "203.0.113.7", "10.0.0.1"
	for header, want := range map[string]string{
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
	} {
		equal(t, header, clientOf(request(proxy, "Forwarded", header), viaForwarded...), want)
	}
}

func TestOneAnswerEverywhere(t *testing.T) {
	everything := func(r *http.Request) string {
		return fmt.Sprintln(ratelimit.GetClientIP(r), ratelimit.GetClientIPFromHeaders(r), ratelimit.IPKeyFunc(r), ratelimit.TrustedProxyKeyFunc(r),
			ratelimit.TrustedProxiesKeyFunc("10.0.0.1")(r), ratelimit.HeaderKeyFunc("Absent")(r))
	}
	r := request("10.0.0.1:1", xff, "2001:db8:1:2ff::7, 10.0.0.2")
	const key = "2001:db8:1:200::/56"
	const want = "2001:db8:1:2ff::7 2001:db8:1:2ff::7 " + key + " " + key + " " + key + " ip:" + key + "\n"
	trust, prefix := ratelimit.ResolveClientIP(trusting("10.0.0.0/8")), ratelimit.ResolveClientIP(ratelimit.WithIPv6Prefix(56))
	l := ratelimit.InMemory(ratelimit.PerHour(5))
	equal(t, "trust outside", seenBelow(r, everything, trust, prefix, ratelimit.Middleware(l)), want)
	equal(t, "trust inside", seenBelow(r, everything, prefix, trust, ratelimit.Middleware(l)), want)
	equal(t, "left for the key", peek(t, l, Check{Key: key}).Remaining, 3)
	equal(t, "elsewhere", ratelimit.GetClientIP(r), "10.0.0.1")
}

func TestFromNetworksNeverExemptsAProxy(t *testing.T) {
	captureLog(t)
	internal := ratelimit.FromNetworks(ratelimit.PrivateNetworks()...)
	for name, c := range map[string]struct {
		r    *http.Request
		want bool
	}{
		"direct and inside":  {request("192.168.1.1:1"), true},
		"proxied and inside": {request("10.0.0.1:1", xff, "192.168.1.1"), true},
		"outside":            {request("10.0.0.1:1", xff, "192.168.1.1, 203.0.113.7"), false},
		"forged":             {request(alice, xff, "192.168.1.1"), false},
		"header dropped":     {request("10.0.0.1:1"), false},
		"junk":               {request("10.0.0.1:1", xff, "junk"), false},
		"an unlisted proxy":  {request("10.0.0.2:1", xff, "203.0.113.7"), false},
	} {
		equal(t, name, seenBelow(c.r, internal, ratelimit.ResolveClientIP(trusting("10.0.0.1"))), c.want)
	}
	byHeader := ratelimit.ResolveClientIP(trusting("10.0.0.1"), ratelimit.WithClientIPHeader("True-Client-IP"))
	equal(t, "an unlisted proxy with our own header", seenBelow(request("10.0.0.2:1", "True-Client-IP", "203.0.113.7"), internal, byHeader), false)
}

func TestAWrongProxySetUpIsLoggedAtAPace(t *testing.T) {
	ipAndPath := ratelimit.WithKeyFunc(ratelimit.CompositeKeyFunc(ratelimit.IPKeyFunc, ratelimit.PathKeyFunc))
	other := ratelimit.WithIPv6Prefix(64)
	for name, c := range map[string]struct {
		r    *http.Request
		opt  ratelimit.Option
		want string
	}{
		"an untrusted proxy":    {request("127.0.0.1:1", xff, "203.0.113.7"), other, "add it to WithTrustedProxies"},
		"with a key function":   {request("[fd12::1]:1", "X-Real-IP", "203.0.113.7"), ipAndPath, "add it to WithTrustedProxies"},
		"a unix socket":         {overUnixSocket(request("@")), other, "WithTrustedUnixSocket"},
		"a walk that fell back": {request("10.0.0.1:1", xff, "junk"), trusting("10.0.0.1"), "not an IP address"},
		"a public forger":       {request(alice, xff, "192.0.2.66"), other, ""},
		"a local client":        {request("127.0.0.1:1"), other, ""},
		"a key that copes":      {request("[::1]:1", xff, "203.0.113.7"), ratelimit.WithKeyFunc(ratelimit.TrustedProxyKeyFunc), ""},
	} {
		inBubble(t, name, func(t *testing.T) {
			log := captureLog(t)
			h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)), c.opt)(okHandler)
			statuses(h, c.r, 5)
			time.Sleep(time.Hour)
			statuses(h, c.r, 5)
			mentions(t, log, c.want)
			equal(t, "lines", log.lines(), 2*min(len(c.want), 1))
		})
	}
}

func TestParsePrefixes(t *testing.T) {
	const want = "[10.0.0.0/8 192.0.2.1/32 2001:db8::/32]"
	for _, values := range [][]string{
		{"10.0.0.0/8", "192.0.2.1", "2001:db8::/32"},
		{" 10.1.2.3/8,192.0.2.1:443 ;\t[2001:DB8::]/32, ", ""},
		{"\ufeff# edge\r\n10.0.0.0/8 # office, 1.1.1.1\r\n\r\n192.0.2.1\r2001:db8::%eth0/32\r\n"},
		{"\"::ffff:10.0.0.0/104\",\u00a0'::ffff:192.0.2.1' 2001:db8::/32"},
		{utf16File("10.0.0.0/8\r\n192.0.2.1\r\n2001:db8::/32\r\n")},
	} {
		got, err := ratelimit.ParsePrefixes(values...)
		noError(t, err)
		equal(t, fmt.Sprintf("%q", values), fmt.Sprint(got), want)
	}
	for _, bad := range []string{"10.0.0.0/33", "10.0.0", "010.0.0.1", "proxy.example", "10.0.0.1-10.0.0.9", "/8", "::ffff:10.0.0.0/8"} {
		_, err := ratelimit.ParsePrefixes("::1\n" + bad)
		mentions(t, err, fmt.Sprintf("line 2: %q", bad))
		mentions(t, panicOf(func() { ratelimit.TrustedProxiesKeyFunc(bad) }), bad)
	}
}

// utf16File returns ASCII text as Notepad saves it under "Unicode".
func utf16File(text string) string {
	return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
}

func TestManyOverlappingPrefixesMatchAsALoopDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	randomAddr := func() netip.Addr {
		a, b := byte(random.Uint32()), byte(random.Uint32())
		return []netip.Addr{netip.AddrFrom4([4]byte{10, 0, a, b}), netip.AddrFrom16([16]byte{0: 0xfd, 14: a, 15: b})}[random.IntN(2)]
	}
	prefixes := make([]netip.Prefix, 1000)
	for i := range prefixes {
		addr := randomAddr()
		prefixes[i] = netip.PrefixFrom(addr, addr.BitLen()-random.IntN(10))
	}
	inside := ratelimit.FromNetworks(prefixes...)
	for range 2000 {
		addr := randomAddr()
		equal(t, addr.String(), inside(request(addr.String())), slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) }))
	}
}

// fuzzWalk checks that a client's text never changes the answer once a proxy has
// appended to it, and that on its own it gives only canonical addresses.
func fuzzWalk(f *testing.F, name, appended string, opts ...ratelimit.Option) {
	captureLog(f)
	f.Fuzz(func(t *testing.T, forged string) {
		equal(t, "appended", clientOf(request("10.0.0.1:1", name, forged+", "+appended), opts...), "203.0.113.7")
		equal(t, "as a line", clientOf(request("10.0.0.1:1", name, forged, name, appended), opts...), "203.0.113.7")
		got := clientOf(request("10.0.0.1:1", name, forged), opts...)
		if addr, err := netip.ParseAddr(got); err != nil || addr.Unmap().WithZone("").String() != got {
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

func FuzzParsePrefixes(f *testing.F) {
	f.Add("10.0.0.0/8, ::ffff:1.2.3.4/120 # note\r\n[::1]")
	f.Add(utf16File("::1"))
	f.Fuzz(func(t *testing.T, text string) {
		prefixes, err := ratelimit.ParsePrefixes(text)
		if err != nil {
			mentions(t, err, "line ")
			return
		}
		for _, p := range prefixes {
			equal(t, "parsed again", ratelimit.MustParsePrefixes(p.String())[0], p)
			equal(t, "contains its address", ratelimit.FromNetworks(p)(request(p.Addr().String())), true)
		}
	})
}
