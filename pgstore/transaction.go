package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ratelimit/ratelimit/internal/batch"
)

// transact decides calls in one transaction of two round trips: lock and read, then
// write and commit. It is never retried, so a lost reply can't charge twice.
func (s *Store) transact(ctx context.Context, calls []*batch.Call) error {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // closes it if it is left inside the transaction

	merged := batch.Merge(calls)
	ids, policies := make([][]byte, len(merged.Rows)), make([]string, len(merged.Rows))
	for i := range merged.Rows {
		row := &merged.Rows[i]
		digest := batch.Digest(s.namespace, row.Policy, row.Key)
		ids[i], policies[i] = digest[:], row.Policy
	}
	now, stored, err := s.lockAndRead(ctx, conn.Conn(), ids, policies)
	if err != nil {
		return err
	}
	for i := range merged.Rows {
		merged.Rows[i].Load(stored[i])
	}
	merged.Apply(now.UnixMicro() * int64(time.Microsecond))
	if err := s.writeAndCommit(ctx, conn.Conn(), ids, merged.Rows); err != nil {
		return err
	}
	s.sweepIfDue()
	return nil
}

func (s *Store) lockAndRead(ctx context.Context, conn *pgx.Conn, ids [][]byte, policies []string) (now time.Time, stored [][]byte, err error) {
	var b pgx.Batch
	b.Queue("BEGIN ISOLATION LEVEL READ COMMITTED") // stricter levels fail where this one waits
	b.Queue(s.sql.limitWaits)
	b.Queue(s.sql.lock, s.namespace, ids, policies)
	b.Queue(s.sql.read, ids).QueryRow(func(row pgx.Row) error { return row.Scan(&now, &stored) })
	if err = conn.SendBatch(ctx, &b).Close(); s.clock != nil {
		now = s.clock()
	}
	return now, stored, err
}

func (s *Store) writeAndCommit(ctx context.Context, conn *pgx.Conn, ids [][]byte, rows []batch.Row) error {
	var changed, states [][]byte
	var expiries []time.Time
	for i := range rows {
		if row := &rows[i]; row.Changed {
			state, expires := []byte{}, row.State.Expires()
			if expires > 0 {
				state, _ = row.State.AppendBinary(nil)
			}
			// Rounded up, it seldom changes, which spares PostgreSQL the indexes' upkeep.
			rounded := time.Unix(0, expires).Truncate(time.Minute).Add(time.Minute)
			changed, states, expiries = append(changed, ids[i]), append(states, state), append(expiries, rounded)
		}
	}
	var b pgx.Batch
	if len(changed) == 0 {
		b.Queue("ROLLBACK") // refusals then don't wait for the disk
	} else {
		b.Queue(s.sql.write, s.namespace, changed, states, expiries)
		b.Queue("COMMIT")
	}
	return conn.SendBatch(ctx, &b).Close()
}
