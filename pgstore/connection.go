package pgstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit/driver"
)

// acquire takes a connection from the pool. If it gives up while the pool is making one,
// the pool carries on, and a later batch has it.
func (s *Store) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timing.connect)
	defer cancel()

	stat := s.pool.Stat()
	if stat.AcquiredConns()+stat.ConstructingConns() < stat.MaxConns() {
		// A new connection takes several round trips, which the pool doesn't report.
		excuse := time.AfterFunc(s.timing.lockWait, func() { s.excuseSilenceUntil(ctx, ctx.Done()) })
		defer excuse.Stop()
		return s.pool.Acquire(ctx)
	}

	// A deadline would also break off the ping with which the pool checks a connection.
	giveUp := time.AfterFunc(s.timing.poolWait, cancel)
	defer giveUp.Stop()
	conn, err := s.pool.Acquire(ctx)
	if !errors.Is(err, context.Canceled) {
		return conn, err
	}
	if s.answeredAt.Load() == nil {
		return nil, errors.New("every connection of the pool is waiting for the server")
	}
	return nil, errPoolBusy
}

// attempt runs the transaction once, on a connection that is ready for it, and rolls back
// what it leaves open.
func (s *Store) attempt(ctx context.Context, calls []*driver.Call, mayWait bool) error {
	pooled, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer pooled.Release()
	driver.Replied(ctx) // to connect or to ping, the pool may have needed a round trip

	conn := pooled.Conn()
	err = s.prepareIfNew(ctx, conn)
	if err == nil {
		batch := driver.NewBatch(calls)
		turn, earlier := s.turns.begin(batch.Rows, mayWait)
		defer s.turns.end(turn)
		s.awaitTurn(ctx, turn, earlier)
		err = s.decide(ctx, conn, batch, mayWait)
	}

	if err != nil && conn.IsClosed() {
		return fmt.Errorf("%w: %w", errConnLost, err)
	}
	if err != nil && !errors.Is(classify(err), driver.ErrOverloaded) {
		// The fault may be this session's, as on a primary that has become a standby.
		_ = conn.Close(ctx)
		return err
	}
	s.rollBack(ctx, conn)
	return err
}

// rollBack ends the connection's transaction, if it has one. A failure changes no outcome:
// the pool closes a connection that is left in a transaction, which ends it too.
func (s *Store) rollBack(ctx context.Context, conn *pgx.Conn) {
	const noTransaction = 'I'
	if conn.PgConn().TxStatus() != noTransaction {
		_ = s.exec(ctx, conn, "ROLLBACK")
	}
}

// prepareIfNew prepares the statements on a connection that lacks them. It does so in a
// transaction with the usual limits, since preparing waits for a locked table.
func (s *Store) prepareIfNew(ctx context.Context, conn *pgx.Conn) error {
	if !s.needsPreparing(conn) {
		return nil
	}
	if err := s.exec(ctx, conn, beginSQL+";"+s.sql.settings); err != nil {
		return err
	}
	if err := s.prepare(ctx, conn); err != nil {
		return err
	}
	return s.exec(ctx, conn, "ROLLBACK")
}

func (s *Store) needsPreparing(conn *pgx.Conn) bool {
	return s.mayPrepare && conn.PgConn().CustomData()[s.sql.preparedMark] == nil
}

// prepare does in steps what pgx's statement cache would do unseen. That cache makes two
// round trips of a statement's first use, and three of its next use after any error, which
// from a distance would pass for a silent server.
func (s *Store) prepare(ctx context.Context, conn *pgx.Conn) error {
	for _, sql := range s.sql.ofTransactions() {
		err := s.timing.roundTrip(ctx, func() error {
			_, err := conn.Prepare(ctx, sql, sql)
			return err
		})
		if err != nil {
			return err
		}
	}
	conn.PgConn().CustomData()[s.sql.preparedMark] = true
	return nil
}

func (s *Store) exec(ctx context.Context, conn *pgx.Conn, sql string) error {
	return s.timing.roundTrip(ctx, func() error {
		_, err := conn.Exec(ctx, sql)
		return err
	})
}

func (s *Store) send(ctx context.Context, conn *pgx.Conn, queries *pgx.Batch) error {
	return s.timing.roundTrip(ctx, func() error { return conn.SendBatch(ctx, queries).Close() })
}
