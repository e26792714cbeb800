package sqlitestore

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	sweepInterval = time.Minute

	// A step holds the file for about a millisecond, and calls go on between steps.
	rowsPerSweepStep = 1000

	// upkeepPatience is how long New and each step of a sweep wait for a busy file.
	upkeepPatience = 10 * time.Second
)

const (
	endOfStepSQL     = `SELECT max(id) FROM (SELECT id FROM ratelimit_state WHERE id > ? ORDER BY id LIMIT ?)`
	deleteExpiredSQL = `DELETE FROM ratelimit_state WHERE id > ? AND id <= ? AND expires_at <= ?`
)

// Sweep deletes the expired rows of every namespace, and returns their number. [New] does
// this, and so does a store that is in use, every minute.
func (s *Store) Sweep(ctx context.Context) (removed int, err error) {
	after := []byte{0} // every id sorts after this
	for {
		step, err := s.sweepAfter(ctx, after)
		if err != nil {
			return removed, fmt.Errorf("sqlitestore: deleting expired rows: %w", err)
		}
		if step.lastID == nil {
			return removed, nil
		}
		removed += step.removed
		after = step.lastID
	}
}

// A sweepStep is what one transaction of a sweep did.
type sweepStep struct {
	lastID  []byte // of the rows that it looked at; nil if there were none
	removed int
}

// sweepAfter deletes those of the rowsPerSweepStep rows after an id that have expired.
func (s *Store) sweepAfter(ctx context.Context, after []byte) (sweepStep, error) {
	var step sweepStep
	err := s.transact(ctx, upkeepPatience, func(tx *transaction) error {
		err := tx.queryRow(endOfStepSQL, after, rowsPerSweepStep).Scan(&step.lastID)
		if err != nil || step.lastID == nil {
			return err
		}
		if err := tx.exec(deleteExpiredSQL, after, step.lastID, s.clock().Unix()); err != nil {
			return err
		}
		return tx.queryRow("SELECT changes()").Scan(&step.removed)
	})
	return step, err
}

// sweepIfDue starts a sweep in the background, if it is time for one. Calls start the
// sweeps, so the store has no timer that would need closing.
func (s *Store) sweepIfDue() {
	if !s.sweeps.claim() {
		return
	}
	go func() {
		defer s.sweeps.postpone()
		if _, err := s.Sweep(context.Background()); err != nil {
			logger := cmp.Or(s.logger.Load(), slog.Default())
			logger.Warn("ratelimit: expired rows weren't deleted, and the store will try again", "error", err)
		}
	}()
}

// A sweepSchedule says when the next sweep may start. Its zero value says never.
type sweepSchedule struct {
	due atomic.Pointer[time.Time] // nil while a sweep is under way
}

// claim reports whether the caller is to sweep. If so, it must call postpone afterwards.
func (s *sweepSchedule) claim() bool {
	due := s.due.Load()
	if due == nil || time.Now().Before(*due) {
		return false
	}
	return s.due.CompareAndSwap(due, nil)
}

func (s *sweepSchedule) postpone() {
	s.due.Store(new(time.Now().Add(sweepInterval)))
}
