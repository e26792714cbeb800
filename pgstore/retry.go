package pgstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// maxRetryPause keeps calls on a held row from asking for it without a break.
const maxRetryPause = 5 * time.Millisecond

// transact is the batcher's Send. It decides the calls in one transaction, which it
// starts again after a stale connection or contention. It never does so once a commit
// may have happened, so a lost reply can't charge twice.
func (s *Store) transact(ctx context.Context, calls []*driver.Call) error {
	ctx, cancel := context.WithTimeout(ctx, s.timing.batch)
	defer cancel()

	// Calls that have queued behind one vain wait are spared a second.
	mayWait := !s.waitedInVain.Swap(false)

	start := time.Now()
	var staleConns int32
	for {
		err := s.attempt(ctx, calls, mayWait)
		if err == nil {
			return nil
		}
		if errors.Is(err, errCommitUnknown) {
			failDecided(calls, err)
			return nil
		}

		// After a restart, every connection in the pool may be stale.
		if errors.Is(err, errConnLost) && ctx.Err() == nil && staleConns < s.pool.Stat().MaxConns() {
			staleConns++
			continue
		}

		// A wait may have been for the store's other lane, which is no reason to give up.
		mayHaveMetOwnLane := mayWait && s.batcher.Lanes > 1 && waitedInVain(err)
		hasTime := mayHaveMetOwnLane || time.Since(start) < s.timing.restarts
		if waitedInVain(err) {
			mayWait = false
			s.waitedInVain.Store(true)
		}
		if !isContention(err) || !hasTime {
			return classify(err)
		}
	}
}

// failDecided fails the calls that were decided in a transaction whose commit went
// unanswered. Only those that changed a row may have been applied.
func failDecided(calls []*driver.Call, err error) {
	for _, call := range calls {
		if call.Err != nil {
			continue
		}
		call.Err = err
		if !slices.ContainsFunc(call.Ops, func(op driver.Op) bool { return op.Changed }) {
			call.Err = fmt.Errorf("%w: %w", driver.ErrNotApplied, err)
		}
	}
}

// awaitRows goes on with a call that began at start and found a row busy. It returns in
// time even if the call is then part of a slow batch.
func (s *Store) awaitRows(ctx context.Context, action driver.Action, ops []driver.Op, start time.Time) error {
	// The retries work on a copy of ops, since they may outlive this call.
	retried := slices.Clone(ops)
	done := make(chan error, 1)
	go func() { done <- s.retry(ctx, action, retried, start) }()

	waitForRetries := func() ([]driver.Op, error) {
		err := <-done
		if late, ok := errors.AsType[*driver.LateError](err); ok {
			return late.Wait()
		}
		return retried, err
	}

	select {
	case err := <-done:
		if err == nil {
			copy(ops, retried)
		}
		return err
	case <-ctx.Done():
		return &driver.LateError{Err: ctx.Err(), Wait: waitForRetries}
	case <-time.After(s.timing.answer - time.Since(start)):
		return &driver.LateError{Err: errRowBusy, Wait: waitForRetries}
	}
}

// retry puts a call in one batch after another, until it gets its rows or is out of time.
func (s *Store) retry(ctx context.Context, action driver.Action, ops []driver.Op, start time.Time) error {
	for {
		time.Sleep(rand.N(maxRetryPause))
		if ctx.Err() != nil || time.Since(start) >= s.timing.retries {
			return errRowBusy
		}

		// The outcome of a late call is wanted after its caller has gone.
		err := s.batcher.Do(context.WithoutCancel(ctx), action, ops)
		if !errors.Is(err, errRowBusy) {
			return err
		}
	}
}
