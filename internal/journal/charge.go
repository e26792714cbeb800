package journal

import (
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
)

// A Charge is tokens that were spent on one state without the store, and that share a fate.
// A reservation holds on to its Charge, so that a refund can follow it.
type Charge struct {
	entry      *entry
	fate       Fate
	mergedInto *Charge // if set, that has taken this one's place
	failedOpen bool

	since  int64        // when the first tokens were spent
	rule   *driver.Rule // of the latest tokens
	tokens int64        // less what was refunded
	// tracker is a state that shows how many of the tokens still count.
	tracker driver.State

	// followers are refunds that came while the charge was under way.
	followers refunds
}

// newCharge returns the charge for an op that the mirror has just counted.
func newCharge(e *entry, op *driver.Op) *Charge {
	c := &Charge{entry: e, since: op.Now, rule: op.Rule}
	if op.Rule.Algorithm != driver.Bucket {
		c.adjust(driver.Op{Rule: op.Rule, Cost: op.Cost}, op.Now)
		return c
	}
	// A bucket refills what was spent earlier first, so the tracker has that too.
	c.tracker = op.State
	c.tokens = op.Cost
	return c
}

// current returns the charge that holds c's tokens by now.
func (c *Charge) current() *Charge {
	for c.mergedInto != nil {
		c = c.mergedInto
	}
	return c
}

func (c *Charge) currentFate() Fate {
	if c.entry.void {
		return Abandoned
	}
	return c.fate
}

// merge returns one charge that holds the tokens of both. The first may be nil.
func merge(a, b *Charge, now int64) *Charge {
	if a == nil {
		return b
	}
	// The tracker of the later one may have the earlier one's tokens already.
	earlier, later := a, b
	if b.since < a.since {
		earlier, later = b, a
	}
	later.mergedInto = earlier
	earlier.rule = later.rule
	earlier.failedOpen = earlier.failedOpen || later.failedOpen
	earlier.adjust(driver.Op{Rule: later.rule, Cost: later.stillCounting(now)}, now)
	return earlier
}

// subtract takes a refund off a charge that is unsent.
func (c *Charge) subtract(r refund, now int64) {
	c.adjust(driver.Op{Rule: r.rule, Cost: -r.tokens, Receipt: r.receipt}, now)
}

func (c *Charge) adjust(op driver.Op, now int64) {
	op.State = c.tracker
	ops := []driver.Op{op}
	driver.Apply(driver.Adjust, ops, now)
	c.tracker = ops[0].State
	c.tokens = min(max(0, c.tokens+op.Cost), meter.MaxSpent)
}

// stillCounting returns how many tokens the charge would add to the store now. It may be nil.
func (c *Charge) stillCounting(now int64) int64 {
	if c == nil {
		return 0
	}
	tracker := meter.State(c.tracker)
	return min(c.tokens, tracker.Advance(now))
}
