package journal

import (
	"fmt"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// Take decides a call on the mirror, after the same call to the store met the given fate.
// It returns a parcel for each op, which is nil if that wasn't charged.
func (j *Journal) Take(ops []driver.Op, ids []memory.ID, fate Fate) []*Parcel {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.mirror.Do(driver.Take, ops, ids)
	if outcome.Refused(ops) {
		return nil
	}

	parcels := make([]*Parcel, len(ops))
	for i := range ops {
		if ops[i].Fits { // A dry run that didn't fit wasn't charged.
			parcels[i] = j.noteCharge(&ops[i], ids[i], fate)
		}
	}
	return parcels
}

// Admit is Take for a call that is served whatever the mirror has.
//
// A bucket is charged no more than it holds. It would otherwise have to work off a whole
// outage's traffic, where a window forgets that when it turns.
func (j *Journal) Admit(ops []driver.Op, ids []memory.ID, fate Fate) []*Parcel {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.mirror.Do(driver.Peek, ops, ids)
	for i := range ops {
		if op := &ops[i]; op.Rule.Algorithm == driver.Bucket || op.Rule.DryRun {
			op.Cost = min(op.Cost, outcome.Remaining(op))
		}
	}
	j.mirror.Do(driver.Adjust, ops, ids)

	parcels := make([]*Parcel, len(ops))
	for i := range ops {
		parcels[i] = j.noteCharge(&ops[i], ids[i], fate)
	}
	return parcels
}

// noteCharge returns the parcel that holds a charge which the mirror has just made.
func (j *Journal) noteCharge(op *driver.Op, id memory.ID, fate Fate) *Parcel {
	e := j.findOrAdd(id, op.Key)
	e.lockUntil = op.State.LockedUntil
	parcel := e.openParcel()
	if parcel != nil && fate == Unsent {
		parcel.addCharge(op)
	} else {
		parcel = newCharge(op)
		e.charges = append(e.charges, parcel)
		e.settle(parcel, fate, op.Now)
	}
	j.noteChange(e, op.Used)
	return parcel
}

// noteRefund is noteCharge for the refund of a charge that the store has.
func (j *Journal) noteRefund(op *driver.Op, id memory.ID, fate Fate) *Parcel {
	e := j.findOrAdd(id, op.Key)
	e.lockUntil = op.State.LockedUntil
	parcel := newRefund(op)
	parcel.fate = fate
	e.refunds = append(e.refunds, parcel)
	j.noteChange(e, op.Used)
	return parcel
}

// openParcel returns the parcel that a new charge can join, or nil.
func (e *entry) openParcel() *Parcel {
	if len(e.charges) == 0 {
		return nil
	}
	last := e.charges[len(e.charges)-1]
	if last.fate != Unsent {
		return nil
	}
	return last
}

// noteChange ends a change to an entry, whose key has that many tokens in use.
func (j *Journal) noteChange(e *entry, used int64) {
	j.recount(e)
	j.keepWithinBounds(e, used)
}

var errAwaitingReply = fmt.Errorf("%w: earlier calls on this key still await their replies", driver.ErrOverloaded)

// CheckUnconfirmed returns an error if calls that are under way could make the store decide
// a Take wrongly. It might lack the charges that used up a limit, or have one that has been
// refunded here.
func (j *Journal) CheckUnconfirmed(ops []driver.Op, ids []memory.ID) error {
	if j.isEmpty() {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for i, id := range ids {
		e := j.find(id, ops[i].Key)
		if e == nil || !e.hasParcel(UnderWay) {
			continue
		}
		j.mirror.Do(driver.Peek, ops[i:i+1], ids[i:i+1])
		if ops[i].Refuses() || e.hasRefund() {
			return errAwaitingReply
		}
	}
	return nil
}
