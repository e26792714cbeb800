package driver

import (
	"cmp"

	"github.com/ratelimit/ratelimit/internal/meter"
)

// Apply performs a call at time now. It is pure: it reads and writes only ops.
// The action must be one that [Action.Validate] accepts.
func Apply(action Action, ops []Op, now int64) {
	// The usual call has no other ops to wait for.
	if action == Take && len(ops) == 1 {
		op := &ops[0]
		op.check(now)
		if op.Fits {
			op.spend(op.Cost)
		}
		return
	}

	switch action {
	case Take:
		allowed := true
		for i := range ops {
			ops[i].check(now)
			allowed = allowed && !ops[i].Refuses()
		}
		for i := range ops {
			// A dry run may not fit, though the call is allowed.
			if allowed && ops[i].Fits {
				ops[i].spend(ops[i].Cost)
			}
		}
	case Decline:
		for i := range ops {
			ops[i].check(now)
		}
	case Peek:
		for i := range ops {
			ops[i].check(now)
			ops[i].Changed = false
		}
	case Adjust:
		for i := range ops {
			ops[i].adjust(now)
		}
	case Reset:
		for i := range ops {
			ops[i].reset(now)
		}
	}
}

// check brings the state up to now, and sees if the cost fits. The passing of time alone
// is no change to save: the stored state comes to the same.
func (op *Op) check(now int64) {
	state := op.State.meter()
	used, usual := state.AdvanceOn(op.Rule.scale(), now)
	op.Now = now
	op.Used = used
	op.Changed = false
	if !usual {
		op.reconcile()
	}
	if state.LockedUntil <= now {
		state.LockedUntil = 0
	}
	op.Fits = state.LockedUntil == 0 && op.Used+op.Cost <= op.Rule.Limit
}

// reconcile advances a state that another rule wrote, or a clock that was further on.
func (op *Op) reconcile() {
	state := op.State.meter()
	scale := op.Rule.scale()
	followed := state.FollowClockBack(scale, op.Now)
	used, moved := state.Meet(scale, op.Cost, op.Now)
	op.Used = used
	op.Changed = followed || moved
}

// spend counts tokens, and starts a lockout if they were the last.
func (op *Op) spend(tokens int64) {
	op.State.meter().Add(tokens)
	op.Used += tokens
	op.Changed = true
	if op.Rule.Lockout > 0 {
		op.lockIfExhausted()
	}
}

func (op *Op) lockIfExhausted() {
	if op.State.LockedUntil == 0 && op.exhausted() {
		op.State.LockedUntil = op.Now + int64(op.Rule.Lockout)
	}
}

// exhausted reports whether there is room for neither this request's cost nor the usual one.
func (op *Op) exhausted() bool {
	requestCost := cmp.Or(op.Receipt.Cost, op.Cost)
	return op.Used+min(requestCost, op.Rule.Cost) > op.Rule.Limit
}

// Correction returns the op that, under [Adjust], changes this op's charge to cost.
// The op must have been charged by a [Take]. A store that splits a call between
// servers uses it to give back what one of them took.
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
	state := op.State.meter()
	if state.Expires() <= now {
		*state = meter.Fresh(op.Rule.scale())
	}
	state.FollowClockBack(op.Rule.scale(), now)
	if state.LockedUntil <= now {
		state.LockedUntil = 0
	}
	if op.Cost > 0 {
		state.MoveForDebt(op.Rule.scale(), now)
	}
	op.Now = now
	op.Used = state.Advance(now)
	op.Fits = true
	op.Changed = true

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

// carryLockout gives the state the later of its earlier lockout and the op's.
func (op *Op) carryLockout(lockedBefore int64) {
	op.State.LockedUntil = max(lockedBefore, op.LockUntil)
	if op.State.LockedUntil <= op.Now {
		op.State.LockedUntil = 0
	}
}

// refund gives back as many of the tokens as still count. If that makes room, it
// lifts a lockout.
func (op *Op) refund(tokens int64) {
	state := op.State.meter()
	credit := state.Refund(tokens, op.Rule.scale(), op.Receipt.Until, op.Now)
	op.Used = state.Advance(op.Now)

	startedLockout := state.LockedUntil == op.Receipt.LockedUntil
	if (credit > 0 || startedLockout) && !op.exhausted() {
		state.LockedUntil = 0
	}
}

func (op *Op) reset(now int64) {
	op.State = State{}
	op.Now = now
	op.Used = 0
	op.Fits = true
	op.Changed = true
}
