package journal

import (
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// An entry is what is owed for one state. Its journal's lock guards it.
type entry struct {
	id  memory.ID
	key string
	// void is set once the state was reset or dropped. Nothing of the entry counts any more.
	void bool

	// These are unsent.
	charge  *Charge
	refunds refunds // of charges that the store has
	lockout lock    // that a local charge started
	block   lock

	underWay underWay
	// doubt has the charges whose calls got no reply, while the store seems to lack them.
	doubt *Charge

	counted tally    // what the journal's totals hold for the entry
	attempt *attempt // the last one to write it back, unless that succeeded
	writing bool     // that attempt is running, or waits for a late reply
}

// A lock is a lockout or a block. It doesn't add up as a charge does, so one that got no reply
// is sent again. That could undo a Reset in between, which is the lesser harm.
type lock struct {
	rule      *driver.Rule
	until     int64
	delivered bool
}

func (l lock) isOwed(now int64) bool { return l.until > now && !l.delivered }

// underWay counts the changes whose replies are awaited.
type underWay struct {
	charges int // and blocks
	refunds int // that are late, or follow a charge; a write-back has its attempt
	tokens  int64
}

func (u underWay) isEmpty() bool { return u.charges == 0 && u.refunds == 0 }

func (e *entry) hasUnsent(now int64) bool {
	return e.charge != nil || len(e.refunds) > 0 || e.lockout.isOwed(now) || e.block.isOwed(now)
}

// prune forgets what no longer counts, and returns the tokens that are unsent.
func (e *entry) prune(now int64) (tokens int64) {
	if e.doubt.stillCounting(now) == 0 {
		e.doubt = nil
	}
	tokens = e.charge.stillCounting(now)
	if e.charge != nil && tokens == 0 {
		e.charge.fate = Abandoned
		e.charge = nil
	}
	return tokens + e.refunds.prune(now)
}

// sendCharge notes that a call has set out with a charge.
func (e *entry) sendCharge(c *Charge) {
	c.fate = UnderWay
	e.underWay.charges++
	e.underWay.tokens += c.tokens
}

// resolveCharge gives a charge that was under way its fate, and has its refunds follow it.
// It returns the tokens about which the store may now be wrong.
func (e *entry) resolveCharge(c *Charge, fate Fate, now int64) (lost int64) {
	c.fate = fate
	e.underWay.charges--
	e.underWay.tokens -= c.tokens
	e.underWay.refunds -= len(c.followers)
	if fate == Abandoned {
		lost = c.stillCounting(now)
	}

	for _, r := range c.followers {
		if fate == Stored {
			e.refunds.add(r, now)
		} else {
			c.subtract(r, now)
		}
	}
	c.followers = nil

	switch fate {
	case Unsent:
		e.charge = merge(e.charge, c, now)
	case Abandoned:
		e.doubt = merge(e.doubt, c, now)
	}
	return lost
}

// follow has a refund wait for the fate of its charge.
func (e *entry) follow(c *Charge, r refund, now int64) {
	before := len(c.followers)
	c.followers.add(r, now)
	e.underWay.refunds += len(c.followers) - before
}

// chargeOp returns the Adjust that delivers the unsent charge and lockout. There must be one.
func (e *entry) chargeOp(now int64) driver.Op {
	op := driver.Op{Rule: e.lockout.rule, Key: e.key, LockUntil: e.lockout.until}
	if e.charge != nil {
		op.Rule = e.charge.rule
		op.Cost = e.charge.stillCounting(now)
	}
	return op
}

func (e *entry) hasChargeOp(now int64) bool { return e.charge != nil || e.lockout.isOwed(now) }

// refundOp returns the Adjust that delivers a refund. It has the lockout too, which may have
// begun after the refund was made.
func (e *entry) refundOp(r refund) driver.Op {
	return driver.Op{Rule: r.rule, Key: e.key, Cost: -r.tokens, Receipt: r.receipt, LockUntil: e.lockout.until}
}

func (e *entry) oweBlock(block lock) {
	if block.until > e.block.until {
		e.block = block
	}
}

// blockOp returns the Block that delivers what is left of the block.
func (e *entry) blockOp(now int64) driver.Op {
	left := time.Duration(e.block.until - now).Round(time.Microsecond)
	return driver.Op{Rule: e.block.rule, Key: e.key, BlockFor: left}
}
