package sqlitestore_test

import (
	"bytes"
	"encoding/hex"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/sqlitestore"
)

// testdata/version1.db holds storefixture.Version1. Every later release must read it as it
// stands: never change it.
func TestFormatVersion1(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		equal(t, "copying", os.WriteFile(f.path, must(os.ReadFile("testdata/version1.db")), 0o600), nil)
		db := f.open("")
		storefixture.CheckVersion1(t, must(sqlitestore.New(t.Context(), db, "fixture", patient, stopped)))

		fresh := newFile(t, f.driverName).open(wal)
		newStore(t, fresh)
		const layout = "SELECT group_concat(sql) || (SELECT version FROM ratelimit_format) FROM sqlite_master"
		equal(t, "the layout of a new file", ask(t, fresh, layout), ask(t, db, layout))
	})
}

// The file's own layout is the same for states of both versions.
func TestFormatVersion2(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		db := f.open(wal)
		store := must(sqlitestore.New(t.Context(), db, "fixture", patient, stopped))
		for _, c := range storefixture.Version2 {
			id := must(hex.DecodeString(c.PostgresID))
			state := must(hex.DecodeString(c.State))
			must(db.Exec("INSERT INTO ratelimit_state VALUES (?, 'fixture', ?, ?, 1e12)", id, c.Policy, state))
		}
		storefixture.CheckVersion2(t, store)
	})
}

func TestWhatIsWritten(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		db := f.open(wal)
		storefixture.CheckWrites(t, newStore(t, db), func() []byte {
			return must(hex.DecodeString(ask(t, db, "SELECT hex(state) FROM ratelimit_state")))
		})
	})
}

func TestARowIsAsDocumented(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		db := f.open(wal)
		equal(t, "error", take(newStore(t, db), "secret"), nil)

		const row = `SELECT printf('%s %s %s %s %d %s', lower(hex(id)), namespace, policy,
			typeof(state), length(state), datetime(expires_at, 'unixepoch')) FROM ratelimit_state`
		id := storefixture.Digest("app\x00quota\x00secret")
		equal(t, "row", ask(t, db, row), id+" app quota blob 42 2059-01-01 00:00:01")
	})
}

func TestALaterFormatIsRefusedAndLeftAlone(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		db := f.open(rollback)
		must(db.Exec("CREATE TABLE ratelimit_format (version INTEGER PRIMARY KEY); INSERT INTO ratelimit_format VALUES (2)"))
		before := must(os.ReadFile(f.path))

		mentions(t, errorOfNew(t, db), "format version 2, and this release reads only version 1; upgrade")
		equal(t, "the file is unchanged", bytes.Equal(must(os.ReadFile(f.path)), before), true)
	})
}

func TestUnreadableStateIsReportedAndLimited(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		db := f.open(wal)
		store := newStore(t, db)
		id := driver.Digest("app", "default", "k")

		values := []any{"text", 7, 0.5} // SQLite lets any column hold any type.
		for _, value := range storefixture.Unreadable() {
			values = append(values, value)
		}
		for _, value := range values {
			must(db.Exec("REPLACE INTO ratelimit_state VALUES (?, 'app', 'default', ?, 1e12)", id[:], value))
			storefixture.CheckUnreadable(t, store)
		}
	})
}

func TestStoresStartTogetherOnANewFile(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		for _, parameters := range []string{"", "_busy_timeout=0&_journal_mode=WAL"} {
			f := newFile(t, f.driverName)
			var stores sync.WaitGroup
			for range 6 {
				stores.Go(func() { equal(t, "error", errorOfNew(t, f.open(parameters)), nil) })
			}
			stores.Wait()
		}
	})
}

func TestADatabaseInMemoryNeedsOneConnection(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		for _, dsn := range []string{":memory:", "file::memory:", "file:limits?mode=memory", ""} {
			db := open(t, f.driverName, dsn)
			mentions(t, errorOfNew(t, db), "call SetMaxOpenConns(1)")
			db.SetMaxOpenConns(2)
			mentions(t, errorOfNew(t, db), "call SetMaxOpenConns(1)")

			db.SetMaxOpenConns(1)
			equal(t, "error", take(newStore(t, db), "k"), nil)
			equal(t, "used", used(t, db, "k"), 1)
		}
	})
}

func TestNewRefusesAFileThatItCannotUse(t *testing.T) {
	cases := []struct {
		name       string
		parameters string
		sql        string // run before New
		want       string
	}{
		{name: "full", sql: "PRAGMA max_page_count = 1", want: "database or disk is full"},
		{name: "no journal", parameters: "_journal_mode=OFF", want: "journal_mode is OFF"},
		{name: "another table", sql: "CREATE TABLE ratelimit_state (key, count)", want: "must be the store's own"},
		{
			name: "no primary key",
			sql:  "CREATE TABLE ratelimit_state (id, namespace, policy, state, expires_at)",
			want: "must be the store's own",
		},
		{name: "another format table", sql: "CREATE TABLE ratelimit_format (name)", want: "table ratelimit_format"},
	}
	onEachDriver(t, func(t *testing.T, f file) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				db := newFile(t, f.driverName).open(c.parameters)
				if c.sql != "" {
					must(db.Exec(c.sql))
				}
				mentions(t, errorOfNew(t, db), c.want)
			})
		}

		missingFolder := filepath.Join(f.path, "limits.db")
		mentions(t, errorOfNew(t, open(t, f.driverName, missingFolder)), "unable to open database file")
	})
}

func TestAReadOnlyFile(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		db := f.open(rollback)
		db.SetMaxOpenConns(1)
		store := newStore(t, db)

		mentions(t, errorOfNew(t, f.open("mode=ro")), "readonly database")
		mentions(t, errorOfNew(t, f.open("immutable=1")), "readonly database")

		must(db.Exec("PRAGMA query_only = ON"))
		fails(t, take(store, "k"), "not applied", "readonly database")
		mentions(t, newLimiter(store, "default = 1/s").Ping(t.Context()), "readonly database")
	})
}

func TestACorruptFile(t *testing.T) {
	const pageSize = 4096
	onEachDriver(t, func(t *testing.T, f file) {
		db := f.open(rollback)
		db.SetMaxIdleConns(0) // so that no page stays cached
		store := newStore(t, db)
		keys := manyKeys(200)
		equal(t, "error", take(store, keys...), nil)

		contents := must(os.ReadFile(f.path))
		copy(contents[len(contents)-pageSize:], bytes.Repeat([]byte{0xff}, pageSize))
		equal(t, "spoiling the last page", os.WriteFile(f.path, contents, 0o600), nil)
		mentions(t, errorOfNew(t, db), "malformed")
		fails(t, take(store, keys...), "not applied", "malformed")

		equal(t, "spoiling it all", os.WriteFile(f.path, bytes.Repeat([]byte("junk"), pageSize), 0o600), nil)
		mentions(t, errorOfNew(t, db), "not a database")
		fails(t, take(store, "k"), "not applied", "not a database")
	})
}

func manyKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	return keys
}
