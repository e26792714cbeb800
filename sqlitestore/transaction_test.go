package sqlitestore_test

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mattn/go-sqlite3"

	"github.com/ratelimit/ratelimit/driver"
)

// A fault stands in for the disk, in running a statement that has no arguments.
type fault func(query string, run func() error) error

// A faultyFile is a database/sql connector whose statements pass through a fault.
type faultyFile struct {
	file
	fault atomic.Pointer[fault]
}

func (f *faultyFile) Driver() sqldriver.Driver { return new(sqlite3.SQLiteDriver) }

func (f *faultyFile) Connect(context.Context) (sqldriver.Conn, error) {
	conn, err := f.Driver().Open(f.dsn(wal))
	if err != nil {
		return nil, err
	}
	return faultyConn{SQLiteConn: conn.(*sqlite3.SQLiteConn), file: f}, nil
}

type faultyConn struct {
	*sqlite3.SQLiteConn
	file *faultyFile
}

func (c faultyConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	run := func() error {
		_, err := c.SQLiteConn.ExecContext(ctx, query, args)
		return err
	}
	if fault := c.file.fault.Load(); fault != nil {
		return sqldriver.ResultNoRows, (*fault)(query, run)
	}
	return sqldriver.ResultNoRows, run()
}

func openFaulty(t *testing.T) (*faultyFile, *sql.DB) {
	f := &faultyFile{file: newFile(t, "sqlite3")}
	db := sql.OpenDB(f)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { equal(t, "closing", db.Close(), nil) })
	return f, db
}

// failing returns a fault that fails, without running them, the statements that start with
// one of the prefixes.
func failing(err error, prefixes ...string) fault {
	return func(query string, run func() error) error {
		for _, prefix := range prefixes {
			if strings.HasPrefix(query, prefix) {
				return err
			}
		}
		return run()
	}
}

func TestAnErrorPromisesOnlyWhatIsTrue(t *testing.T) {
	errIO := sqlite3.Error{Code: sqlite3.ErrIoErr}
	errFull := sqlite3.Error{Code: sqlite3.ErrFull}
	failAfterCommit := func(query string, run func() error) error {
		if query == "COMMIT" {
			return errors.Join(run(), errIO)
		}
		return run()
	}

	cases := []struct {
		name    string
		fault   fault
		promise string
		used    int
	}{
		{name: "BEGIN fails", fault: failing(errIO, "BEGIN"), promise: "not applied"},
		{name: "COMMIT finds no room", fault: failing(errFull, "COMMIT"), promise: "overloaded"},
		{name: "ROLLBACK fails too", fault: failing(errFull, "COMMIT", "ROLLBACK"), promise: "overloaded"},
		{name: "COMMIT fails before it writes", fault: failing(errIO, "COMMIT"), promise: "may be applied"},
		{name: "COMMIT fails after it writes", fault: failAfterCommit, promise: "may be applied", used: 1},
		{name: "restoring fails", fault: failing(errIO, "PRAGMA busy_timeout = 5000"), promise: "applied", used: 1},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			f, db := openFaulty(t)
			store := newStore(t, db)

			f.fault.Store(&c.fault)
			equal(t, "promise", promise(take(store, "k")), c.promise)
			f.fault.Store(nil)

			equal(t, "busy_timeout", ask(t, db, "PRAGMA busy_timeout"), "5000")
			equal(t, "used", used(t, db, "k"), c.used)
		})
	}
}

func TestAStalledDiskGivesItsOutcomeLater(t *testing.T) {
	f, db := openFaulty(t)
	store := newStore(t, db, brief)

	thaw := make(chan struct{})
	f.fault.Store(new(fault(func(query string, run func() error) error {
		if query == "COMMIT" {
			<-thaw
		}
		return run()
	})))
	err := take(store, "k")
	equal(t, "the call behind it", promise(take(store, "k")), "overloaded")
	close(thaw)

	late, ok := errors.AsType[*driver.LateError](err)
	if !ok {
		t.Fatalf("got %v, want a LateError", err)
	}
	equal(t, "used, by the late reply", must(late.Wait())[0].Used, 1)
	equal(t, "used, in the file", used(t, db, "k"), 1)
}
