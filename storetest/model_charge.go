package storetest

import "time"

// A charge is what the model remembers of a check that was paid for, so that its
// cost can be settled later.
type charge struct {
	check       check
	limit       limit     // the one in force when the charge was made
	countsUntil time.Time // when the bucket has refilled, or the window ends
	lockedUntil time.Time // the key's lockout just after the charge
}

// take spends the check's cost, which must fit.
func (g *ledger) take(c check, now time.Time) charge {
	made := charge{check: c, limit: g.rule}
	g.spend(made, int64(c.Cost), now)
	made.countsUntil = g.countsUntil(now)
	made.lockedUntil = g.lockedUntil
	return made
}

// countsUntil returns the time after which a refund of what is in use now frees nothing.
func (g *ledger) countsUntil(now time.Time) time.Time {
	if !g.limit.isBucket() {
		return g.windowEnd(now)
	}
	refillTime := waitUntil(now, func(at time.Time) bool { return g.used(at) == 0 })
	return now.Add(roundUpToMicrosecond(refillTime))
}

// spend adds tokens on behalf of a charge, and starts a lockout if they exhaust the
// key. A lockout that has already started is not extended, but a block doesn't hide a new one.
func (g *ledger) spend(c charge, tokens int64, now time.Time) {
	g.add(tokens, now)
	if c.limit.Lockout == 0 || !g.exhausted(c, now) {
		return
	}
	if g.blocked(now) {
		g.block(now.Add(c.limit.Lockout))
	} else if !g.locked(now) {
		g.lockedUntil = now.Add(c.limit.Lockout)
	}
}

// exhausted reports whether the charge's limit has room neither for another request of
// the same cost nor for one of the policy's usual cost.
func (g *ledger) exhausted(c charge, now time.Time) bool {
	usualCost := max(c.limit.Cost, 1)
	cheaperCost := min(c.check.Cost, usualCost)
	return g.used(now)+int64(cheaperCost) > int64(c.limit.Burst)
}

// correct adds extra tokens to a charge, or refunds them if they are negative.
func (g *ledger) correct(c charge, extra int64, now time.Time) {
	if extra == 0 {
		return
	}

	// An idle key has no usage, so it starts again under the charge's limit.
	if g.idle(now) {
		*g = *newLedger(c.limit)
	}
	g.rule = g.limit // A correction sees usage as the limit that has it does.
	if extra > 0 {
		g.moveForDebt(c.limit, now)
		g.spend(c, extra, now)
	} else {
		g.refund(c, -extra, now)
	}
}

// refund gives back as many of the tokens as still count.
func (g *ledger) refund(c charge, tokens int64, now time.Time) {
	credit := g.remove(c.stillCounting(tokens, now), now)

	// A lockout ends if the key has room again under a limit that has lockouts, provided that
	// this refund freed something or this charge started the lockout.
	mayUnlock := c.limit.Lockout > 0 && (credit > 0 || g.lockedUntil.Equal(c.lockedUntil))
	if mayUnlock && !g.blocked(now) && !g.exhausted(c, now) {
		g.lockedUntil = time.Time{}
	}
}

// stillCounting returns how many of some tokens of a charge its own limit would still
// count. A refund of more would free tokens that other requests have spent since.
func (c charge) stillCounting(tokens int64, now time.Time) int64 {
	if !c.countsUntil.After(now) {
		return 0
	}
	if c.limit.isBucket() {
		return min(tokens, roundUp(c.limit.refillIn(c.countsUntil.Sub(now))))
	}
	return tokens
}

// remove takes up to that many tokens out of use, the latest first, and returns how many.
func (g *ledger) remove(tokens int64, now time.Time) int64 {
	if g.limit.isBucket() || g.limit.isFixedWindow() {
		removed := min(tokens, g.used(now))
		g.add(-removed, now)
		return removed
	}

	windows := []time.Time{g.windowEnd(now), g.windowEnd(now).Add(-g.limit.Period)}
	var removed int64
	for _, end := range windows {
		n := min(tokens-removed, g.counts[end])
		g.counts[end] -= n
		removed += n
	}
	return removed
}
