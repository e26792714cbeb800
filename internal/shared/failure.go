package shared

import (
	"slices"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// A Failure is a Take that the store didn't decide in time. Exactly one of Decide, Admit
// and Refuse says what became of the request, so that the store can be put right.
type Failure struct {
	Err error

	store  *Store
	fate   journal.Fate
	ticket memory.Ticket
	// callerGaveUp is set if the store only stopped waiting, which is nothing to raise an alarm for.
	callerGaveUp bool
}

// StoreIsUp reports whether the store works, and only couldn't decide this call.
func (f *Failure) StoreIsUp() bool { return storeIsUp(f.Err) }

// Decide decides the call on the mirror. It returns the charge of each op, or nil if the
// call was refused.
func (f *Failure) Decide(ops []driver.Op, ids []memory.ID) []*journal.Charge {
	charges := f.store.journal.Decide(ops, ids, f.fate)
	f.followUp(ops, ids, charges)
	return charges
}

// Admit counts a call that is served without a decision, and returns the charge of each op.
func (f *Failure) Admit(ops []driver.Op, ids []memory.ID) []*journal.Charge {
	charges := f.store.journal.Admit(ops, ids, f.fate)
	f.followUp(ops, ids, charges)
	return charges
}

// Refuse is for a call that isn't served.
func (f *Failure) Refuse(ops []driver.Op, ids []memory.ID) { f.followUp(ops, ids, nil) }

func (f *Failure) followUp(ops []driver.Op, ids []memory.ID, charges []*journal.Charge) {
	var unservedCost int64
	if charges == nil {
		for i := range ops {
			unservedCost += ops[i].Cost
		}
	}
	switch {
	case f.fate == journal.UnderWay:
		go f.reconcile(slices.Clone(ids), charges, unservedCost)
	case f.fate == journal.Abandoned && !f.callerGaveUp:
		f.store.journal.CountUnanswered(unservedCost)
	}
}

// reconcile waits for the late reply, and makes up for each way in which the store decided
// otherwise than this process did.
func (f *Failure) reconcile(ids []memory.ID, charges []*journal.Charge, unservedCost int64) {
	j := f.store.journal
	answered, fate, _ := journal.AwaitLateReply(journal.LateReplyOf(f.Err))
	if fate == journal.Abandoned {
		j.CountUnanswered(unservedCost)
	}
	replied := fate == journal.Stored
	allowed := replied && !outcome.Refused(answered)

	for i, id := range ids {
		chargedThere := allowed && answered[i].Fits && !answered[i].Rule.Uncounted
		chargedHere := charges != nil && charges[i] != nil
		switch {
		case chargedThere && !chargedHere:
			j.GiveBack(answered[i], id)
			continue
		case chargedHere && replied && !chargedThere:
			j.Resolve(charges[i], journal.Unsent)
		case chargedHere:
			j.Resolve(charges[i], fate)
		}
		if replied {
			j.Record(memory.Answer{Ticket: f.ticket, Action: driver.Take, Op: &answered[i], ID: id, Late: true})
		}
	}
}
