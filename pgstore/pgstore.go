// Package pgstore keeps a limiter's usage in a PostgreSQL table, so that all the replicas of a
// service enforce one limit. It suits teams that have no Redis, and quotas that must survive a
// crash. It takes a pgx pool, which may be the application's own.
//
//	store, err := pgstore.New(ctx, pool, "my-service")
//	if err != nil {
//		return err
//	}
//	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
//
// Processes share limits if they use the same namespace, here "my-service". [New] creates the
// table if it is missing; to create it in a migration instead, run this module's schema.sql.
// The store deletes expired rows by itself.
//
// A charge is committed before its call returns. Concurrent calls share a transaction, so they
// use at most two of the pool's connections while the server answers in time, however busy a
// key is. If another transaction holds a row, only the calls that need that row fail.
//
// While the server is down, each process by default carries on from the usage that it last saw,
// and adds what it admits to the table afterwards. A policy's OnStoreError changes that.
// The repository's docs/postgres.md covers permissions, pools and PgBouncer.
package pgstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	// The store takes one connection for every connsPerLane that the pool may open, and
	// at most maxLanes, so that the rest are left to the application.
	connsPerLane = 4
	maxLanes     = 2

	// maxNameLength is the length, in bytes, at which PostgreSQL cuts a name short.
	maxNameLength = 63
)

// A Store is a ratelimit.Store on PostgreSQL. It is safe for concurrent use, and
// needs no closing: the pool stays yours.
type Store struct {
	pool      *pgxpool.Pool
	namespace string
	table     pgx.Identifier
	sql       statements
	timing    timing
	batcher   driver.Batcher
	clock     func() time.Time            // set by tests, in place of the server's
	logger    atomic.Pointer[slog.Logger] // nil unless a limiter was given one

	// mayPrepare is false for a pool that is set to use no named statements, as some poolers need.
	mayPrepare bool

	turns        turns
	holds        holds
	waitedInVain atomic.Bool  // the last batch gave up waiting for a lock
	nextSweep    atomic.Int64 // in Unix nanoseconds; 0 before the first transaction

	// answeredAt is when the server last gave the store its rows, or nil during an outage.
	// It tells a pool that is busy, or slow to connect, from one whose connections hang.
	answeredAt atomic.Pointer[time.Time]
}

// An Option configures a [Store].
type Option func(*Store)

// WithTable names the table, as "name" or "schema.name", in the letter case that
// the database has it. The default is "ratelimit_state".
func WithTable(name string) Option {
	return func(s *Store) { s.table = strings.Split(name, ".") }
}

// WithTimeout sets how long the server may be silent before a call fails. A round trip must fit
// in it. A statement may wait half as long again for a lock. The default is 100 ms.
func WithTimeout(timeout time.Duration) Option {
	return func(s *Store) { s.batcher.Timeout = timeout }
}

// New returns a store for namespace. Processes share limits if they use the same
// one. It creates the table if there is none, which is safe when replicas start
// together; a table that exists is checked, and needs no right to create. So the
// server must be up, and only ctx limits how long New waits for it.
func New(ctx context.Context, pool *pgxpool.Pool, namespace string, opts ...Option) (*Store, error) {
	s := &Store{
		pool:      pool,
		namespace: namespace,
		table:     pgx.Identifier{defaultTable},
		batcher:   driver.Batcher{Timeout: driver.DefaultTimeout},
	}
	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("pgstore: an option is nil; leave it out")
		}
		opt(s)
	}
	if err := s.validate(); err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}

	config := pool.Config()
	s.mayPrepare = config.ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement
	s.timing = newTiming(s.batcher.Timeout)
	s.sql = newStatements(s.table, s.timing)
	s.holds.stuckAfter = s.timing.retries

	lanes := int(config.MaxConns) / connsPerLane
	s.batcher.Lanes = max(1, min(lanes, maxLanes))
	s.batcher.Send = s.transact
	s.batcher.Digest = func(policy, key string) [16]byte { return driver.Digest(namespace, policy, key) }

	if err := s.setUp(ctx); err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	s.answeredAt.Store(new(time.Now()))
	return s, nil
}

// validate checks the arguments and options of New.
func (s *Store) validate() error {
	if s.pool == nil {
		return errors.New("the pool is nil; pass one")
	}
	if s.batcher.Timeout < time.Millisecond {
		return fmt.Errorf("WithTimeout(%v): pass at least time.Millisecond", s.batcher.Timeout)
	}
	if !validTable(s.table) {
		return fmt.Errorf(`WithTable(%q): pass "name" or "schema.name", with a name of at most %d bytes`,
			strings.Join(s.table, "."), maxNameLength)
	}
	return driver.CheckNamespace(s.namespace)
}

// validTable reports whether table is a name, or a schema and a name.
func validTable(table pgx.Identifier) bool {
	if len(table) > 2 || slices.Contains(table, "") {
		return false
	}
	name := table[len(table)-1]
	return len(name) <= maxNameLength
}

// Traits tells the limiter about the store.
func (s *Store) Traits() driver.Traits {
	type location struct {
		pool             *pgxpool.Pool
		table, namespace string
	}
	return driver.Traits{
		Location:  location{pool: s.pool, table: s.table.Sanitize(), namespace: s.namespace},
		Now:       s.clock,
		SetLogger: s.logger.Store,
	}
}

// Do implements ratelimit.Store.
func (s *Store) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	start := time.Now()
	err := s.batcher.Do(ctx, action, ops)
	if errors.Is(err, errRowBusy) {
		err = s.awaitRows(ctx, action, ops, start)
	}
	if err == nil {
		return nil
	}

	if meansOutage(err) {
		s.answeredAt.Store(nil)
	}
	return fmt.Errorf("pgstore: %w", err)
}
