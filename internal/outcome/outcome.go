// Package outcome reads the ops that a store has decided: what is left, how long a
// refused caller must wait, and which op limits the caller most.
package outcome

import (
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
)

func stateOf(op *driver.Op) *meter.State { return (*meter.State)(&op.State) }

// ScaleOf returns how a rule counts.
func ScaleOf(rule *driver.Rule) meter.Scale {
	return meter.Scale{
		Algorithm: meter.Algorithm(rule.Algorithm),
		Limit:     rule.Limit,
		Tokens:    rule.Tokens,
		Period:    int64(rule.Period),
	}
}

// Refused reports whether any of a call's ops refuses it.
func Refused(ops []driver.Op) bool {
	for i := range ops {
		if ops[i].Refuses() {
			return true
		}
	}
	return false
}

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
		fitsAt = max(fitsAt, stateOf(op).FitsAt(ScaleOf(op.Rule), op.Cost))
	}
	return time.Duration(fitsAt - op.Now)
}

// RetryAfterOthers returns a lower bound of the time until the op's cost fits, if
// other callers first spend the tokens ahead.
func RetryAfterOthers(op *driver.Op, ahead int64) time.Duration {
	alone := RetryAfter(op)
	total := ahead + op.Cost
	// Usage that is under another rule will move when a request fits, and may then
	// drain sooner than it does now.
	if op.Used+total <= op.Rule.Limit || !stateOf(op).CountsLike(ScaleOf(op.Rule)) {
		return alone
	}
	lastFitsAt := stateOf(op).LastFitsAt(ScaleOf(op.Rule), total)
	return max(alone, time.Duration(lastFitsAt-op.Now))
}

// Times returns how long it is until nothing is spent, and the pace. That is how long
// the remaining tokens have to last: a caller who spends no more than them in that time
// is not refused. If too few remain for the op's cost, it is the time until that fits.
func Times(op *driver.Op, remaining int64) (resetAfter, pace time.Duration) {
	state := stateOf(op)
	resetAfter = time.Duration(max(0, state.Expires()-op.Now))
	switch {
	case remaining < op.Cost:
		return resetAfter, RetryAfter(op)
	case op.Rule.Algorithm == driver.Bucket:
		return resetAfter, time.Duration(meter.TimeToGain(remaining, op.Rule.Tokens, int64(op.Rule.Period)))
	default:
		return resetAfter, time.Duration(state.WindowLeft(op.Now))
	}
}

// MonthLength returns the length of the calendar month in which the op was decided.
func MonthLength(op *driver.Op) time.Duration {
	const day = 24 * time.Hour
	state := stateOf(op)
	if !state.CountsLike(ScaleOf(op.Rule)) {
		return 30 * day // Usage is still under another rule, so there is no month to speak of.
	}
	lastDay := time.Unix(0, state.Time-1).UTC().Day()
	return time.Duration(lastDay) * day
}

// None is the index of no op.
const None = -1

// Tightest returns the index of the op that limits the caller most, or None if none can
// refuse. That is the refused op with the longest wait, or else the one with the fewest
// requests left.
func Tightest(ops []driver.Op) int {
	tightest := None
	for i := range ops {
		if ops[i].Rule.DryRun || ops[i].Rule.Uncounted && ops[i].Fits {
			continue
		}
		if tightest == None || isTighter(&ops[i], &ops[tightest]) {
			tightest = i
		}
	}
	return tightest
}

func isTighter(a, b *driver.Op) bool {
	if a.Fits != b.Fits {
		return !a.Fits
	}
	if a.Rule.Uncounted || b.Rule.Uncounted {
		return RetryAfter(a) > RetryAfter(b) // Both refuse, and one has no cost to divide by.
	}
	requestsLeftA := Remaining(a) / a.Cost
	requestsLeftB := Remaining(b) / b.Cost
	if requestsLeftA == 0 && requestsLeftB == 0 {
		return RetryAfter(a) > RetryAfter(b)
	}
	return requestsLeftA < requestsLeftB
}
