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

// Wait is the time until Cost fits, if nothing else is spent. For a Cost above
// the limit it is the least time in which that much could be spent in parts.
func (op *Op) Wait() time.Duration {
	at := max(op.Now, op.State.LockedUntil)
	if op.Used+op.Cost > op.Rule.Limit {
		at = max(at, op.State.fitsAt(op.Cost, op.Rule.Limit))
	}
	return time.Duration(at - op.Now)
}

// ResetAfter is the time until nothing is spent.
func (op *Op) ResetAfter() time.Duration {
	return time.Duration(max(0, op.State.Expires()-op.Now))
}

// Window is the time in which the rule grants its limit.
func (op *Op) Window() time.Duration {
	if op.Rule.Algorithm == Monthly {
		return time.Duration(time.Unix(0, op.State.Time-1).UTC().Day()) * day
	}
	return op.Rule.window
}

// Pace is how long the remaining tokens have to last: a caller that spends no
// more than them in this time is not refused.
func (op *Op) Pace() time.Duration {
	switch remaining := op.Remaining(); {
	case remaining < op.Cost:
		return op.Wait()
	case op.Rule.Algorithm == Bucket:
		return time.Duration(mulDivUp(remaining, int64(op.Rule.Period), op.Rule.Tokens))
	default:
		return time.Duration(op.State.Time - op.Now)
	}
}

// Correction returns the op that, under Adjust, changes this op's charge to
// cost. The op must have been charged by a Take.
func (op *Op) Correction(cost int64) Op {
	receipt := Receipt{Until: op.State.Time, LockedUntil: op.State.LockedUntil}
	if op.Rule.Algorithm == Bucket {
		receipt.Until = mulDivUp(op.State.bucketHolds(0), 1, micro) * micro
	}
	return Op{Rule: op.Rule, Key: op.Key, Cost: min(cost, maxSpent) - op.Cost, Receipt: receipt}
}
