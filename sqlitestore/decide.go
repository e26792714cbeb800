package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	readStatesSQL = `SELECT id, state FROM ratelimit_state WHERE id IN (%s)`
	writeStateSQL = `REPLACE INTO ratelimit_state (id, namespace, policy, state, expires_at) VALUES (?, ?, ?, ?, ?)`
)

// decide is the batcher's Send. It decides the calls in one transaction.
func (s *Store) decide(ctx context.Context, calls []*driver.Call) error {
	// A sweep follows a failure too, since it may make room in a file that is full.
	defer s.sweepIfDue()

	batch := driver.NewBatch(calls)
	return s.transact(ctx, s.batcher.Timeout, func(tx *transaction) error {
		if err := load(tx, batch.Rows); err != nil {
			return err
		}
		// The clock is read under the lock, so it never lags what another process wrote.
		batch.Apply(s.clock().UnixNano())
		return s.save(tx, batch.Rows)
	})
}

// load reads those of the rows that exist, in one query.
func load(tx *transaction, rows []driver.Row) error {
	ids := make([]any, len(rows))
	rowByID := make(map[[16]byte]*driver.Row, len(rows))
	for i := range rows {
		ids[i] = rows[i].Digest[:]
		rowByID[rows[i].Digest] = &rows[i]
	}

	placeholders := "?" + strings.Repeat(",?", len(ids)-1)
	found, err := tx.query(fmt.Sprintf(readStatesSQL, placeholders), ids...)
	if err != nil {
		return err
	}
	defer func() { _ = found.Close() }() // Err has told of any failure.

	var id, stored sql.RawBytes
	for found.Next() {
		if err := found.Scan(&id, &stored); err != nil {
			return err
		}
		rowByID[[16]byte(id)].Load(stored)
	}
	return found.Err()
}

// save writes the rows that have changed. One that was reset is left for the sweep.
func (s *Store) save(tx *transaction, rows []driver.Row) error {
	write, err := tx.prepare(writeStateSQL)
	if err != nil {
		return err
	}
	defer func() { _ = write.Close() }() // Exec has told of any failure.

	for i := range rows {
		row := &rows[i]
		if !row.Changed {
			continue
		}
		// Rounded up, so that a sweep never deletes a state that still counts.
		expiresAt := row.State.Expires()/int64(time.Second) + 1
		if _, err := write.Exec(row.Digest[:], s.namespace, row.Policy, row.Encode(), expiresAt); err != nil {
			return err
		}
	}
	return nil
}
