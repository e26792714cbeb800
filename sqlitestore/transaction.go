package sqlitestore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// A transaction is one of the application's connections, borrowed to lock the file, write
// and commit. It isn't a sql.Tx, which can't begin IMMEDIATE or try its commit again.
//
// Its statements have no context. A driver that interrupts one may report an error
// though it took effect.
type transaction struct {
	conn        *sql.Conn
	busyTimeout int  // the application's setting, in milliseconds, if it has been turned off
	open        bool // BEGIN has succeeded, and COMMIT hasn't
}

func borrowConnection(ctx context.Context, db *sql.DB) (*transaction, error) {
	tx := new(transaction)
	// A new connection runs the pragmas in its DSN, and some of them need the lock.
	err := retryWhileLocked(ctx, func() (err error) {
		tx.conn, err = db.Conn(ctx)
		return err
	})
	return tx, err
}

// lock begins the transaction, as soon as no other connection is writing.
func (tx *transaction) lock(ctx context.Context) error {
	// SQLite's own wait would last as long as the application chose, often five seconds, and
	// asks so seldom that it would miss the gaps between another store's transactions.
	if err := tx.queryRow("PRAGMA busy_timeout").Scan(&tx.busyTimeout); err != nil {
		return fmt.Errorf("reading SQLite's busy_timeout: %w", err)
	}
	if tx.busyTimeout > 0 {
		if err := tx.exec("PRAGMA busy_timeout = 0"); err != nil {
			return err
		}
	}

	// A deferred transaction would read first, and fail if another had written since.
	err := retryWhileLocked(ctx, func() error { return tx.exec("BEGIN IMMEDIATE") })
	tx.open = err == nil
	return err
}

// commit has to wait for readers if the file isn't in WAL mode.
func (tx *transaction) commit(ctx context.Context) error {
	err := retryWhileLocked(ctx, func() error { return tx.exec("COMMIT") })
	tx.open = err != nil
	return err
}

// release returns the connection to the pool as it was found, or else closes it, which
// also rolls back.
func (tx *transaction) release() {
	if err := tx.restore(); err != nil {
		// This is how database/sql is told to close a connection.
		_ = tx.conn.Raw(func(any) error { return sqldriver.ErrBadConn })
	}
	_ = tx.conn.Close() // It fails only if the connection is closed already.
}

func (tx *transaction) restore() error {
	if tx.open {
		err := tx.exec("ROLLBACK")
		if err != nil && !isRolledBackAlready(err) {
			return err
		}
	}
	if tx.busyTimeout > 0 {
		return tx.exec(fmt.Sprint("PRAGMA busy_timeout = ", tx.busyTimeout))
	}
	return nil
}

func (tx *transaction) exec(query string, args ...any) error {
	_, err := tx.conn.ExecContext(context.Background(), query, args...)
	return err
}

func (tx *transaction) query(query string, args ...any) (*sql.Rows, error) {
	return tx.conn.QueryContext(context.Background(), query, args...)
}

func (tx *transaction) queryRow(query string, args ...any) *sql.Row {
	return tx.conn.QueryRowContext(context.Background(), query, args...)
}

func (tx *transaction) prepare(query string) (*sql.Stmt, error) {
	return tx.conn.PrepareContext(context.Background(), query)
}

// retryWhileLocked calls try until it meets no lock or ctx ends, and returns its last error.
func retryWhileLocked(ctx context.Context, try func() error) error {
	for {
		err := try()
		if !isLocked(err) || ctx.Err() != nil {
			return err
		}
		driver.Replied(ctx)
		time.Sleep(retryInterval)
	}
}
