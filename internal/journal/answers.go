package journal

import (
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/meter"
)

// Record keeps an answer of the shared store in the mirror, along with what is still owed
// on its state.
func (j *Journal) Record(answer memory.Answer) {
	if j.isEmpty() {
		j.mirror.Record(answer)
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.record(answer)
}

func (j *Journal) record(answer memory.Answer) {
	e := j.find(answer.ID, answer.Op.Key)
	if e == nil {
		j.mirror.Record(answer)
		return
	}
	if e.underWay.refunds > 0 {
		return // The answer may have tokens that were given back here.
	}

	complete := e.withUnsent(*answer.Op)
	if e.doubt != nil && e.underWay.isEmpty() && !answer.Late {
		j.reviewDoubt(e, &complete)
	}
	j.mirror.Record(memory.Answer{
		Ticket:    answer.Ticket,
		Action:    answer.Action,
		Op:        &complete,
		ID:        answer.ID,
		InRefusal: answer.InRefusal,
		Partial:   e.doubt != nil || !e.underWay.isEmpty(),
		Late:      answer.Late,
	})
}

// withUnsent returns an answered op as it would be with all that is unsent.
func (e *entry) withUnsent(answered driver.Op) driver.Op {
	apply := func(action driver.Action, op driver.Op) {
		op.State = answered.State
		ops := []driver.Op{op}
		driver.Apply(action, ops, answered.Now)
		answered.State = ops[0].State
		answered.Used = ops[0].Used
	}
	if e.block.isOwed(answered.Now) {
		apply(driver.Block, e.blockOp(answered.Now))
	}
	if e.hasChargeOp(answered.Now) {
		apply(driver.Adjust, e.chargeOp(answered.Now))
	}
	for _, r := range e.refunds {
		apply(driver.Adjust, e.refundOp(r))
	}
	return answered
}

// reviewDoubt lets the store have the last word again if it has as much as the mirror, or so
// little that the key must have been reset.
func (j *Journal) reviewDoubt(e *entry, answered *driver.Op) {
	here, there := j.mirror.State(e.id), meter.State(answered.State)
	missing := here.Advance(answered.Now) - there.Advance(answered.Now)
	if missing <= 0 || missing > e.doubt.tokens {
		e.doubt = nil
		j.recount(e)
	}
}

// A Caution is a reason not to leave a Take to the store.
type Caution uint8

// The cautions, from the mildest.
const (
	NoCaution Caution = iota
	// MayLackCharges means that the mirror refuses, because of charges that may have been lost.
	MayLackCharges
	// AwaitsReplies means that the store may still lack the charges that used up a limit, or
	// still have one that was refunded here.
	AwaitsReplies
)

// CautionFor returns whether the store might decide a Take wrongly, though nothing is unsent.
func (j *Journal) CautionFor(ops []driver.Op, ids []memory.ID) Caution {
	if j.isEmpty() {
		return NoCaution
	}
	j.mu.Lock()
	defer j.mu.Unlock()

	caution := NoCaution
	for i, id := range ids {
		e := j.find(id, ops[i].Key)
		if e == nil {
			continue
		}
		refuses := j.peek(ops[i], id).Refuses()
		if e.underWay.refunds > 0 || e.underWay.charges > 0 && refuses {
			return AwaitsReplies
		}
		if e.doubt != nil && refuses {
			caution = MayLackCharges
		}
	}
	return caution
}

// peek returns what the mirror makes of an op.
func (j *Journal) peek(op driver.Op, id memory.ID) *driver.Op {
	ops := []driver.Op{{Rule: op.Rule, Cost: max(1, op.Cost)}}
	j.mirror.Do(driver.Peek, ops, []memory.ID{id})
	return &ops[0]
}
