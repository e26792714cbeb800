// Package lease takes tokens from a shared store in batches, and hands them out from memory.
// The store is charged first, so no token is spent twice.
package lease

import (
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

const (
	// life is the longest that a lease lasts, counted from when it was asked for.
	life = 250 * time.Millisecond
	// timeToGiveBack allows for the wait for a sweep, and for its trip.
	timeToGiveBack = sweepInterval + 25*time.Millisecond
)

// A Lease is one batch of tokens. The lock of its key's shard guards it.
type Lease struct {
	taken driver.Op // as the store answered it
	left  int64
	ends  time.Duration // on the table's clock
}

// newLease takes an op that the store has charged, and when that was sent.
func newLease(taken driver.Op, sent time.Duration) *Lease {
	// The store answered after sent, so a lease never ends later than its window.
	return &Lease{taken: taken, left: taken.Cost, ends: sent + lifeAfter(&taken)}
}

// lifeAfter returns how long a lease can last, from the time at which an op was decided.
func lifeAfter(op *driver.Op) time.Duration {
	windowLeft := time.Duration(op.State.Time - op.Now)
	switch op.Rule.Algorithm {
	case driver.Bucket:
		return life
	case driver.Sliding:
		// No refund reaches a window that has turned, and its count weighs on the next.
		return min(life, windowLeft-timeToGiveBack)
	default:
		return min(life, windowLeft)
	}
}

// isFor reports whether the lease is running, and was taken under a rule that counts like this one.
func (l *Lease) isFor(rule *driver.Rule, now time.Duration) bool {
	return now < l.ends && outcome.ScaleOf(rule) == outcome.ScaleOf(l.taken.Rule)
}

// takeBack returns the Adjust that gives the store what is left.
func (l *Lease) takeBack() driver.Op {
	refund := l.taken.Correction(l.taken.Cost - l.left)
	l.left = 0
	return refund
}

// demand is how many tokens a key has asked this process for lately. It is a sliding window as
// long as a lease, and never guesses ahead: two requests in a row are no sign of a third.
type demand struct {
	windowStart       time.Duration
	current, previous int64
}

// add counts some tokens, and returns how many were asked for before them.
func (d *demand) add(tokens int64, now time.Duration) (recent int64) {
	elapsed := now - d.windowStart
	switch {
	case elapsed >= 2*life:
		*d = demand{windowStart: now}
	case elapsed >= life:
		*d = demand{windowStart: d.windowStart + life, previous: d.current}
	}

	shareLeft := 1 - float64(now-d.windowStart)/float64(life)
	recent = d.current + int64(float64(d.previous)*shareLeft)
	d.current = min(d.current+tokens, maxDemand)
	return recent
}

// maxDemand is above any limit, and keeps a flood of large costs from overflowing.
const maxDemand = 1 << 50

func (d *demand) isOver(now time.Duration) bool { return now-d.windowStart >= 2*life }
