package driver

import "cmp"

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
	case Block:
		for i := range ops {
			ops[i].block(now)
		}
	}
}

// check brings the state up to now, and sees if the cost fits. The passing of time alone
// is no change to save: the stored state comes to the same.
func (op *Op) check(now int64) {
	if op.Rule.Uncounted {
		op.lookForBlock(now)
		return
	}
	state := op.State.meter()
	used, usual := state.AdvanceOn(op.Rule.scale(), now)
	op.Now = now
	op.Used = used
	op.Changed = false
	if !usual {
		op.reconcile()
	}
	state.ExpireLock(now)
	op.Fits = state.LockedUntil == 0 && op.Used+op.Cost <= op.Rule.Limit
}

// lookForBlock is all that happens under a rule that is uncounted.
func (op *Op) lookForBlock(now int64) {
	op.Now = now
	op.Used = 0
	op.Changed = false
	op.Fits = !op.State.meter().IsBlocked(now)
}

// reconcile advances a state that another rule wrote, or a clock that was further on.
func (op *Op) reconcile() {
	state := op.State.meter()
	followed := state.FollowClockBack(op.Rule.scale(), op.Now)
	used, moved := state.Meet(op.Rule.targetAt(op.Now), op.Cost, op.Now)
	op.Used = used
	op.Changed = followed || moved
}

// spend counts tokens, and starts a lockout if they were the last.
func (op *Op) spend(tokens int64) {
	if op.Rule.Uncounted {
		return
	}
	op.State.meter().Add(tokens)
	op.Used += tokens
	op.Changed = true
	if op.Rule.Lockout > 0 {
		op.lockIfExhausted()
	}
}

// lockIfExhausted never extends a lockout. It does extend a block, which would otherwise spare
// the key a longer lockout.
func (op *Op) lockIfExhausted() {
	state := op.State.meter()
	mayLock := state.LockedUntil == 0 || state.IsBlocked(op.Now)
	if mayLock && op.exhausted() {
		state.LockedUntil = max(state.LockedUntil, op.Now+int64(op.Rule.Lockout))
	}
}

// exhausted reports whether there is room for neither this request's cost nor the usual one.
func (op *Op) exhausted() bool {
	requestCost := cmp.Or(op.Receipt.Cost, op.Cost)
	return op.Used+min(requestCost, op.Rule.Cost) > op.Rule.Limit
}
