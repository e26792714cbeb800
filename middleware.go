package ratelimit

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// Middleware returns middleware that asks limiter about each request, describes
// the limit in response headers, and answers a refusal with [Refuse]. By default
// it charges the policy "default" for the peer's address.
//
// If the limiter returns an error, [ErrCostExceedsLimit] is a 429,
// [ErrUnknownPolicy] and [ErrInvalidCost] are a 500, and [ErrUnavailable] and a
// cancelled request are a 503. Any other error, which only a Limiter of your own
// can return, is logged and the request is served; see [WithErrorHandler].
//
// It panics if the limiter or an option is wrong, and says what to change.
func Middleware(limiter Limiter, opts ...Option) func(http.Handler) http.Handler {
	mustNotBeNil("Middleware", "limiter", limiter)
	m := &middleware{config: newConfig("Middleware", forRateLimit, opts), limiter: limiter}
	m.errorLog.Interval = time.Minute
	m.direct, _ = limiter.(*PolicyLimiter)
	if m.policies == nil {
		m.policies = []string{defaultPolicy}
	}
	if m.direct != nil && m.checks == nil {
		m.requirePolicies(m.direct.policies.Load())
	}
	if m.sharesReservation || m.refundIf != nil {
		m.reserver, _ = limiter.(reserver)
		m.require(m.reserver != nil, "WithReservation and WithRefundIf need a Reserve method, which %T lacks; use a *PolicyLimiter", limiter)
	}
	return m.wrap(m.serve, m.serveUncharged)
}

func (m *middleware) requirePolicies(set *policySet) {
	listed := map[string]string{}
	for _, name := range m.policies {
		policy := set.find(&Check{Policy: name})
		if policy == nil {
			panic(set.unknown(name).Error() + " in WithPolicy")
		}
		m.require(listed[policy.name] == "", "%q and %q are plans of one policy, which would be charged twice; rename one without the dot", listed[policy.name], name)
		listed[policy.name] = name
	}
}

type middleware struct {
	*config
	limiter  Limiter
	direct   *PolicyLimiter // limiter, if it can be called without allocating
	reserver reserver       // limiter, if charges may be corrected
	errorLog rate.Sometimes
}

func (m *middleware) serve(w http.ResponseWriter, r *http.Request, next http.Handler, resolved *resolvedRequest) {
	checks := make([]Check, 0, 1)
	if len(m.policies) > 1 || m.checks != nil { // clearing the larger one is slow
		checks = make([]Check, 0, usualChecks)
	}
	checks = m.appendChecks(checks, r, resolved.client(r, new(clientip.Client)))
	var d Decision
	var now int64
	var err error
	var reservation *Reservation
	switch {
	case m.reserver != nil && m.direct != nil:
		reservation, err = m.direct.Reserve(r.Context(), checks...)
		d = reservation.Decision
	case m.reserver != nil:
		if reservation, err = m.reserver.Reserve(r.Context(), slices.Clone(checks)...); reservation != nil {
			d = reservation.Decision
		}
	case m.direct != nil:
		now, err = m.direct.allow(r.Context(), checks, &d)
	default:
		d, err = m.limiter.Allow(r.Context(), slices.Clone(checks)...)
	}
	switch {
	case err != nil:
		m.fail(w, r, next, checks, d, err)
	case !m.answer(w, r, &d, now, resolved.headerSpace()):
	case reservation != nil:
		m.serveReserved(w, r, next, reservation)
	default:
		next.ServeHTTP(w, r)
	}
}

// serveUncharged spares a handler that settles from asking if it was charged.
func (m *middleware) serveUncharged(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if m.sharesReservation {
		m.serveReserved(w, r, next, &Reservation{Decision: Decision{Allowed: true}})
	} else {
		next.ServeHTTP(w, r)
	}
}

func (m *middleware) appendChecks(checks []Check, r *http.Request, client *clientip.Client) []Check {
	if m.checks == nil {
		key := m.keyOf(r, client)
		for _, policy := range m.policies {
			checks = append(checks, Check{})
			checks[len(checks)-1].Policy, checks[len(checks)-1].Key = policy, key
		}
		return checks
	}
	checks = append(checks, m.checks(r)...)
	for i := range checks {
		if checks[i].Key == "" {
			checks[i].Key = fallbackKey(r)
		}
	}
	m.warnings.check(r, client, checks)
	return checks
}

func (c *config) keyOf(r *http.Request, client *clientip.Client) string {
	if c.key == nil {
		c.warnings.check(r, client, nil)
		return client.Key()
	}
	key := c.key.orFallback(r)
	c.warnings.check(r, client, []Check{{Key: key}})
	return key
}

// answer sets the headers for d, and reports whether the request may go on. If it
// may not, it has been refused.
func (c *config) answer(w http.ResponseWriter, r *http.Request, d *Decision, now int64, space *headerSpace) bool {
	if d.Allowed && (c.headers == HeadersNone || d.Limit <= 0) {
		return true
	}
	var h headerWriter
	header, families := w.Header(), c.headers
	if !d.Allowed && families != HeadersNone {
		families |= familiesIn(header) // an outer layer's must not promise spare quota
	}
	h.open(header, families, d, space)
	h.describe(families, d, now)
	switch {
	case d.Allowed:
	case c.onRefusal == nil:
		h.refuse(w, d)
	default:
		h.setRetryAfter(d)
		c.onRefusal(w, r, *d)
	}
	return d.Allowed
}

// fail handles a limiter's error. Nothing that a client can cause fails open.
func (m *middleware) fail(w http.ResponseWriter, r *http.Request, next http.Handler, checks []Check, d Decision, err error) {
	status := 0
	switch {
	case errors.Is(err, ErrCostExceedsLimit):
		m.answer(w, r, &Decision{Oversized: true, Policy: d.Policy, Limit: d.Limit}, 0, nil)
		return
	case errors.Is(err, ErrUnknownPolicy), errors.Is(err, ErrInvalidCost):
		status = http.StatusInternalServerError
	case r.Context().Err() != nil:
		writeProblem(w, http.StatusServiceUnavailable)
		return
	case errors.Is(err, ErrUnavailable), errors.Is(err, context.Canceled):
		status = http.StatusServiceUnavailable
	}
	if m.onError != nil {
		m.onError(w, r, err)
		return
	}
	if status == 0 {
		m.logError(r.Context(), "ratelimit: the limiter failed, so requests are served unchecked", err, checks)
		m.serveUncharged(w, r, next)
	} else {
		m.logError(r.Context(), "ratelimit: the limiter failed, so requests are turned away", err, checks)
		writeProblem(w, status)
	}
}

func (m *middleware) logError(ctx context.Context, message string, err error, checks []Check) {
	m.errorLog.Do(func() {
		keys := make([]string, len(checks))
		for i := range checks {
			keys[i] = checks[i].Key
		}
		slog.ErrorContext(ctx, message, "error", withoutKeys(err, keys))
	})
}
