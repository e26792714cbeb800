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

	store *Store
	fate  journal.Fate
}

// StoreIsUp reports whether the store works, and only couldn't decide this call.
func (f *Failure) StoreIsUp() bool { return storeIsUp(f.Err) }

// Decide decides the call on the mirror. It returns a parcel for each op, or nil if the
// call was refused.
func (f *Failure) Decide(ops []driver.Op, ids []memory.ID) []*journal.Parcel {
	parcels := f.store.journal.Take(ops, ids, f.fate)
	f.followUp(ops, ids, parcels)
	return parcels
}

// Admit counts a call that is served without a decision, and returns a parcel for each op.
func (f *Failure) Admit(ops []driver.Op, ids []memory.ID) []*journal.Parcel {
	parcels := f.store.journal.Admit(ops, ids, f.fate)
	f.followUp(ops, ids, parcels)
	return parcels
}

// Refuse is for a call that isn't served.
func (f *Failure) Refuse(ops []driver.Op, ids []memory.ID) { f.followUp(ops, ids, nil) }

func (f *Failure) followUp(ops []driver.Op, ids []memory.ID, parcels []*journal.Parcel) {
	if f.fate == journal.UnderWay {
		go f.store.reconcile(journal.LateReplyOf(f.Err), clone(ops), clone(ids), parcels)
	}
}

// clone is slices.Clone, but lets the compiler see that the original can stay on the stack.
func clone[T any](original []T) []T {
	return append(slices.Grow([]T(nil), len(original)), original...)
}

// reconcile waits for the late reply to a Take, and makes up for each way in which the
// store decided otherwise than this process did.
func (s *Store) reconcile(late *driver.LateError, local []driver.Op, ids []memory.ID, parcels []*journal.Parcel) {
	answered, fate, _ := journal.AwaitLateReply(late)
	storeRefused := fate == journal.Stored && outcome.Refused(answered)

	for i, id := range ids {
		opFate := fate
		if storeRefused || fate == journal.Stored && !answered[i].Fits {
			opFate = journal.Unsent // The store replied, but charged nothing.
		}

		chargedHere := parcels != nil && parcels[i] != nil
		if chargedHere {
			s.journal.Resolve(parcels[i], local[i].Key, id, opFate)
		} else if opFate == journal.Stored {
			s.journal.GiveBack(answered[i], id)
		}
	}
}
