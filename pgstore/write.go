package pgstore

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/ratelimit/ratelimit/driver"
)

// writeAndCommit saves the rows and ends the transaction. With insertSingly, each new row
// has a statement of its own, so that a failure shows which row is held.
func (s *Store) writeAndCommit(ctx context.Context, conn *pgx.Conn, inserts, updates columns, insertSingly bool) error {
	rowsPerInsert := len(inserts.ids)
	if insertSingly {
		rowsPerInsert = 1
	}

	// Inserts can wait for others' updates, so they go first: the other way could deadlock.
	var queries pgx.Batch
	for from := 0; from < len(inserts.ids); from += rowsPerInsert {
		rows := inserts.slice(from, from+rowsPerInsert)
		queries.Queue(s.sql.insert, rows.ids, rows.states, rows.expiries, rows.policies, s.namespace)
	}
	if len(updates.ids) > 0 {
		queries.Queue(s.sql.update, updates.ids, updates.states, updates.expiries)
	}
	writes := queries.Len()
	queries.Queue(commitSQL)

	if err := ctx.Err(); err != nil {
		return err
	}
	succeeded, err := s.sendAndCount(ctx, conn, &queries)
	if succeeded > writes {
		return nil
	}
	if !provesRollback(err, succeeded == writes) {
		return fmt.Errorf("%w: %w", errCommitUnknown, err)
	}
	if insertSingly && succeeded < len(inserts.ids) && hasCode(err, lockNotAvailable) {
		_ = s.holds.found(rowID(inserts.ids[succeeded]), inserter) // The next attempt fails its calls.
	}
	return err
}

// sendAndCount is send, and also returns how many of the queries succeeded.
func (s *Store) sendAndCount(ctx context.Context, conn *pgx.Conn, queries *pgx.Batch) (succeeded int, err error) {
	count := func(pgconn.CommandTag) error {
		succeeded++
		return nil
	}
	for _, query := range queries.QueuedQueries {
		query.Exec(count)
	}
	err = s.send(ctx, conn, queries)
	return succeeded, err
}

// columns are rows to write, as an array for each column.
type columns struct {
	ids      [][]byte
	states   [][]byte
	expiries []time.Time
	policies []string
}

func (c *columns) add(row *driver.Row) {
	// An expiry that is rounded up seldom changes, which spares PostgreSQL the upkeep
	// of its indexes.
	expiry := time.Unix(0, row.State.Expires()).Truncate(time.Minute).Add(time.Minute)

	c.ids = append(c.ids, row.Digest[:])
	c.states = append(c.states, row.Encode())
	c.expiries = append(c.expiries, expiry)
	c.policies = append(c.policies, row.Policy)
}

func (c *columns) slice(from, to int) columns {
	return columns{
		ids:      c.ids[from:to],
		states:   c.states[from:to],
		expiries: c.expiries[from:to],
		policies: c.policies[from:to],
	}
}
