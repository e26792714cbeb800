package ratelimit

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Limiter of the user's own often wraps a PolicyLimiter. Its Allow always decides, so
// the middleware reaches the PolicyLimiter inside it through the context that it passes.

// A wrappedCall is the context of one request's call to such a Limiter.
type wrappedCall struct {
	context.Context
	middleware *middleware
	// oneCheck holds the usual single check. Whatever crosses an interface goes to the
	// heap, so it shares this allocation.
	oneCheck [1]Check

	queued *queuedRequest // nil without WithQueue

	// isOpen is set while the Limiter's Allow runs, if the middleware reserves or has a queue. The
	// Limiter may keep its context, but its later calls are not this request's charge.
	isOpen atomic.Bool

	mu      sync.Mutex
	reached bool         // a PolicyLimiter, while the call was open
	made    *Reservation // the reservations, linked by their inner fields
}

type wrappedCallKey struct{}

// Value implements context.Context.
func (c *wrappedCall) Value(key any) any {
	if key == (wrappedCallKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// anyLimiterIsWrapped spares Allow a search of its context in most programs.
var anyLimiterIsWrapped atomic.Bool

// itself lets a middleware find a PolicyLimiter that is embedded in another Limiter.
func (l *PolicyLimiter) itself() *PolicyLimiter { return l }

// attachToWrapped has a wrapped limiter keep its policies, and lend its logger.
func (m *middleware) attachToWrapped(l *PolicyLimiter) {
	l.keepNames()
	m.follows.CompareAndSwap(nil, l)
}

// askOtherLimiter is ask for a Limiter of the user's own.
func (m *middleware) askOtherLimiter(ctx context.Context, checks []Check, queued *queuedRequest, v *verdict) (err error) {
	call := &wrappedCall{Context: ctx, middleware: m, queued: queued}
	needsPolicyLimiter := m.reserves() || queued != nil
	if needsPolicyLimiter {
		call.isOpen.Store(true)
	}
	v.Decision, err = m.limiter.Allow(call, append(call.oneCheck[:0], checks...)...)
	if !needsPolicyLimiter {
		return err
	}

	reached, made := call.close()
	if !reached && v.Allowed && v.Limit > 0 {
		m.warnOfLostContext(ctx)
	}
	if m.reserves() {
		v.reservation = &Reservation{Decision: v.Decision, inner: made}
	}
	return err
}

func (m *middleware) warnOfLostContext(ctx context.Context) {
	m.errorLog.Do(func() {
		m.logger().ErrorContext(ctx, "ratelimit: requests can't be queued, refunded or settled; "+
			"the Limiter's Allow must pass its context on to a *PolicyLimiter")
	})
}

// allowWrapped is Allow for a PolicyLimiter that a middleware has reached through a wrapper.
func (l *PolicyLimiter) allowWrapped(ctx context.Context, call *wrappedCall, checks []Check, d *Decision) error {
	m := call.middleware
	m.meetOnce.Do(func() { m.attachToWrapped(l) })
	if l.observers.any() {
		// What an observer charges to some limiter is no part of the request's charge.
		ctx = context.WithValue(ctx, wrappedCallKey{}, nil)
	}

	if !call.isOpen.Load() {
		_, err := l.take(ctx, l.forWrappers.finder(), checks, d, nil)
		return err
	}
	var v verdict
	how := manner{bound: &l.forWrappers, queued: call.queued, reserves: m.reserves()}
	err := l.answer(ctx, how, checks, &v)
	call.collect(&v)
	*d = v.Decision
	return err
}

func (c *wrappedCall) collect(v *verdict) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reached = true
	if v.Allowed && v.reservation != nil {
		v.reservation.inner = c.made
		c.made = v.reservation
	}
}

func (c *wrappedCall) close() (reached bool, made *Reservation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isOpen.Store(false)
	return c.reached, c.made
}
