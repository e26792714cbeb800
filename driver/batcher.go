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

	// A late reply is awaited for this many timeouts.
	timeoutsForLateReply = 20

	// A batch that hasn't set out after this many timeouts fails, if the queue isn't moving.
	timeoutsInStalledQueue = 2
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
	// may have been charged, and its errors should say what became of a call; see
	// [ErrNotApplied].
	//
	// Send is called concurrently, and its ctx belongs to no caller. When the server has
	// been silent for Timeout, the callers get a [LateError]. Send carries on, since the
	// limiter wants the late reply, and ctx is cancelled only after twenty timeouts.
	Send func(ctx context.Context, calls []*Call) error

	// Digest returns what the store saves in place of a key. It runs on the caller's
	// goroutine, so that a long key holds nobody else up. Nil means [Digest] of the two.
	Digest func(policy, key string) [16]byte

	// Timeout is how long the server may be silent; see also [Replied]. A call's
	// wait for its turn counts only while the server is answering none. Zero means DefaultTimeout, and
	// the least is a millisecond.
	Timeout time.Duration

	// Lanes is how many batches may be under way at once, apart from any that have timed
	// out. While more than Lanes batches have timed out and are still running, calls fail
	// at once. Zero means one.
	Lanes int

	mu              sync.Mutex
	waiting         []*pendingBatch // oldest first; new calls join the last
	busyLanes       int
	answeredBatches int       // how many batches the server has answered
	serverSilent    bool      // the last batch to end timed out
	lastSentAt      time.Time // when the last batch set out
	lateBatches     int       // how many have timed out, and are still awaited
}

// A Call is one caller's part in a batch: the arguments and the result of [Batcher.Do].
type Call struct {
	Action  Action
	Ops     []Op
	Digests [][16]byte // of each op's key
	Err     error

	ctx       context.Context
	firstOp   int   // how many ops come before this call's in its Batch
	oneOp     [1]Op // backs Ops in the usual call, which saves an allocation
	oneDigest [1][16]byte
}

func (c *Call) digestOps(digest func(policy, key string) [16]byte) {
	c.Digests = c.oneDigest[:0]
	for i := range c.Ops {
		op := &c.Ops[i]
		if digest != nil {
			c.Digests = append(c.Digests, digest(op.Rule.Name, op.Key))
		} else {
			c.Digests = append(c.Digests, Digest(op.Rule.Name, op.Key))
		}
	}
}

// A pendingBatch is calls that are sent together, and the outcome that they wait for.
type pendingBatch struct {
	calls          []*Call
	ops            int // in all the calls
	queuedAt       time.Time
	answeredBefore int // the Batcher's answeredBatches when this batch set out

	ended bool
	err   error
	done  chan struct{} // closed at the end

	// late is set if the batch ended before Send did.
	late *lateReply
}

func (p *pendingBatch) finish(err error) {
	p.ended = true
	p.err = err
	close(p.done)
}

// Do implements ratelimit.Store. It returns [ErrOverloaded] if about 65,000 ops are
// waiting already. If ctx ends first, its error comes in a [LateError], since the call may
// have set out.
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
	call.digestOps(b.Digest)

	batch, err := b.enqueue(call)
	if err != nil {
		return err
	}
	err = b.await(ctx, batch)
	if err == nil && batch.late != nil {
		err = batch.err
	}
	if err != nil {
		return &LateError{Err: err, Wait: func() ([]Op, error) { return batch.outcomeOf(call) }}
	}
	answered, err := batch.outcomeOf(call)
	copy(ops, answered)
	return err
}

// outcomeOf waits for what becomes of one of the batch's calls, however late that is.
func (p *pendingBatch) outcomeOf(call *Call) ([]Op, error) {
	<-p.done
	err := p.err
	if p.late != nil {
		<-p.late.done
		err = p.late.err
	}
	if err != nil {
		return nil, err
	}
	if call.Err != nil {
		return nil, call.Err
	}
	return call.Ops, nil
}

// enqueue adds the call to the last waiting batch, and opens a lane if that would help.
func (b *Batcher) enqueue(call *Call) (*pendingBatch, error) {
	b.mu.Lock()
	defer b.mu.Unlock()

	if b.hasTooManyLate() {
		return nil, b.notSentError()
	}
	if len(b.waiting) == 0 || b.waiting[len(b.waiting)-1].ops >= maxBatchOps {
		if len(b.waiting) == maxWaitingBatches {
			return nil, fmt.Errorf("%w: too many calls are waiting", ErrOverloaded)
		}
		b.waiting = append(b.waiting, &pendingBatch{queuedAt: time.Now(), done: make(chan struct{})})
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
		return nil
	}
	select {
	case <-batch.done:
		return nil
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

	watch := startWatchdog(b.timeout(), func(cancel func(), replied bool) {
		if b.timeOut(batch, cancel, replied) {
			b.runLane() // Send may be stuck for long, so take over its lane
		}
	})
	defer watch.stop()

	err := b.Send(watch, batch.calls)

	b.mu.Lock()
	defer b.mu.Unlock()
	if batch.late != nil {
		b.settle(batch.late, err)
		return false
	}
	b.endBatch(batch, err)
	return true
}

// callsStillWanted fails the calls whose callers have given up, and returns the rest.
func callsStillWanted(calls []*Call) []*Call {
	wanted := make([]*Call, 0, len(calls))
	for _, call := range calls {
		if err := call.ctx.Err(); err != nil {
			call.Err = fmt.Errorf("%w: %w", ErrNotApplied, err)
			continue
		}
		wanted = append(wanted, call)
	}
	return wanted
}

// endBatch gives a batch its outcome, and notes what that says about the server. The
// caller holds b.mu.
func (b *Batcher) endBatch(batch *pendingBatch, err error) {
	batch.finish(err)
	b.serverSilent = errors.Is(err, errServerSilent)

	answered := err == nil && slices.ContainsFunc(batch.calls, func(call *Call) bool { return call.Err == nil })
	if answered {
		b.answeredBatches++
		return
	}

	// The waiting batches would otherwise sit through one failure after another.
	noneAnsweredMeanwhile := batch.answeredBefore == b.answeredBatches
	if b.hasTooManyLate() || b.serverSilent && noneAnsweredMeanwhile {
		b.failWaiting(0, b.notSentError())
	} else if noneAnsweredMeanwhile {
		b.failWaiting(timeoutsInStalledQueue*b.timeout(), fmt.Errorf("%w: the calls ahead are stuck", ErrOverloaded))
	}
}

// failWaiting fails the batches that have waited at least that long. The caller holds b.mu.
func (b *Batcher) failWaiting(age time.Duration, err error) {
	for len(b.waiting) > 0 && time.Since(b.waiting[0].queuedAt) >= age {
		b.waiting[0].finish(err)
		b.waiting[0] = nil
		b.waiting = b.waiting[1:]
	}
}

// notSentError is for a call that is kept from a server that is silent, or that is slow
// over too many batches. The caller holds b.mu.
func (b *Batcher) notSentError() error {
	if !b.serverSilent {
		return fmt.Errorf("%w: too many batches are late", ErrOverloaded)
	}
	return fmt.Errorf("%w: %w", ErrNotApplied, b.timeoutError())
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
