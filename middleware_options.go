package ratelimit

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// An Option configures [Middleware], [MaxInFlight] or [ResolveClientIP]. The order
// of options doesn't matter. One that is invalid, doesn't apply, or contradicts
// another panics when the middleware is made.
type Option struct {
	name    string
	scope   scope
	repeats bool
	apply   func(*config)
}

// A scope says which middlewares take an option. Each takes the options of its own
// scope, and of those before it.
type scope uint8

const (
	forClientIP  scope = iota // ResolveClientIP
	forAnyLimit               // MaxInFlight
	forRateLimit              // Middleware
)

func option(name string, scope scope, apply func(*config)) Option {
	return Option{name: name, scope: scope, apply: apply}
}

// repeatable returns an option that may be given several times.
func (o Option) repeatable() Option {
	o.repeats = true
	return o
}

// WithLimiter ties [MaxInFlight] or [ResolveClientIP] to a limiter, whose logger it then uses.
// MaxInFlight also reports to that limiter's observers, and so to its metrics and status page, as
// the policy "in-flight". It charges none of the limiter's policies.
//
// [Middleware] needs it only for a Limiter of your own that wraps a PolicyLimiter without embedding
// it, and only so that what its first request logs goes to the right logger too.
func WithLimiter(limiter *PolicyLimiter) Option {
	return option("WithLimiter", forClientIP, func(c *config) {
		mustNotBeNil("WithLimiter", "limiter", limiter)
		c.follows.Store(limiter)
	})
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
			repeated := slices.ContainsFunc(names[:i], func(earlier string) bool {
				return strings.EqualFold(earlier, name)
			})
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
		c.skipTests = append(c.skipTests, skip)
	}).repeatable()
}

// WithHeaders chooses the response headers that describe the limit. The default
// is [HeadersX].
func WithHeaders(headers Headers) Option {
	return option("WithHeaders", forRateLimit, func(c *config) {
		c.require(headers&^allHeaders == 0,
			"WithHeaders(%d): combine HeadersX, HeadersSplit and HeadersIETF, or pass HeadersNone", headers)
		c.headers = headers
	})
}

// WithRefusalHandler answers refused requests in place of [Refuse]. Retry-After,
// Cache-Control and the limit's headers are already set; the handler writes the status
// and body.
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
