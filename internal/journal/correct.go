package journal

import (
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// CorrectIfOwed makes a correction here and reports true, unless it can go straight to the
// store. The charge is nil if the store made it. The op's cost may be lowered.
func (j *Journal) CorrectIfOwed(op *driver.Op, id memory.ID, charge *Charge) (corrected bool) {
	if charge == nil && j.isEmpty() {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()

	if charge != nil {
		charge = charge.current()
		if op.Cost < 0 && charge.currentFate() != Stored {
			j.refundLocalCharge(*op, id, charge)
			return true
		}
		if op.Cost > 0 && charge.failedOpen {
			j.limitDebt(op, id)
		}
	}

	// A refund must not overtake a lockout that it would lift. And a key whose write-back has
	// just failed would only keep its caller waiting.
	e := j.find(id, op.Key)
	if e == nil || e.lockout.until == 0 && !e.isResting() {
		return false
	}
	j.correct(*op, id, Unsent)
	return true
}

// Correct makes a correction here, after the same one to the store met the given fate. If
// that is UnderWay, call the result with the final fate.
func (j *Journal) Correct(op driver.Op, id memory.ID, fate Fate) (resolve func(Fate)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.correct(op, id, fate)
}

func (j *Journal) correct(op driver.Op, id memory.ID, fate Fate) (resolve func(Fate)) {
	if op.Cost >= 0 {
		j.adjustMirror(&op, id)
		charge := j.noteCharge(&op, id, fate)
		return func(final Fate) { j.Resolve(charge, final) }
	}

	e, _ := j.refundMirror(&op, id)
	r := refundOf(&op)
	if fate == UnderWay {
		e.underWay.refunds++
	} else {
		j.resolveRefund(e, r, fate)
	}
	j.recount(e)
	j.keepWithinBounds(e, op.Used)

	return func(final Fate) {
		j.mu.Lock()
		defer j.mu.Unlock()
		e.underWay.refunds--
		j.resolveRefund(e, r, final)
		j.afterLateReply(e, final)
	}
}

// resolveRefund gives a refund the fate that its call has met.
func (j *Journal) resolveRefund(e *entry, r refund, fate Fate) {
	switch fate {
	case Unsent:
		e.refunds.add(r, j.mirror.Now())
	case Abandoned:
		j.dropped.Add(uint64(r.tokens))
	}
}

// refundLocalCharge refunds a charge that the store isn't known to have. If that was
// abandoned, the store gets no tokens back, since they might be another request's.
func (j *Journal) refundLocalCharge(op driver.Op, id memory.ID, charge *Charge) {
	e, liftedLockout := j.refundMirror(&op, id)
	r := refundOf(&op)
	if charge.currentFate() == UnderWay {
		e.follow(charge, r, op.Now)
	} else {
		charge.subtract(r, op.Now)
	}

	// The lockout may have reached the store without the charge.
	if liftedLockout != 0 {
		e.refunds.add(refund{rule: op.Rule, receipt: driver.Receipt{Cost: op.Receipt.Cost, LockedUntil: liftedLockout}}, op.Now)
	}
	j.recount(e)
	j.keepWithinBounds(e, op.Used)
}

// refundMirror makes a refund on the mirror. It returns the state's entry, and the end of any
// lockout that the refund lifted.
func (j *Journal) refundMirror(op *driver.Op, id memory.ID) (e *entry, liftedLockout int64) {
	lockedUntil := j.peek(*op, id).State.LockedUntil
	j.adjustMirror(op, id)
	e = j.findOrAdd(id, op.Key)
	if op.State.LockedUntil != 0 {
		return e, 0
	}
	e.lockout = lock{}
	return e, lockedUntil
}

func (j *Journal) adjustMirror(op *driver.Op, id memory.ID) {
	ops := []driver.Op{*op}
	j.mirror.Do(driver.Adjust, ops, []memory.ID{id})
	*op = ops[0]
}
