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
func GetClientIP(r *http.Request) string { return clientip.Of(r, new(clientip.Client)).String() }

// GetClientIPFromHeaders returns the exact address by the rule of
// [TrustedProxyKeyFunc], and is safe only where that is.
func GetClientIPFromHeaders(r *http.Request) string {
	return behindOneProxy(r, new(clientip.Client)).String()
}

var oneProxy = [...]clientip.Resolver{
	{Hops: 1, Header: clientip.XForwardedFor},
	{Hops: 1, Header: clientip.XRealIP},
	{Hops: 1, Header: clientip.CFConnectingIP},
}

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
// all see one client. It takes only the client IP options, and panics on others.
func ResolveClientIP(opts ...Option) func(http.Handler) http.Handler {
	c := newConfig("ResolveClientIP", forClientIP, opts)
	return c.wrap(func(w http.ResponseWriter, r *http.Request, next http.Handler, resolved *resolvedRequest) {
		c.warnings.check(r, resolved.client(r, new(clientip.Client)), nil)
		next.ServeHTTP(w, r)
	}, passOn)
}

// proxyWarnings logs the signs of a wrong proxy set-up, each at its own pace.
type proxyWarnings struct{ untrustedProxy, noAddress, fellBack rate.Sometimes }

// check warns if all clients may be sharing one address. It is given the checks
// of a key function that might not depend on that address.
func (w *proxyWarnings) check(r *http.Request, client *clientip.Client, checks []Check) {
	switch {
	case client.Stop.FellBack():
		w.fellBack.Do(func() {
			slog.WarnContext(r.Context(), "ratelimit: no client address was found behind a trusted proxy, so the proxy counts as the client; "+
				"make it append to the header, or correct WithTrustedProxies, WithTrustedHops or WithClientIPHeader",
				"reason", client.Stop.String(), "header", client.Resolver.HeaderName(), "peer", client.String())
		})
	case client.Stop != clientip.UntrustedPeer:
	case !client.Addr.IsValid():
		if usesAddress(checks, client) {
			w.noAddress.Do(func() {
				slog.WarnContext(r.Context(), "ratelimit: the peer has no IP address, so all such requests share one limit; "+
					"add WithTrustedUnixSocket behind a proxy on a unix socket, or else WithTrustedHops")
			})
		}
	case (client.Addr.IsPrivate() || client.Addr.IsLoopback()) && client.Resolver.IsForwarded(r.Header) && usesAddress(checks, client):
		w.untrustedProxy.Do(func() {
			slog.WarnContext(r.Context(), "ratelimit: forwarding headers from an untrusted private peer are ignored, so its clients share one limit; "+
				"if it is your proxy, add it to WithTrustedProxies", "peer", client.String())
		})
	}
}

func usesAddress(checks []Check, client *clientip.Client) bool {
	address := client.Key()
	for i := range checks {
		if key := checks[i].Key; strings.Contains(key, address) || strings.Contains(key, partEscaper.Replace(address)) {
			return true
		}
	}
	return checks == nil
}
