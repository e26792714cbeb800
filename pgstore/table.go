package pgstore

import (
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

//go:embed schema.sql
var schema string

const (
	sweepInterval = time.Minute
	sweepBatch    = 1000
)

type statements struct{ create, settings, lock, insert, update, sweep string }

func newStatements(table pgx.Identifier, timeout time.Duration) statements {
	on := strings.NewReplacer("ratelimit_state", table.Sanitize()).Replace
	return statements{
		create: on(schema),
		// A wait for locks must end in time to be told from silence, and a process that
		// freezes must not keep its rows. The rest keeps a plan that was made while the
		// table was small from scanning it once it is large.
		settings: fmt.Sprintf(`SELECT set_config('statement_timeout', '%d', true), set_config('lock_timeout', '0', true),
			set_config('idle_in_transaction_session_timeout', '%d', true),
			set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
			set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`,
			max(1, timeout.Milliseconds()/2), (maxContention / 2 * timeout).Milliseconds()),
		// The aggregates end after the last lock is taken, and only then is the clock read.
		lock: on(`SELECT array_agg(id), array_agg(state), clock_timestamp()
			FROM (SELECT id, state FROM ratelimit_state WHERE id = ANY ($1::bytea[]) ORDER BY id FOR UPDATE) AS locked`),
		insert: on(`INSERT INTO ratelimit_state (id, state, expires_at, policy, namespace)
			SELECT *, $5::text FROM unnest($1::bytea[], $2::bytea[], $3::timestamptz[], $4::text[]) AS new (id) ORDER BY id`),
		update: on(`UPDATE ratelimit_state AS stored SET state = changed.state, expires_at = changed.expires_at
			FROM unnest($1::bytea[], $2::bytea[], $3::timestamptz[]) AS changed (id, state, expires_at)
			WHERE stored.id = changed.id`),
		sweep: on(fmt.Sprintf(`DELETE FROM ratelimit_state WHERE id = ANY (array(
			SELECT id FROM ratelimit_state WHERE expires_at < now() LIMIT %d FOR UPDATE SKIP LOCKED))`, sweepBatch)),
	}
}

var readCommitted = pgx.TxOptions{IsoLevel: pgx.ReadCommitted}

// prepareTable creates the table if it is missing, and tries each statement on it.
func (s *Store) prepareTable(ctx context.Context) error {
	return pgx.BeginTxFunc(ctx, s.pool, readCommitted, func(tx pgx.Tx) error {
		// Concurrent CREATE TABLE IF NOT EXISTS can fail, so replicas take turns.
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('ratelimit/pgstore'))`); err != nil {
			return err
		}
		var exists bool
		if err := tx.QueryRow(ctx, `SELECT to_regclass($1::text) IS NOT NULL`, s.table.Sanitize()).Scan(&exists); err != nil {
			return err
		}
		if !exists {
			if _, err := tx.Exec(ctx, s.sql.create); err != nil {
				return fmt.Errorf("creating table %s (or run schema.sql as a migration): %w", s.table.Sanitize(), err)
			}
		}
		var trial pgx.Batch
		trial.Queue(s.sql.lock, [][]byte{})
		// ON CONFLICT fails unless id is unique, without which nothing would be limited.
		trial.Queue(s.sql.insert+" ON CONFLICT (id) DO NOTHING", [][]byte{}, [][]byte{}, []time.Time{}, []string{}, s.namespace)
		trial.Queue(s.sql.update, [][]byte{}, [][]byte{}, []time.Time{})
		trial.Queue(s.sql.sweep)
		if err := tx.SendBatch(ctx, &trial).Close(); err != nil {
			return fmt.Errorf("table %s must match schema.sql and allow SELECT, INSERT, UPDATE and DELETE: %w", s.table.Sanitize(), err)
		}
		return nil
	})
}

// Sweep deletes the table's expired rows, in batches, and returns their number. A
// store that is in use does this by itself every minute.
func (s *Store) Sweep(ctx context.Context) (removed int, err error) {
	for last := sweepBatch; last == sweepBatch; removed += last {
		if err := pgx.BeginTxFunc(ctx, s.pool, readCommitted, func(tx pgx.Tx) error {
			tag, err := tx.Exec(ctx, s.sql.sweep)
			last = int(tag.RowsAffected())
			return err
		}); err != nil {
			return removed, fmt.Errorf("pgstore: deleting expired rows: %w", err)
		}
	}
	return removed, nil
}

func (s *Store) sweepIfDue() {
	now, due := time.Now().UnixNano(), s.nextSweep.Load()
	if now < due || !s.nextSweep.CompareAndSwap(due, now+int64(sweepInterval)) || due == 0 {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), sweepInterval)
		defer cancel()
		if _, err := s.Sweep(ctx); err != nil {
			slog.Warn("ratelimit: the sweep failed, and will be tried again", "error", err)
		}
	}()
}
