package ratelimit

import (
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

const warningInterval = 10 * time.Minute

// proxyWarnings logs the signs of a wrong proxy set-up, in which all clients share one
// address. Each sign is logged at its own pace.
type proxyWarnings struct {
	logger func() *slog.Logger

	fellBack      rate.Sometimes
	noAddress     rate.Sometimes
	unlistedProxy rate.Sometimes
}

func newProxyWarnings(logger func() *slog.Logger) *proxyWarnings {
	return &proxyWarnings{
		logger:        logger,
		fellBack:      rate.Sometimes{Interval: warningInterval},
		noAddress:     rate.Sometimes{Interval: warningInterval},
		unlistedProxy: rate.Sometimes{Interval: warningInterval},
	}
}

// inspectAddress looks at a request whose key is the client's address.
func (w *proxyWarnings) inspectAddress(r *http.Request, client *clientip.Client) {
	w.inspect(r, client, nil)
}

// inspect looks at a request with these checks. If their keys don't depend on the
// address, it doesn't matter that clients share one.
func (w *proxyWarnings) inspect(r *http.Request, client *clientip.Client, checks []Check) {
	if client.Stop.FellBack() {
		w.warnOfFallback(r, client)
		return
	}
	if client.Stop != clientip.UntrustedPeer {
		return
	}

	if !client.Addr.IsValid() && dependOnAddress(checks, client) {
		w.warnOfNoAddress(r)
	}
	nearby := client.Addr.IsPrivate() || client.Addr.IsLoopback()
	if nearby && isUnlistedProxy(r, client) && dependOnAddress(checks, client) {
		w.warnOfUnlistedProxy(r, client)
	}
}

// dependOnAddress reports whether a key holds the client's address. Nil checks stand
// for the address itself.
func dependOnAddress(checks []Check, client *clientip.Client) bool {
	if checks == nil {
		return true
	}
	address := client.Key()
	inComposite := partEscaper.Replace(address)
	for _, check := range checks {
		if strings.Contains(check.Key, address) || strings.Contains(check.Key, inComposite) {
			return true
		}
	}
	return false
}

func (w *proxyWarnings) warnOfFallback(r *http.Request, client *clientip.Client) {
	w.fellBack.Do(func() {
		w.logger().WarnContext(r.Context(),
			"ratelimit: no client address was found behind a trusted proxy, so the proxy counts as the client; "+
				"make it append to the header, or correct WithTrustedProxies, WithTrustedHops or WithClientIPHeader",
			"reason", client.Stop.String(), "header", client.Resolver.HeaderName(), "peer", client.String())
	})
}

func (w *proxyWarnings) warnOfNoAddress(r *http.Request) {
	w.noAddress.Do(func() {
		w.logger().WarnContext(r.Context(),
			"ratelimit: the peer has no IP address, so all such requests share one limit; "+
				"add WithTrustedUnixSocket behind a proxy on a unix socket, or else WithTrustedHops")
	})
}

func (w *proxyWarnings) warnOfUnlistedProxy(r *http.Request, client *clientip.Client) {
	w.unlistedProxy.Do(func() {
		w.logger().WarnContext(r.Context(),
			"ratelimit: forwarding headers from an untrusted private peer are ignored, so its clients share one limit; "+
				"if it is your proxy, add it to WithTrustedProxies",
			"peer", client.String())
	})
}
