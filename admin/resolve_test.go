package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestResolutionHopByHop(t *testing.T) {
	f := newFixture(t, ratelimit.NewMemoryStore())
	f.want("the viewer", f.get().ClientIP.Hops, "[{127.0.0.1:1234 client}]")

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
			header: "x-forwarded-for: 192.0.2.66, fd12::7\r\n\r\n> X-Forwarded-For:10.0.0.2\r\nAccept: */*",
			hops:   "[{10.0.0.1 trusted proxy} {10.0.0.2 trusted proxy} {fd12::7 client}]",
			key:    "fd12::/64",
		},
		{
			peer:   "10.0.0.1",
			header: "unknown:80, 198.51.100.77",
			hops:   "[{10.0.0.1 trusted proxy} {198.51.100.77 client}]",
			key:    "198.51.100.77",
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

func TestThePageSaysWhatItIgnored(t *testing.T) {
	f := newFixture(t, ratelimit.NewMemoryStore())
	page := f.browse(resolveForm("10.0.0.1", "Authorization: Bearer s3cret\nX-Forwarded-For: 192.0.2.1\n192.0.2.2"))
	f.shows(page, "so they were ignored: Authorization 192.0.2.2", "The client is 192.0.2.1")
	alone := f.browse(resolveForm("10.0.0.1", "Authorization:Bearer s3cret"))
	f.want("the secret is shown", strings.Contains(page.html+alone.html, "s3cret"), "false")
}

func TestTheErrorForAnOversizedPasteIsInView(t *testing.T) {
	f := newFixture(t, ratelimit.NewMemoryStore())
	w := f.send(http.MethodPost, "/?section=ip", resolveForm("10.0.0.1", strings.Repeat("x", maxFormBytes)))
	page := f.open(w.Header().Get("Location"))
	f.want("the browser is sent to its section", strings.HasSuffix(page.url, "#ip"), "true")
	f.want("status", page.status, "413")
	f.shows(page, "Client IP of your own request reading the form, which may have 256 kB")
}

var namesAHeader = regexp.MustCompile(`(?i)x-forwarded-for|authorization|cookie`)

func FuzzThePageAgreesWithTheMiddleware(f *testing.F) {
	f.Add("unknown:80, 198.51.100.77")
	f.Add("Name: 192.0.2.1,\u00a010.0.0.2\u00a0")
	f.Fuzz(func(t *testing.T, value string) {
		if strings.ContainsAny(value, "\r\n") || namesAHeader.MatchString(value) {
			return // That is several values, or a whole header.
		}
		var found string
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = "10.0.0.1:1"
		r.Header.Set("X-Forwarded-For", value)
		resolve := ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.0.0/8")...))
		resolve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { found = ratelimit.GetClientIP(r) })).ServeHTTP(nil, r)

		page := newFixture(t, ratelimit.NewMemoryStore())
		page.want("the client", page.post(resolveForm("10.0.0.1", value)).ClientIP.Client, found)
	})
}
