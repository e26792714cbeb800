package ratelimit_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/ratelimit/ratelimit"
)

// Each signed-in user has a limit, whatever their address. Authentication runs first, and
// leaves the user's id in the request's context.
func ExampleUserIDKeyFunc() {
	type userKey struct{}
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)),
		ratelimit.WithKeyFunc(ratelimit.UserIDKeyFunc(userKey{})))
	handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, user := range []string{"alice", "alice", "bob"} {
		signedIn := context.WithValue(context.Background(), userKey{}, user)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(signedIn, "GET", "/", nil))
		fmt.Println(user, w.Code)
	}
	// Output:
	// alice 200
	// alice 429
	// bob 200
}

// Any function of the request can name the key. This one gives each IPv4 /24 and each
// IPv6 /48 one limit.
func ExampleWithKeyFunc() {
	byNetwork := func(r *http.Request) string {
		addr, err := netip.ParseAddr(ratelimit.GetClientIP(r))
		if err != nil {
			return "" // the middleware falls back to its default key
		}
		bits := 48
		if addr.Is4() {
			bits = 24
		}
		return netip.PrefixFrom(addr, bits).Masked().String()
	}
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)), ratelimit.WithKeyFunc(byNetwork))
	handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, client := range []string{"203.0.113.7", "203.0.113.8", "198.51.100.1"} {
		r := httptest.NewRequest("GET", "/", nil)
		r.RemoteAddr = client + ":41000"
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Println(client, w.Code)
	}
	// Output:
	// 203.0.113.7 200
	// 203.0.113.8 429
	// 198.51.100.1 200
}

// Health checks and the office's network are exempt.
func ExampleWithSkip() {
	isHealthCheck := func(r *http.Request) bool { return r.URL.Path == "/healthz" }
	isOffice := ratelimit.FromNetworks(ratelimit.MustParsePrefixes("198.51.100.0/24")...)
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)),
		ratelimit.WithSkip(isHealthCheck), ratelimit.WithSkip(isOffice))
	handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	get := func(client, path string) int {
		r := httptest.NewRequest("GET", path, nil)
		r.RemoteAddr = client + ":41000"
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		return w.Code
	}
	fmt.Println("a visitor:", get("203.0.113.7", "/"), get("203.0.113.7", "/"))
	fmt.Println("its health check:", get("203.0.113.7", "/healthz"))
	fmt.Println("the office:", get("198.51.100.1", "/"), get("198.51.100.1", "/"))
	// Output:
	// a visitor: 200 429
	// its health check: 200
	// the office: 200 200
}
