package admin

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestResolutionHopByHop(t *testing.T) {
	f := newFixture(t, ratelimit.NewMemoryStore())
	f.want("the viewer", f.get().ClientIP.Hops, "[{192.0.2.1:1234 client}]")

	tests := []struct {
		peer     string
		header   string
		hops     string
		key      string
		fellBack bool
		ignored  bool
	}{
		{
			peer:   "10.0.0.1",
			header: "x-forwarded-for: 192.0.2.66, fd12::7\r\n\r\n10.0.0.2\r\nAccept: */*",
			hops:   "[{10.0.0.1 trusted proxy} {10.0.0.2 trusted proxy} {fd12::7 client}]",
			key:    "fd12::/64",
		},
		{
			peer:     "10.0.0.1",
			header:   "fd12::7, junk",
			hops:     "[{10.0.0.1 trusted proxy} {junk not an IP address}]",
			key:      "10.0.0.1",
			fellBack: true,
		},
		{
			peer:    "192.168.0.1:80",
			header:  "203.0.113.7",
			hops:    "[{192.168.0.1:80 client}]",
			key:     "192.168.0.1",
			ignored: true,
		},
		{
			peer: "Unix",
			hops: "[{a unix socket not an IP address}]",
			key:  "unknown",
		},
	}
	for _, test := range tests {
		got := f.post(resolveForm(test.peer, test.header)).ClientIP
		name := fmt.Sprintf("%q from %s", test.header, test.peer)
		f.want(name+": hops", got.Hops, test.hops)
		f.want(name+": key", got.Key, test.key)
		f.want(name+": fell back", got.FellBack, strconv.FormatBool(test.fellBack))
		f.want(name+": ignored", got.Ignored, strconv.FormatBool(test.ignored))
	}

	long := f.post(resolveForm("10.0.0.1", "203.0.113.7"+strings.Repeat(",10.0.0.2", 1000))).ClientIP
	f.want("hops shown of a long list", len(long.Hops), "51")
	f.want("hops omitted", long.Omitted, "951")
	f.want("its client", long.Client, "203.0.113.7")

	f.want("a bad peer", f.post(resolveForm("proxy", "")).Error, `the peer "proxy" is not an IP address or "unix"`)
}
