package driver

import "github.com/ratelimit/ratelimit/internal/meter"

// This file has the actions that change a state and never refuse.

// Correction returns the op that, under [Adjust], changes this op's charge to cost.
// The op must have been charged by a [Take], and only its Rule, Key, Cost and State are read.
// A store that splits a call between servers uses it to give back what one of them took.
func (op *Op) Correction(cost int64) Op {
	return Op{
		Rule: op.Rule,
		Key:  op.Key,
		Cost: min(cost, meter.MaxSpent) - op.Cost,
		Receipt: Receipt{
			Cost:        op.Cost,
			Until:       op.State.meter().CountsUntil(),
			LockedUntil: op.State.LockedUntil,
		},
	}
}

// adjust corrects an earlier charge. A higher cost is a charge under the op's rule. A
// refund leaves usage under whichever rule has it.
func (op *Op) adjust(now int64) {
	if op.Rule.Uncounted {
		op.lookForBlock(now)
		return
	}
	state := op.prepareChange(now)
	if op.Cost > 0 {
		state.MoveForDebt(op.Rule.targetAt(now), now)
	}
	op.Used = state.Advance(now)

	lockedBefore := state.LockedUntil
	if op.Cost > 0 {
		headroom := max(0, state.Headroom(op.Used))
		op.spend(min(op.Cost, headroom))
	} else {
		op.refund(-op.Cost)
	}
	if op.LockUntil != 0 {
		op.carryLockout(lockedBefore)
	}
}

// prepareChange readies the op for a change that never refuses, and returns its state.
func (op *Op) prepareChange(now int64) *meter.State {
	state := op.State.meter()
	if state.Expires() <= now {
		*state = meter.Fresh(op.Rule.scale())
	}
	state.FollowClockBack(op.Rule.scale(), now)
	state.ExpireLock(now)
	op.Now = now
	op.Fits = true
	op.Changed = true
	return state
}

// block leaves usage under whichever rule has it.
func (op *Op) block(now int64) {
	state := op.prepareChange(now)
	op.Used = state.Advance(now)
	state.Block(now + int64(op.BlockFor))
}

// carryLockout gives the state the later of its earlier lockout and the op's.
func (op *Op) carryLockout(lockedBefore int64) {
	op.State.LockedUntil = max(lockedBefore, op.LockUntil)
	op.State.meter().ExpireLock(op.Now)
}

// refund gives back as many of the tokens as still count. If that makes room, it lifts a
// lockout. A rule that has no lockouts lifts none: the room that it sees is another plan's.
func (op *Op) refund(tokens int64) {
	state := op.State.meter()
	credit := state.Refund(tokens, op.Rule.scale(), op.Receipt.Until, op.Now)
	op.Used = state.Advance(op.Now)

	startedLockout := state.LockedUntil == op.Receipt.LockedUntil
	mayLift := op.Rule.Lockout > 0 && (credit > 0 || startedLockout)
	if mayLift && !op.exhausted() {
		state.LiftLockout()
	}
}

func (op *Op) reset(now int64) {
	op.State = State{}
	op.Now = now
	op.Used = 0
	op.Fits = true
	op.Changed = true
}
