package driver

import "time"

// Refuses reports whether the op, after Apply, refuses its call.
func (op *Op) Refuses() bool { return !op.Fits && !op.Rule.DryRun }

// Remaining is the number of tokens that could be spent now.
func (op *Op) Remaining() int64 {
	if op.State.LockedUntil != 0 {
		return 0
	}
	return max(0, op.Rule.Limit-op.Used)
}

// Wait is the time until Cost fits, if nothing else is spent.
func (op *Op) Wait() time.Duration {
	at := max(op.Now, op.State.LockedUntil)
	if op.Used+op.Cost > op.Rule.Limit {
		at = max(at, op.State.fitsAt(op.Cost, op.Rule.Limit))
	}
	return time.Duration(at - op.Now)
}

// WaitBehind is a lower bound of the time until Cost fits, if the tokens ahead are
// spent first, in parts.
func (op *Op) WaitBehind(ahead int64) time.Duration {
	s, total, limit := &op.State, op.Cost+ahead, op.Rule.Limit
	switch {
	case op.Used+total <= limit:
		return op.Wait()
	case op.Rule.Algorithm == Bucket || s.spent()+total <= limit:
		return max(op.Wait(), time.Duration(s.fitsAt(total, limit)-op.Now))
	default:
		return max(op.Wait(), time.Duration(s.windowOfLast(total, limit)-op.Now))
	}
}

// Times returns how long it is until nothing is spent; the time in which the rule
// grants its limit; and how long the remaining tokens have to last, so that a
// caller who spends no more than them in that time is not refused.
func (op *Op) Times() (reset, window, pace time.Duration) {
	s, rule, remaining := &op.State, op.Rule, op.Remaining()
	var idle int64
	if window = rule.window; rule.Algorithm == Bucket {
		idle, pace = s.Time+rule.refillTime(s.bucketSpent()), time.Duration(rule.refillTime(remaining))
	} else {
		idle, pace = s.Expires(), time.Duration(s.Time-op.Now)
	}
	if rule.Algorithm == Monthly {
		window = time.Duration(time.Unix(0, s.Time-1).UTC().Day()) * day
	}
	if remaining < op.Cost {
		pace = op.Wait()
	}
	return time.Duration(max(idle, s.LockedUntil, op.Now) - op.Now), window, pace
}

// Correction returns the op that, under Adjust, changes this op's charge to
// cost. The op must have been charged by a Take.
func (op *Op) Correction(cost int64) Op {
	receipt := Receipt{Cost: op.Cost, Until: op.State.Time, LockedUntil: op.State.LockedUntil}
	if op.Rule.Algorithm == Bucket {
		receipt.Until = mulDivUp(op.State.bucketHolds(0), 1, micro) * micro
	}
	return Op{Rule: op.Rule, Key: op.Key, Cost: min(cost, maxSpent) - op.Cost, Receipt: receipt}
}
