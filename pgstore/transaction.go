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
	"github.com/ratelimit/ratelimit/internal/batch"
)

// The errors after which a transaction starts again: the server is well, and has
// written nothing.
const (
	uniqueViolation = "23505" // a missing row can't be locked, and another process inserted it first
	queryCanceled   = "57014" // other processes held the rows for too long
)

// maxContention is how many timeouts a batch may spend waiting for other processes.
const maxContention = 20

// errStale marks a pooled connection that died, as in a restart, before anything was written.
var errStale = errors.New("the connection was closed")

// transact decides calls in a transaction of two round trips: lock and read, then
// write and commit. It never starts again once a commit may have happened, so a lost
// reply can't charge twice.
func (s *Store) transact(ctx context.Context, calls []*batch.Call) error {
	start := time.Now()
	for stale := int32(0); ; {
		var again bool
		err := s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { // closes one left inside a transaction
			err := s.decide(ctx, conn.Conn(), batch.Merge(calls))
			failure, _ := errors.AsType[*pgconn.PgError](err)
			if again = failure != nil && (failure.Code == uniqueViolation || failure.Code == queryCanceled); again {
				batch.Replied(ctx)
				_, err = conn.Exec(ctx, "ROLLBACK")
			}
			return err
		})
		switch {
		case errors.Is(err, errStale) && stale < s.pool.Stat().MaxConns():
			stale++
		case err != nil || !again:
			return err
		case time.Since(start) > maxContention*s.queue.Timeout:
			return fmt.Errorf("%w: other processes keep the rows locked", driver.ErrOverloaded)
		}
	}
}

func (s *Store) decide(ctx context.Context, conn *pgx.Conn, merged batch.Merged) error {
	ids := make([][]byte, len(merged.Rows))
	for i := range merged.Rows {
		digest := batch.Digest(s.namespace, merged.Rows[i].Policy, merged.Rows[i].Key)
		ids[i] = digest[:]
	}
	stored, now, err := s.lock(ctx, conn, ids)
	if err != nil && conn.IsClosed() {
		return fmt.Errorf("%w: %w", errStale, err)
	} else if err != nil {
		return err
	}
	batch.Replied(ctx)
	for i, id := range ids {
		merged.Rows[i].Load(stored[[16]byte(id)])
	}
	merged.Apply(now.UnixMicro() * int64(time.Microsecond))

	var inserts, updates columns
	for i, id := range ids {
		if _, exists := stored[[16]byte(id)]; exists {
			updates.addIfChanged(id, &merged.Rows[i])
		} else {
			inserts.addIfChanged(id, &merged.Rows[i])
		}
	}
	return s.commit(ctx, conn, inserts, updates)
}

func (s *Store) lock(ctx context.Context, conn *pgx.Conn, ids [][]byte) (stored map[[16]byte][]byte, now time.Time, err error) {
	var found, states [][]byte
	var b pgx.Batch
	b.Queue("BEGIN ISOLATION LEVEL READ COMMITTED") // stricter levels fail where this one waits
	b.Queue(s.sql.settings)
	b.Queue(s.sql.lock, ids).QueryRow(func(row pgx.Row) error { return row.Scan(&found, &states, &now) })
	if err := conn.SendBatch(ctx, &b).Close(); err != nil {
		return nil, now, err
	}
	stored = make(map[[16]byte][]byte, len(found))
	for i, id := range found {
		stored[[16]byte(id)] = states[i]
	}
	if s.clock != nil {
		now = s.clock()
	}
	return stored, now, nil
}

// columns are rows to write, as an array for each column.
type columns struct {
	ids, states [][]byte
	expiries    []time.Time
	policies    []string
}

func (c *columns) addIfChanged(id []byte, row *batch.Row) {
	if !row.Changed {
		return
	}
	state, expires := []byte{}, row.State.Expires()
	if expires > 0 {
		state, _ = row.State.AppendBinary(make([]byte, 0, 48))
	}
	// Rounded up, it seldom changes, which spares PostgreSQL the indexes' upkeep.
	rounded := time.Unix(0, expires).Truncate(time.Minute).Add(time.Minute)
	c.ids, c.states, c.expiries, c.policies = append(c.ids, id), append(c.states, state), append(c.expiries, rounded), append(c.policies, row.Policy)
}

func (s *Store) commit(ctx context.Context, conn *pgx.Conn, inserts, updates columns) error {
	var b pgx.Batch
	// Inserts can wait for others' updates, so they go first: the other way could deadlock.
	if inserts.ids != nil {
		b.Queue(s.sql.insert, inserts.ids, inserts.states, inserts.expiries, inserts.policies, s.namespace)
	}
	if updates.ids != nil {
		b.Queue(s.sql.update, updates.ids, updates.states, updates.expiries)
	}
	if b.Len() == 0 {
		b.Queue("ROLLBACK") // refusals then don't wait for the disk
	} else {
		b.Queue("COMMIT")
	}
	if err := conn.SendBatch(ctx, &b).Close(); err != nil {
		return err
	}
	s.sweepIfDue()
	return nil
}
