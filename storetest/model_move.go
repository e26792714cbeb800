package storetest

import (
	"math/big"
	"time"

	"github.com/ratelimit/ratelimit"
)

// This file models a key that meets another limit than the one that last charged it.

// countsLike reports whether usage drains alike under two limits.
func (l limit) countsLike(other limit) bool {
	samePace := l.Rate == other.Rate && l.Period == other.Period && l.Months == other.Months
	sameEdges := l.zone == other.zone && l.start.Equal(other.start) && l.beginsWithARequest == other.beginsWithARequest
	return l.Algorithm == other.Algorithm && samePace && sameEdges
}

// meeting returns the ledger as a request finds it under the limit l, and leaves g alone.
// Usage moves to l if the request fits, or else if that is no worse for it or for the key.
func (g *ledger) meeting(l limit, cost int, now time.Time) *ledger {
	stayed := g.clone()
	stayed.rule = l
	if !l.counts() || g.limit.countsLike(l) || !l.isBucket() && g.isAbove(l, now) {
		return stayed
	}

	moved := g.movedTo(l, now)
	if moved.fits(cost, now) {
		return moved
	}
	room := int64(max(0, l.Burst-cost))
	if moved.waitForRoom(room, now) > stayed.waitForRoom(room, now) || moved.waitForIdle(now) > stayed.waitForIdle(now) {
		return stayed
	}
	return moved
}

// isAbove reports whether more is in use than l admits.
func (g *ledger) isAbove(l limit, now time.Time) bool {
	return roundUp(g.exactUsage(now)) > int64(l.Burst)
}

// waitForRoom returns the time until no more than used tokens are in use, to the microsecond.
func (g *ledger) waitForRoom(used int64, now time.Time) time.Duration {
	return roundUpToMicrosecond(waitUntil(now, func(at time.Time) bool { return g.used(at) <= used }))
}

func (g *ledger) waitForIdle(now time.Time) time.Duration {
	return roundUpToMicrosecond(waitUntil(now, g.idle))
}

// moveForDebt brings usage under the limit of a charge whose cost is raised.
func (g *ledger) moveForDebt(l limit, now time.Time) {
	if !g.limit.countsLike(l) && !g.isAbove(l, now) {
		*g = *g.movedTo(l, now)
	}
}

// movedTo returns a ledger in which all of g's usage, and its lockout or block, are under l.
func (g *ledger) movedTo(l limit, now time.Time) *ledger {
	moved := newLedger(l)
	moved.lockedUntil = g.lockedUntil
	moved.blockedUntil = g.blockedUntil
	tokens := roundUp(g.exactUsage(now))
	if tokens == 0 {
		return moved
	}

	// The part of a token that has come back is kept, by dating the usage earlier.
	regained := difference(whole(tokens), g.exactUsage(now))
	switch l.Algorithm {
	case ratelimit.AlgorithmBucket:
		headStart := wholeMicroseconds(quotient(regained, l.refillIn(time.Nanosecond)))
		moved.add(tokens, now.Add(-headStart))
	case ratelimit.AlgorithmSliding:
		// It is the count of a window that has just ended.
		headStart := wholeMicroseconds(product(regained, big.NewRat(int64(l.Period), tokens)))
		ended := now.Add(-headStart)
		moved.shift = ended.Sub(l.windowEnd(ended))
		moved.counts[ended] = tokens
	default:
		moved.add(tokens, now)
	}
	if l.beginsWithARequest && g.limit.lendsItsStartTo(l) {
		moved.ends = nextMultiple(g.ends.Add(-g.limit.Period), l.Period, now)
	}
	return moved
}

// lendsItsStartTo reports whether windows "from the first request" are counted from the start
// of l's window, when usage moves to them. Otherwise the move is their first request.
func (l limit) lendsItsStartTo(other limit) bool {
	isPlainWindow := l.Algorithm == ratelimit.AlgorithmFixed && l.zone == nil
	return l.beginsWithARequest || isPlainWindow && l.Period == other.Period
}

// wholeMicroseconds rounds a number of nanoseconds down.
func wholeMicroseconds(nanoseconds *big.Rat) time.Duration {
	return time.Duration(roundDown(nanoseconds)).Truncate(time.Microsecond)
}
