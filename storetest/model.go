package storetest

import (
	"maps"
	"math/big"
	"time"

	"github.com/ratelimit/ratelimit"
)

// The model says what a store must decide. It is slow and plain, and shares nothing
// with package driver, so that a mistake there is not repeated here: a bucket's level
// is an exact fraction, a window's count is kept for good, and waits are found by
// search. All of its times are in UTC.

// A limit is a policy as the model sees it.
type limit struct {
	ratelimit.Policy

	// A bucket regains refillTokens in each refillPeriod. This is Rate as an exact fraction.
	refillTokens int64
	refillPeriod time.Duration
}

func (l limit) isBucket() bool {
	return l.Algorithm == ratelimit.AlgorithmBucket
}

// isFixedWindow includes months, which are fixed windows of uneven length.
func (l limit) isFixedWindow() bool {
	return l.Algorithm == ratelimit.AlgorithmFixed || l.Algorithm == ratelimit.AlgorithmMonthly
}

// sameAlgorithm reports whether usage under one limit means anything under the other.
func (l limit) sameAlgorithm(other limit) bool {
	return l.Algorithm == other.Algorithm || (l.isFixedWindow() && other.isFixedWindow())
}

// countsLike reports whether usage moves unchanged between two limits of the same algorithm.
func (l limit) countsLike(other limit) bool {
	if l.isBucket() {
		return l.Rate == other.Rate && l.Burst == other.Burst
	}
	return l.Period == other.Period
}

// windowEnd returns the end of the window that contains the given time.
func (l limit) windowEnd(at time.Time) time.Time {
	if l.Algorithm == ratelimit.AlgorithmMonthly {
		return time.Date(at.Year(), at.Month()+1, 1, 0, 0, 0, 0, time.UTC)
	}
	period := int64(l.Period)
	windowsSinceEpoch := at.UnixNano() / period
	return time.Unix(0, (windowsSinceEpoch+1)*period).UTC()
}

// refillIn returns the tokens that a bucket regains in d.
func (l limit) refillIn(d time.Duration) *big.Rat {
	periods := big.NewRat(int64(d), int64(l.refillPeriod))
	return product(whole(l.refillTokens), periods)
}

// A ledger is the model of one key's usage of one policy.
type ledger struct {
	limit limit // the one under which it was last written

	// A bucket had level tokens in use at the time since.
	level *big.Rat
	since time.Time

	// counts has the tokens spent in each window, by the window's end.
	counts map[time.Time]int64

	lockedUntil time.Time
}

func newLedger(l limit) *ledger {
	return &ledger{limit: l, level: whole(0), counts: map[time.Time]int64{}}
}

// exactUsage returns the tokens in use at the given time, parts of a token included.
func (g *ledger) exactUsage(at time.Time) *big.Rat {
	switch g.limit.Algorithm {
	case ratelimit.AlgorithmBucket:
		level := difference(g.level, g.limit.refillIn(at.Sub(g.since)))
		if level.Sign() < 0 {
			return whole(0)
		}
		return level

	case ratelimit.AlgorithmSliding:
		// The previous window counts for as much as is left of the current one.
		end := g.limit.windowEnd(at)
		current := whole(g.counts[end])
		previous := whole(g.counts[end.Add(-g.limit.Period)])
		shareLeft := big.NewRat(int64(end.Sub(at)), int64(g.limit.Period))
		return sum(current, product(previous, shareLeft))

	default:
		return whole(g.counts[g.limit.windowEnd(at)])
	}
}

// used returns the tokens in use. A token that has only partly come back is still in use.
func (g *ledger) used(at time.Time) int64 {
	return roundUp(g.exactUsage(at))
}

func (g *ledger) locked(at time.Time) bool {
	return g.lockedUntil.After(at)
}

// idle reports whether the key is as good as new.
func (g *ledger) idle(at time.Time) bool {
	return g.used(at) == 0 && !g.locked(at)
}

func (g *ledger) remaining(at time.Time) int64 {
	if g.locked(at) {
		return 0
	}
	return max(0, int64(g.limit.Burst)-g.used(at))
}

func (g *ledger) fits(cost int, at time.Time) bool {
	return g.remaining(at) >= int64(cost)
}

// add records tokens as spent now, or as given back if they are negative.
func (g *ledger) add(tokens int64, now time.Time) {
	if g.limit.isBucket() {
		g.level = sum(g.exactUsage(now), whole(tokens))
		g.since = now
		return
	}
	g.counts[g.limit.windowEnd(now)] += tokens
}

// under returns the ledger as it stands under another limit, and leaves g alone.
func (g *ledger) under(l limit, now time.Time) *ledger {
	moved := newLedger(l)
	if !g.limit.sameAlgorithm(l) {
		return moved
	}

	// A shorter lockout applies at once, but a limit that has none doesn't end one.
	moved.lockedUntil = g.lockedUntil
	latest := now.Add(l.Lockout)
	if l.Lockout > 0 && moved.lockedUntil.After(latest) {
		moved.lockedUntil = latest
	}

	used := g.used(now)
	switch {
	case g.limit.countsLike(l):
		moved.level = g.level
		moved.since = g.since
		moved.counts = maps.Clone(g.counts)
	case !l.isBucket():
		// A window takes over the whole count, even above its limit.
		moved.add(used, now)
	case used > int64(l.Burst):
		// A bucket takes over no more than its burst.
		moved.add(int64(l.Burst), now)
	default:
		// The part of a token that has come back is kept, by dating the usage earlier.
		moved.add(used, now.Add(-g.headStart(l, now)))
	}
	return moved
}

// headStart returns the time that the bucket l needs to regain the part of a token
// that g has regained so far, rounded down to whole microseconds.
func (g *ledger) headStart(l limit, now time.Time) time.Duration {
	regained := difference(whole(g.used(now)), g.exactUsage(now))
	microseconds := quotient(regained, l.refillIn(time.Microsecond))
	return time.Duration(roundDown(microseconds)) * time.Microsecond
}
