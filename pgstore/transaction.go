package pgstore

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ratelimit/ratelimit/driver"
)

// A rowID is the id column: the digest of a namespace, a policy and a key, in that
// order. It is part of the stored format.
type rowID [16]byte

// decide is the transaction. It takes two round trips: one to lock and read, and one
// to write and commit. Calls on a row that it couldn't have get an error, and change
// nothing. Unless mayWait is set, it waits for no row.
func (s *Store) decide(ctx context.Context, conn *pgx.Conn, batch driver.Batch, mayWait bool) error {
	ids := make([][]byte, len(batch.Rows))
	for i := range batch.Rows {
		ids[i] = batch.Rows[i].Digest[:]
	}

	var awaited, tried [][]byte
	if mayWait {
		awaited, tried = s.holds.split(ids)
	} else {
		tried = ids
	}
	read, err := s.lockAndRead(ctx, conn, awaited, tried)
	if err != nil {
		return err
	}
	s.answeredAt.Store(new(time.Now()))

	if held := s.heldRows(tried, read); len(held) > 0 {
		batch = driver.NewBatch(failHeld(batch.Calls, held))
	}
	for i := range batch.Rows {
		row := &batch.Rows[i]
		row.Load(read.stateOf(row.Digest))
	}
	batch.Apply(read.now.UnixMicro() * int64(time.Microsecond))

	var inserts, updates columns
	for i := range batch.Rows {
		row := &batch.Rows[i]
		if !row.Changed {
			continue
		}
		if _, exists := read.states[row.Digest]; exists {
			updates.add(row)
		} else {
			inserts.add(row)
		}
	}

	s.sweepIfDue()
	if len(inserts.ids) == 0 && len(updates.ids) == 0 {
		return nil // a commit would make refusals wait for the disk
	}
	return s.writeAndCommit(ctx, conn, inserts, updates, len(tried) > 0)
}

// heldRows returns an error for each of the tried rows that another transaction holds.
func (s *Store) heldRows(tried [][]byte, read reading) map[rowID]error {
	held := make(map[rowID]error)
	for _, bytes := range tried {
		id := rowID(bytes)
		_, locked := read.states[id]
		by, exists := read.holders[id]
		switch {
		case locked:
			s.holds.forget(id)
		case exists:
			held[id] = s.holds.found(id, by)
		default:
			if err := s.holds.beingInserted(id); err != nil {
				held[id] = err
			}
		}
	}
	return held
}

// failHeld fails the calls that need a held row, and returns the rest. A Peek needs none.
func failHeld(calls []*driver.Call, held map[rowID]error) []*driver.Call {
	var rest []*driver.Call
	for _, call := range calls {
		call.Err = nil
		if call.Action != driver.Peek {
			for _, id := range call.Digests {
				call.Err = cmp.Or(call.Err, held[id])
			}
		}
		if call.Err == nil {
			rest = append(rest, call)
		}
	}
	return rest
}
