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
// The requests of a key are served in the order they came to this process. One that finds the queue
// full, or whose tokens can't come within maxWait or its context's deadline, gets the usual refusal at
// once. One that is still waiting after maxWait gets it then. One whose client hangs up leaves the
// queue, and has spent nothing.
//
// Over HTTP/1, a hang-up shows only once the request's body has been read. So the body of a waiting
// request is read into memory, if it has a Content-Length of up to 256 kB and no Expect header.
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

// watchForHangUp is called when the request begins to wait.
func (q *queuedRequest) watchForHangUp() {
	q.watching.Do(func() { q.reading = readahead.Start(q.request) })
}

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
