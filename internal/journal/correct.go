package journal

import (
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// CorrectIfOwed makes a correction here, unless it can go straight to the store. That needs
// the store to have the charge, and all else that happened to the state. The parcel is nil
// for a charge that the store made itself.
func (j *Journal) CorrectIfOwed(op driver.Op, id memory.ID, charge *Parcel) (corrected bool) {
	if charge == nil && j.isEmpty() {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	storeHasCharge := charge == nil || charge.fate == Stored
	if storeHasCharge && j.find(id, op.Key) == nil {
		return false
	}

	if storeHasCharge || op.Cost > 0 {
		j.correct(&op, id, Unsent)
	} else {
		j.refundParcel(&op, id, charge)
	}
	return true
}

// Correct makes a correction here, after the same one to the store met the given fate. If
// that is UnderWay, pass the result to [Journal.Resolve] when the reply comes.
func (j *Journal) Correct(op driver.Op, id memory.ID, fate Fate) *Parcel {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.correct(&op, id, fate)
}

func (j *Journal) correct(op *driver.Op, id memory.ID, fate Fate) *Parcel {
	j.adjustMirror(op, id)
	if op.Cost < 0 {
		return j.noteRefund(op, id, fate)
	}
	return j.noteCharge(op, id, fate)
}

// refundParcel refunds a charge that the store isn't known to have.
func (j *Journal) refundParcel(op *driver.Op, id memory.ID, charge *Parcel) {
	j.adjustMirror(op, id)
	e := j.findOrAdd(id, op.Key)
	e.lockUntil = op.State.LockedUntil

	refund := newRefund(op)
	switch charge.fate {
	case Unsent:
		charge.subtract(refund, op.Now)
	case UnderWay:
		charge.followers = append(charge.followers, refund)
	default:
		// If the store lacks the charge, its tokens would be another request's. So only
		// the lockout that it started is taken back.
		refund.tokens = 0
		e.refunds = append(e.refunds, refund)
	}
	j.noteChange(e, op.Used)
}

func (j *Journal) adjustMirror(op *driver.Op, id memory.ID) {
	ops := []driver.Op{*op}
	j.mirror.Do(driver.Adjust, ops, []memory.ID{id})
	*op = ops[0]
}

// Resolve gives a parcel of a late call its final fate.
func (j *Journal) Resolve(p *Parcel, key string, id memory.ID, fate Fate) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e := j.find(id, key)
	if e == nil {
		return // The state was reset meanwhile.
	}
	e.settle(p, fate, j.mirror.Now())
	j.recount(e)
	if fate == Stored {
		j.writeBackAtOnce(e)
	}
}

// GiveBack refunds an op that the store charged late, for a call that wasn't served. The
// mirror never had that charge.
func (j *Journal) GiveBack(charged driver.Op, id memory.ID) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e := j.findOrAdd(id, charged.Key)
	e.refunds = append(e.refunds, newRefund(new(charged.Correction(0))))
	j.noteChange(e, charged.Used)
	j.writeBackAtOnce(e)
}

// writeBackAtOnce follows a late reply. A store that is too slow to decide can still take
// a refund, and other processes shouldn't have to wait for that.
func (j *Journal) writeBackAtOnce(e *entry) {
	if e.hasParcel(Unsent) {
		j.attemptFor(e)
	}
}
