package ratelimit

import (
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// A KeyFunc names whose limit a request counts against. A key may be a secret, of
// any length. "" means "ip:" and the [IPKeyFunc] key, so that a missing value never
// puts everyone in one bucket; for one global limit, return a constant.
type KeyFunc func(r *http.Request) string

// IPKeyFunc is the default key: the client's IPv4 address, or its IPv6 network,
// such as "2001:db8:1:2::/64". Peers with no IP address share the key "unknown".
// It reads no header unless an option such as [WithTrustedProxies] says to.
func IPKeyFunc(r *http.Request) string { return clientip.Of(r, new(clientip.Client)).Key() }

func fallbackKey(r *http.Request) string { return "ip:" + IPKeyFunc(r) }

func (f KeyFunc) orFallback(r *http.Request) string {
	if key := f(r); key != "" {
		return key
	}
	return fallbackKey(r)
}

// TrustedProxyKeyFunc is [IPKeyFunc] behind exactly one proxy, with no other way
// in; a client that connects directly can choose its key. It takes the rightmost
// X-Forwarded-For entry; if that header is absent, X-Real-IP; then
// CF-Connecting-IP. A header that doesn't parse gives the peer. Prefer
// [WithTrustedProxies], which wins where both are used.
func TrustedProxyKeyFunc(r *http.Request) string {
	return behindOneProxy(r, new(clientip.Client)).Key()
}

// TrustedProxiesKeyFunc is [IPKeyFunc] behind the given proxies, which are read
// by [ParsePrefixes]. It panics on a bad entry. Prefer [WithTrustedProxies], which
// also tells the handler, and wins where both are used.
func TrustedProxiesKeyFunc(cidrs ...string) KeyFunc {
	resolver := &clientip.Resolver{Proxies: mustMakeSet("TrustedProxiesKeyFunc", MustParsePrefixes(cidrs...))}
	return func(r *http.Request) string {
		return resolveUnlessResolved(resolver, r, new(clientip.Client)).Key()
	}
}

// HeaderKeyFunc keys by a header, as "header:<value>", or by the client's address
// if it is absent or empty.
//
// Every value that a client invents gets a fresh limit, so put an IP limit and
// authentication in front, as the example does.
func HeaderKeyFunc(name string) KeyFunc {
	name = mustBeHeaderName("HeaderKeyFunc", name)
	return func(r *http.Request) string {
		var value string
		if name == "Host" { // net/http moves it out of the map
			value = r.Host
		} else if values := r.Header[name]; len(values) > 0 {
			value = values[0]
		}
		if value == "" {
			return fallbackKey(r)
		}
		return "header:" + value
	}
}

// UserIDKeyFunc keys by the value that your authentication put in the request's
// context, as "user:<value>". The value is a fmt.Stringer, string, number or
// array, or a pointer to one. If it is absent, nil or empty, the key is the
// client's address. So it is, with a warning, for any other type, since that might
// print differently on each request.
func UserIDKeyFunc(ctxKey any) KeyFunc {
	if ctxKey == nil || !reflect.TypeOf(ctxKey).Comparable() {
		panic("ratelimit: UserIDKeyFunc: pass the key that was given to context.WithValue")
	}
	warning := &rate.Sometimes{Interval: warningInterval}
	return func(r *http.Request) string {
		value := r.Context().Value(ctxKey)
		id, stable := formatID(value)
		if !stable {
			warning.Do(func() {
				slog.WarnContext(r.Context(), "ratelimit: UserIDKeyFunc can't use this context value and keys by IP instead; "+
					"store a string, a number or a fmt.Stringer", "type", fmt.Sprintf("%T", value))
			})
		}
		if id == "" {
			return fallbackKey(r)
		}
		return "user:" + id
	}
}

func formatID(value any) (id string, stable bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case int:
		return strconv.Itoa(value), true
	case int64:
		return strconv.FormatInt(value, 10), true
	}
	if isNil(value) {
		return "", true
	}
	if stringer, ok := value.(fmt.Stringer); ok {
		if v := reflect.ValueOf(value); v.Kind() == reflect.Slice && v.Len() == 0 {
			return "", true // an empty net.IP prints as "<nil>"
		}
		return stringer.String(), true
	}
	if target := reflect.Indirect(reflect.ValueOf(value)); printsStably(target.Type()) {
		return fmt.Sprint(target.Interface()), true
	}
	return "", false
}

func printsStably(t reflect.Type) bool {
	kind := t.Kind()
	if kind == reflect.Array {
		return printsStably(t.Elem())
	}
	return kind == reflect.String || reflect.Int <= kind && kind <= reflect.Float64
}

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
	method := r.Method
	switch method {
	case "", http.MethodHead:
		method = http.MethodGet
	case http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
		http.MethodConnect, http.MethodOptions, http.MethodTrace:
	default:
		method = "OTHER"
	}
	return method + ":" + PathKeyFunc(r)
}

// IPPathKeyFunc keys by client and path, as "203.0.113.7:/orders".
func IPPathKeyFunc(r *http.Request) string { return IPKeyFunc(r) + ":" + PathKeyFunc(r) }

// RouteKeyFunc keys by the pattern of mux that matches, such as "GET /users/{id}",
// so that ids in a path make no new buckets. Requests that match nothing share one
// key. For a limit on each client and route, see [CompositeKeyFunc].
func RouteKeyFunc(mux *http.ServeMux) KeyFunc {
	mustNotBeNil("RouteKeyFunc", "mux", mux)
	redirect := reflect.TypeOf(http.RedirectHandler("/", http.StatusFound))
	return func(r *http.Request) string {
		handler, pattern := mux.Handler(r)
		// When it redirects a CONNECT, the mux gives the caller's own path as the pattern.
		if pattern == "" || r.Method == http.MethodConnect && reflect.TypeOf(handler) == redirect {
			return "unmatched"
		}
		return pattern
	}
}

var partEscaper = strings.NewReplacer(`\`, `\\`, `:`, `\:`)

// CompositeKeyFunc joins the keys of fns with ":". A ":" or "\" inside a part is
// escaped with "\", so different parts never make the same key. A part that is ""
// stands for the client's address, as a whole key does.
func CompositeKeyFunc(fns ...KeyFunc) KeyFunc {
	if len(fns) == 0 {
		panic("ratelimit: CompositeKeyFunc: pass at least one key function")
	}
	for _, fn := range fns {
		mustNotBeNil("CompositeKeyFunc", "key function", fn)
	}
	fns = slices.Clone(fns)
	return func(r *http.Request) string {
		parts := make([]string, 0, 4)
		for _, fn := range fns {
			parts = append(parts, partEscaper.Replace(fn.orFallback(r)))
		}
		return strings.Join(parts, ":")
	}
}
