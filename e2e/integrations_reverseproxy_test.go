package e2e

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

func proxyKeepingHeaders(upstream *url.URL) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ours := w.Header().Clone()
		clear(w.Header())
		proxy := httputil.ReverseProxy{
			Rewrite: func(p *httputil.ProxyRequest) {
				p.SetURL(upstream)
				p.SetXForwarded()
			},
			ModifyResponse: func(response *http.Response) error {
				restoreHeaders(response.Header, ours, response.StatusCode)
				return nil
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				slog.Error("forwarding", "error", err)
				restoreHeaders(w.Header(), ours, http.StatusBadGateway)
				w.WriteHeader(http.StatusBadGateway)
			},
		}
		proxy.ServeHTTP(w, r)
	})
}

func restoreHeaders(final, ours http.Header, status int) {
	for name, values := range ours {
		describesLimit := strings.Contains(name, "Ratelimit") // Go's spelling, in every family
		if !describesLimit {
			final[name] = append(values, final[name]...)
		} else if status != http.StatusTooManyRequests {
			final[name] = values
		}
	}
}

var everyFamily = ratelimit.WithHeaders(ratelimit.HeadersX | ratelimit.HeadersSplit | ratelimit.HeadersIETF)

// serveLimitedUpstream serves an echo with a limit and a cookie of its own.
func serveLimitedUpstream(t *testing.T, perHour int) string {
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(perHour)), everyFamily)
	return serveOnLoopback(t, limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // This sends the 100 Continue.
		w.Header().Add("Set-Cookie", "upstream=1")
		_, _ = w.Write(body)
	})))
}

// serveGateway serves a proxy behind a limit of five an hour, and behind a layer that sets a cookie.
func serveGateway(t *testing.T, newProxy func(*url.URL) http.Handler, upstream string) client {
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(5)), everyFamily)
	limited := limit(newProxy(&url.URL{Scheme: "http", Host: upstream}))
	return newClient(t, "127.0.0.2", serveOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Add("Set-Cookie", "gateway=1")
		limited.ServeHTTP(w, r)
	})))
}

func plainProxy(upstream *url.URL) http.Handler { return httputil.NewSingleHostReverseProxy(upstream) }

func TestReverseProxyRecipe(t *testing.T) {
	tests := []struct {
		name               string
		headers            []string
		limitWithoutRecipe string
	}{
		{name: "ours are doubled", limitWithoutRecipe: "5, 100"},
		{name: "ours vanish", headers: []string{"Expect", "100-continue"}, limitWithoutRecipe: "100"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			upstream := serveLimitedUpstream(t, 100)
			r := serveGateway(t, plainProxy, upstream).do("POST / a=b", test.headers...)
			equal(t, "without the recipe", allValues(r.header, "X-RateLimit-Limit"), test.limitWithoutRecipe)

			gateway := serveGateway(t, proxyKeepingHeaders, upstream)
			r = gateway.do("POST / a=b", test.headers...)
			equal(t, "body", r.body, "a=b")
			equal(t, "HeadersX", allValues(r.header, "X-RateLimit-Limit"), "5")
			equal(t, "HeadersSplit", allValues(r.header, "RateLimit-Remaining"), "4")
			equal(t, "HeadersIETF", allValues(r.header, "RateLimit-Policy"), `"default";q=5;w=3600`)
			equal(t, "cookies", allValues(r.header, "Set-Cookie"), "gateway=1, upstream=1")
			equal(t, "statuses", gateway.tally(5, "POST / a=b", test.headers...), "4x200 1x429")
		})
	}
}

func TestTheUpstreamsRefusalKeepsItsOwnHeaders(t *testing.T) {
	recipe := serveGateway(t, proxyKeepingHeaders, serveLimitedUpstream(t, 1))
	example, _ := runExample(t, "authproxy", "-upstream", "http://"+serveLimitedUpstream(t, 1))
	for name, gateway := range map[string]client{"the recipe": recipe, "the example": example} {
		equal(t, name+": the first", gateway.do("POST /signup").status, http.StatusOK)
		r := gateway.do("POST /signup")
		equal(t, name+": the second", r.status, http.StatusTooManyRequests)
		equal(t, name+": remaining", allValues(r.header, "X-RateLimit-Remaining"), "0")
		checkRetryAfter(t, r.header, 3600)
	}
}

func TestReverseProxyRecipeKeepsTheHeadersWhenTheUpstreamIsDown(t *testing.T) {
	r := serveGateway(t, proxyKeepingHeaders, testserver.FreeAddr(t)).do("GET /")
	equal(t, "status", r.status, http.StatusBadGateway)
	equal(t, "remaining", allValues(r.header, "X-RateLimit-Remaining"), "4")
}
