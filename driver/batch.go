package driver

import (
	"fmt"
	"hash/maphash"
)

// A Batch is some calls and the distinct rows that they touch, so that calls on one
// key share a read and a write. A store does this with it, as one atomic step:
//
//  1. read each row, and pass what it finds to [Row.Load];
//  2. read its clock and call [Batch.Apply];
//  3. write [Row.Encode] for each row marked Changed.
type Batch struct {
	Calls []*Call
	Rows  []Row

	// rowOfOp holds an index in Rows for each op of each call, in order.
	rowOfOp []int
}

// NewBatch finds the rows of the calls. A call is part of one batch at a time: once it
// is passed to NewBatch again, the earlier batch must not be used.
func NewBatch(calls []*Call) Batch {
	b := Batch{
		Calls:   calls,
		Rows:    make([]Row, 0, len(calls)),
		rowOfOp: make([]int, 0, len(calls)),
	}
	rowByHash := make(map[uint64]int, len(calls))
	for _, call := range calls {
		call.firstOp = len(b.rowOfOp)
		if call.Digests == nil {
			call.digestOps(nil)
		}
		for i := range call.Ops {
			op := &call.Ops[i]
			hash := hashRow(op.Rule.Name, call.Digests[i])
			row, known := rowByHash[hash]
			if !known {
				row = len(b.Rows)
				rowByHash[hash] = row
				b.Rows = append(b.Rows, Row{Policy: op.Rule.Name, Digest: call.Digests[i]})
			}
			b.rowOfOp = append(b.rowOfOp, row)
		}
	}
	return b
}

var (
	rowPolicySeed = maphash.MakeSeed()
	rowKeySeed    = maphash.MakeSeed()
)

// hashRow identifies a row within this process. It is seeded, so clients can't choose
// keys that collide.
func hashRow(policy string, digest [16]byte) uint64 {
	return maphash.String(rowPolicySeed, policy) ^ maphash.Bytes(rowKeySeed, digest[:])
}

// RowsOf returns, for each op of one of the batch's calls, the index of its row in
// Rows. The caller must not change the slice.
func (b *Batch) RowsOf(call *Call) []int {
	return b.rowOfOp[call.firstOp : call.firstOp+len(call.Ops)]
}

// Apply decides the calls in turn on the loaded rows, at time now, and sets the Err of
// each. A call that touches a row that couldn't be read fails and changes nothing,
// unless it is a Reset.
func (b *Batch) Apply(now int64) {
	for _, call := range b.Calls {
		call.Err = b.applyCall(call, now)
	}
}

func (b *Batch) applyCall(call *Call, now int64) error {
	rows := b.RowsOf(call)

	var unreadable *Row
	for i, index := range rows {
		row := &b.Rows[index]
		call.Ops[i].State = row.State
		if row.loadErr != nil {
			unreadable = row
		}
	}
	if unreadable != nil && call.Action != Reset {
		return fmt.Errorf("policy %q: %w", unreadable.Policy, unreadable.loadErr)
	}

	Apply(call.Action, call.Ops, now)

	// Later calls in the batch start from what this one leaves.
	for i, index := range rows {
		op := &call.Ops[i]
		if op.Changed {
			row := &b.Rows[index]
			row.State = op.State
			row.Changed = true
			row.loadErr = nil
		}
	}
	return nil
}

// A Row is one stored state, which any number of a batch's calls may touch.
type Row struct {
	Policy  string   // the Name of the ops' rule
	Digest  [16]byte // of the ops' key; see Batcher.Digest
	State   State
	Changed bool // State must be saved

	loadErr error // why the stored state couldn't be read
}

// Load sets the row from its stored form, which is empty if there is none. If that
// can't be read, [Batch.Apply] fails the calls that need it with [ErrUnreadable].
func (r *Row) Load(stored []byte) {
	if len(stored) > 0 {
		r.loadErr = r.State.UnmarshalBinary(stored)
	}
}

// Encode returns the row's stored form, for [Row.Load]. It is empty, though not nil,
// if there is nothing to remember, as after a Reset; a store may then delete the row.
func (r *Row) Encode() []byte {
	if r.State.Expires() <= 0 {
		return []byte{}
	}
	const roomForAState = 48
	stored, _ := r.State.AppendBinary(make([]byte, 0, roomForAState)) // it never fails
	return stored
}
