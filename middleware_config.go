package ratelimit

import (
	"fmt"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// A config is the options of one middleware, checked.
type config struct {
	caller string // the function that was given the options

	// follows is the limiter whose logger and observers are used, once it is known.
	follows atomic.Pointer[PolicyLimiter]

	// The client IP options.
	trustsProxies  bool
	proxies        []netip.Prefix
	resolver       clientip.Resolver
	resolvesClient bool // at least one of them was given
	warnings       *proxyWarnings

	// What is charged.
	skipTests []func(*http.Request) bool
	key       KeyFunc // nil means IPKeyFunc
	policies  []string
	checks    func(*http.Request) []Check
	queue     *queue // nil if no request waits

	// What is answered.
	headers    Headers
	headerFunc func(http.Header, Decision)
	onRefusal  func(http.ResponseWriter, *http.Request, Decision)
	onError    func(http.ResponseWriter, *http.Request, error)

	// How a charge is corrected.
	sharesReservation bool
	refundIf          func(status int) bool
}

// newConfig applies the options, and panics if one is wrong or is beyond what the
// caller accepts.
func newConfig(caller string, accepts scope, opts []Option) *config {
	c := &config{caller: caller, headers: HeadersX}
	c.warnings = newProxyWarnings(c.logger)
	given := map[string]bool{}
	for _, opt := range opts {
		c.require(opt.apply != nil, "an Option is the zero value; leave it out")
		c.require(opt.scope <= accepts, "%s doesn't apply here; give it to Middleware", opt.name)
		c.require(opt.repeats || !given[opt.name], "%s is given twice; keep one", opt.name)
		given[opt.name] = true
		opt.apply(c)
	}

	if given["WithHeaderFunc"] && !given["WithHeaders"] {
		c.headers = HeadersNone
	}
	if c.trustsProxies {
		c.resolver.Proxies = mustMakeSet("WithTrustedProxies", c.proxies)
	}
	c.resolvesClient = c.resolver != clientip.Resolver{}
	c.requireNoContradiction()
	if c.policies == nil {
		c.policies = []string{defaultPolicy}
	}
	return c
}

func (c *config) requireNoContradiction() {
	if c.checks != nil {
		c.require(c.key == nil && c.policies == nil,
			"WithChecks replaces WithKeyFunc and WithPolicy; set Key and Policy in the checks instead")
	}
	if c.resolver.Header != "" {
		c.require(c.resolver.Trusts(),
			"any client could forge WithClientIPHeader's header; "+
				"add WithTrustedProxies, WithTrustedHops or WithTrustedUnixSocket")
	}
	if c.resolver.Hops == 0 && c.resolver.ReadsList() {
		c.require(!c.resolver.Proxies.HoldsEveryone(), "WithTrustedProxies: %s", everyoneIsTrusted)
	}
	if c.resolver.Hops > 1 {
		c.require(c.resolver.ReadsList(),
			"%s holds one address, so there are no %d hops to count; use WithTrustedHops(1)",
			c.resolver.Header, c.resolver.Hops)
	}
}

const everyoneIsTrusted = "these ranges hold every address, so no entry could be a client, and all would share " +
	"the proxy's limit; list only your proxies, or count them with WithTrustedHops"

// require panics unless ok.
func (c *config) require(ok bool, format string, args ...any) {
	if !ok {
		panic("ratelimit: " + c.caller + ": " + fmt.Sprintf(format, args...))
	}
}

// skips reports whether WithSkip exempts the request.
func (c *config) skips(r *http.Request) bool {
	for _, skip := range c.skipTests {
		if skip(r) {
			return true
		}
	}
	return false
}

// keyOf returns the key of a request, by WithKeyFunc or else by its client.
func (c *config) keyOf(r *http.Request, client *clientip.Client) string {
	if c.key == nil {
		return client.Key()
	}
	return c.key.orFallback(r)
}
