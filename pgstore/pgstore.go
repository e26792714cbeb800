// Package pgstore shares a limiter's usage between processes through PostgreSQL,
// for teams that have no Redis and for quotas that must survive a crash.
//
//	store, err := pgstore.New(ctx, pool, "my-service")
//
// Concurrent calls share a transaction, and the store uses at most two of the
// pool's connections for them, however hot a key is.
package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/batch"
)

// A Store is a ratelimit.Store on PostgreSQL. It is safe for concurrent use, and
// needs no closing: the pool stays yours.
type Store struct {
	pool      *pgxpool.Pool
	namespace string
	table     pgx.Identifier
	sql       statements
	queue     batch.Queue
	nextSweep atomic.Int64     // in Unix nanoseconds
	clock     func() time.Time // set by tests, in place of the server's
}

// An Option configures a [Store].
type Option func(*Store)

// WithTable names the table, as "name" or "schema.name", in the letter case that
// the database has it. The default is "ratelimit_state".
func WithTable(name string) Option {
	return func(s *Store) { s.table = strings.Split(name, ".") }
}

// WithTimeout sets how long the server may be silent before a call fails. The
// default is 100 ms.
func WithTimeout(timeout time.Duration) Option {
	return func(s *Store) { s.queue.Timeout = timeout }
}

// New returns a store for namespace. Processes share limits if they use the same
// one. It creates the table if there is none, which is safe when replicas start
// together; a table that exists is checked, and needs no right to create. So the
// server must be up, and only ctx limits how long New waits for it.
func New(ctx context.Context, pool *pgxpool.Pool, namespace string, opts ...Option) (*Store, error) {
	s := &Store{pool: pool, namespace: namespace, table: pgx.Identifier{"ratelimit_state"}}
	s.queue.Send, s.queue.Timeout = s.transact, batch.DefaultTimeout
	if err := s.configure(opts); err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	s.queue.Lanes = int(max(1, min(2, pool.Config().MaxConns/4)))
	s.sql = newStatements(s.table, s.queue.Timeout)
	if err := s.prepareTable(ctx); err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	return s, nil
}

func (s *Store) configure(opts []Option) error {
	for _, opt := range opts {
		if opt == nil {
			return errors.New("an option is nil; leave it out")
		}
		opt(s)
	}
	switch name := s.table[len(s.table)-1]; {
	case s.pool == nil:
		return errors.New("the pool is nil; pass one")
	case s.queue.Timeout < time.Millisecond:
		return fmt.Errorf("WithTimeout(%v): pass at least time.Millisecond", s.queue.Timeout)
	case len(s.table) > 2 || s.table[0] == "" || name == "" || len(name) > 63:
		return fmt.Errorf(`WithTable(%q): pass "name" or "schema.name", with a name of at most 63 bytes`, strings.Join(s.table, "."))
	}
	return batch.CheckNamespace(s.namespace)
}

// Do implements ratelimit.Store.
func (s *Store) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if err := s.queue.Do(ctx, action, ops); err != nil {
		return fmt.Errorf("pgstore: %w", err)
	}
	return nil
}
