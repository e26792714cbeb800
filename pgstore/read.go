package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A reading is what a transaction found of its rows.
type reading struct {
	states  map[rowID][]byte // of the rows that it has locked
	holders map[rowID]holder // of the rows that it tried, if they exist
	// committed has the states of those too, though they may be about to change.
	committed map[rowID][]byte
	now       time.Time // when it had all its locks
}

// lockAndRead begins the transaction and locks the rows that exist: the awaited ones when
// their turn comes, and the tried ones if they are free.
func (s *Store) lockAndRead(ctx context.Context, conn *pgx.Conn, awaited, tried [][]byte) (reading, error) {
	read := reading{states: make(map[rowID][]byte, len(awaited)+len(tried))}
	var queries pgx.Batch
	queries.Queue(beginSQL)
	queries.Queue(s.sql.settings)
	if len(awaited) > 0 {
		queries.Queue(s.sql.lock, awaited).QueryRow(read.scanLock)
	}
	if len(tried) > 0 {
		queries.Queue(s.sql.tryLock, tried).QueryRow(read.scanTryLock)
	}

	start := time.Now()
	if err := s.send(ctx, conn, &queries); err != nil {
		return reading{}, err
	}
	if time.Since(start) >= s.timing.slowRead {
		return reading{}, errReadTooLate
	}
	if s.clock != nil {
		read.now = s.clock()
	}
	return read, nil
}

// stateOf returns the stored form of a row, or nil if there is none.
func (r *reading) stateOf(id rowID) []byte {
	if state, locked := r.states[id]; locked {
		return state
	}
	return r.committed[id]
}

func (r *reading) scanLock(row pgx.Row) error { return r.scan(row) }

func (r *reading) scanTryLock(row pgx.Row) error {
	var (
		ids     [][]byte
		holders []string
		states  [][]byte
	)
	if err := r.scan(row, &ids, &holders, &states, nil); err != nil {
		return err
	}
	r.holders = make(map[rowID]holder, len(ids))
	r.committed = make(map[rowID][]byte, len(ids))
	for i, id := range ids {
		r.committed[rowID(id)] = states[i]
		r.holders[rowID(id)] = holder(holders[i])
	}
	return nil
}

// scan reads the columns with which both lockSQL and tryLockSQL begin, and any others into rest.
func (r *reading) scan(row pgx.Row, rest ...any) error {
	var ids, states [][]byte
	if err := row.Scan(append([]any{&ids, &states, &r.now}, rest...)...); err != nil {
		return err
	}
	for i, id := range ids {
		r.states[rowID(id)] = states[i]
	}
	return nil
}
