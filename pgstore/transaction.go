package pgstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/ratelimit/ratelimit/internal/batch"
)

const uniqueViolation = "23505"

// transact decides calls in a transaction of two round trips: lock and read, then
// write and commit. A row that doesn't exist can't be locked, so if another process
// inserts it first, the transaction fails and starts again. No other failure is
// retried, so a lost reply can't charge twice.
func (s *Store) transact(ctx context.Context, calls []*batch.Call) error {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // closes it if it is left inside the transaction
	for {
		err := s.decide(ctx, conn.Conn(), batch.Merge(calls))
		if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || failure.Code != uniqueViolation {
			return err
		}
		if _, err := conn.Exec(ctx, "ROLLBACK"); err != nil {
			return err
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
	if err != nil {
		return err
	}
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
