package sqlitestore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/sqlitestore"
)

// brief is for tests that sit through a timeout. It is far below the busy_timeout of their
// connections.
var brief = sqlitestore.WithTimeout(200 * time.Millisecond)

// An obstacle keeps a store from writing until it is released.
type obstacle struct {
	name       string
	parameters string
	block      func(t *testing.T, f file, db *sql.DB) (release func())
	cause      string
}

var obstacles = []obstacle{
	{
		name:       "another writer",
		parameters: wal,
		block:      func(t *testing.T, f file, _ *sql.DB) func() { return hold(t, f.open(wal), "BEGIN IMMEDIATE") },
		cause:      "locked",
	},
	{
		name:       "another writer in a shared cache",
		parameters: wal + "&cache=shared",
		block:      func(t *testing.T, _ file, db *sql.DB) func() { return hold(t, db, "BEGIN IMMEDIATE") },
		cause:      "", // the driver may be waiting for the connection or for the lock
	},
	{
		name:       "a reader, which holds up the commit",
		parameters: rollback,
		block: func(t *testing.T, f file, _ *sql.DB) func() {
			return hold(t, f.open(rollback), "BEGIN", "SELECT * FROM ratelimit_format")
		},
		cause: "locked",
	},
	{
		name:       "a lock that holds up a new connection",
		parameters: rollback,
		block:      func(t *testing.T, _ file, db *sql.DB) func() { return hold(t, db, "BEGIN EXCLUSIVE") },
		cause:      "no connection",
	},
	{
		name:       "a busy pool",
		parameters: wal,
		block: func(t *testing.T, _ file, db *sql.DB) func() {
			db.SetMaxOpenConns(1)
			return hold(t, db, "BEGIN")
		},
		cause: "no connection",
	},
}

func onEachObstacle(t *testing.T, test func(t *testing.T, f file, o obstacle)) {
	for _, o := range obstacles {
		t.Run(o.name, func(t *testing.T) {
			t.Parallel()
			onEachDriver(t, func(t *testing.T, f file) { test(t, f, o) })
		})
	}
}

func TestALongWaitIsOverloadAndChargesNothing(t *testing.T) {
	onEachObstacle(t, func(t *testing.T, f file, o obstacle) {
		db := f.open(o.parameters)
		store := newStore(t, db, brief)

		release := o.block(t, f, db)
		for range 3 { // enough to be taken for an outage, if they were left waiting
			fails(t, take(store, "k"), "overloaded", o.cause)
		}
		release()

		// The driver may still be asleep in its own wait.
		testserver.Eventually(t, 20*time.Second, "a charge", func() bool {
			return promise(take(store, "k")) != "overloaded"
		})
		equal(t, "used", used(t, db, "k"), 1)
	})
}

func TestAShortWaitIsNoError(t *testing.T) {
	onEachObstacle(t, func(t *testing.T, f file, o obstacle) {
		db := f.open(o.parameters)
		store := newStore(t, db)

		release := o.block(t, f, db)
		var call sync.WaitGroup
		call.Go(func() { equal(t, "error", take(store, "k"), nil) })
		time.Sleep(50 * time.Millisecond)
		release()
		call.Wait()

		equal(t, "used", used(t, db, "k"), 1)
	})
}

func TestNewWaitsNoLongerThanItsContext(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		defer hold(t, f.open(wal), "BEGIN IMMEDIATE")()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()

		_, err := sqlitestore.New(ctx, f.open(wal), "app")
		equal(t, fmt.Sprint(err), errors.Is(err, context.DeadlineExceeded), true)
	})
}

func TestWhatIsAdmittedOnABusyFileIsLimitedAndRecordedOnce(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		t.Parallel()
		db := f.open(wal)
		limiter := newLimiter(newStore(t, db, brief), "quota = 1000000000/month fail-open")
		allow := func(cost int) bool {
			return must(limiter.Allow(t.Context(), ratelimit.Check{Policy: "quota", Key: "k", Cost: cost})).Allowed
		}
		equal(t, "before", allow(400_000_000), true)

		release := hold(t, db, "BEGIN IMMEDIATE")
		for _, want := range []bool{true, true, false, false} {
			equal(t, "while it is locked", allow(250_000_000), want)
		}
		equal(t, "outage", limiter.Status().Err, nil)
		release()

		testserver.Eventually(t, 20*time.Second, "the write-back", func() bool {
			return limiter.Status().Backlog == ratelimit.Backlog{} && used(t, db, "k") > 400_000_000
		})
		equal(t, "used", used(t, db, "k"), 900_000_000)
	})
}

func TestAFullFileIsOverloadAndChargesNothing(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		for _, parameters := range []string{wal, rollback} {
			db := newFile(t, f.driverName).open(parameters)
			db.SetMaxOpenConns(1)
			store := newStore(t, db)
			equal(t, "error", take(store, "0"), nil)

			must(db.Exec("PRAGMA max_page_count = 1")) // SQLite raises this to the present size.
			fails(t, take(store, manyKeys(200)...), "overloaded", "database or disk is full")
			equal(t, "rows", ask(t, db, "SELECT count(*) FROM ratelimit_state"), "1")
			equal(t, "a row that needs no more room", take(store, "0"), nil)

			must(db.Exec("PRAGMA max_page_count = 1000"))
			equal(t, "with room again", take(store, manyKeys(200)...), nil)
			equal(t, "used", used(t, db, "0"), 3)
		}
	})
}

func TestAClosedDatabaseAppliesNothing(t *testing.T) {
	db := newFile(t, "sqlite").open(wal)
	store := newStore(t, db)
	equal(t, "closing", db.Close(), nil)
	fails(t, take(store, "k"), "not applied", "database is closed")
}
