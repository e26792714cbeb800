// Package batch is what the Redis and PostgreSQL stores share: it sends concurrent
// calls together, merges those on one key, and holds them to a deadline.
package batch

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	// DefaultTimeout is how long a server may be silent.
	DefaultTimeout = 100 * time.Millisecond

	maxBatchOps = 256 // a batch holds the server up for about a millisecond
	maxWaiting  = 256 // batches

	worthALane = 32 // ops
	slowReply  = 250 * time.Microsecond
)

// A Call is one caller's part in a batch.
type Call struct {
	Action driver.Action
	Ops    []driver.Op
	Err    error

	ctx context.Context
	one [1]driver.Op
}

// hasty reports whether the caller would give up before the timeout.
func (c *Call) hasty(timeout time.Duration) bool {
	deadline, has := c.ctx.Deadline()
	return has && time.Until(deadline) < timeout
}

// A Queue sends calls to a server. It starts goroutines only while there are calls.
type Queue struct {
	// Send decides the calls, or sets the Err of those that it can't. An error that
	// it returns fails them all. It may outlive its ctx.
	Send func(ctx context.Context, calls []*Call) error
	// SendNow, if set, is a Send that returns within about Timeout. A lone caller
	// runs it itself, as handing the call to a goroutine would halve its speed; so
	// that caller notices a cancellation only when the call ends.
	SendNow func(ctx context.Context, calls []*Call) error
	Timeout time.Duration
	Lanes   int // how many batches may be under way at once

	// lone belongs to the one caller that is in sendNow.
	lone struct {
		ctx     context.Context
		cancel  context.CancelFunc
		renewAt time.Time
	}

	mu        sync.Mutex
	waiting   []*batch
	busyLanes int
	answers   int       // counts the batches that the server answered
	silent    bool      // the last batch timed out
	sentAt    time.Time // when the last batch set out
	quietAt   time.Time // when a lone call was last answered
}

type batch struct {
	calls   []*Call
	ops     int
	answers int // the queue's count when this batch was sent
	ended   bool
	err     error
	done    chan struct{}
}

// Do implements ratelimit.Store.
func (q *Queue) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	call := &Call{Action: action, ctx: ctx}
	call.Ops = append(call.one[:0], ops...) // a copy, since a late reply may write to it
	b, sendNow := q.add(call)
	switch {
	case b == nil:
		return driver.ErrOverloaded
	case sendNow:
		q.sendNow(b)
	case ctx.Done() == nil:
		<-b.done
	default:
		select {
		case <-b.done:
		case <-ctx.Done():
			return q.gaveUp(ctx)
		}
	}
	if b.err != nil {
		return b.err
	}
	if call.Err == nil {
		copy(ops, call.Ops)
	}
	return call.Err
}

// gaveUp blames a server that is known to be silent. Otherwise callers whose own
// deadlines are shorter than ours would never open the breaker.
func (q *Queue) gaveUp(ctx context.Context) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.silent && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return q.timeoutError()
	}
	return ctx.Err()
}

var errTimeout = errors.New("the server didn't answer")

func (q *Queue) timeoutError() error {
	return fmt.Errorf("%w within %v: it is down, unreachable or slow", errTimeout, q.Timeout)
}

func (q *Queue) add(call *Call) (b *batch, sendNow bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	// Only in a quiet spell: a plain deadline can't tell a busy process from a dead
	// server, and a connection that has just been used needs no dialling.
	if q.busyLanes == 0 && q.SendNow != nil && time.Since(q.quietAt) < time.Second && !call.hasty(q.Timeout) {
		q.busyLanes++
		q.sentAt = time.Now()
		return &batch{calls: []*Call{call}, answers: q.answers}, true
	}
	if n := len(q.waiting); n == 0 || q.waiting[n-1].ops >= maxBatchOps {
		if n == maxWaiting {
			return nil, false
		}
		q.waiting = append(q.waiting, &batch{done: make(chan struct{})})
	}
	b = q.waiting[len(q.waiting)-1]
	b.calls, b.ops = append(b.calls, call), b.ops+len(call.Ops)
	// A fast server is better off with one large batch than with two small ones.
	if q.busyLanes == 0 || q.busyLanes < q.Lanes && (b.ops >= worthALane || time.Since(q.sentAt) > slowReply) {
		q.busyLanes++
		q.sentAt = time.Now()
		go q.work(nil)
	}
	return b, false
}

func (q *Queue) sendNow(b *batch) {
	start := time.Now()
	// A context for each call would cost a timer and its allocations, so calls share one for a while.
	if start.After(q.lone.renewAt) {
		if q.lone.cancel != nil {
			q.lone.cancel()
		}
		q.lone.renewAt = start.Add(q.Timeout / ticks)
		q.lone.ctx, q.lone.cancel = context.WithDeadline(context.Background(), q.lone.renewAt.Add(q.Timeout))
	}
	err := q.SendNow(q.lone.ctx, b.calls)
	if (err != nil || b.calls[0].Err != nil) && time.Since(start) >= q.Timeout {
		err = q.timeoutError()
	}
	q.end(b, err)
	if next := q.next(); next != nil {
		go q.work(next)
	}
}

// next takes a batch for a lane, or frees the lane.
func (q *Queue) next() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.busyLanes--
		return nil
	}
	b := q.waiting[0]
	q.waiting[0], q.waiting = nil, q.waiting[1:]
	b.answers, q.sentAt = q.answers, time.Now()
	return b
}

// work runs a lane, starting with b if that isn't nil.
func (q *Queue) work(b *batch) {
	if b == nil {
		b = q.next()
	}
	for ; b != nil; b = q.next() {
		if !q.send(b) {
			return
		}
		runtime.Gosched() // callers that were just answered may have more for the next batch
	}
}

// send reports whether the lane is still this goroutine's.
func (q *Queue) send(b *batch) bool {
	wanted := make([]*Call, 0, len(b.calls))
	for _, call := range b.calls {
		if call.Err = call.ctx.Err(); call.Err == nil {
			wanted = append(wanted, call)
		}
	}
	if b.calls = wanted; len(wanted) == 0 {
		close(b.done)
		return true
	}
	watch := newWatchdog(q.Timeout, func(cancel func()) {
		if q.end(b, q.timeoutError()) {
			cancel()
			q.work(nil) // Send may be stuck for long, so take over its lane
		}
	})
	defer watch.stop()
	return q.end(b, q.Send(watch, wanted))
}

// end gives a batch its outcome, and reports whether it had none before.
func (q *Queue) end(b *batch, err error) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b.ended {
		return false
	}
	q.quietAt, q.silent = time.Time{}, errors.Is(err, errTimeout)
	if err == nil && slices.ContainsFunc(b.calls, func(call *Call) bool { return call.Err == nil }) {
		if q.answers++; len(b.calls) == 1 && len(q.waiting) == 0 {
			q.quietAt = time.Now()
		}
	} else if q.silent && b.answers == q.answers {
		// Those in the queue would otherwise wait out one timeout after another.
		for _, waiting := range q.waiting {
			waiting.finish(err)
		}
		q.waiting = nil
	}
	b.finish(err)
	return true
}

func (b *batch) finish(err error) {
	if b.ended, b.err = true, err; b.done != nil {
		close(b.done)
	}
}
