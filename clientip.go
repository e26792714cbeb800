package ratelimit

import (
	"net/http"

	"github.com/ratelimit/ratelimit/internal/clientip"
	"github.com/ratelimit/ratelimit/internal/header"
)

// GetClientIP returns the client's exact address, for logs, audit and forwarding,
// or "" if it has none. Below a [Middleware] or [ResolveClientIP] that has client
// IP options it is the resolved address; elsewhere it is RemoteAddr's.
//
// As a key, prefer [IPKeyFunc]: an IPv6 client has billions of exact addresses.
func GetClientIP(r *http.Request) string { return clientip.Of(r, new(clientip.Client)).String() }

// GetClientIPFromHeaders returns the exact address by the rule of
// [TrustedProxyKeyFunc], and is safe only where that is.
func GetClientIPFromHeaders(r *http.Request) string {
	return behindOneProxy(r, new(clientip.Client)).String()
}

// oneProxy has a resolver for each header that one proxy may set, in order of preference.
var oneProxy = [...]clientip.Resolver{
	{Hops: 1, Header: clientip.XForwardedFor},
	{Hops: 1, Header: clientip.XRealIP},
	{Hops: 1, Header: clientip.CFConnectingIP},
}

// behindOneProxy returns the client by the first of those headers that the request has.
// It may put the client in scratch, which must be the zero Client.
func behindOneProxy(r *http.Request, scratch *clientip.Client) *clientip.Client {
	for i := range oneProxy {
		// A header that is present but bad must not open the next one to the client.
		if len(r.Header[oneProxy[i].Header]) > 0 {
			return resolveUnlessResolved(&oneProxy[i], r, scratch)
		}
	}
	return clientip.Of(r, scratch)
}

// resolveUnlessResolved lets an outer layer's trust options win over a key
// function's, so that a request has one client everywhere.
func resolveUnlessResolved(resolver *clientip.Resolver, r *http.Request, scratch *clientip.Client) *clientip.Client {
	if outer := clientip.Resolved(r.Context()); outer != nil && outer.Resolver.Trusts() {
		return outer
	}
	resolver.ResolveRequest(scratch, r, nil)
	return scratch
}

// ResolveClientIP returns middleware that resolves the client as [Middleware]
// does, but limits nothing. Put it outermost, and loggers, limiters and handlers
// all see one client. It takes the client IP options and [WithLimiter], and panics
// on others.
func ResolveClientIP(opts ...Option) func(http.Handler) http.Handler {
	c := newConfig("ResolveClientIP", forClientIP, opts)
	return func(next http.Handler) http.Handler {
		mustNotBeNil("ResolveClientIP", "handler", next)
		return c.resolving(func(w http.ResponseWriter, r *http.Request) {
			c.warnings.inspectAddress(r, clientip.Of(r, new(clientip.Client)))
			next.ServeHTTP(w, r)
		})
	}
}

// resolving returns a handler that resolves the client before it calls next, if there
// are client IP options.
func (c *config) resolving(next http.HandlerFunc) http.Handler {
	if !c.resolvesClient {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		resolved := c.resolveClient(r)
		defer copyBack(r, &resolved.request)
		next(w, &resolved.request)
	})
}

// A resolvedRequest is a copy of a request whose context carries its client. It has
// room for the response's headers too, so that one allocation serves for all three.
type resolvedRequest struct {
	request     http.Request
	context     clientip.Context
	headerSpace header.Space
}

func (c *config) resolveClient(r *http.Request) *resolvedRequest {
	resolved := new(resolvedRequest)
	resolved.context.Context = r.Context()
	c.resolver.ResolveRequest(&resolved.context.Client, r, nil)
	resolved.request = *r.WithContext(&resolved.context)
	return resolved
}

// copyBack shows outer layers what was set on our copy of their request: the pattern
// for their metrics, and the form whose files the server must delete. It writes only
// what changed, since an outer layer may be reading the request on another goroutine.
func copyBack(original, copied *http.Request) {
	if original.Pattern != copied.Pattern {
		original.Pattern = copied.Pattern
	}
	if original.MultipartForm != copied.MultipartForm {
		original.MultipartForm = copied.MultipartForm
	}
}
