package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
)

const postgresWarmUp = 256

var postgresLoads = []load{
	{name: "One caller", calls: 500, keys: manyKeys, perHour: 100},
	{name: "64 callers, many keys", calls: 20_000, callers: 64, keys: manyKeys, perHour: 100},
	{name: "64 callers, one key", calls: 2000, callers: 64, keys: 1, perHour: million},
	{name: "A refused flood, 64 callers on 100 keys", calls: 20_000, callers: 64, keys: 100, perHour: 1, refused: true},
}

const resetTables = `DROP TABLE IF EXISTS counters, ratelimit_state;
	CREATE TABLE counters (key text PRIMARY KEY, start timestamptz NOT NULL, count int NOT NULL)`

// upsert is the usual hand-written limiter: a fixed window in one statement.
const upsert = `INSERT INTO counters AS c VALUES ($1, date_trunc('hour', now()), 1)
	ON CONFLICT (key) DO UPDATE SET start = excluded.start, count = CASE WHEN c.start = excluded.start THEN c.count + 1 ELSE 1 END
	RETURNING count`

func postgresRows(servers *round) []row {
	addr := sync.OnceValue(func() string { return testserver.Postgres(servers).Addr })
	newStore := func(r *round) ratelimit.Store {
		pool := newPool(r, addr(), 16)
		return must(pgstore.New(background, pool, "bench", pgstore.WithTimeout(time.Second)))
	}

	var rows []row
	for _, l := range postgresLoads {
		rows = append(rows, l.row(postgresWarmUp, l.ours(newStore), l.upsert(addr, 16), l.upsert(addr, 64)))
	}
	return rows
}

// newPool connects to a database that has no usage in it.
func newPool(r *round, addr string, connections int) *pgxpool.Pool {
	url := fmt.Sprintf("%s&pool_max_conns=%d", testserver.PostgresURL(addr), connections)
	pool := must(pgxpool.New(background, url))
	r.Cleanup(pool.Close)
	must(pool.Exec(background, resetTables))
	return pool
}

func (l load) upsert(addr func() string, connections int) contender {
	name := fmt.Sprintf("upsert on %d connections", connections)
	return l.contender(name, func(r *round) decideFunc {
		pool := newPool(r, addr(), connections)
		return func(ctx context.Context, key string) bool {
			var count int
			check(pool.QueryRow(ctx, upsert, key).Scan(&count))
			return count <= l.perHour
		}
	})
}
