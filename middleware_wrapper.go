package ratelimit

import (
	"context"
	"log/slog"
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

	// collecting is set while a charge should be a reservation, and be added to made.
	collecting atomic.Bool
	mu         sync.Mutex
	made       *Reservation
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

// askOtherLimiter is ask for a Limiter of the user's own.
func (m *middleware) askOtherLimiter(ctx context.Context, checks []Check, v *verdict) (err error) {
	call := &wrappedCall{Context: ctx, middleware: m}
	if m.reserves() {
		call.collecting.Store(true)
	}
	v.Decision, err = m.limiter.Allow(call, append(call.oneCheck[:0], checks...)...)
	if !m.reserves() || err != nil {
		return err
	}

	made := call.stopCollecting()
	if made == nil && v.Allowed && v.Limit > 0 {
		m.warnOfLostContext(ctx)
	}
	v.reservation = &Reservation{Decision: v.Decision, inner: made}
	return nil
}

func (m *middleware) warnOfLostContext(ctx context.Context) {
	m.errorLog.Do(func() {
		slog.ErrorContext(ctx, "ratelimit: a request's charge can't be refunded or settled; "+
			"the Limiter's Allow must pass its context on to a *PolicyLimiter")
	})
}

// allowWrapped is Allow for a PolicyLimiter that a middleware has reached through a wrapper.
func (l *PolicyLimiter) allowWrapped(ctx context.Context, call *wrappedCall, checks []Check, d *Decision) error {
	call.middleware.keepNamesOnce.Do(l.keepNames)
	if l.observers.any() {
		// What an observer charges to some limiter is no part of the request's charge.
		ctx = context.WithValue(ctx, wrappedCallKey{}, nil)
	}

	if !call.collecting.Load() {
		_, err := l.take(ctx, l.forWrappers.finder(), checks, d, nil)
		return err
	}
	reservation, _, err := l.reserve(ctx, &l.forWrappers, checks)
	*d = reservation.Decision
	if d.Allowed {
		call.collect(reservation)
	}
	return err
}

func (c *wrappedCall) collect(reservation *Reservation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	reservation.inner = c.made
	c.made = reservation
}

// stopCollecting returns the reservations that were made, linked by their inner fields.
// The wrapper may keep its context, but its later calls are not this request's charge.
func (c *wrappedCall) stopCollecting() *Reservation {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.collecting.Store(false)
	return c.made
}
