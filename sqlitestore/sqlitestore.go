// Package sqlitestore keeps a limiter's usage in a SQLite file, so that quotas and lockouts
// survive a restart with no server to run. It is for a service on one machine; for several, use
// the redisstore or pgstore module.
//
//	store, err := sqlitestore.New(ctx, db, "my-service")
//	if err != nil {
//		return err
//	}
//	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
//
// Open db with the SQLite driver that you choose, since this package imports none. Turn on WAL
// and set a busy timeout, as the example does. The file may be the application's own. Processes
// share limits if they use the same file and namespace, here "my-service".
//
// A charge is committed before its call returns. Concurrent calls share a transaction, and the
// store holds one of the pool's connections only while that lasts. Don't call the limiter while
// you hold a write transaction or the pool's last connection: the store would wait for you.
//
// While the file is busy or failing, the limiter by default decides from memory, and writes
// those charges later. A policy's OnStoreError changes that. The repository's docs/sqlite.md
// says what survives a crash or a power cut.
package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// A Store is a ratelimit.Store on SQLite. It is safe for concurrent use, and needs no
// closing: the database stays yours.
type Store struct {
	db        *sql.DB
	namespace string
	clock     func() time.Time
	batcher   driver.Batcher
	turns     *turns
	sweeps    sweepSchedule
	logger    atomic.Pointer[slog.Logger] // nil unless a limiter was given one

	lacksConnection atomic.Bool // the pool hasn't given the connection last asked for
}

// An Option configures a [Store].
type Option func(*Store)

// WithTimeout sets how long a call waits for a free connection and for other writers,
// and then how long it waits for the disk. The default is 100 ms.
func WithTimeout(timeout time.Duration) Option {
	return func(s *Store) { s.batcher.Timeout = timeout }
}

// New returns a store for namespace. Processes share limits if they use the same file
// and namespace. It creates the store's two tables if they are missing, which is safe
// when processes start together, and deletes expired rows.
//
// It fails if the file is corrupt, can't be written, or is in the format of a later
// release. It waits up to ten seconds for a file that is busy, unless ctx ends first.
func New(ctx context.Context, db *sql.DB, namespace string, opts ...Option) (*Store, error) {
	s := &Store{db: db, namespace: namespace, clock: time.Now, turns: newTurns()}
	s.batcher.Timeout = driver.DefaultTimeout
	s.batcher.Send = s.decide
	s.batcher.Digest = s.rowID

	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("sqlitestore: an option is nil; leave it out")
		}
		opt(s)
	}
	if err := s.validate(); err != nil {
		return nil, fmt.Errorf("sqlitestore: %w", err)
	}

	if err := s.transact(ctx, upkeepPatience, s.setUp); err != nil {
		return nil, fmt.Errorf("sqlitestore: %w", err)
	}
	// A process may not live until its first sweep is due. This one also reads every
	// row, and so finds a damaged table now.
	if _, err := s.Sweep(ctx); err != nil {
		return nil, err
	}
	s.sweeps.postpone()
	return s, nil
}

func (s *Store) validate() error {
	if s.db == nil {
		return errors.New("the database is nil; pass the one from sql.Open")
	}
	if s.batcher.Timeout < time.Millisecond {
		return fmt.Errorf("WithTimeout(%v): pass at least time.Millisecond", s.batcher.Timeout)
	}
	return driver.CheckNamespace(s.namespace)
}

// rowID returns the id column of a key's row. It is part of the stored format.
func (s *Store) rowID(policy, key string) [16]byte {
	return driver.Digest(s.namespace, policy, key)
}

// Traits tells the limiter about the store.
func (s *Store) Traits() driver.Traits {
	type location struct {
		db        *sql.DB
		namespace string
	}
	return driver.Traits{
		Location:  location{db: s.db, namespace: s.namespace},
		Now:       s.clock,
		SetLogger: s.logger.Store,
	}
}

// Do implements ratelimit.Store.
func (s *Store) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	err := s.batcher.Do(ctx, action, ops)
	if err != nil {
		return fmt.Errorf("sqlitestore: %w", err)
	}
	return nil
}
