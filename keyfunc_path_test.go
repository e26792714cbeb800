package ratelimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestPathKeys(t *testing.T) {
	for _, target := range []string{"/orders", "//orders/", "/%6frders?page=2", "/x/../orders/."} {
		r := httptest.NewRequest(http.MethodPost, target, nil)
		equal(t, target, ratelimit.PathKeyFunc(r), "/orders")
		equal(t, target, ratelimit.MethodPathKeyFunc(r), "POST:/orders")
		equal(t, target, ratelimit.IPPathKeyFunc(r), "192.0.2.1:/orders")
	}

	keysByMethod := map[string]string{
		"HEAD":     "GET:/",
		"DELETE":   "DELETE:/",
		"get":      "OTHER:/",
		"INVENTED": "OTHER:/",
	}
	for method, want := range keysByMethod {
		r := httptest.NewRequest(method, "http://example.com", nil)
		equal(t, method, ratelimit.MethodPathKeyFunc(r), want)
	}
}

func TestRouteKeyFunc(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("GET /users/{id}", okHandler)
	mux.Handle("/teams/{id}/", okHandler)
	key := ratelimit.RouteKeyFunc(mux)

	tests := []struct{ method, target, want string }{
		{method: "GET", target: "/users/1", want: "GET /users/{id}"},
		{method: "HEAD", target: "/users/..%2Flogin", want: "GET /users/{id}"},
		{method: "GET", target: "//users/2", want: "GET /users/{id}"},
		{method: "GET", target: "/teams/1", want: "/teams/{id}/"},
		{method: "CONNECT", target: "/teams/1/", want: "/teams/{id}/"},
		{method: "CONNECT", target: "/teams/1", want: "unmatched"},
		{method: "POST", target: "/users/1", want: "unmatched"},
		{method: "GET", target: "/nothing", want: "unmatched"},
	}
	for _, c := range tests {
		r := httptest.NewRequest(c.method, c.target, nil)
		equal(t, c.method+" "+c.target, key(r), c.want)
	}
}
