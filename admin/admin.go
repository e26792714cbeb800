// Package admin is a status page for a limiter, as HTML and as JSON. It shows what each policy is
// doing, who is being refused, whether the store is well, and how a client's address is found.
// From it you can look up, reset or block a key. Mount the handler from [New] on a private port.
//
// Whoever can use the page can lift any limit. So by default it serves only a loopback or private
// peer that sent no forwarding header, and a browser must reach it by an IP address, a local name
// or HTTPS. [WithAuth] replaces that rule.
package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/perpolicy"
)

// An Option configures the page.
type Option func(*handler)

// WithAuth decides who may use the page, in place of the default. Pass a function that
// returns true if a layer in front has authenticated the request already.
//
// The default can't tell a visitor from a proxy on your own network that adds no forwarding
// header, such as a TCP load balancer. Behind one of those, always give this option.
func WithAuth(allow func(*http.Request) bool) Option {
	mustNotBeNil("WithAuth", allow == nil)
	return func(h *handler) { h.allow = allow }
}

// WithChecks tells the page which checks apply to a key, as your middleware would make them:
// with the customer's plan or override, and any on other keys such as their tenant's. Without
// it, or if it returns none, the page shows what the key has used under each policy, and gives
// no verdict where that depends on the plan.
func WithChecks(checks func(ctx context.Context, key string) ([]ratelimit.Check, error)) Option {
	mustNotBeNil("WithChecks", checks == nil)
	return func(h *handler) { h.checks = checks }
}

// WithKeyLabel names the most refused keys. By default, and when label returns "",
// addresses and "user:" keys are shown as they are, and other keys, which may be
// secrets, are shown as a fingerprint. The function is called while a request is
// being refused, so it must be quick and safe for concurrent use.
func WithKeyLabel(label func(key string) string) Option {
	mustNotBeNil("WithKeyLabel", label == nil)
	return func(h *handler) { h.label = label }
}

func mustNotBeNil(option string, isNil bool) {
	if isNil {
		panic("admin: " + option + ": the function is nil; pass one, or leave the option out")
	}
}

// New returns the page for limiter, and starts counting. It works at any path.
//
// GET gives the page; with "Accept: application/json" or "?format=json", the same as
// JSON. POST takes a form whose "action" is one of these:
//
//   - "lookup" or "reset", with "key" or the "row" of a listed key, and perhaps "policy";
//   - "block", with the same and "for", a duration such as "1h";
//   - "resolve", with "peer" and "header".
//
// A request for JSON is carried out at once. A browser is first asked to confirm a reset or a
// block.
//
// The page explains the client IP options of the layer above it, so wrap it in
// [ratelimit.ResolveClientIP] with the options that your service has.
func New(limiter *ratelimit.PolicyLimiter, opts ...Option) http.Handler {
	if limiter == nil {
		panic("admin: New: the limiter is nil; pass one")
	}

	h := &handler{
		limiter: limiter,
		label:   func(string) string { return "" },
		started: time.Now(),
		history: perpolicy.NewMap[history](limiter),
	}
	for _, opt := range opts {
		opt(h)
	}
	limiter.Observe(h.observe)

	// Without this, another site could make an operator's browser reset a key.
	return http.NewCrossOriginProtection().Handler(h)
}

// A handler counts a limiter's events, and serves the page.
type handler struct {
	limiter *ratelimit.PolicyLimiter
	started time.Time // history and refused take times as the uptime since this

	// These come from the options. The first two may be nil.
	allow  func(*http.Request) bool
	checks func(ctx context.Context, key string) ([]ratelimit.Check, error)
	label  func(key string) string

	history *perpolicy.Map[history]
	refused refusals
	views   views
}

// observe counts the outcome of one check.
func (h *handler) observe(_ context.Context, e ratelimit.Event) {
	uptime := time.Since(h.started)
	h.history.Get(e.Policy).add(&e, uptime)
	if e.Result != ratelimit.Allowed {
		h.refused.add(&e, uptime, h.describeKey)
	}
}
