package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"time"

	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/throttled/throttled/v2"

	"github.com/ratelimit/ratelimit"
)

type middleware = func(http.Handler) http.Handler

// A sink is a ResponseWriter that costs as little as it can.
type sink struct {
	header http.Header
	served bool
}

func (s *sink) Header() http.Header         { return s.header }
func (s *sink) Write(b []byte) (int, error) { return len(b), nil }
func (s *sink) WriteHeader(int)             {}

// Traffic gives the request for each call.
type traffic func(i int) *http.Request

// serving times middleware on the requests in turn.
func serving(name string, requests traffic, newMiddleware func(*round) middleware) contender {
	return contender{name, func(r *round) func() call {
		limit := newMiddleware(r)
		return func() call {
			w := &sink{header: http.Header{}}
			handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { w.served = true }))
			return func(i int) bool {
				clear(w.header)
				w.served = false
				handler.ServeHTTP(w, requests(i))
				return w.served
			}
		}
	}}
}

// newRequests returns a request for each client, with the context and headers that a server gives them.
func newRequests(edit func(r *http.Request, i int)) traffic {
	ctx := context.WithValue(context.Background(), http.ServerContextKey, &http.Server{})
	ctx = context.WithValue(ctx, http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8080})
	requests := make([]*http.Request, clients)
	for i := range requests {
		r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/orders/recent", nil)
		r.Header.Set("User-Agent", "bench")
		r.Header.Set("Accept", "*/*")
		r.RemoteAddr = ipv4(i) + ":50000"
		edit(r, i)
		requests[i] = r
	}
	return func(i int) *http.Request { return requests[i%clients] }
}

func ipv4(i int) string { return fmt.Sprintf("%d.%d.%d.%d", 200+i>>24, i>>16&255, i>>8&255, i&255) }

func ours(requests traffic, policy ratelimit.Policy, opts ...ratelimit.Option) contender {
	return serving("ratelimit", requests, func(*round) middleware {
		return ratelimit.Middleware(ratelimit.InMemory(policy), opts...)
	})
}

// httprateBehind is httprate as its README sets it up, after chi has found the client.
func httprateBehind(resolve middleware, requests traffic, limit int) contender {
	return serving("httprate", requests, func(*round) middleware {
		limiter := httprate.LimitBy(limit, time.Hour, func(r *http.Request) (string, error) {
			return httprate.CanonicalizeIP(chimiddleware.GetClientIP(r.Context())), nil
		})
		return func(next http.Handler) http.Handler { return resolve(limiter(next)) }
	})
}

// plainHTTPRate is httprate's shortest and fastest set-up.
func plainHTTPRate(requests traffic, limit int) contender {
	return serving("httprate.LimitByIP", requests, func(*round) middleware {
		return httprate.LimitByIP(limit, time.Hour) //nolint:staticcheck // deprecated, but faster than what replaces it
	})
}

func byAddress(requests traffic, limit int) []contender {
	return []contender{
		ours(requests, ratelimit.PerHour(limit)),
		httprateBehind(chimiddleware.ClientIPFromRemoteAddr, requests, limit),
		plainHTTPRate(requests, limit),
		serving("go-limiter", requests, func(r *round) middleware {
			return must(httplimit.NewMiddleware(newGoLimiter(r, limit), httplimit.IPKeyFunc())).Handle
		}),
		serving("throttled", requests, func(*round) middleware {
			limiter := throttled.HTTPRateLimiterCtx{RateLimiter: newThrottled(limit, 65536), VaryBy: &throttled.VaryBy{RemoteAddr: true}}
			return limiter.RateLimit
		}),
	}
}

const (
	clients         = 1024
	middlewareCalls = 300_000
	perClient       = 1000 // an hourly limit that a run stays under
)

func middlewareRows(*round) []row {
	v4 := newRequests(func(*http.Request, int) {})
	v6 := newRequests(func(r *http.Request, i int) {
		r.RemoteAddr = fmt.Sprintf("[2001:db8:85a3:%x:1319:8a2e:370:7348]:50000", i+1)
	})
	proxied := newRequests(func(r *http.Request, i int) {
		r.RemoteAddr = "10.0.0.1:41000"
		r.Header.Set("X-Forwarded-For", ipv4(i)+", 10.0.0.2")
	})
	rows := []row{
		{name: "IPv4, allowed", contenders: byAddress(v4, perClient)},
		{name: "IPv4, refused", refused: true, contenders: byAddress(v4, 1)},
		{name: "IPv6", contenders: byAddress(v6, perClient)},
		{name: "Two trusted hops", contenders: []contender{
			ours(proxied, ratelimit.PerHour(perClient), ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.0.0/8")...)),
			httprateBehind(chimiddleware.ClientIPFromXFF("10.0.0.0/8"), proxied, perClient),
		}},
	}
	rows = append(rows, row{name: "Floor: a clock read, a hash, a lock, three headers", contenders: []contender{serving("floor", v4, headerFloor)}})
	for i := range rows {
		rows[i].warmUp, rows[i].calls = 4*clients, middlewareCalls
	}
	return rows
}
