package pgstore

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

var readCommitted = pgx.TxOptions{IsoLevel: pgx.ReadCommitted}

// setUp makes the table ready, and one connection, so that the first call is as quick as any.
func (s *Store) setUp(ctx context.Context) error {
	return s.pool.AcquireFunc(ctx, func(pooled *pgxpool.Conn) error {
		conn := pooled.Conn()
		if err := s.prepareTable(ctx, conn); err != nil {
			return err
		}
		if !s.needsPreparing(conn) {
			return nil
		}
		return s.prepare(ctx, conn)
	})
}

// prepareTable creates the table if it is missing, and checks that the store can use it.
func (s *Store) prepareTable(ctx context.Context, conn *pgx.Conn) error {
	return pgx.BeginTxFunc(ctx, conn, readCommitted, func(tx pgx.Tx) error {
		if err := s.createTableIfMissing(ctx, tx); err != nil {
			return err
		}
		return s.tryStatements(ctx, tx)
	})
}

func (s *Store) createTableIfMissing(ctx context.Context, tx pgx.Tx) error {
	// Concurrent CREATE TABLE IF NOT EXISTS can fail, so replicas take turns.
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('ratelimit/pgstore'))`); err != nil {
		return err
	}

	table := s.table.Sanitize()
	var exists bool
	if err := tx.QueryRow(ctx, `SELECT to_regclass($1::text) IS NOT NULL`, table).Scan(&exists); err != nil {
		return err
	}
	if exists {
		return nil
	}

	if _, err := tx.Exec(ctx, s.sql.create); err != nil {
		return fmt.Errorf("creating table %s (or run schema.sql as a migration): %w", table, err)
	}
	return nil
}

// tryStatements runs each statement once, so that a wrong table or a missing right is
// found at start-up.
func (s *Store) tryStatements(ctx context.Context, tx pgx.Tx) error {
	none := columns{ids: [][]byte{}, states: [][]byte{}, expiries: []time.Time{}, policies: []string{}}

	// ON CONFLICT fails unless id is unique, without which nothing would be limited.
	insertIfUnique := s.sql.insert + " ON CONFLICT (id) DO NOTHING"

	var queries pgx.Batch
	queries.Queue(s.sql.lock, none.ids)
	queries.Queue(insertIfUnique, none.ids, none.states, none.expiries, none.policies, s.namespace)
	queries.Queue(s.sql.update, none.ids, none.states, none.expiries)
	queries.Queue(s.sql.sweep)
	queries.Queue(s.sql.tryLock, none.ids) // last, since it shortens lock_timeout
	if err := tx.SendBatch(ctx, &queries).Close(); err != nil {
		return fmt.Errorf("table %s must match schema.sql and allow SELECT, INSERT, UPDATE and DELETE: %w",
			s.table.Sanitize(), err)
	}
	return nil
}
