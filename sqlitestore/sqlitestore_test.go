package sqlitestore_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/sqlitestore"
	"github.com/ratelimit/ratelimit/storetest"
)

func TestConformance(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		t.Parallel()
		storetest.Run(t, func(t *testing.T, now func() time.Time) ratelimit.Store {
			return newStore(t, newFile(t, f.driverName).open(wal), sqlitestore.WithClock(now))
		})
	})
}

func TestThePackageImportsNoDriver(t *testing.T) {
	const moduleOfEach = "{{with .Module}}{{.Path}}{{end}}"
	output := must(exec.Command("go", "list", "-deps", "-f", moduleOfEach, ".").Output())
	equal(t, "it lists the package itself", strings.Contains(string(output), "ratelimit/sqlitestore"), true)
	for module := range strings.FieldsSeq(string(output)) {
		equal(t, module+" is ours", strings.HasPrefix(module, "github.com/ratelimit/ratelimit"), true)
	}
}

func TestMistakesAreErrors(t *testing.T) {
	db := newFile(t, "sqlite").open(wal)
	ctx := t.Context()

	_, err := sqlitestore.New(ctx, nil, "app")
	mentions(t, err, "the database is nil")
	_, err = sqlitestore.New(ctx, db, "")
	mentions(t, err, "namespace")
	_, err = sqlitestore.New(ctx, db, "app", nil)
	mentions(t, err, "an option is nil")
	_, err = sqlitestore.New(ctx, db, "app", sqlitestore.WithTimeout(100))
	mentions(t, err, "WithTimeout(100ns)")

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_, err = sqlitestore.New(cancelled, db, "app")
	equal(t, fmt.Sprint(err), errors.Is(err, context.Canceled), true)
}

func TestNamespacesCountApart(t *testing.T) {
	db := newFile(t, "sqlite").open(wal)
	other := must(sqlitestore.New(t.Context(), db, "other", patient, stopped))
	equal(t, "error", take(other, "k"), nil)
	equal(t, "used", used(t, db, "k"), 0)
}

func TestTwoDifferentDefaultsCannotShareANamespace(t *testing.T) {
	db := newFile(t, "sqlite").open(wal)
	site := newLimiter(newStore(t, db), "default = 100/minute")
	_, err := ratelimit.NewLimiter(ratelimit.Policies{"default": ratelimit.PerHour(5)}, ratelimit.WithStore(newStore(t, db)))
	mentions(t, err, "a name of its own")
	runtime.KeepAlive(site)
}

// With no parameters, modernc.org/sqlite waits for no lock, and neither driver uses WAL.
func TestTheApplicationSharesThePool(t *testing.T) {
	setUps := []struct {
		parameters  string
		connections int
	}{
		{parameters: "", connections: 1},
		{parameters: wal, connections: 1},
		{parameters: wal, connections: 8},
		{parameters: rollback, connections: 8},
	}
	onEachDriver(t, func(t *testing.T, f file) {
		for _, setUp := range setUps {
			db := newFile(t, f.driverName).open(setUp.parameters)
			db.SetMaxOpenConns(setUp.connections)
			must(db.Exec("CREATE TABLE orders (id INTEGER PRIMARY KEY)"))
			store := newStore(t, db)

			var requests sync.WaitGroup
			for range 4 {
				requests.Go(func() {
					for range 10 {
						equal(t, "taking", take(store, "k"), nil)
						_, err := db.Exec("INSERT INTO orders DEFAULT VALUES")
						equal(t, "the application's write", err, nil)
					}
				})
			}
			requests.Wait()

			equal(t, "used", used(t, db, "k"), 40)
			equal(t, "orders", ask(t, db, "SELECT count(*) FROM orders"), "40")
			equal(t, "connections kept", db.Stats().InUse, 0)
		}
	})
}

func TestTheConnectionIsLeftAsItWasFound(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		db := f.open("")
		db.SetMaxOpenConns(1)
		settings := map[string]string{
			"busy_timeout":   "1234",
			"synchronous":    "0",
			"journal_mode":   "truncate",
			"user_version":   "77",
			"application_id": "88",
		}
		for name, value := range settings {
			must(db.Exec("PRAGMA " + name + " = " + value))
		}
		check := func(when string) {
			for name, value := range settings {
				equal(t, name+" "+when, ask(t, db, "PRAGMA "+name), value)
			}
			hold(t, db, "BEGIN")() // This fails inside a transaction.
		}

		store := newStore(t, db, brief)
		check("after New")
		equal(t, "error", take(store, "k"), nil)
		check("after a charge")

		release := hold(t, f.open(""), "BEGIN IMMEDIATE")
		equal(t, "on a busy file", promise(take(store, "k")), "overloaded")
		release()
		check("after a wait")

		must(db.Exec("DROP TABLE ratelimit_state"))
		fails(t, take(store, "k"), "not applied", "no such table")
		check("after a failure")
	})
}

// An application that runs BEGIN on the pool leaves its transaction on an idle connection.
func TestTheApplicationsOpenTransactionIsNeitherJoinedNorEnded(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		db := f.open(wal)
		db.SetMaxOpenConns(1)
		store := newStore(t, db)

		must(db.Exec("BEGIN"))
		must(db.Exec("CREATE TABLE orders (id)"))
		fails(t, take(store, "k"), "not applied", "within a transaction")
		must(db.Exec("COMMIT"))

		equal(t, "orders", ask(t, db, "SELECT count(*) FROM orders"), "0")
		equal(t, "used", used(t, db, "k"), 0)
	})
}
