package driver

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

// DefaultTimeout is how long a server may be silent, unless [Batcher.Timeout] is set.
const DefaultTimeout = 100 * time.Millisecond

const (
	// A batch takes no more calls once it has maxBatchOps ops, which hold a server up
	// for about a millisecond.
	maxBatchOps = 256

	// Calls fail with ErrOverloaded while maxWaitingBatches full batches wait.
	maxWaitingBatches = 256

	// A further lane opens for a batch of opsWorthALane ops, or when the last batch has
	// been away for longer than slowReply.
	opsWorthALane = 32
	slowReply     = 250 * time.Microsecond
)

// errServerSilent is wrapped by the error of a batch that timed out.
var errServerSilent = errors.New("the server didn't answer")

// A Batcher is a ratelimit.Store for a server that is a round trip away. It gathers
// the calls that arrive while the server is busy, hands them to Send together, and
// fails them if the server stays silent. See the example.
//
// Only Send must be set. A Batcher is safe for concurrent use, and must not be changed
// or copied after its first call. It needs no closing, as it runs goroutines only
// while there are calls.
type Batcher struct {
	// Send decides the calls, usually with a [Batch], or sets the Err of those that
	// it can't. An error that it returns fails them all. It must not send again what
	// may have been charged.
	//
	// Send is called concurrently. Its ctx belongs to no caller, and is cancelled when
	// the server has been silent for Timeout. The callers are answered then, so it
	// does no harm if Send returns later.
	Send func(ctx context.Context, calls []*Call) error

	// SendNow, if set, is a Send that returns within about Timeout. A caller with no
	// others beside it runs SendNow itself, as handing the call to a goroutine would
	// slow it by a fifth. That caller notices a cancellation only when the call ends.
	SendNow func(ctx context.Context, calls []*Call) error

	// Timeout is how long the server may be silent; see also [Replied]. Time that a
	// call spends waiting for its turn doesn't count. Zero means DefaultTimeout, and
	// the least is a millisecond.
	Timeout time.Duration

	// Lanes is how many batches may be under way at once, apart from any that have
	// timed out. Zero means one.
	Lanes int

	mu              sync.Mutex
	waiting         []*pendingBatch // oldest first; new calls join the last
	busyLanes       int
	answeredBatches int       // how many batches the server has answered
	serverSilent    bool      // the last batch to end timed out
	lastSentAt      time.Time // when the last batch set out
	quietAt         time.Time // when a lone call was answered; zero if any other batch has ended since
}

// A Call is one caller's part in a batch: the arguments and the result of [Batcher.Do].
type Call struct {
	Action Action
	Ops    []Op
	Err    error

	ctx     context.Context
	firstOp int   // how many ops come before this call's in its Batch
	oneOp   [1]Op // backs Ops in the usual call, which saves an allocation
}

// A pendingBatch is calls that are sent together, and the outcome that they wait for.
type pendingBatch struct {
	calls          []*Call
	ops            int // in all the calls
	answeredBefore int // the Batcher's answeredBatches when this batch set out

	ended bool
	err   error
	done  chan struct{} // closed at the end; nil if the caller sends the batch itself
}

func (p *pendingBatch) finish(err error) {
	p.ended = true
	p.err = err
	if p.done != nil {
		close(p.done)
	}
}

// Do implements ratelimit.Store. It returns [ErrOverloaded] if about 65,000 ops are
// waiting already.
func (b *Batcher) Do(ctx context.Context, action Action, ops []Op) error {
	if err := action.Validate(); err != nil {
		return err
	}
	if len(ops) == 0 {
		return nil
	}

	// Send works on a copy of ops, since a late reply may write to it after Do returns.
	call := &Call{Action: action, ctx: ctx}
	call.Ops = append(call.oneOp[:0], ops...)

	if err := b.perform(call); err != nil {
		return err
	}
	if call.Err != nil {
		return call.Err
	}
	copy(ops, call.Ops)
	return nil
}

// perform gets the call to the server in a batch, and returns the batch's error.
func (b *Batcher) perform(call *Call) error {
	b.mu.Lock()
	if b.maySendAlone(call) {
		batch := b.startAlone(call)
		b.mu.Unlock()
		return b.sendAlone(batch)
	}
	batch, err := b.enqueue(call)
	b.mu.Unlock()
	if err != nil {
		return err
	}
	return b.await(call.ctx, batch)
}

// enqueue adds the call to the last waiting batch, and opens a lane if that would help.
// The caller holds b.mu.
func (b *Batcher) enqueue(call *Call) (*pendingBatch, error) {
	if len(b.waiting) == 0 || b.waiting[len(b.waiting)-1].ops >= maxBatchOps {
		if len(b.waiting) == maxWaitingBatches {
			return nil, ErrOverloaded
		}
		b.waiting = append(b.waiting, &pendingBatch{done: make(chan struct{})})
	}
	batch := b.waiting[len(b.waiting)-1]
	batch.calls = append(batch.calls, call)
	batch.ops += len(call.Ops)

	if b.needsLane(batch) {
		b.takeLane()
		go b.runLane()
	}
	return batch, nil
}

// needsLane reports whether to open a lane for a waiting batch. The caller holds b.mu.
func (b *Batcher) needsLane(batch *pendingBatch) bool {
	if b.busyLanes == 0 {
		return true
	}
	if b.busyLanes >= b.Lanes {
		return false
	}
	// A fast server is better off with one large batch than with two small ones.
	return batch.ops >= opsWorthALane || time.Since(b.lastSentAt) > slowReply
}

// takeLane marks a lane as busy, until nextBatch frees it. The caller holds b.mu.
func (b *Batcher) takeLane() {
	b.busyLanes++
	b.lastSentAt = time.Now()
}

// await waits until the batch ends or the caller gives up.
func (b *Batcher) await(ctx context.Context, batch *pendingBatch) error {
	if ctx.Done() == nil { // a plain receive is cheaper than a select
		<-batch.done
		return batch.err
	}
	select {
	case <-batch.done:
		return batch.err
	case <-ctx.Done():
		return b.gaveUpError(ctx)
	}
}

// gaveUpError returns the error for a caller whose ctx has ended. A missed deadline is
// blamed on a server that is known to be silent. Otherwise, callers whose deadlines are
// shorter than the timeout would never tell the limiter of an outage.
func (b *Batcher) gaveUpError(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()

	if b.serverSilent && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return b.timeoutError()
	}
	return ctx.Err()
}

// runLane sends waiting batches, one after another, until there are none.
func (b *Batcher) runLane() {
	b.runLaneFrom(b.nextBatch())
}

// runLaneFrom is runLane for a lane that has taken its first batch already.
func (b *Batcher) runLaneFrom(batch *pendingBatch) {
	for batch != nil {
		keptLane := b.send(batch)
		if !keptLane {
			return
		}
		runtime.Gosched() // callers that were just answered may have more for the next batch
		batch = b.nextBatch()
	}
}

// nextBatch takes the oldest waiting batch for a lane. If there is none, it frees the
// lane and returns nil.
func (b *Batcher) nextBatch() *pendingBatch {
	b.mu.Lock()
	defer b.mu.Unlock()

	if len(b.waiting) == 0 {
		b.busyLanes--
		return nil
	}
	batch := b.waiting[0]
	b.waiting[0] = nil // so that the array doesn't keep the batch alive
	b.waiting = b.waiting[1:]

	batch.answeredBefore = b.answeredBatches
	b.lastSentAt = time.Now()
	return batch
}

// send runs Send under a watchdog. It reports whether the lane is still this
// goroutine's, which it isn't if the batch timed out.
func (b *Batcher) send(batch *pendingBatch) (keptLane bool) {
	batch.calls = callsStillWanted(batch.calls)
	if len(batch.calls) == 0 {
		batch.finish(nil)
		return true
	}

	watch := startWatchdog(b.timeout(), func(cancel func()) {
		timedOut := b.endBatch(batch, b.timeoutError())
		if timedOut {
			cancel()
			b.runLane() // Send may be stuck for long, so take over its lane
		}
	})
	defer watch.stop()

	err := b.Send(watch, batch.calls)
	return b.endBatch(batch, err)
}

// callsStillWanted fails the calls whose callers have given up, and returns the rest.
func callsStillWanted(calls []*Call) []*Call {
	wanted := make([]*Call, 0, len(calls))
	for _, call := range calls {
		call.Err = call.ctx.Err()
		if call.Err == nil {
			wanted = append(wanted, call)
		}
	}
	return wanted
}

// endBatch gives a batch its outcome, and notes what that says about the server. Both
// Send's goroutine and the watchdog may call it. Only the first has any effect, and it
// reports whether this call was the first.
func (b *Batcher) endBatch(batch *pendingBatch, err error) (first bool) {
	b.mu.Lock()
	defer b.mu.Unlock()

	if batch.ended {
		return false
	}

	answered := err == nil && slices.ContainsFunc(batch.calls, func(call *Call) bool { return call.Err == nil })
	if answered {
		b.answeredBatches++
	}
	b.noteQuiet(batch, answered)

	// If the server has answered nothing since this batch set out, the waiting batches
	// fail with it. They would otherwise wait out one timeout after another.
	b.serverSilent = errors.Is(err, errServerSilent)
	if b.serverSilent && batch.answeredBefore == b.answeredBatches {
		for _, waiting := range b.waiting {
			waiting.finish(err)
		}
		b.waiting = nil
	}

	batch.finish(err)
	return true
}

func (b *Batcher) timeout() time.Duration {
	if b.Timeout <= 0 {
		return DefaultTimeout
	}
	return max(b.Timeout, time.Millisecond)
}

func (b *Batcher) timeoutError() error {
	return fmt.Errorf("%w within %v: it is down, unreachable or slow", errServerSilent, b.timeout())
}
