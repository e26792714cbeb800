package ratelimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/ratelimit/ratelimit"
)

// Behind a CDN, give both its ranges and a hop count. Strangers can send requests from inside
// those ranges, so only the entry that the CDN itself appended can be believed.
func ExampleWithTrustedHops() {
	cdn := ratelimit.MustParsePrefixes("198.51.100.0/24")
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(100)),
		ratelimit.WithTrustedProxies(cdn...), ratelimit.WithTrustedHops(1))
	handler := limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(ratelimit.GetClientIP(r))
	}))

	r := httptest.NewRequest("GET", "/", nil)
	r.RemoteAddr = "198.51.100.1:41000"
	r.Header.Set("X-Forwarded-For", "192.0.2.66, 198.51.100.9") // a client inside the CDN forged the first
	handler.ServeHTTP(httptest.NewRecorder(), r)
	// Output: 198.51.100.9
}

// This proxy sets X-Real-IP, and passes on whatever X-Forwarded-For the client wrote.
func ExampleWithClientIPHeader() {
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(100)),
		ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.1.5")...),
		ratelimit.WithClientIPHeader("X-Real-IP"))
	handler := limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(ratelimit.GetClientIP(r))
	}))

	r := httptest.NewRequest("GET", "/", nil)
	r.RemoteAddr = "10.0.1.5:41000"
	r.Header.Set("X-Real-IP", "203.0.113.7")
	r.Header.Set("X-Forwarded-For", "192.0.2.66")
	handler.ServeHTTP(httptest.NewRecorder(), r)
	// Output: 203.0.113.7
}

// The proxies are named once. The access log and the limiter then see the same client, and
// the log has the requests that are refused too.
func ExampleResolveClientIP() {
	resolve := ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.1.0/24")...))
	accessLog := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Println(ratelimit.GetClientIP(r), r.Method, r.URL.Path)
			next.ServeHTTP(w, r)
		})
	}
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(100)))
	handler := resolve(accessLog(limit(http.NotFoundHandler())))

	r := httptest.NewRequest("GET", "/orders", nil)
	r.RemoteAddr = "10.0.1.5:41000"
	r.Header.Set("X-Forwarded-For", "203.0.113.7")
	handler.ServeHTTP(httptest.NewRecorder(), r)
	// Output: 203.0.113.7 GET /orders
}
