package admin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestOnlyDirectNearbyPeersAreServedByDefault(t *testing.T) {
	f := newFixture(t, ratelimit.NewMemoryStore())
	f.call(2, "", "user:1")
	for _, c := range []struct {
		peer, header string
		served       bool
	}{
		{peer: "127.0.0.1:1", served: true},
		{peer: "[::1]:1", served: true},
		{peer: "10.0.0.1:1", served: true},
		{peer: "[fd00::1]:1", served: true},
		{peer: "203.0.113.7:1"},
		{peer: "[2001:db8::1]:1"},
		{peer: ""},
		{peer: "10.0.0.1:1", header: "X-Forwarded-For"},
		{peer: "127.0.0.1:1", header: "X-Real-IP"},
		{peer: "127.0.0.1:1", header: "Forwarded"},
		{peer: "127.0.0.1:1", header: "X-Forwarded-Proto"},
		{peer: "127.0.0.1:1", header: "Via"},
		{peer: "127.0.0.1:1", header: "X-Azure-ClientIP"},
		{peer: "127.0.0.1:1", header: "X-Original-For"},
		{peer: "127.0.0.1:1", header: "Fly-Client-IP"},
	} {
		action := "action=reset&key=user:1"
		if c.served {
			action = "action=lookup&key=user:1"
		}
		r := httptest.NewRequest(http.MethodPost, "/?format=json", strings.NewReader(action))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		r.RemoteAddr = c.peer
		if c.header != "" {
			r.Header.Set(c.header, "127.0.0.1")
		}
		w := httptest.NewRecorder()
		f.handler.ServeHTTP(w, r)

		refused := w.Code == http.StatusForbidden && strings.Contains(w.Body.String(), "admin.WithAuth")
		if refused == c.served {
			t.Errorf("%q with %q: got %d %.80q", c.peer, c.header, w.Code, w.Body)
		}
	}
	f.want("admitted afterwards", f.check(1, ratelimit.Check{Key: "user:1"}), "0")
}

func TestWithAuthDecidesInPlaceOfTheDefault(t *testing.T) {
	f := newFixture(t, ratelimit.NewMemoryStore(), WithAuth(func(r *http.Request) bool { return r.Header.Get("Token") == "ok" }))
	f.want("from loopback with no token", f.send(http.MethodGet, "/", "").Code, "403")
	f.want("through a proxy with one", f.send(http.MethodGet, "/", "", "Token", "ok", "X-Forwarded-For", "203.0.113.7").Code, "200")
}

func TestByDefaultNoOtherSiteOrBareProxyReachesThePage(t *testing.T) {
	f := newFixture(t, ratelimit.NewMemoryStore())
	for _, c := range []struct {
		url, header string
		http10      bool
		want        string
	}{
		{url: "http://rebound.example:9090", header: "Accept-Language", want: "403"},
		{url: "http://rebound.example:9090", header: "Origin", want: "403"},
		{url: "http://localhost.rebound.example", header: "Origin", want: "403"},
		{url: "http://limits.corp.example", header: "Accept", want: "200"}, // a script
		{url: "https://limits.corp.example", header: "Origin", want: "200"},
		{url: "http://127.0.0.1:9090", header: "Origin", want: "200"},
		{url: "http://[::1]:9090", header: "Origin", want: "200"},
		{url: "http://LocalHost:9090", header: "Origin", want: "200"},
		{url: "http://api:9090", header: "Origin", want: "200"},
		{url: "http://api.shop.svc.cluster.local.", header: "Origin", want: "200"},
		{url: "http://ip-10-0-0-1.ec2.internal", header: "Origin", want: "200"},
		{url: "http://127.0.0.1:9090", header: "Accept", http10: true, want: "403"},
	} {
		r := httptest.NewRequest(http.MethodGet, c.url+"/", nil)
		r.RemoteAddr = "127.0.0.1:1"
		r.Header.Set(c.header, "")
		if c.http10 {
			r.ProtoMinor = 0
		}
		w := httptest.NewRecorder()
		f.handler.ServeHTTP(w, r)
		f.want(c.url+" with "+c.header, w.Code, c.want)
	}
}
