package main

import (
	"context"
	"database/sql"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/sqlitestore"
)

const sqliteWarmUp = 256

// Each load runs with the same PRAGMA synchronous for both contenders. At NORMAL a commit
// survives a crash of the process, and at FULL a power cut too.
var sqliteLoads = []struct {
	load
	synchronous string
}{
	{load{name: "One caller", calls: 5000, keys: manyKeys, perHour: 100}, "NORMAL"},
	{load{name: "64 callers, many keys", calls: 40_000, callers: 64, keys: manyKeys, perHour: 100}, "NORMAL"},
	{load{name: "64 callers, one key", calls: 40_000, callers: 64, keys: 1, perHour: million}, "NORMAL"},
	{load{name: "One caller, fsync", calls: 500, keys: manyKeys, perHour: 100}, "FULL"},
	{load{name: "64 callers, many keys, fsync", calls: 4000, callers: 64, keys: manyKeys, perHour: 100}, "FULL"},
	{load{name: "64 callers, one key, fsync", calls: 4000, callers: 64, keys: 1, perHour: million}, "FULL"},
}

const (
	createSQLiteCounters = `CREATE TABLE counters (key TEXT PRIMARY KEY, hour INTEGER NOT NULL, count INTEGER NOT NULL)
	WITHOUT ROWID`

	// sqliteUpsert is the usual hand-written limiter: a fixed window in one statement.
	sqliteUpsert = `INSERT INTO counters VALUES (?, ?, 1)
	ON CONFLICT (key) DO UPDATE SET hour = excluded.hour, count = iif(hour = excluded.hour, count + 1, 1)
	RETURNING count`
)

func sqliteRows(*round) []row {
	var rows []row
	for _, l := range sqliteLoads {
		newStore := func(r *round) ratelimit.Store {
			db := newSQLiteFile(r, l.synchronous)
			return must(sqlitestore.New(background, db, "bench", sqlitestore.WithTimeout(time.Second)))
		}
		rows = append(rows, l.row(sqliteWarmUp,
			l.ours(newStore), l.upsertByCaller(l.synchronous), l.upsertByWriter(l.synchronous)))
	}
	return rows
}

func newSQLiteFile(r *round, synchronous string) *sql.DB {
	path := filepath.Join(testserver.Dir(r), "bench.db")
	pragmas := "?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(" + synchronous + ")"
	db := must(sql.Open("sqlite", path+pragmas))
	r.Cleanup(func() { check(db.Close()) })
	return db
}

// newSQLiteUpsert prepares the statement once. It passes no context, which would cost the
// driver a goroutine for each call.
func (l load) newSQLiteUpsert(r *round, synchronous string) (upsert func(key string) (allowed bool)) {
	db := newSQLiteFile(r, synchronous)
	db.SetMaxOpenConns(1)
	must(db.Exec(createSQLiteCounters))
	statement := must(db.Prepare(sqliteUpsert))
	return func(key string) bool {
		var count int
		check(statement.QueryRow(key, time.Now().Unix()/3600).Scan(&count))
		return count <= l.perHour
	}
}

// upsertByCaller has each caller run its own upsert, which is fastest for a lone one.
func (l load) upsertByCaller(synchronous string) contender {
	return l.contender("upsert by each caller", func(r *round) decideFunc {
		upsert := l.newSQLiteUpsert(r, synchronous)
		return func(_ context.Context, key string) bool { return upsert(key) }
	})
}

// upsertByWriter has one goroutine run them all, so that the file is never idle while a
// connection changes hands.
func (l load) upsertByWriter(synchronous string) contender {
	type request struct {
		key     string
		allowed chan bool
	}
	return l.contender("upsert by one writer", func(r *round) decideFunc {
		upsert := l.newSQLiteUpsert(r, synchronous)
		requests := make(chan request, l.callers)
		r.Cleanup(func() { close(requests) })
		go func() {
			for next := range requests {
				next.allowed <- upsert(next.key)
			}
		}()
		return func(_ context.Context, key string) bool {
			allowed := make(chan bool, 1)
			requests <- request{key: key, allowed: allowed}
			return <-allowed
		}
	})
}
