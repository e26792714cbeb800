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

type statements struct{ create, limitWaits, lock, read, write, sweep string }

func newStatements(table pgx.Identifier, timeout time.Duration) statements {
	on := strings.NewReplacer("ratelimit_state", table.Sanitize()).Replace
	return statements{
		create: on(schema),
		// A process that freezes or gives up must not keep the others from its rows.
		limitWaits: fmt.Sprintf(`SELECT set_config('lock_timeout', '%d', true), set_config('idle_in_transaction_session_timeout', '%[1]d', true)`,
			(30 * timeout).Milliseconds()),
		// This locks the rows, in one order for everyone, and writes only the missing ones.
		lock: on(`INSERT INTO ratelimit_state (id, namespace, policy, state, expires_at)
			SELECT id, $1::text, policy, '', 'epoch' FROM unnest($2::bytea[], $3::text[]) AS wanted (id, policy) ORDER BY id
			ON CONFLICT (id) DO UPDATE SET state = excluded.state WHERE false`),
		// A statement of its own sees what was committed while it waited for the locks.
		read: on(`SELECT clock_timestamp(), array(
			SELECT (SELECT state FROM ratelimit_state WHERE id = wanted.id)
			FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted (id, position) ORDER BY position)`),
		// An upsert goes by the primary key, whatever the planner believes of the table's size.
		write: on(`INSERT INTO ratelimit_state (id, namespace, policy, state, expires_at)
			SELECT id, $1::text, '', state, expires_at FROM unnest($2::bytea[], $3::bytea[], $4::timestamptz[]) AS changed (id, state, expires_at)
			ON CONFLICT (id) DO UPDATE SET state = excluded.state, expires_at = excluded.expires_at`),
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
				return fmt.Errorf("creating it (or run schema.sql as a migration): %w", err)
			}
		}
		var trial pgx.Batch
		trial.Queue(s.sql.lock, s.namespace, [][]byte{}, []string{})
		trial.Queue(s.sql.read, [][]byte{})
		trial.Queue(s.sql.write, s.namespace, [][]byte{}, [][]byte{}, []time.Time{})
		trial.Queue(s.sql.sweep)
		if err := tx.SendBatch(ctx, &trial).Close(); err != nil {
			return fmt.Errorf("it must match schema.sql and allow SELECT, INSERT, UPDATE and DELETE: %w", err)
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
