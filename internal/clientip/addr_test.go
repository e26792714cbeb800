package clientip

import (
	"net/netip"
	"strings"
	"testing"
)

func FuzzParseAgreesWithNetip(f *testing.F) {
	for _, seed := range []string{
		"1.2.3.4", "0.0.0.0:0", "255.255.255.255:65535", "1.2.3.256", "01.2.3.4", "1.2.3.00", "1.2.3", "1.2.3.4.5", "1..2.3", "1.2.3.4:65536",
		"1:2:3:4:5:6:7:8", "[A:b:C:d:E:f:0000:FFFF]:80", "1:2:3:4:5:6:7", "1:2:3:4:5:6:7:8:9", "1:2:3:4:5:6:7:", "1:2:3:4:5:6:7:00008",
		"0:0:0:0:0:ffff:102:304", "1:2:3:4:5:6:1.2.3.4", "1:2:3:4:5:6:7:8%eth0", "::", "[::1]", "[1.2.3.4]", "1:2:3:4:5:6:7:g",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		want, err := netip.ParseAddr(s)
		if err != nil {
			withPort, _ := netip.ParseAddrPort(s)
			if strings.HasSuffix(s, "]") {
				withPort, _ = netip.ParseAddrPort(s + ":0")
			}
			// netip takes any number of leading zeros in a port.
			if len(s)-strings.LastIndexByte(s, ':') <= len(":65535") || strings.HasSuffix(s, "]") {
				want = withPort.Addr()
			}
		}
		if want = want.WithZone("").Unmap(); len(s) > 128 {
			want = netip.Addr{}
		}
		if got, text := Parse(s); got != want || text != "" && text != got.String() {
			t.Errorf("%q: got %v and %q, want %v", s, got, text, want)
		}
	})
}
