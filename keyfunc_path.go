package ratelimit

import (
	"net/http"
	"path"
	"reflect"
	"strings"
)

// PathKeyFunc keys by the decoded, cleaned path, so "//orders/" is "/orders". All
// clients share that key. If paths hold ids, see [RouteKeyFunc].
func PathKeyFunc(r *http.Request) string {
	if strings.HasPrefix(r.URL.Path, "/") {
		return path.Clean(r.URL.Path)
	}
	return path.Clean("/" + r.URL.Path)
}

// MethodPathKeyFunc keys by method and path, as "POST:/orders". HEAD counts as GET,
// and the methods that net/http doesn't name count as one.
func MethodPathKeyFunc(r *http.Request) string {
	return methodForKey(r.Method) + ":" + PathKeyFunc(r)
}

// methodForKey maps every method to one of a few names, so that a client can't get a
// fresh limit by inventing a method.
func methodForKey(method string) string {
	switch method {
	case "", http.MethodGet, http.MethodHead: // to net/http, "" means GET
		return http.MethodGet
	case http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
		http.MethodConnect, http.MethodOptions, http.MethodTrace:
		return method
	default:
		return "OTHER"
	}
}

// IPPathKeyFunc keys by client and path, as "203.0.113.7:/orders".
func IPPathKeyFunc(r *http.Request) string {
	return IPKeyFunc(r) + ":" + PathKeyFunc(r)
}

// RouteKeyFunc keys by the pattern of mux that matches, such as "GET /users/{id}",
// so that ids in a path make no new buckets. Requests that match nothing share one
// key. For a limit on each client and route, see [CompositeKeyFunc].
func RouteKeyFunc(mux *http.ServeMux) KeyFunc {
	mustNotBeNil("RouteKeyFunc", "mux", mux)
	redirectType := reflect.TypeOf(http.RedirectHandler("/", http.StatusFound))

	return func(r *http.Request) string {
		handler, pattern := mux.Handler(r)

		// When the mux redirects a CONNECT, it gives the client's own path as the
		// pattern. Keying by that would give every path a fresh limit.
		redirectsConnect := r.Method == http.MethodConnect && reflect.TypeOf(handler) == redirectType
		if pattern == "" || redirectsConnect {
			return "unmatched"
		}
		return pattern
	}
}
