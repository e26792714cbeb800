package sqlitestore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/mattn/go-sqlite3"
	_ "modernc.org/sqlite"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/sqlitestore"
)

// Both drivers read these parameters.
const (
	wal      = "_busy_timeout=5000&_journal_mode=WAL&_synchronous=OFF"
	rollback = "_busy_timeout=5000&_journal_mode=DELETE&_synchronous=OFF"
)

var (
	// patient keeps a slow test machine from being taken for an overload.
	patient = sqlitestore.WithTimeout(20 * time.Second)

	// stopped keeps the month from turning.
	stopped = sqlitestore.WithClock(storefixture.Clock)
)

// A file is a database that doesn't exist yet, and the driver to open it with.
type file struct {
	t          *testing.T
	driverName string
	path       string
}

// onEachDriver runs a test with modernc.org/sqlite and with mattn/go-sqlite3.
func onEachDriver(t *testing.T, test func(t *testing.T, f file)) {
	for _, driverName := range []string{"sqlite", "sqlite3"} {
		t.Run(driverName, func(t *testing.T) { test(t, newFile(t, driverName)) })
	}
}

func newFile(t *testing.T, driverName string) file {
	return file{t: t, driverName: driverName, path: filepath.Join(t.TempDir(), "limits.db")}
}

func (f file) dsn(parameters string) string { return "file:" + f.path + "?" + parameters }

func (f file) open(parameters string) *sql.DB { return open(f.t, f.driverName, f.dsn(parameters)) }

func open(t *testing.T, driverName, dsn string) *sql.DB {
	db := must(sql.Open(driverName, dsn))
	t.Cleanup(func() { equal(t, "closing", db.Close(), nil) })
	return db
}

// newStore returns a patient store with a stopped clock, unless opts say otherwise.
func newStore(t *testing.T, db *sql.DB, opts ...sqlitestore.Option) *sqlitestore.Store {
	t.Helper()
	store, err := sqlitestore.New(t.Context(), db, "app", append([]sqlitestore.Option{patient, stopped}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func errorOfNew(t *testing.T, db *sql.DB) error {
	_, err := sqlitestore.New(t.Context(), db, "app")
	return err
}

func newLimiter(store ratelimit.Store, policies string) *ratelimit.PolicyLimiter {
	return must(ratelimit.NewLimiter(must(ratelimit.ParsePolicies(policies)), ratelimit.WithStore(store)))
}

var quota = &driver.Rule{Name: "quota", Label: "quota", Algorithm: driver.Monthly, Limit: 1_000_000_000, Cost: 1}

// take charges one token of quota to each key, with no limiter to cover for a failure.
func take(store *sqlitestore.Store, keys ...string) error {
	ops := make([]driver.Op, len(keys))
	for i, key := range keys {
		ops[i] = driver.Op{Rule: quota, Key: key, Cost: 1}
	}
	return store.Do(context.Background(), driver.Take, ops)
}

// used returns how much of quota the file has recorded for a key.
func used(t *testing.T, db *sql.DB, key string) int {
	t.Helper()
	ops := []driver.Op{{Rule: quota, Key: key, Cost: 1}}
	equal(t, "peeking", newStore(t, db).Do(t.Context(), driver.Peek, ops), nil)
	return int(ops[0].Used)
}

// promise returns what an error tells the limiter.
func promise(err error) string {
	_, late := errors.AsType[*driver.LateError](err)
	switch {
	case err == nil:
		return "applied"
	case late:
		return "late"
	case errors.Is(err, driver.ErrOverloaded):
		return "overloaded"
	case errors.Is(err, driver.ErrNotApplied):
		return "not applied"
	default:
		return "may be applied"
	}
}

// hold runs statements on one connection, and keeps it until release rolls back.
func hold(t *testing.T, db *sql.DB, begin ...string) (release func()) {
	conn := must(db.Conn(t.Context()))
	for _, statement := range begin {
		must(conn.ExecContext(t.Context(), statement))
	}
	return func() {
		must(conn.ExecContext(t.Context(), "ROLLBACK"))
		equal(t, "releasing", conn.Close(), nil)
	}
}

// ask returns the one value that a query gives.
func ask(t *testing.T, db *sql.DB, query string) (value string) {
	t.Helper()
	equal(t, query, db.QueryRow(query).Scan(&value), nil)
	return value
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t *testing.T, err error, text string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %q, which doesn't mention %q", fmt.Sprint(err), text)
	}
}

// fails checks what an error promises, and that it names its cause.
func fails(t *testing.T, err error, wantPromise, cause string) {
	t.Helper()
	equal(t, fmt.Sprint("the promise of ", err), promise(err), wantPromise)
	mentions(t, err, cause)
}
