// Package shared stands between the limiter and a store that can fail. It mirrors the
// store's answers, leaves a shard alone while that is down, and has a journal make up for
// what was decided meanwhile.
package shared

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/breaker"
	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/lease"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// A Driver is a ratelimit.Store.
type Driver interface {
	Do(ctx context.Context, action driver.Action, ops []driver.Op) error
}

// A Store is a Driver, and this process's memory of it. It is safe for concurrent use.
// In its methods, ids[i] names the state of ops[i].
type Store struct {
	driver   Driver
	mirror   *memory.Mirror
	journal  *journal.Journal
	breakers *breaker.Set
	leases   *lease.Table
	shardOf  func(key string) string // nil if the store has one shard
	logger   func() *slog.Logger

	overloadWarning, undecidedWarning, dropWarning rate.Sometimes
}

// New returns a Store whose mirror takes over states. Its outages wrap sentinel. A nil logger
// stands for the default one.
func New(d Driver, traits driver.Traits, states *memory.Store, sentinel error, logger *slog.Logger) *Store {
	if logger != nil && traits.SetLogger != nil {
		traits.SetLogger(logger)
	}
	s := &Store{
		logger:           func() *slog.Logger { return cmp.Or(logger, slog.Default()) },
		driver:           d,
		shardOf:          traits.ShardOf,
		mirror:           memory.NewMirror(states, traits.Now),
		overloadWarning:  rate.Sometimes{Interval: time.Minute},
		undecidedWarning: rate.Sometimes{Interval: time.Minute},
		dropWarning:      rate.Sometimes{Interval: time.Minute},
	}
	s.journal = journal.New(s.mirror, journalStore{s})
	s.leases = lease.NewTable(leaseStore{s})
	s.breakers = breaker.NewSet(breaker.Config{Sentinel: sentinel, ShardOf: traits.ShardOf, Probe: s.probe, Logger: s.logger})
	return s
}

// Outage returns why some of the store is being left alone, or nil while all is in use.
func (s *Store) Outage() error { return s.breakers.AnyOutage() }

// Backlog returns how many keys and tokens wait to be written back, and how many tokens
// were given up.
func (s *Store) Backlog() (keys int, tokens int64, dropped uint64) { return s.journal.Backlog() }

// Flush gives back all leases, and waits until there is no backlog. It fails if any of that was dropped.
func (s *Store) Flush(ctx context.Context) error {
	const pollInterval = 10 * time.Millisecond
	_, _, droppedBefore := s.Backlog()
	if err := s.recallLeases(ctx, s.leases.States()); err != nil {
		return err
	}
	for {
		keys, _, dropped := s.Backlog()
		if keys == 0 && dropped > droppedBefore {
			return fmt.Errorf("%d tokens may not have reached the store", dropped-droppedBefore)
		}
		if keys == 0 {
			return nil
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Peek reads some states from the store.
func (s *Store) Peek(ctx context.Context, ops []driver.Op, ids []memory.ID) error {
	if err := s.checkUsable(ctx, ops); err != nil {
		return err
	}
	if err := s.journal.CatchUp(ctx, ops, ids); err != nil {
		return err
	}
	if err := s.ask(ctx, driver.Peek, ops, ids); err != nil {
		return err
	}
	// A Take would have this process's own tokens to draw on.
	inTheWay := s.leasesInTheWay(doesNotFit, ops, ids)
	if len(inTheWay) == 0 {
		return nil
	}
	if err := s.recallLeases(ctx, inTheWay); err != nil {
		return err
	}
	return s.ask(ctx, driver.Peek, ops, ids)
}

// Reset forgets some states in this process, and in the store if that can be reached.
func (s *Store) Reset(ctx context.Context, ops []driver.Op, ids []memory.ID) error {
	resume, err := s.suspendLeases(ctx, ids)
	if err != nil {
		return err
	}
	defer resume()
	if err := s.journal.Reset(ctx, ops, ids); err != nil {
		return err
	}
	if err := s.checkUsable(ctx, ops); err != nil {
		return err
	}
	return s.ask(ctx, driver.Reset, ops, ids)
}

// Block blocks some states in the store. If that fails, it blocks them in this process, and
// leaves the journal to pass that on.
func (s *Store) Block(ctx context.Context, ops []driver.Op, ids []memory.ID) error {
	if err := s.checkUsable(ctx, ops); err != nil {
		s.journal.Block(ops, ids, journal.Unsent)
		return err
	}
	err := s.ask(ctx, driver.Block, ops, ids)
	if err == nil {
		return nil
	}
	fate := journal.FateOf(err)
	resolvers := s.journal.Block(ops, ids, fate)
	if fate == journal.UnderWay {
		go resolveLate(journal.LateReplyOf(err), resolvers)
	}
	return err
}

// KnowsOfBlock reports whether the mirror has a block that refuses one of the ops.
func (s *Store) KnowsOfBlock(ops []driver.Op, ids []memory.ID) bool {
	for i, id := range ids {
		state := s.mirror.State(id)
		if !ops[i].Rule.DryRun && state.IsBlocked(s.mirror.Now()) {
			return true
		}
	}
	return false
}

// checkUsable returns an error if the caller has gone, or a shard of the ops is down.
func (s *Store) checkUsable(ctx context.Context, ops []driver.Op) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for i := range ops {
		if err := s.breakers.Outage(ops[i].Key); err != nil {
			return err
		}
	}
	return nil
}
