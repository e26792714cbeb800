package storetest

import (
	"math/big"
	"time"

	"github.com/ratelimit/ratelimit"
)

// A limit is a policy as the model sees it: a bucket's rate is count per period.
type limit struct {
	ratelimit.Policy
	count  int64
	period time.Duration
}

// A ledger is the model of one key's usage. It is slow and plain, and shares
// nothing with package driver: a bucket's level is an exact fraction, a window's
// counts are kept for good, and waits are found by search.
type ledger struct {
	limit       limit    // under which it was last written
	level       *big.Rat // of a bucket, at the time since
	since       time.Time
	counts      map[time.Time]int64 // of windows, by their ends
	lockedUntil time.Time
}

func newLedger(l limit) *ledger {
	return &ledger{limit: l, level: new(big.Rat), counts: map[time.Time]int64{}}
}

func (l limit) windowEnd(at time.Time) time.Time {
	if l.Algorithm == ratelimit.AlgorithmMonthly {
		return time.Date(at.Year(), at.Month(), 1, 0, 0, 0, 0, time.UTC).AddDate(0, 1, 0)
	}
	return time.Unix(0, (at.UnixNano()/int64(l.Period)+1)*int64(l.Period)).UTC()
}

func (l limit) refillIn(d time.Duration) *big.Rat {
	return new(big.Rat).Mul(big.NewRat(l.count, 1), big.NewRat(int64(d), int64(l.period)))
}

func roundUp(r *big.Rat) int64 {
	return -new(big.Int).Div(new(big.Int).Neg(r.Num()), r.Denom()).Int64()
}

func (g *ledger) usage(at time.Time) *big.Rat {
	l := g.limit
	if l.Algorithm == ratelimit.AlgorithmBucket {
		if level := new(big.Rat).Sub(g.level, l.refillIn(at.Sub(g.since))); level.Sign() > 0 {
			return level
		}
		return new(big.Rat)
	}
	end := l.windowEnd(at)
	usage := big.NewRat(g.counts[end], 1)
	if l.Algorithm == ratelimit.AlgorithmSliding {
		share := big.NewRat(int64(end.Sub(at)), int64(l.Period))
		usage.Add(usage, share.Mul(share, big.NewRat(g.counts[end.Add(-l.Period)], 1)))
	}
	return usage
}

func (g *ledger) used(at time.Time) int64 { return roundUp(g.usage(at)) }

func (g *ledger) idle(at time.Time) bool { return g.used(at) == 0 && !g.lockedUntil.After(at) }

func (g *ledger) remaining(at time.Time) int64 {
	if g.lockedUntil.After(at) {
		return 0
	}
	return max(0, int64(g.limit.Burst)-g.used(at))
}

func (g *ledger) add(tokens int64, now time.Time) {
	if g.limit.Algorithm != ratelimit.AlgorithmBucket {
		g.counts[g.limit.windowEnd(now)] += tokens
		return
	}
	g.level, g.since = new(big.Rat).Add(g.usage(now), big.NewRat(tokens, 1)), now
}

func (g *ledger) exhausted(l limit, cost int64, now time.Time) bool {
	return g.used(now)+min(cost, int64(max(l.Cost, 1))) > int64(l.Burst)
}

func (g *ledger) spend(l limit, cost, tokens int64, now time.Time) {
	if g.add(tokens, now); l.Lockout > 0 && g.exhausted(l, cost, now) && !g.lockedUntil.After(now) {
		g.lockedUntil = now.Add(l.Lockout)
	}
}

func sameAlgorithm(a, b limit) bool {
	fixed := func(l limit) bool {
		return l.Algorithm == ratelimit.AlgorithmFixed || l.Algorithm == ratelimit.AlgorithmMonthly
	}
	return a.Algorithm == b.Algorithm || fixed(a) && fixed(b)
}

// under returns the ledger as it stands under another limit, and leaves g alone.
func (g *ledger) under(l limit, now time.Time) *ledger {
	moved := newLedger(l)
	if g == nil || !sameAlgorithm(g.limit, l) {
		return moved
	}
	if moved.lockedUntil = g.lockedUntil; l.Lockout > 0 && g.lockedUntil.After(now.Add(l.Lockout)) {
		moved.lockedUntil = now.Add(l.Lockout)
	}
	used := g.used(now)
	switch old := g.limit; {
	case old.Rate == l.Rate && old.Period == l.Period && (l.Rate == 0 || old.Burst == l.Burst):
		moved.level, moved.since, moved.counts = g.level, g.since, g.counts
	case l.Algorithm != ratelimit.AlgorithmBucket:
		moved.add(used, now)
	case used > int64(l.Burst):
		moved.add(int64(l.Burst), now)
	default:
		// The part of a token that has refilled is kept, in whole microseconds.
		part := new(big.Rat).Sub(big.NewRat(used, 1), g.usage(now))
		micros := -roundUp(part.Neg(part).Quo(part, l.refillIn(time.Microsecond)))
		moved.add(used, now.Add(-time.Duration(micros)*time.Microsecond))
	}
	return moved
}

// until returns the least wait after which done is true, which it then stays.
func until(now time.Time, done func(time.Time) bool) time.Duration {
	if done(now) {
		return 0
	}
	early, late := time.Duration(0), 20*365*day
	for late-early > 1 {
		if middle := early + (late-early)/2; done(now.Add(middle)) {
			late = middle
		} else {
			early = middle
		}
	}
	return late
}

// A charge is what the model remembers of a reserved check.
type charge struct {
	check       check
	limit       limit
	counts      time.Time // until when
	lockedUntil time.Time
}

func (g *ledger) charge(c check, now time.Time) charge {
	g.spend(g.limit, int64(c.Cost), int64(c.Cost), now)
	if g.limit.Algorithm != ratelimit.AlgorithmBucket {
		return charge{c, g.limit, g.limit.windowEnd(now), g.lockedUntil}
	}
	refill := until(now, func(at time.Time) bool { return g.used(at) == 0 })
	return charge{c, g.limit, now.Add((refill + time.Microsecond - 1).Truncate(time.Microsecond)), g.lockedUntil}
}

// settle returns the ledger after a charge is changed to cost.
func (g *ledger) settle(c charge, cost int, now time.Time) *ledger {
	if cost == c.check.Cost {
		return g
	}
	if g == nil || g.idle(now) {
		g = newLedger(c.limit)
	}
	if cost > c.check.Cost {
		g.spend(c.limit, int64(c.check.Cost), int64(cost-c.check.Cost), now)
		return g
	}
	credit := int64(c.check.Cost - cost)
	switch l := g.limit; {
	case !sameAlgorithm(l, c.limit):
		credit = 0
	case l.Algorithm == ratelimit.AlgorithmBucket:
		credit = min(credit, g.used(now), roundUp(l.refillIn(max(0, c.counts.Sub(now)))))
	case l.windowEnd(now).Equal(c.counts):
		credit = min(credit, g.counts[c.counts])
	default:
		credit = 0
	}
	if g.add(-credit, now); (credit > 0 || g.lockedUntil.Equal(c.lockedUntil)) && !g.exhausted(c.limit, int64(c.check.Cost), now) {
		g.lockedUntil = time.Time{}
	}
	return g
}
