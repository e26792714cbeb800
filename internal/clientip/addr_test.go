package clientip

import (
	"net/netip"
	"strings"
	"testing"
)

func FuzzParseAgreesWithNetip(f *testing.F) {
	seeds := []string{
		// IPv4, and near misses.
		"1.2.3.4", "0.0.0.0:0", "255.255.255.255:65535",
		"1.2.3.256", "01.2.3.4", "1.2.3.00", "1.2.3", "1.2.3.4.5", "1..2.3", "1.2.3.4:65536", "[1.2.3.4]",

		// IPv6 in eight groups, and near misses.
		"1:2:3:4:5:6:7:8", "[A:b:C:d:E:f:0000:FFFF]:80", "0:0:0:0:0:ffff:102:304",
		"1:2:3:4:5:6:7", "1:2:3:4:5:6:7:8:9", "1:2:3:4:5:6:7:", "1:2:3:4:5:6:7:00008", "1:2:3:4:5:6:7:g",

		// Other forms of IPv6.
		"1:2:3:4:5:6:1.2.3.4", "1:2:3:4:5:6:7:8%eth0", "::", "[::1]",
	}
	for _, seed := range seeds {
		f.Add(seed)
	}

	f.Fuzz(func(t *testing.T, s string) {
		got, text := Parse(s)
		want := parseWithNetip(s).WithZone("").Unmap()
		if got != want {
			t.Errorf("%q: got %v, want %v", s, got, want)
		}
		if text != "" && text != got.String() {
			t.Errorf("%q: got the text %q for %v", s, text, got)
		}
	})
}

// parseWithNetip accepts what Parse should, using only netip.
func parseWithNetip(s string) netip.Addr {
	if len(s) > 128 {
		return netip.Addr{}
	}
	if addr, err := netip.ParseAddr(s); err == nil {
		return addr
	}

	// netip accepts brackets only before a port.
	if strings.HasSuffix(s, "]") {
		s += ":0"
	}
	// netip accepts any number of leading zeros in a port, and Parse doesn't.
	port := s[strings.LastIndexByte(s, ':')+1:]
	if len(port) > len("65535") {
		return netip.Addr{}
	}
	addrPort, _ := netip.ParseAddrPort(s) // an error leaves the zero Addr
	return addrPort.Addr()
}
