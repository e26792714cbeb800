package ratelimit

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/internal/clientip"
	"github.com/ratelimit/ratelimit/internal/header"
)

// Middleware returns middleware that asks limiter about each request, describes
// the limit in response headers, and answers a refusal with [Refuse]. By default
// it charges the policy "default" for the peer's address.
//
// If the limiter returns an error, [ErrCostExceedsLimit] is a 429,
// [ErrUnknownPolicy], [ErrInvalidPolicy] and [ErrInvalidCost] are a 500, and [ErrUnavailable]
// and a cancelled request are a 503. Any other error, which only a Limiter of your own
// can return, is logged and the request is served; see [WithErrorHandler].
//
// A Limiter of your own may wrap a [PolicyLimiter]. Its Allow always decides, and should
// pass its context on: refunds and settlements reach the PolicyLimiter that way.
//
// It panics if the limiter or an option is wrong, and says what to change.
func Middleware(limiter Limiter, opts ...Option) func(http.Handler) http.Handler {
	mustNotBeNil("Middleware", "limiter", limiter)
	m := &middleware{
		config:   newConfig("Middleware", forRateLimit, opts),
		limiter:  limiter,
		errorLog: rate.Sometimes{Interval: time.Minute},
	}
	m.attachToLimiter()

	return func(next http.Handler) http.Handler {
		mustNotBeNil("Middleware", "handler", next)
		return m.lendingLogger(&limitedHandler{middleware: m, next: next})
	}
}

// A middleware is the result of one call to Middleware. It can wrap many handlers.
type middleware struct {
	*config
	limiter Limiter
	// own is limiter, if that is this package's. Calling it directly spares allocations.
	own *PolicyLimiter
	// bound finds own's policies.
	bound *binding
	// meetOnce attaches a wrapped limiter, once a request has reached it.
	meetOnce sync.Once
	errorLog rate.Sometimes
}

// attachToLimiter panics if the limiter is this package's and lacks a policy of WithPolicy.
func (m *middleware) attachToLimiter() {
	own, isOwn := m.limiter.(*PolicyLimiter)
	if !isOwn {
		anyLimiterIsWrapped.Store(true)
		if embedding, ok := m.limiter.(interface{ itself() *PolicyLimiter }); ok {
			m.attachToWrapped(embedding.itself())
		}
		return
	}

	named := m.follows.Swap(own)
	m.require(named == nil || named == own, "WithLimiter names another limiter than the one that decides; leave it out")

	names := m.policies
	if m.checks != nil {
		names = nil
	}
	bound, err := own.bind(names)
	if err != nil {
		panic(err.Error())
	}
	m.own = own
	m.bound = bound
}

// A limitedHandler is a handler behind a middleware.
type limitedHandler struct {
	*middleware
	next http.Handler
}

// A verdict is the limiter's answer about one request.
type verdict struct {
	Decision
	decidedAt   int64        // in Unix nanoseconds, or 0 if it isn't known
	reservation *Reservation // nil unless the middleware reserves
}

func (h *limitedHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Find the client. With client IP options, everything below gets a copy of the
	// request that carries the answer. The copy comes with room for our headers, and what
	// the mux sets on it is copied back for outer layers to see.
	var client *clientip.Client
	var headerSpace *header.Space
	if h.resolvesClient {
		resolved := h.resolveClient(r)
		defer copyBack(r, &resolved.request)
		r = &resolved.request
		client = &resolved.context.Client
		headerSpace = &resolved.headerSpace
	} else {
		client = clientip.Of(r, new(clientip.Client))
	}

	if h.skips(r) {
		h.serveUncharged(w, r) // This calls the handler, with no limit.
		return
	}

	// Name the limits that the request counts against, and charge them.
	checks := h.checksOf(h.roomForChecks(), r, client)
	var v verdict
	var err error
	if h.queue == nil {
		err = h.ask(r.Context(), checks, nil, &v)
	} else {
		queued := h.queue.receive(r)
		err = h.ask(r.Context(), checks, queued, &v)
		queued.leave()
	}
	h.warnings.inspect(r, client, checks)

	if err != nil {
		h.answerError(w, r, checks, &v.Decision, err)
		return
	}
	if !v.Allowed {
		h.refuse(w, r, &v.Decision, v.decidedAt)
		return
	}

	h.describe(w, &v.Decision, v.decidedAt, headerSpace)
	if h.headerFunc != nil && v.Limit > 0 {
		passedOn := h.callHeaderFunc(w, r, &v.Decision)
		defer copyBack(r, passedOn)
		r = passedOn
	}
	if v.reservation != nil {
		h.serveReserved(w, r, v.reservation)
		return
	}
	h.next.ServeHTTP(w, r)
}

// roomForChecks returns an empty slice. It is inlined, so that is on the caller's stack.
// Most requests have one check, and clearing room for more would slow them.
func (m *middleware) roomForChecks() []Check {
	if m.checks == nil && len(m.policies) == 1 {
		return make([]Check, 0, 1)
	}
	return make([]Check, 0, usualChecks)
}

// checksOf returns a request's checks: those from WithChecks, or else one for each
// policy, on the request's key. It builds them in the empty slice that it is given.
func (m *middleware) checksOf(checks []Check, r *http.Request, client *clientip.Client) []Check {
	if m.checks == nil {
		key := m.keyOf(r, client)
		for i, policy := range m.policies {
			// Setting the fields in place is quicker than copying a finished check.
			checks = append(checks, Check{})
			checks[i].Policy = policy
			checks[i].Key = key
		}
		return checks
	}

	checks = append(checks, m.checks(r)...)
	for i := range checks {
		if checks[i].Key == "" {
			checks[i].Key = fallbackKey(r)
		}
	}
	return checks
}

// ask charges the checks, and fills in v. The queued request is nil without WithQueue.
func (m *middleware) ask(ctx context.Context, checks []Check, queued *queuedRequest, v *verdict) error {
	if m.own == nil {
		return m.askOtherLimiter(ctx, checks, queued, v)
	}
	return m.own.answer(ctx, manner{bound: m.bound, queued: queued, reserves: m.reserves()}, checks, v)
}

// A manner is how a middleware wants a request to be charged.
type manner struct {
	bound    *binding
	queued   *queuedRequest // nil unless the request may wait
	reserves bool
}

// answer is a PolicyLimiter's part in ask. It turns the checks into a call (limiter_call.go), which
// its backend takes to a store (store_backend.go). The store does the arithmetic with driver.Apply.
func (l *PolicyLimiter) answer(ctx context.Context, how manner, checks []Check, v *verdict) (err error) {
	switch {
	case how.queued != nil:
		return l.takeInTurn(ctx, how, checks, v)
	case how.reserves:
		v.reservation, v.decidedAt, err = l.reserve(ctx, how.bound, checks)
		v.Decision = v.reservation.Decision
	default:
		v.decidedAt, err = l.take(ctx, how.bound.finder(), checks, &v.Decision, nil)
	}
	return err
}
