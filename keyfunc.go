package ratelimit

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// A KeyFunc names whose limit a request counts against. A key may be a secret, and
// may be of any length.
//
// An empty key is replaced by "ip:" and the [IPKeyFunc] key, so that a missing value
// never puts everyone in one bucket. For one global limit, return a constant.
type KeyFunc func(r *http.Request) string

// orFallback returns f's key for r, or the fallback key if that is empty.
func (f KeyFunc) orFallback(r *http.Request) string {
	if key := f(r); key != "" {
		return key
	}
	return fallbackKey(r)
}

// fallbackKey is the key of a request that lacks the value that it should be keyed by.
func fallbackKey(r *http.Request) string {
	return "ip:" + IPKeyFunc(r)
}

// IPKeyFunc is the default key: the client's IPv4 address, or its IPv6 network,
// such as "2001:db8:1:2::/64". Peers with no IP address share the key "unknown".
// It reads no header unless an option such as [WithTrustedProxies] says to.
func IPKeyFunc(r *http.Request) string {
	var scratch clientip.Client
	return clientip.Of(r, &scratch).Key()
}

// TrustedProxyKeyFunc is [IPKeyFunc] for a server behind exactly one proxy. There
// must be no other way in, because a client that connects directly can choose its key.
//
// It reads the first of these headers that is present: X-Forwarded-For (its rightmost
// entry), X-Real-IP and CF-Connecting-IP. If that header doesn't parse, the key is
// the peer's.
//
// Prefer [WithTrustedProxies], which wins where both are used.
func TrustedProxyKeyFunc(r *http.Request) string {
	var scratch clientip.Client
	return behindOneProxy(r, &scratch).Key()
}

// TrustedProxiesKeyFunc is [IPKeyFunc] for a server behind the given proxies, which
// are read by [ParsePrefixes]. It panics on a bad entry.
//
// Prefer [WithTrustedProxies], which also tells the handler who the client is, and
// wins where both are used.
func TrustedProxiesKeyFunc(cidrs ...string) KeyFunc {
	proxies := mustMakeSet("TrustedProxiesKeyFunc", MustParsePrefixes(cidrs...))
	if proxies.HoldsEveryone() {
		panic("ratelimit: TrustedProxiesKeyFunc: " + everyoneIsTrusted)
	}
	resolver := &clientip.Resolver{Proxies: proxies}

	return func(r *http.Request) string {
		var scratch clientip.Client
		return resolveUnlessResolved(resolver, r, &scratch).Key()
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
		value := firstHeaderValue(r, name)
		if value == "" {
			return fallbackKey(r)
		}
		return "header:" + value
	}
}

// firstHeaderValue returns the first line of a request's header, or "" if there is
// none. The name must be in canonical form.
func firstHeaderValue(r *http.Request, name string) string {
	if name == "Host" {
		return r.Host // net/http moves this header out of the map
	}
	if values := r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// partEscaper escapes one part of a composite key.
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
		// A constant capacity keeps the parts of a usual key on the stack.
		const usualParts = 4
		parts := make([]string, 0, usualParts)
		for _, fn := range fns {
			part := fn.orFallback(r)
			parts = append(parts, partEscaper.Replace(part))
		}
		return strings.Join(parts, ":")
	}
}
