package pgstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit/driver"
)

// These error codes mean that another process got in the way. The server is well and
// has written nothing, so the transaction can start again.
const (
	uniqueViolation = "23505" // a missing row can't be locked, and another process inserted it first
	queryCanceled   = "57014" // other processes held the rows for too long
)

// maxContendedTimeouts is how many timeouts a batch may spend waiting for other processes.
const maxContendedTimeouts = 20

// errStaleConn marks a pooled connection that died, as in a restart, before anything
// was written.
var errStaleConn = errors.New("the connection was closed")

// A rowID is the id column: the digest of a namespace, a policy and a key, in that
// order. It is part of the stored format.
type rowID [16]byte

// transact is the batcher's Send. It decides the calls in one transaction, which it
// starts again after a stale connection or contention. It never does so once a commit
// may have happened, so a lost reply can't charge twice.
func (s *Store) transact(ctx context.Context, calls []*driver.Call) error {
	start := time.Now()
	var staleConns int32
	for {
		contended, err := s.attempt(ctx, calls)

		// After a restart, every connection in the pool may be stale.
		if errors.Is(err, errStaleConn) && staleConns < s.pool.Stat().MaxConns() {
			staleConns++
			continue
		}
		if err != nil {
			return err
		}
		if !contended {
			return nil
		}
		if time.Since(start) > maxContendedTimeouts*s.batcher.Timeout {
			return fmt.Errorf("%w: other processes keep the rows locked", driver.ErrOverloaded)
		}
	}
}

// attempt runs the transaction once. If another process got in the way, it rolls back
// and reports that.
func (s *Store) attempt(ctx context.Context, calls []*driver.Call) (contended bool, err error) {
	// The pool closes a connection that an error has left inside a transaction.
	err = s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		err := s.decide(ctx, conn.Conn(), calls)
		contended = isContention(err)
		if !contended {
			return err
		}
		driver.Replied(ctx)
		_, err = conn.Exec(ctx, "ROLLBACK")
		return err
	})
	return contended, err
}

func isContention(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (failure.Code == uniqueViolation || failure.Code == queryCanceled)
}

// decide is the transaction. It takes two round trips: one to lock and read, and one
// to write and commit.
func (s *Store) decide(ctx context.Context, conn *pgx.Conn, calls []*driver.Call) error {
	batch := driver.NewBatch(calls)
	ids := make([][]byte, len(batch.Rows))
	for i := range batch.Rows {
		ids[i] = batch.Rows[i].Digest[:]
	}

	stored, now, err := s.lockAndRead(ctx, conn, ids)
	if err != nil {
		if conn.IsClosed() {
			return fmt.Errorf("%w: %w", errStaleConn, err)
		}
		return err
	}
	driver.Replied(ctx)

	for i, id := range ids {
		batch.Rows[i].Load(stored[rowID(id)])
	}
	batch.Apply(now.UnixMicro() * int64(time.Microsecond))

	var inserts, updates columns
	for i, id := range ids {
		row := &batch.Rows[i]
		if !row.Changed {
			continue
		}
		if _, exists := stored[rowID(id)]; exists {
			updates.add(id, row)
		} else {
			inserts.add(id, row)
		}
	}
	if err := s.writeAndCommit(ctx, conn, inserts, updates); err != nil {
		return err
	}

	s.sweepIfDue()
	return nil
}

// lockAndRead begins the transaction and locks the rows that exist. It returns their
// states, and the time at which it had them all.
func (s *Store) lockAndRead(ctx context.Context, conn *pgx.Conn, ids [][]byte) (map[rowID][]byte, time.Time, error) {
	var (
		foundIDs [][]byte
		states   [][]byte
		now      time.Time
	)
	var queries pgx.Batch
	queries.Queue("BEGIN ISOLATION LEVEL READ COMMITTED") // stricter levels fail where this one waits
	queries.Queue(s.sql.settings)
	queries.Queue(s.sql.lock, ids).QueryRow(func(row pgx.Row) error {
		return row.Scan(&foundIDs, &states, &now)
	})
	if err := conn.SendBatch(ctx, &queries).Close(); err != nil {
		return nil, time.Time{}, err
	}

	stored := make(map[rowID][]byte, len(foundIDs))
	for i, id := range foundIDs {
		stored[rowID(id)] = states[i]
	}
	if s.clock != nil {
		now = s.clock()
	}
	return stored, now, nil
}

// writeAndCommit saves the rows and ends the transaction.
func (s *Store) writeAndCommit(ctx context.Context, conn *pgx.Conn, inserts, updates columns) error {
	// Inserts can wait for others' updates, so they go first: the other way could deadlock.
	var queries pgx.Batch
	if len(inserts.ids) > 0 {
		queries.Queue(s.sql.insert, inserts.ids, inserts.states, inserts.expiries, inserts.policies, s.namespace)
	}
	if len(updates.ids) > 0 {
		queries.Queue(s.sql.update, updates.ids, updates.states, updates.expiries)
	}

	if queries.Len() > 0 {
		queries.Queue("COMMIT")
	} else {
		queries.Queue("ROLLBACK") // a commit would make refusals wait for the disk
	}
	return conn.SendBatch(ctx, &queries).Close()
}

// columns are rows to write, as an array for each column.
type columns struct {
	ids      [][]byte
	states   [][]byte
	expiries []time.Time
	policies []string
}

func (c *columns) add(id []byte, row *driver.Row) {
	// An expiry that is rounded up seldom changes, which spares PostgreSQL the upkeep
	// of its indexes.
	expiry := time.Unix(0, row.State.Expires()).Truncate(time.Minute).Add(time.Minute)

	c.ids = append(c.ids, id)
	c.states = append(c.states, row.Encode())
	c.expiries = append(c.expiries, expiry)
	c.policies = append(c.policies, row.Policy)
}
