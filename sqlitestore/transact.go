package sqlitestore

import (
	"context"
	"fmt"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// signsOfLife is how often, in the course of one wait for the lock, the batcher is told
// that the store is busy and not down.
const signsOfLife = 4

// transact runs body with the file locked, and commits what it wrote. It waits up to
// patience for the pool and for other writers. Its errors say whether anything may have
// been committed.
func (s *Store) transact(ctx context.Context, patience time.Duration, body func(*transaction) error) error {
	waiting, cancel := context.WithTimeoutCause(ctx, patience, errOutOfPatience)
	defer cancel()

	tx, err := s.awaitBegin(waiting, patience)
	if err != nil {
		return beforeCommit(err)
	}
	defer s.end(tx)
	driver.Replied(ctx)

	if err := body(tx); err != nil {
		return beforeCommit(err)
	}
	driver.Replied(ctx)

	if err := tx.commit(waiting); err != nil {
		return atCommit(err)
	}
	return nil
}

// awaitBegin is begin, but returns as soon as ctx ends. Drivers have waits that no context
// cuts short, as when they open a connection to a file that is locked.
func (s *Store) awaitBegin(ctx context.Context, patience time.Duration) (*transaction, error) {
	begun := make(chan *transaction)
	failed := make(chan error, 1)
	go func() {
		tx, err := s.begin(ctx)
		if err != nil {
			if ctx.Err() == nil {
				failed <- err
			}
			return
		}
		select {
		case begun <- tx:
		case <-ctx.Done():
			s.end(tx)
		}
	}()

	ticker := time.NewTicker(patience / signsOfLife)
	defer ticker.Stop()
	for {
		select {
		case tx := <-begun:
			return tx, nil
		case err := <-failed:
			return nil, err
		case <-ctx.Done():
			return nil, fmt.Errorf("%s: %w", s.obstacle(), context.Cause(ctx))
		case <-ticker.C:
			driver.Replied(ctx)
		}
	}
}

// begin takes a turn, a connection and the file's lock. The caller must call end.
func (s *Store) begin(ctx context.Context) (*transaction, error) {
	if err := s.turns.take(ctx); err != nil {
		return nil, err
	}

	s.lacksConnection.Store(true)
	tx, err := borrowConnection(ctx, s.db)
	if err != nil {
		s.turns.end()
		return nil, err
	}
	s.lacksConnection.Store(false)

	if err := tx.lock(ctx); err != nil {
		s.end(tx)
		return nil, err
	}
	s.turns.noteLocked()
	return tx, nil
}

// end undoes whatever wasn't committed, and gives back the connection and the turn.
func (s *Store) end(tx *transaction) {
	tx.release()
	s.turns.end()
}

// obstacle says what the transaction that has the turn is waiting for.
func (s *Store) obstacle() string {
	if s.lacksConnection.Load() {
		return "no connection to the database is free"
	}
	return "the file is locked by another transaction"
}
