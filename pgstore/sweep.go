package pgstore

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	sweepInterval    = time.Minute
	rowsPerSweepStep = 1000
)

// Sweep deletes the table's expired rows, in batches, and returns their number. A
// store that is in use does this by itself every minute.
func (s *Store) Sweep(ctx context.Context) (removed int, err error) {
	for {
		n, err := s.sweepStep(ctx)
		if err != nil {
			return removed, fmt.Errorf("pgstore: deleting expired rows: %w", err)
		}
		removed += n
		if n < rowsPerSweepStep {
			return removed, nil
		}
	}
}

// sweepStep deletes up to rowsPerSweepStep expired rows, in a transaction of their own.
func (s *Store) sweepStep(ctx context.Context) (removed int, err error) {
	err = pgx.BeginTxFunc(ctx, s.pool, readCommitted, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, s.sql.sweep)
		removed = int(tag.RowsAffected())
		return err
	})
	return removed, err
}

// sweepIfDue starts a sweep in the background, once in each sweepInterval. Transactions
// call it, so the store has no timer that would need closing.
func (s *Store) sweepIfDue() {
	now := time.Now().UnixNano()
	due := s.nextSweep.Load()
	if now < due {
		return
	}
	claimed := s.nextSweep.CompareAndSwap(due, now+int64(sweepInterval))
	if !claimed {
		return
	}
	if due == 0 { // the store's first transaction only starts the schedule
		return
	}
	go s.sweepAndLog()
}

func (s *Store) sweepAndLog() {
	ctx, cancel := context.WithTimeout(context.Background(), sweepInterval)
	defer cancel()
	if _, err := s.Sweep(ctx); err != nil {
		logger := cmp.Or(s.logger.Load(), slog.Default())
		logger.Warn("ratelimit: the sweep failed, and will be tried again", "error", err)
	}
}
