package journal

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// retryPause is how long a key is decided locally after an attempt has failed.
const retryPause = 250 * time.Millisecond

// An attempt is one try at writing back what an entry owed when it began.
type attempt struct {
	done    chan struct{} // closed when the fields below are set
	err     error
	endedAt time.Time
}

// end may be called again, which changes nothing.
func (a *attempt) end(err error) {
	if a.endedAt.IsZero() {
		a.err = err
		a.endedAt = time.Now()
		close(a.done)
	}
}

// awaitAll returns the first error of some attempts. The lock must not be held.
func awaitAll(ctx context.Context, attempts []*attempt) error {
	for _, a := range attempts {
		select {
		case <-a.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if a.err != nil {
			return a.err
		}
	}
	return nil
}

// isResting reports whether the last attempt has just failed, or still waits for a late reply.
func (e *entry) isResting() bool {
	failed := e.attempt != nil && e.attempt.err != nil
	return failed && (e.writing || time.Since(e.attempt.endedAt) < retryPause)
}

// CatchUp writes back what is owed on some states. Until that is done, the store would admit
// what this process knows to be spent.
func (j *Journal) CatchUp(ctx context.Context, ops []driver.Op, ids []memory.ID) error {
	if j.isEmpty() {
		return nil
	}

	var attempts []*attempt
	j.mu.Lock()
	for i, id := range ids {
		e := j.find(id, ops[i].Key)
		if e != nil && (e.writing || e.hasUnsent(j.mirror.Now())) {
			attempts = append(attempts, j.attemptFor(e))
		}
	}
	j.mu.Unlock()
	return awaitAll(ctx, attempts)
}

// attemptFor starts an attempt, unless one is running or the entry is resting.
func (j *Journal) attemptFor(e *entry) *attempt {
	if !e.writing && !e.isResting() {
		e.attempt = &attempt{done: make(chan struct{})}
		e.writing = true
		go j.writeBack(e)
	}
	return e.attempt
}

// errRepliedLate ends an attempt whose callers have been let go, though the store took it.
var errRepliedLate = errors.New("the reply was late")

// writeBack runs an entry's attempt. It takes the lock.
func (j *Journal) writeBack(e *entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.recount(e)

	// Refunds go last. One that went before the charges might lift a lockout which they
	// wouldn't bring back.
	refundsOwed := len(e.refunds)
	err := j.deliverBlock(e)
	if err == nil {
		err = j.deliverCharge(e)
	}
	for ; err == nil && refundsOwed > 0; refundsOwed-- {
		err = j.deliverRefund(e)
	}

	e.attempt.end(err)
	e.writing = false
	switch {
	case isHopeless(err):
		j.drop(e, "the store can't take it")
	case errors.Is(err, errRepliedLate):
		e.attempt = nil
		j.afterLateReply(e, Stored)
	default:
		j.recount(e)
	}
}

func (j *Journal) deliverBlock(e *entry) error {
	now := j.mirror.Now()
	if e.void || !e.block.isOwed(now) {
		return nil
	}
	until := e.block.until
	return j.deliver(e, driver.Block, e.blockOp(now), func(fate Fate) {
		e.block.delivered = fate == Stored && e.block.until == until
	})
}

func (j *Journal) deliverCharge(e *entry) error {
	now := j.mirror.Now()
	if e.void || !e.hasChargeOp(now) {
		return nil
	}
	op, charge := e.chargeOp(now), e.charge
	if charge == nil {
		return j.deliver(e, driver.Adjust, op, func(Fate) {})
	}
	e.charge = nil
	e.sendCharge(charge)
	return j.deliver(e, driver.Adjust, op, func(fate Fate) { j.resolveCharge(charge, fate) })
}

func (j *Journal) deliverRefund(e *entry) error {
	if e.void || len(e.refunds) == 0 {
		return nil
	}
	r := e.refunds[0]
	e.refunds = slices.Delete(e.refunds, 0, 1)
	return j.deliver(e, driver.Adjust, e.refundOp(r), func(fate Fate) { j.resolveRefund(e, r, fate) })
}

// deliver sends one op, and gives its fate to resolve. It lets go of the lock while it
// waits for the store.
func (j *Journal) deliver(e *entry, action driver.Action, op driver.Op, resolve func(Fate)) error {
	answer := memory.Answer{Ticket: j.mirror.Ticket(), Action: action, Op: &op, ID: e.id}
	j.mu.Unlock()
	err := j.store.WriteBack(action, &op)
	j.mu.Lock()

	fate := FateOf(err)
	if fate == UnderWay {
		e.attempt.end(err) // Callers have waited long enough.
		j.mu.Unlock()
		var answered []driver.Op
		answered, fate, err = AwaitLateReply(LateReplyOf(err))
		j.mu.Lock()
		if fate == Stored {
			op, answer.Late, err = answered[0], true, errRepliedLate
		}
	}

	resolve(fate)
	if fate == Stored && !e.void {
		e.lockout.delivered = e.lockout.delivered || e.lockout.until == op.LockUntil
		j.record(answer)
	}
	return err
}
