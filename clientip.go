package ratelimit

import (
	"log/slog"
	"net/http"
	"strings"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// GetClientIP returns the client's exact address, for logs, audit and forwarding,
// or "" if it has none. Below a [Middleware] or [ResolveClientIP] that has client
// IP options it is the resolved address; elsewhere it is RemoteAddr's.
//
// As a key, prefer [IPKeyFunc]: an IPv6 client has billions of exact addresses.
func GetClientIP(r *http.Request) string { return clientip.Of(r).Addr.String() }

// GetClientIPFromHeaders returns the exact address by the rule of
// [TrustedProxyKeyFunc], and is safe only where that is.
func GetClientIPFromHeaders(r *http.Request) string { return behindOneProxy(r).Addr.String() }

var oneProxy = [...]clientip.Resolver{
	{Hops: 1, Header: clientip.XForwardedFor},
	{Hops: 1, Header: clientip.XRealIP},
	{Hops: 1, Header: clientip.CFConnectingIP},
}

func behindOneProxy(r *http.Request) clientip.Client {
	for i := range oneProxy {
		// A header that is present but bad must not open the next one to the client.
		if len(r.Header[oneProxy[i].Header]) > 0 {
			return resolveUnlessResolved(&oneProxy[i], r)
		}
	}
	return clientip.Of(r)
}

// resolveUnlessResolved lets an outer layer's trust options win over a key
// function's, so that a request has one client everywhere.
func resolveUnlessResolved(resolver *clientip.Resolver, r *http.Request) clientip.Client {
	if outer := clientip.Resolved(r.Context()); outer != nil && outer.Resolver.Trusts() {
		return *outer
	}
	return resolve(resolver, r)
}

func resolve(resolver *clientip.Resolver, r *http.Request) clientip.Client {
	if outer := clientip.Resolved(r.Context()); outer != nil {
		resolver = resolver.Inherit(outer.Resolver)
	}
	return resolver.Resolve(clientip.PeerOf(r), r.Header, nil)
}

// ResolveClientIP returns middleware that resolves the client as [Middleware]
// does, but limits nothing. Put it outermost, and loggers, limiters and handlers
// all see one client. It takes only the client IP options, and panics on others.
func ResolveClientIP(opts ...Option) func(http.Handler) http.Handler {
	c := newConfig("ResolveClientIP", forClientIP, opts)
	return c.wrap(func(w http.ResponseWriter, r *http.Request, next http.Handler, _ *headerSpace) {
		client := clientip.Of(r)
		c.warnings.check(r, &client, nil)
		next.ServeHTTP(w, r)
	})
}

// A resolvedRequest is all that a request needs, in one allocation.
type resolvedRequest struct {
	request http.Request
	context clientip.Context
	space   headerSpace
}

// A serveFunc is one of this package's middlewares. Its request carries the
// resolved client; space, if not nil, is spare room for response headers.
type serveFunc func(w http.ResponseWriter, r *http.Request, next http.Handler, space *headerSpace)

// wrap makes middleware that resolves the client, if there are options for that,
// and passes the requests that aren't skipped to serve.
func (c *config) wrap(serve serveFunc) func(http.Handler) http.Handler {
	resolves := c.resolver != clientip.Resolver{}
	return func(next http.Handler) http.Handler {
		mustNotBeNil(c.caller, "handler", next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var space *headerSpace
			if resolves {
				resolved := new(resolvedRequest)
				resolved.context = clientip.Context{Context: r.Context(), Client: resolve(&c.resolver, r)}
				resolved.request = *r.WithContext(&resolved.context)
				defer copyBack(r, &resolved.request)
				r, space = &resolved.request, &resolved.space
			}
			for _, skip := range c.skips {
				if skip(r) {
					next.ServeHTTP(w, r)
					return
				}
			}
			serve(w, r, next, space)
		})
	}
}

// copyBack shows outer layers what was set on our copy of their request: the
// pattern for their metrics, and the form whose files the server must delete.
func copyBack(original, copied *http.Request) {
	if original.Pattern != copied.Pattern {
		original.Pattern = copied.Pattern
	}
	if original.MultipartForm != copied.MultipartForm {
		original.MultipartForm = copied.MultipartForm
	}
}

// proxyWarnings logs the signs of a wrong proxy set-up, each at its own pace.
type proxyWarnings struct{ untrustedProxy, noAddress, fellBack rate.Sometimes }

// check warns if all clients may be sharing one address. It is given the checks
// of a key function that might not depend on that address.
func (w *proxyWarnings) check(r *http.Request, client *clientip.Client, checks []Check) {
	switch addr := client.Addr; {
	case client.Stop.FellBack():
		w.fellBack.Do(func() {
			slog.WarnContext(r.Context(), "ratelimit: no client address was found behind a trusted proxy, so the proxy counts as the client; "+
				"make it append to the header, or correct WithTrustedProxies, WithTrustedHops or WithClientIPHeader",
				"reason", client.Stop.String(), "header", client.Resolver.HeaderName(), "peer", addr.String())
		})
	case client.Stop != clientip.UntrustedPeer:
	case !addr.IsValid():
		if usesAddress(checks, client) {
			w.noAddress.Do(func() {
				slog.WarnContext(r.Context(), "ratelimit: the peer has no IP address, so all such requests share one limit; "+
					"add WithTrustedUnixSocket behind a proxy on a unix socket, or else WithTrustedHops")
			})
		}
	case len(r.Header) > 0 && (addr.IsPrivate() || addr.IsLoopback()) && clientip.IsForwarded(r.Header) && usesAddress(checks, client):
		w.untrustedProxy.Do(func() {
			slog.WarnContext(r.Context(), "ratelimit: forwarding headers from an untrusted private peer are ignored, so its clients share one limit; "+
				"if it is your proxy, add it to WithTrustedProxies", "peer", addr.String())
		})
	}
}

func usesAddress(checks []Check, client *clientip.Client) bool {
	start, _, _ := strings.Cut(client.Key(), ":") // composite keys escape the colons
	for i := range checks {
		if strings.Contains(checks[i].Key, start) {
			return true
		}
	}
	return checks == nil
}
