package ratelimit

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

const warningInterval = 10 * time.Minute

// An Option configures [Middleware], [MaxInFlight] or [ResolveClientIP]. The order
// of options doesn't matter. One that is invalid, doesn't apply, or contradicts
// another panics when the middleware is made.
type Option struct {
	name    string
	scope   scope
	repeats bool
	apply   func(*config)
}

// A scope is a set of options. Each includes those before it.
type scope uint8

const (
	forClientIP scope = iota
	forAnyLimit
	forRateLimit
)

func option(name string, scope scope, apply func(*config)) Option {
	return Option{name: name, scope: scope, apply: apply}
}

func (o Option) repeatable() Option {
	o.repeats = true
	return o
}

// WithKeyFunc sets whose limit a request counts against. The default is [IPKeyFunc].
func WithKeyFunc(key KeyFunc) Option {
	return option("WithKeyFunc", forAnyLimit, func(c *config) {
		mustNotBeNil("WithKeyFunc", "function", key)
		c.key = key
	})
}

// WithPolicy charges the named policies, all or none, instead of "default".
func WithPolicy(names ...string) Option {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = cmp.Or(name, defaultPolicy)
	}
	return option("WithPolicy", forRateLimit, func(c *config) {
		c.require(len(names) > 0 && len(names) <= maxChecks, "WithPolicy: pass from 1 to %d names", maxChecks)
		for i, name := range names {
			repeated := slices.ContainsFunc(names[:i], func(earlier string) bool { return strings.EqualFold(earlier, name) })
			c.require(!repeated, "WithPolicy: %q is listed twice and would be charged twice; remove one", name)
		}
		c.policies = names
	})
}

// WithChecks builds each request's checks, for plans, costs or several keys. It
// replaces [WithKeyFunc] and [WithPolicy]. No checks means no limit. An empty Key
// stands for the client's address, as it does from a [KeyFunc].
func WithChecks(checks func(*http.Request) []Check) Option {
	return option("WithChecks", forRateLimit, func(c *config) {
		mustNotBeNil("WithChecks", "function", checks)
		c.checks = checks
	})
}

// WithSkip exempts the requests for which skip is true. It runs after the client
// is resolved, and may be given several times. Compare paths exactly: cleaning
// "/users/..%2Fhealth" gives "/health", but the mux routes it to "/users/{id}".
func WithSkip(skip func(*http.Request) bool) Option {
	return option("WithSkip", forAnyLimit, func(c *config) {
		mustNotBeNil("WithSkip", "function", skip)
		c.skips = append(c.skips, skip)
	}).repeatable()
}

// WithHeaders chooses the response headers that describe the limit. The default
// is [HeadersX].
func WithHeaders(headers Headers) Option {
	return option("WithHeaders", forRateLimit, func(c *config) {
		c.require(headers&^allHeaders == 0, "WithHeaders(%d): combine HeadersX, HeadersSplit and HeadersIETF, or pass HeadersNone", headers)
		c.headers = headers
	})
}

// WithRefusalHandler answers refused requests in place of [Refuse]. Retry-After
// and the limit's headers are already set; the handler writes the status and body.
func WithRefusalHandler(refuse func(http.ResponseWriter, *http.Request, Decision)) Option {
	return option("WithRefusalHandler", forAnyLimit, func(c *config) {
		mustNotBeNil("WithRefusalHandler", "function", refuse)
		c.onRefusal = refuse
	})
}

// WithErrorHandler answers the requests for which the limiter returned an error,
// so that none of them is served or logged. It isn't called for a request that was
// cancelled, nor for [ErrCostExceedsLimit], which is a refusal.
func WithErrorHandler(answer func(http.ResponseWriter, *http.Request, error)) Option {
	return option("WithErrorHandler", forRateLimit, func(c *config) {
		mustNotBeNil("WithErrorHandler", "function", answer)
		c.onError = answer
	})
}

// A config is the options of one middleware, checked.
type config struct {
	caller string

	trustsProxies bool
	proxies       []netip.Prefix
	resolver      clientip.Resolver
	warnings      proxyWarnings

	key       KeyFunc // nil means IPKeyFunc
	policies  []string
	checks    func(*http.Request) []Check
	skips     []func(*http.Request) bool
	headers   Headers
	onRefusal func(http.ResponseWriter, *http.Request, Decision)
	onError   func(http.ResponseWriter, *http.Request, error)

	sharesReservation bool
	refundIf          func(status int) bool
}

func newConfig(caller string, accepts scope, opts []Option) *config {
	c := &config{caller: caller, headers: HeadersX}
	for _, pace := range []*rate.Sometimes{&c.warnings.untrustedProxy, &c.warnings.noAddress, &c.warnings.fellBack} {
		pace.Interval = warningInterval
	}
	given := map[string]bool{}
	for _, opt := range opts {
		c.require(opt.apply != nil, "an Option is the zero value; leave it out")
		c.require(opt.scope <= accepts, "%s doesn't apply here; give it to Middleware", opt.name)
		c.require(opt.repeats || !given[opt.name], "%s is given twice; keep one", opt.name)
		given[opt.name] = true
		opt.apply(c)
	}
	if c.trustsProxies {
		c.resolver.Proxies = mustMakeSet("WithTrustedProxies", c.proxies)
	}
	c.require(c.checks == nil || c.key == nil && c.policies == nil,
		"WithChecks replaces WithKeyFunc and WithPolicy; set Key and Policy in the checks instead")
	c.require(c.resolver.Header == "" || c.resolver.Trusts(),
		"any client could forge WithClientIPHeader's header; add WithTrustedProxies, WithTrustedHops or WithTrustedUnixSocket")
	c.require(c.resolver.Hops <= 1 || c.resolver.ReadsList(),
		"%s holds one address, so there are no %d hops to count; use WithTrustedHops(1)", c.resolver.Header, c.resolver.Hops)
	return c
}

func (c *config) require(ok bool, format string, args ...any) {
	if !ok {
		panic("ratelimit: " + c.caller + ": " + fmt.Sprintf(format, args...))
	}
}

func mustNotBeNil(caller, what string, value any) {
	if isNil(value) {
		panic(fmt.Sprintf("ratelimit: %s: the %s is nil; pass one", caller, what))
	}
}

// isNil also sees a nil pointer or function inside an interface.
func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

func mustBeHeaderName(caller, name string) string {
	name = strings.TrimSpace(name)
	if name == "" || strings.ContainsFunc(name, isUnprintable) || strings.ContainsAny(name, ` "(),/:;<=>?@[\]{}`) {
		panic(fmt.Sprintf(`ratelimit: %s: %q is not a header name; pass the name alone, with no colon or spaces`, caller, name))
	}
	return http.CanonicalHeaderKey(name)
}
