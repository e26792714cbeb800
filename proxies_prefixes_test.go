package ratelimit_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestParsePrefixes(t *testing.T) {
	const want = "[10.0.0.0/8 192.0.2.1/32 2001:db8::/32]"
	spellings := [][]string{
		{"10.0.0.0/8", "192.0.2.1", "2001:db8::/32"},
		{" 10.1.2.3/8,192.0.2.1:443 ;\t[2001:DB8::]/32, ", ""},
		{"\ufeff# edge\r\n10.0.0.0/8 # office, 1.1.1.1\r\n\r\n192.0.2.1\r2001:db8::%eth0/32\r\n"},
		{"\"::ffff:10.0.0.0/104\",\u00a0'::ffff:192.0.2.1' 2001:db8::/32"},
		{utf16File("10.0.0.0/8\r\n192.0.2.1\r\n2001:db8::/32\r\n")},
	}
	for _, values := range spellings {
		got, err := ratelimit.ParsePrefixes(values...)
		noError(t, err)
		equal(t, fmt.Sprintf("%q", values), fmt.Sprint(got), want)
	}

	badEntries := []string{
		"10.0.0.0/33", "10.0.0", "010.0.0.1", "proxy.example", "10.0.0.1-10.0.0.9", "/8", "::ffff:10.0.0.0/8",
	}
	for _, bad := range badEntries {
		_, err := ratelimit.ParsePrefixes("::1\n" + bad)
		mentions(t, err, fmt.Sprintf("line 2: %q", bad))
		mentions(t, panicOf(func() { ratelimit.TrustedProxiesKeyFunc(bad) }), bad)
	}
}

// utf16File returns ASCII text as Notepad saves it under "Unicode": in little-endian
// UTF-16, after a byte order mark.
func utf16File(text string) string {
	file := []byte("\xff\xfe")
	for _, c := range []byte(text) {
		file = append(file, c, 0)
	}
	return string(file)
}

func TestManyOverlappingPrefixesMatchAsALoopDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))

	// Only the last two bytes vary, so that many prefixes overlap.
	randomAddr := func() netip.Addr {
		a, b := byte(random.Uint32()), byte(random.Uint32())
		if random.IntN(2) == 0 {
			return netip.AddrFrom4([4]byte{10, 0, a, b})
		}
		return netip.AddrFrom16([16]byte{0: 0xfd, 14: a, 15: b})
	}
	prefixes := make([]netip.Prefix, 1000)
	for i := range prefixes {
		addr := randomAddr()
		prefixes[i] = netip.PrefixFrom(addr, addr.BitLen()-random.IntN(10))
	}

	inside := ratelimit.FromNetworks(prefixes...)
	for range 2000 {
		addr := randomAddr()
		want := slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
		equal(t, addr.String(), inside(request(addr.String())), want)
	}
}

func FuzzParsePrefixes(f *testing.F) {
	f.Add("10.0.0.0/8, ::ffff:1.2.3.4/120 # note\r\n[::1]")
	f.Add(utf16File("::1"))
	f.Add("a:\n - 10.0.0.0 255.0.0.0 ; note\n - [\"::1\", 0.0.0.1/32]")

	f.Fuzz(func(t *testing.T, text string) {
		prefixes, err := ratelimit.ParsePrefixes(text)
		if err != nil {
			equal(t, "the error names a line, or says that the text is no list", strings.Contains(err.Error(), "line ") || strings.Contains(err.Error(), "not a list"), true)
			return
		}
		for _, p := range prefixes {
			equal(t, "parsed again", ratelimit.MustParsePrefixes(p.String())[0], p)
			equal(t, "contains its address", ratelimit.FromNetworks(p)(request(p.Addr().String())), true)
		}
	})
}

func TestPrefixesAsToolsWriteThem(t *testing.T) {
	const want = "[10.0.0.0/24 2001:db8::1/128]"
	for _, text := range []string{
		`["10.0.0.0/24","2001:db8::1"]`,
		"[\n  \"10.0.0.0\\/24\",\n  \"[2001:db8::1]:80\"\n]",
		"[10.0.0.0/24, [2001:db8::1]]",
		"[10.0.0.0/24 2001:db8::1]",
		`{10.0.0.0/24\,2001:db8::1}`,
		"---\ntrusted_proxies:\n  - 10.0.0.0/24 # office\n  - '2001:db8::1'",
		"trusted = [\n  '10.0.0.0/24',\n  '2001:db8::1',\n]",
		"TRUSTED=“10.0.0.0/24” ; 2001:db8::1;",
		"; 192.168.0.0/16\n10.0.0.0/24 ; SBL256893 was 192.168.0.0/16\n2001:db8::1 // 192.168.0.0/16\n  ;; 192.0.2.1",
		"10.0.0.0 255.255.255.0 2001:db8::1",
		"10.0.0.0/255.255.255.0, 2001:db8::1",
		"10.0.0.0 netmask 255.255.255.0\n2001:db8::1",
	} {
		got, err := ratelimit.ParsePrefixes(text)
		noError(t, err)
		equal(t, text, fmt.Sprint(got), want)
	}

	for text, cause := range map[string]string{
		"10.0.0.0 0.0.0.255":            "wildcard mask",
		"10.0.0.0 255.0.255.0":          "has gaps",
		"10.0.0.0\n255.255.255.0":       "netmask with no address",
		"10.0.0.1 - 10.0.0.9":           "a span from one address",
		"10.0.0.1-10.0.0.9":             "a span from one address",
		"10.0.0.*":                      "a wildcard isn't read",
		"10.0.0.1; 10.0.0":              `"10.0.0"`,
		"a: [::1]\nb: [10.0.0.0/8]":     "a second list",
		"<!DOCTYPE html>":               "HTML",
		"\ufeff{\n \"prefixes\": []\n}": "JSON object",
	} {
		_, err := ratelimit.ParsePrefixes(text)
		mentions(t, err, cause)
	}
}

func TestTrustingEveryoneNeedsAHopCountOrAHeader(t *testing.T) {
	for _, everyone := range []string{"0.0.0.0/0", "::/0", "0.0.0.0/1 128.0.0.0/1", "2000::/3"} {
		mentions(t, panicOf(func() { ratelimit.ResolveClientIP(trusting(everyone)) }), "WithTrustedHops")
		mentions(t, panicOf(func() { ratelimit.ResolveClientIP(trusting(everyone), ratelimit.WithClientIPHeader("Forwarded")) }), "WithTrustedHops")
		mentions(t, panicOf(func() { ratelimit.TrustedProxiesKeyFunc(everyone) }), "WithTrustedHops")
		equal(t, "with hops", panicOf(func() { ratelimit.ResolveClientIP(trusting(everyone), ratelimit.WithTrustedHops(1)) }), nil)
		equal(t, "with a header", panicOf(func() { ratelimit.ResolveClientIP(trusting(everyone), ratelimit.WithClientIPHeader("X-Real-IP")) }), nil)
	}
}

func TestCloudFrontsViewerAddressEndsInAPort(t *testing.T) {
	const name = "CloudFront-Viewer-Address"
	resolve := ratelimit.ResolveClientIP(trusting("10.0.0.0/8"), ratelimit.WithClientIPHeader(name))
	for value, want := range map[string]string{
		"2001:db8:f:abcd::9:46532": "2001:db8:f:abcd::9",
		"2001:db8::f:1:2:3:443":    "2001:db8::f:1:2:3",
		"2001:db8:::443":           "2001:db8::",
		"[2001:db8::9]:443":        "2001:db8::9",
		"198.51.100.7:443":         "198.51.100.7",
	} {
		equal(t, value, seenBelow(request("10.0.0.1:1", name, value), ratelimit.GetClientIP, resolve), want)
	}
}
