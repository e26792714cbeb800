package main

import (
	"fmt"
	"net/http"
	"time"

	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/throttled/throttled/v2"

	"github.com/ratelimit/ratelimit"
)

const (
	middlewareCalls = 300_000
	perClient       = 1000 // an hourly limit that a run stays under
)

// middlewareRows times whole requests, from the peer's address to the response's headers.
func middlewareRows(*round) []row {
	v4 := plainRequests()
	v6 := newRequests(func(r *http.Request, client int) {
		r.RemoteAddr = fmt.Sprintf("[2001:db8:85a3:%x:1319:8a2e:370:7348]:50000", client+1)
	})
	proxied := proxiedRequests("X-Forwarded-For", "%s, 10.0.0.2")
	const proxyRange = "10.0.0.0/8"

	rows := []row{
		{name: "IPv4, allowed", contenders: byAddress(v4, perClient)},
		{name: "IPv4, refused", refused: true, contenders: byAddress(v4, 1)},
		{name: "IPv6", contenders: byAddress(v6, perClient)},
		{name: "Two trusted hops", contenders: []contender{
			ourMiddleware(proxied, perClient, ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes(proxyRange)...)),
			httprateBehind(chimiddleware.ClientIPFromXFF(proxyRange), proxied, perClient),
		}},
		{name: "Floor: a clock read, a hash, a lock, three headers", contenders: []contender{
			serving("floor", v4, headerFloor),
		}},
	}
	for i := range rows {
		rows[i].warmUp = 4 * clients
		rows[i].calls = middlewareCalls
	}
	return rows
}

// byAddress has each library limit the peer's address to so many requests an hour.
func byAddress(requests traffic, limit int) []contender {
	return []contender{
		ourMiddleware(requests, limit),
		httprateBehind(chimiddleware.ClientIPFromRemoteAddr, requests, limit),
		plainHTTPRate(requests, limit),
		goLimiterMiddleware(requests, limit),
		throttledMiddleware(requests, limit),
	}
}

type middleware = func(http.Handler) http.Handler

// A sink is a ResponseWriter that costs as little as it can.
type sink struct {
	header http.Header
	served bool
}

func (s *sink) Header() http.Header         { return s.header }
func (s *sink) Write(b []byte) (int, error) { return len(b), nil }
func (s *sink) WriteHeader(int)             {}

// serving times middleware on the requests in turn. A request counts as allowed if it
// reaches the handler.
func serving(name string, requests traffic, newMiddleware func(*round) middleware) contender {
	setUp := func(r *round) func() call {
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
	}
	return contender{name: name, setUp: setUp}
}

func ourMiddleware(requests traffic, limit int, opts ...ratelimit.Option) contender {
	return serving("ratelimit", requests, func(*round) middleware {
		return ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(limit)), opts...)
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

func goLimiterMiddleware(requests traffic, limit int) contender {
	return serving("go-limiter", requests, func(r *round) middleware {
		return must(httplimit.NewMiddleware(newGoLimiter(r, limit), httplimit.IPKeyFunc())).Handle
	})
}

func throttledMiddleware(requests traffic, limit int) contender {
	return serving("throttled", requests, func(*round) middleware {
		limiter := throttled.HTTPRateLimiterCtx{
			RateLimiter: newThrottled(limit),
			VaryBy:      &throttled.VaryBy{RemoteAddr: true},
		}
		return limiter.RateLimit
	})
}
