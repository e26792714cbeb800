package ratelimit_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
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
