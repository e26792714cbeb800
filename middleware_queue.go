package ratelimit

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/internal/readahead"
)

// WithQueue lets up to n requests of each key wait for their turn, for at most maxWait, in place of
// being refused. It is for [Middleware], whose limiter must be a [PolicyLimiter] or wrap one, and
// for [MaxInFlight].
//
// The requests of a key are served in the order they came to this process; on a shared store, those
// whose tokens are there together may start together. One that finds the queue full, or whose tokens
// can't come within maxWait or its context's deadline, gets the usual refusal at once. One that is still
// waiting after maxWait gets it then. One whose client hangs up leaves the queue, and has spent nothing.
//
// A waiting request's body is read into memory, up to 1 MB. Over HTTP/1, a hang-up goes unnoticed if the
// body is longer or chunked. Over HTTP/2, a longer body would stall its connection, so it is refused.
func WithQueue(n int, maxWait time.Duration) Option {
	return option("WithQueue", forAnyLimit, func(c *config) {
		c.require(n >= 1, "WithQueue: %d requests may wait; pass at least 1, or leave the option out", n)
		c.require(maxWait >= time.Millisecond,
			"WithQueue: the longest wait is %v; pass at least time.Millisecond, as in 2*time.Second", maxWait)
		c.queue = &queue{maxWaiters: n, maxWait: maxWait}
	})
}

// A queue is the arguments of WithQueue. The waiting itself is done in a limiter's lines.
type queue struct {
	maxWaiters int
	maxWait    time.Duration
}

// A queuedRequest is a request that may wait.
type queuedRequest struct {
	*queue
	request *http.Request
	latest  time.Time // when maxWait is over

	watching sync.Once
	reading  *readahead.Reading // nil unless the body is being read ahead
}

func (q *queue) receive(r *http.Request) *queuedRequest {
	return &queuedRequest{queue: q, request: r, latest: time.Now().Add(q.maxWait)}
}

// beginWaiting returns the context to wait with. That also ends, with errNoTurn as its cause, if the
// request's body is too long to wait. Call end afterwards.
func (q *queuedRequest) beginWaiting(ctx context.Context) (_ context.Context, end func()) {
	q.watching.Do(func() { q.reading = readahead.Start(q.request) })
	if q.reading == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(q.reading.Blocking, func() { cancel(errNoTurn) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

func (q *queuedRequest) bodyIsStillComing() bool { return q.reading != nil && q.reading.WouldWait() }

// leave ends the request's time in the queue. It must come before any answer.
func (q *queuedRequest) leave() {
	q.watching.Do(func() {}) // A Limiter of the user's own may have left a call running.
	if q.reading != nil {
		q.request.Body = q.reading.Finish()
	}
}

// takeInTurn is take for a request that may wait. It fills in v.
func (l *PolicyLimiter) takeInTurn(ctx context.Context, how manner, checks []Check, v *verdict) error {
	t := turn{limiter: l, latest: how.queued.latest, bound: how.bound, queued: how.queued}
	t.heedDeadline(ctx)
	if how.reserves {
		t.reservation = &Reservation{limiter: l}
	}
	err := t.take(ctx, checks)
	if how.reserves {
		t.reservation.Decision = t.decision
	}
	*v = verdict{Decision: t.decision, decidedAt: t.decidedAt, reservation: t.reservation}
	return err
}
