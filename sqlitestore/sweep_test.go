package sqlitestore_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/internal/testlog"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/sqlitestore"
)

const countRows = "SELECT count(*) FROM ratelimit_state"

// A clock starts fifteen seconds before the end of a month.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time { return storefixture.Clock().Add(time.Duration(c.elapsed.Load())) }

func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

func TestSweepDeletesOnlyWhatHasExpired(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		var c clock
		db := f.open(wal)
		store := newStore(t, db, sqlitestore.WithClock(c.now))
		for keys := range slices.Chunk(manyKeys(2500), 250) { // more than two steps
			equal(t, "error", take(store, keys...), nil)
		}
		limiter := newLimiter(store, "default = 1/s lockout 1h")
		must(limiter.Allow(t.Context(), ratelimit.Check{Key: "locked"}))
		must(limiter.Allow(t.Context(), ratelimit.Check{Key: "reset"}))
		equal(t, "error", limiter.Reset(t.Context(), ratelimit.Check{Key: "reset"}), nil)

		c.advance(15*time.Second - time.Nanosecond)
		equal(t, "removed in the month", must(store.Sweep(t.Context())), 1)
		c.advance(2 * time.Second)
		equal(t, "removed after it", must(store.Sweep(t.Context())), 2500)

		equal(t, "rows", ask(t, db, countRows), "1")
		equal(t, "allowed", must(limiter.Peek(t.Context(), ratelimit.Check{Key: "locked"})).Allowed, false)
	})
}

func TestNewSweeps(t *testing.T) {
	var c clock
	db := newFile(t, "sqlite").open(wal)
	equal(t, "error", take(newStore(t, db), "k"), nil)

	c.advance(time.Minute)
	newStore(t, db, sqlitestore.WithClock(c.now))
	equal(t, "rows", ask(t, db, countRows), "0")
}

func TestAStoreInUseSweepsEvenWhenTheFileIsFull(t *testing.T) {
	var c clock
	db := newFile(t, "sqlite").open(wal)
	db.SetMaxOpenConns(1)
	store := newStore(t, db, sqlitestore.WithClock(c.now))
	keys := manyKeys(400)
	equal(t, "error", take(store, keys[:250]...), nil)
	must(db.Exec("PRAGMA max_page_count = 1"))

	c.advance(time.Minute)
	store.MakeSweepDue()
	equal(t, "while it is full", promise(take(store, keys[250:]...)), "overloaded")
	testserver.Eventually(t, 20*time.Second, "the sweep", func() bool { return ask(t, db, countRows) == "0" })
	equal(t, "after the sweep", take(store, keys[250:]...), nil)
}

func TestAFailedSweepGoesToTheLimitersLogger(t *testing.T) {
	var c clock
	db := newFile(t, "sqlite").open(wal)
	store := newStore(t, db, sqlitestore.WithClock(c.now))
	log := new(testlog.Buffer)
	must(ratelimit.NewLimiter(ratelimit.Policies{"a": ratelimit.PerHour(1)}, ratelimit.WithStore(store), ratelimit.WithLogger(log.Logger())))
	equal(t, "error", take(store, "old"), nil)
	must(db.Exec("CREATE TRIGGER keep BEFORE DELETE ON ratelimit_state BEGIN SELECT RAISE(ABORT, 'no'); END"))

	c.advance(time.Minute)
	store.MakeSweepDue()
	equal(t, "error", take(store, "new"), nil)
	testserver.Eventually(t, 20*time.Second, "the warning", func() bool { return log.Has("expired rows weren't deleted") })
}
