package shared

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

var errAwaitingReplies = fmt.Errorf("%w: earlier calls on this key still await their replies", driver.ErrOverloaded)

// Take has the store decide a call. If it can't, the caller must call one of the Failure's
// methods. Unless latency is nil, it is set to the time that the store took, if it was asked.
func (s *Store) Take(ctx context.Context, ops []driver.Op, ids []memory.ID, latency *time.Duration) *Failure {
	if err := s.recallLeases(ctx, s.leasesInTheWay(chargesAnotherRule, ops, ids)); err != nil {
		return s.unsent(err)
	}
	return s.take(ctx, ops, ids, latency)
}

// take is also how a lease is taken. A recall would wait for that very call.
func (s *Store) take(ctx context.Context, ops []driver.Op, ids []memory.ID, latency *time.Duration) *Failure {
	if err := s.checkUsable(ctx, ops); err != nil {
		return s.unsent(err)
	}
	if s.mirror.StillRefuses(ops, ids) {
		return nil
	}
	if latency != nil {
		start := time.Now()
		defer func() { *latency = time.Since(start) }()
	}
	if err := s.journal.CatchUp(ctx, ops, ids); err != nil {
		return s.unsent(err)
	}

	switch s.journal.CautionFor(ops, ids) {
	case journal.AwaitsReplies:
		return s.unsent(errAwaitingReplies)
	case journal.MayLackCharges:
		// The mirror's refusal stands, unless the store shows that the key has been reset.
		if err := s.ask(ctx, driver.Peek, ops, ids); err != nil {
			return s.unsent(err)
		}
		s.mirror.Do(driver.Peek, ops, ids)
		if outcome.Refused(ops) {
			return nil
		}
	}

	ticket := s.mirror.Ticket()
	err := s.ask(ctx, driver.Take, ops, ids)
	if err == nil {
		return nil
	}
	fate := journal.FateOf(err)
	if fate == journal.Unsent && errors.Is(err, driver.ErrOverloaded) {
		s.refreshMirror(ctx, ops, ids)
	}
	return &Failure{Err: err, store: s, fate: fate, ticket: ticket, callerGaveUp: CallerGaveUp(ctx, err)}
}

// refreshMirror makes a brief try at reading some states. A store that is too full to write,
// or whose row is held, can still say what other processes have spent.
func (s *Store) refreshMirror(ctx context.Context, ops []driver.Op, ids []memory.ID) {
	ctx, cancel := context.WithTimeout(ctx, driver.DefaultTimeout)
	defer cancel()
	_ = s.ask(ctx, driver.Peek, ops, ids) // If this fails too, the mirror decides as it is.
}

func (s *Store) unsent(err error) *Failure {
	return &Failure{Err: err, store: s, fate: journal.Unsent}
}
