package journal

import (
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// Decide performs a Take on the mirror, after the same call to the store met the given fate.
// It returns the charge of each op, or nil if it refuses. Those that are UnderWay must be
// passed to [Journal.Resolve].
func (j *Journal) Decide(ops []driver.Op, ids []memory.ID, fate Fate) []*Charge {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.mirror.Do(driver.Take, ops, ids)
	if outcome.Refused(ops) {
		return nil
	}

	charges := make([]*Charge, len(ops))
	for i := range ops {
		// A dry run that didn't fit wasn't charged.
		if ops[i].Fits && !ops[i].Rule.Uncounted {
			charges[i] = j.noteCharge(&ops[i], ids[i], fate)
		}
	}
	return charges
}

// Admit is Decide for a call that fails open, and so is served whatever the mirror has.
func (j *Journal) Admit(ops []driver.Op, ids []memory.ID, fate Fate) []*Charge {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i, id := range ids {
		j.limitDebt(&ops[i], id)
	}
	j.mirror.Do(driver.Adjust, ops, ids)

	charges := make([]*Charge, len(ops))
	for i := range ops {
		if !ops[i].Rule.Uncounted {
			charges[i] = j.noteCharge(&ops[i], ids[i], fate)
			charges[i].failedOpen = true
		}
	}
	return charges
}

// Block blocks some states in the mirror, after the same call to the store met the given fate.
// If that is UnderWay, call each result with the final fate.
func (j *Journal) Block(ops []driver.Op, ids []memory.ID, fate Fate) (resolvers []func(Fate)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.mirror.Do(driver.Block, ops, ids)
	for i, id := range ids {
		op := &ops[i]
		e := j.findOrAdd(id, op.Key)
		block := lock{rule: op.Rule, until: op.Now + int64(op.BlockFor)}
		if fate == UnderWay {
			e.underWay.charges++
			resolvers = append(resolvers, func(final Fate) { j.resolveBlock(e, block, final) })
		} else {
			e.oweBlock(block)
		}
		j.recount(e)
		j.keepWithinBounds(e, op.Used)
	}
	return resolvers
}

// resolveBlock takes the lock.
func (j *Journal) resolveBlock(e *entry, block lock, fate Fate) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e.underWay.charges--
	if fate != Stored {
		e.oweBlock(block)
	}
	j.recount(e)
}

// limitDebt charges a bucket no more than it holds for a call that failed open. It would
// otherwise have to work off a whole outage's traffic, where a window forgets that when it turns.
func (j *Journal) limitDebt(op *driver.Op, id memory.ID) {
	if op.Rule.Algorithm == driver.Bucket || op.Rule.DryRun {
		op.Cost = min(op.Cost, outcome.Remaining(j.peek(*op, id)))
	}
}

// noteCharge returns the charge that holds the tokens which the mirror has just counted.
func (j *Journal) noteCharge(op *driver.Op, id memory.ID, fate Fate) *Charge {
	e := j.findOrAdd(id, op.Key)
	startedLockout := op.State.LockedUntil == op.Now+int64(op.Rule.Lockout)
	if startedLockout {
		e.lockout = lock{rule: op.Rule, until: op.State.LockedUntil}
	}

	charge := newCharge(e, op)
	e.sendCharge(charge)
	if fate != UnderWay {
		j.resolveCharge(charge, fate)
	}
	j.recount(e)
	j.keepWithinBounds(e, op.Used)
	return charge.current()
}

func (j *Journal) resolveCharge(charge *Charge, fate Fate) {
	lost := charge.entry.resolveCharge(charge, fate, j.mirror.Now())
	j.dropped.Add(uint64(lost))
}

// Resolve gives the charge of a late call its final fate.
func (j *Journal) Resolve(charge *Charge, fate Fate) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.resolveCharge(charge, fate)
	j.afterLateReply(charge.entry, fate)
}

// GiveBack refunds an op that the store charged late, for a call that wasn't served. The
// mirror never had that charge.
func (j *Journal) GiveBack(charged driver.Op, id memory.ID) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e := j.findOrAdd(id, charged.Key)
	e.refunds.add(refundOf(new(charged.Correction(0))), j.mirror.Now())
	j.afterLateReply(e, Stored)
	j.keepWithinBounds(e, charged.Used)
}

// CountUnanswered counts as dropped the cost of a call that wasn't served, and that the store
// may have charged. It takes no lock.
func (j *Journal) CountUnanswered(cost int64) { j.dropped.Add(uint64(cost)) }

// afterLateReply sends any refunds at once. A store that is too slow to decide can still
// take them, and other processes shouldn't have to wait for that.
func (j *Journal) afterLateReply(e *entry, fate Fate) {
	j.recount(e)
	if fate == Stored && len(e.refunds) > 0 && !e.void {
		j.attemptFor(e)
	}
}
