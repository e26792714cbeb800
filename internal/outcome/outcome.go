// Package outcome reads the ops that a store has decided: what is left, how long a
// refused caller must wait, and which op limits the caller most.
package outcome

import (
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
)

func stateOf(op *driver.Op) *meter.State { return (*meter.State)(&op.State) }

// Remaining returns the number of tokens that could be spent now.
func Remaining(op *driver.Op) int64 {
	if op.State.LockedUntil != 0 {
		return 0
	}
	return max(0, op.Rule.Limit-op.Used)
}

// RetryAfter returns the time until the op's cost fits, if nothing else is spent.
func RetryAfter(op *driver.Op) time.Duration {
	fitsAt := max(op.Now, op.State.LockedUntil)
	if op.Used+op.Cost > op.Rule.Limit {
		fitsAt = max(fitsAt, stateOf(op).FitsAt(op.Cost, op.Rule.Limit))
	}
	return time.Duration(fitsAt - op.Now)
}

// RetryAfterOthers returns a lower bound of the time until the op's cost fits, if
// other callers first spend the tokens ahead.
func RetryAfterOthers(op *driver.Op, ahead int64) time.Duration {
	alone := RetryAfter(op)
	total := ahead + op.Cost
	if op.Used+total <= op.Rule.Limit {
		return alone
	}
	lastFitsAt := stateOf(op).LastFitsAt(total, op.Rule.Limit)
	return max(alone, time.Duration(lastFitsAt-op.Now))
}

// Times returns how long it is until nothing is spent, and the pace. That is how long
// the remaining tokens have to last: a caller who spends no more than them in that time
// is not refused. If too few remain for the op's cost, it is the time until that fits.
func Times(op *driver.Op, remaining int64) (resetAfter, pace time.Duration) {
	state := stateOf(op)
	var drainedAt, lasts int64
	if op.Rule.Algorithm == driver.Bucket {
		drainedAt, lasts = state.BucketTimes(op.Rule.Tokens, int64(op.Rule.Period), remaining)
	} else {
		drainedAt = state.Expires()
		lasts = state.Time - op.Now
	}
	resetAfter = time.Duration(max(drainedAt, state.LockedUntil, op.Now) - op.Now)
	if remaining < op.Cost {
		return resetAfter, RetryAfter(op)
	}
	return resetAfter, time.Duration(lasts)
}

// MonthLength returns the length of the calendar month that the op counts in.
func MonthLength(op *driver.Op) time.Duration {
	lastDay := time.Unix(0, op.State.Time-1).UTC().Day()
	return time.Duration(lastDay) * 24 * time.Hour
}

// Tightest returns the op that limits the caller most, or nil if none can refuse.
// That is the refused op with the longest wait, or else the one with the fewest
// requests left.
func Tightest(ops []driver.Op) *driver.Op {
	var tightest *driver.Op
	for i := range ops {
		op := &ops[i]
		if op.Rule.DryRun {
			continue
		}
		if tightest == nil || isTighter(op, tightest) {
			tightest = op
		}
	}
	return tightest
}

func isTighter(a, b *driver.Op) bool {
	if a.Fits != b.Fits {
		return !a.Fits
	}
	requestsLeftA := Remaining(a) / a.Cost
	requestsLeftB := Remaining(b) / b.Cost
	if requestsLeftA == 0 && requestsLeftB == 0 {
		return RetryAfter(a) > RetryAfter(b)
	}
	return requestsLeftA < requestsLeftB
}
