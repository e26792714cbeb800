package journal

import (
	"slices"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// A Parcel is some local charges of one state that share a fate, or else one refund. A
// reservation holds on to its parcel, so that a refund can follow the charge.
type Parcel struct {
	fate Fate
	rule *driver.Rule // of the latest charge
	// tokens is what was charged, less what was refunded. For a refund, it is what comes back.
	tokens   int64
	isRefund bool

	// tracker is a state that shows how much of the charges still counts.
	tracker driver.State
	// followers are refunds of the charges that came while those were under way.
	followers []*Parcel

	receipt driver.Receipt // of the charge that a refund is for
}

// newCharge returns the parcel for an op that the mirror has just charged.
func newCharge(op *driver.Op) *Parcel {
	p := &Parcel{rule: op.Rule}
	if op.Rule.Algorithm != driver.Bucket {
		p.addCharge(op)
		return p
	}
	// A bucket refills what was spent earlier first, so the tracker has that too.
	p.tracker = op.State
	p.tokens = op.Cost
	return p
}

func newRefund(op *driver.Op) *Parcel {
	return &Parcel{rule: op.Rule, tokens: -op.Cost, isRefund: true, receipt: op.Receipt}
}

func (p *Parcel) addCharge(op *driver.Op) {
	p.rule = op.Rule
	p.adjust(driver.Op{Rule: op.Rule, Cost: op.Cost}, op.Now)
}

// subtract takes a refund off the charges, which must be unsent.
func (p *Parcel) subtract(refund *Parcel, now int64) {
	p.adjust(driver.Op{Rule: refund.rule, Cost: -refund.tokens, Receipt: refund.receipt}, now)
}

func (p *Parcel) adjust(op driver.Op, now int64) {
	op.State = p.tracker
	ops := []driver.Op{op}
	driver.Apply(driver.Adjust, ops, now)
	p.tracker = ops[0].State
	p.tokens = min(max(0, p.tokens+op.Cost), meter.MaxSpent)
}

// stillCounting returns how many tokens the parcel would add to the store now, or give back.
func (p *Parcel) stillCounting(now int64) int64 {
	if p.isRefund {
		return outcome.ScaleOf(p.rule).StillCounting(p.tokens, p.receipt.Until-now)
	}
	tracker := meter.State(p.tracker)
	return min(p.tokens, tracker.Advance(now))
}

// A shipment is some parcels of an entry, and the one Adjust that delivers them.
type shipment struct {
	parcels []*Parcel
	op      driver.Op
}

// shipments returns what would deliver all that is unsent. Charges go first. A refund that
// went before them might lift a lockout which they wouldn't bring back.
func (e *entry) shipments(now int64) []shipment {
	var all []shipment
	if s := e.shipmentOf(e.charges, now, func(*Parcel) bool { return true }); len(s.parcels) > 0 {
		all = append(all, s)
	}

	// A refund is worked out under the rule that made its charge.
	var scales []meter.Scale
	for _, refund := range e.refunds {
		scale := outcome.ScaleOf(refund.rule)
		if refund.fate != Unsent || slices.Contains(scales, scale) {
			continue
		}
		scales = append(scales, scale)
		s := e.shipmentOf(e.refunds, now, func(p *Parcel) bool { return outcome.ScaleOf(p.rule) == scale })
		s.op.Cost = -s.op.Cost
		all = append(all, s)
	}
	return all
}

func (e *entry) shipmentOf(parcels []*Parcel, now int64, belongs func(*Parcel) bool) shipment {
	s := shipment{op: driver.Op{Key: e.key, LockUntil: e.lockUntil}}
	for _, p := range parcels {
		if p.fate != Unsent || !belongs(p) {
			continue
		}
		s.parcels = append(s.parcels, p)
		s.op.Rule = p.rule
		s.op.Cost = min(s.op.Cost+p.stillCounting(now), meter.MaxSpent)
		if p.receipt.Until > s.op.Receipt.Until {
			s.op.Receipt = p.receipt
		}
	}
	return s
}

// settle gives a parcel the fate that its call has met, and has its refunds follow it.
func (e *entry) settle(p *Parcel, fate Fate, now int64) {
	if p.fate == Abandoned {
		return // The state was reset meanwhile.
	}
	p.fate = fate
	for _, refund := range p.followers {
		switch fate {
		case Unsent:
			p.subtract(refund, now)
		case Stored:
			e.refunds = append(e.refunds, refund)
		}
	}
	p.followers = nil

	// Unlike a charge, a lockout does no harm if it arrives twice.
	if fate == Abandoned && !p.isRefund && e.lockUntil > now {
		e.charges = append(e.charges, &Parcel{rule: p.rule})
	}
}

func (e *entry) parcels() []*Parcel { return slices.Concat(e.charges, e.refunds) }

func (e *entry) hasParcel(fate Fate) bool {
	hasFate := func(p *Parcel) bool { return p.fate == fate }
	return slices.ContainsFunc(e.charges, hasFate) || slices.ContainsFunc(e.refunds, hasFate)
}

func (e *entry) hasRefund() bool {
	return len(e.refunds) > 0 || slices.ContainsFunc(e.charges, func(p *Parcel) bool { return len(p.followers) > 0 })
}

func (e *entry) abandonParcels() {
	for _, p := range e.parcels() {
		p.fate = Abandoned
	}
	e.lockUntil = 0
}

// prune removes the parcels that need nothing more, and returns the tokens in the rest.
func (e *entry) prune(now int64) (tokens int64) {
	isDone := func(p *Parcel) bool {
		counting := p.stillCounting(now)
		// A parcel with no tokens left can still have a lockout to deliver, or to lift.
		hasLockout := e.lockUntil > now || p.receipt.LockedUntil > now
		if p.fate == Unsent && counting == 0 && !hasLockout {
			p.fate = Abandoned
		}
		if p.fate == Stored || p.fate == Abandoned {
			return true
		}
		tokens += counting
		return false
	}
	e.charges = slices.DeleteFunc(e.charges, isDone)
	e.refunds = slices.DeleteFunc(e.refunds, isDone)
	return tokens
}
