package storetest

import (
	"maps"
	"math/big"
	"time"

	"github.com/ratelimit/ratelimit"
)

// The model says what a store must decide. It is slow and plain, and shares nothing
// with package driver or its calendars, so that a mistake there is not repeated here: a
// bucket's level is an exact fraction, and waits and local midnights are found by search.
// All of its times are in UTC.

// A ledger is the model of one key's usage of one policy.
type ledger struct {
	limit limit // the one by which its usage drains
	rule  limit // the one in force, which says how much may be in use

	// A bucket had level tokens in use at the time since.
	level *big.Rat
	since time.Time

	// A fixed window has spent tokens in use until the time ends.
	spent int64
	ends  time.Time

	// counts has the tokens spent in each sliding window, by the window's end.
	counts map[time.Time]int64
	// shift is how much later than the limit's own the windows end, after a move.
	shift time.Duration

	lockedUntil  time.Time // by a lockout or a block
	blockedUntil time.Time
}

func newLedger(l limit) *ledger {
	return &ledger{limit: l, rule: l, level: whole(0), counts: map[time.Time]int64{}}
}

func (g *ledger) clone() *ledger {
	copied := *g
	copied.counts = maps.Clone(g.counts)
	return &copied
}

func (g *ledger) windowEnd(at time.Time) time.Time {
	if g.spent > 0 && at.Before(g.ends) {
		return g.ends
	}
	return g.limit.windowEnd(at.Add(-g.shift)).Add(g.shift)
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
		end := g.windowEnd(at)
		current := whole(g.counts[end])
		previous := whole(g.counts[end.Add(-g.limit.Period)])
		shareLeft := big.NewRat(int64(end.Sub(at)), int64(g.limit.Period))
		return sum(current, product(previous, shareLeft))

	default:
		if at.Before(g.ends) {
			return whole(g.spent)
		}
		return whole(0)
	}
}

// used returns the tokens in use. In a bucket, a token that has only partly come back is
// still in use. A sliding window's own rule rounds to the nearest, and a tie goes to the client.
func (g *ledger) used(at time.Time) int64 {
	byItsOwnRule := !g.rule.counts() || g.limit.countsLike(g.rule)
	if g.limit.Algorithm == ratelimit.AlgorithmSliding && byItsOwnRule {
		return roundUp(difference(g.exactUsage(at), big.NewRat(1, 2)))
	}
	return roundUp(g.exactUsage(at))
}

func (g *ledger) locked(at time.Time) bool {
	return g.lockedUntil.After(at)
}

func (g *ledger) blocked(at time.Time) bool {
	return g.blockedUntil.After(at)
}

// block locks the key until at least that time. A lockout that is running becomes part of it.
func (g *ledger) block(until time.Time) {
	if until.After(g.lockedUntil) {
		g.lockedUntil = until
	}
	g.blockedUntil = g.lockedUntil
}

// idle reports whether the key is as good as new.
func (g *ledger) idle(at time.Time) bool {
	return g.exactUsage(at).Sign() == 0 && !g.locked(at)
}

func (g *ledger) remaining(at time.Time) int64 {
	if g.locked(at) {
		return 0
	}
	return max(0, int64(g.rule.Burst)-g.used(at))
}

func (g *ledger) fits(cost int, at time.Time) bool {
	if !g.rule.counts() {
		return !g.blocked(at)
	}
	return g.remaining(at) >= int64(cost)
}

// add records tokens as spent now, or as given back if they are negative.
func (g *ledger) add(tokens int64, now time.Time) {
	if g.limit.isBucket() {
		g.level = sum(g.exactUsage(now), whole(tokens))
		g.since = now
		return
	}
	if g.limit.isFixedWindow() {
		inUse := g.used(now)
		g.ends = g.windowEnd(now)
		g.spent = inUse + tokens
		return
	}
	if g.exactUsage(now).Sign() == 0 {
		clear(g.counts)
		g.shift = 0
	}
	g.counts[g.windowEnd(now)] += tokens
}
