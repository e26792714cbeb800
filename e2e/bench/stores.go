package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	ulule "github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
	"github.com/ratelimit/ratelimit/redisstore"
)

// A load is calls on some keys, each with a limit for the hour.
type load struct {
	row
	keys, limit int
}

// through times decide under a load. Each caller has a context that can be
// cancelled, as a request's can.
func (l load) through(name string, setUp func(*round) (decide func(ctx context.Context, key string) bool)) contender {
	return contender{name, func(r *round) func() call {
		decide, keys := setUp(r), shuffledKeys(l.keys, 1)
		return func() call {
			ctx, cancel := context.WithCancel(background)
			r.Cleanup(cancel)
			return func(i int) bool { return decide(ctx, keys[i%len(keys)]) }
		}
	}}
}

// onStore fails closed, so that no timed call can have been decided by the fallback.
func (l load) onStore(newStore func(*round) ratelimit.Store) contender {
	return l.through("ratelimit", func(r *round) func(context.Context, string) bool {
		policy := ratelimit.PerHour(l.limit)
		policy.OnStoreError = ratelimit.FailClosed
		limiter := must(ratelimit.NewLimiter(ratelimit.Policies{"default": policy}, ratelimit.WithStore(newStore(r))))
		return func(ctx context.Context, key string) bool {
			return must(limiter.Allow(ctx, ratelimit.Check{Key: key})).Allowed
		}
	})
}

const manyKeys = 10_000

func redisRows(servers *round) (rows []row) {
	addr := sync.OnceValue(func() string { return testserver.Redis(servers).Addr })
	connect := func(r *round, autoPipeline bool) redis.UniversalClient {
		client := redis.NewClient(&redis.Options{Addr: addr()})
		r.Cleanup(func() { check(client.Close()) })
		if check(client.FlushAll(background).Err()); autoPipeline {
			return must(client.AutoPipeline())
		}
		return client
	}
	for _, autoPipeline := range []bool{false, true} {
		for _, l := range []load{
			{row{name: "One caller", calls: 10_000}, manyKeys, 100},
			{row{name: "8 callers", calls: 30_000, callers: 8}, manyKeys, 100},
			{row{name: "256 callers, many keys", calls: 50_000, callers: 256}, manyKeys, 100},
			{row{name: "256 callers, one key", calls: 50_000, callers: 256}, 1, million},
			{row{name: "A refused flood, 256 callers on 100 keys", calls: 50_000, callers: 256, refused: true}, 100, 1},
		} {
			if l.warmUp = 1000; autoPipeline {
				l.name += "; peers on AutoPipeline"
			}
			l.contenders = []contender{
				l.onStore(func(r *round) ratelimit.Store { return redisstore.New(connect(r, false), "bench") }),
				l.through("redis_rate", func(r *round) func(context.Context, string) bool {
					limiter := redis_rate.NewLimiter(connect(r, autoPipeline))
					return func(ctx context.Context, key string) bool {
						return must(limiter.Allow(ctx, key, redis_rate.PerHour(l.limit))).Allowed > 0
					}
				}),
				l.through("ulule", func(r *round) func(context.Context, string) bool {
					limiter := ulule.New(must(ululeredis.NewStore(connect(r, autoPipeline))), ulule.Rate{Period: time.Hour, Limit: int64(l.limit)})
					return func(ctx context.Context, key string) bool { return !must(limiter.Get(ctx, key)).Reached }
				}),
			}
			rows = append(rows, l.row)
		}
	}
	return rows
}

// clusterRows has no peers: it gives the cost of a script for each key.
func clusterRows(servers *round) []row {
	addrs := sync.OnceValue(func() []string {
		_, addrs := testserver.Cluster(servers, 1)
		return addrs
	})
	l := load{row{name: "One node, 256 callers, many keys", warmUp: 1000, calls: 50_000, callers: 256}, manyKeys, 100}
	l.contenders = []contender{l.onStore(func(r *round) ratelimit.Store {
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs()})
		r.Cleanup(func() { check(client.Close()) })
		return redisstore.New(client, fmt.Sprint(time.Now().UnixNano()))
	})}
	return []row{l.row}
}

// upsert is the usual hand-written limiter: a fixed window in one statement.
const upsert = `INSERT INTO counters AS c VALUES ($1, date_trunc('hour', now()), 1)
	ON CONFLICT (key) DO UPDATE SET start = excluded.start, count = CASE WHEN c.start = excluded.start THEN c.count + 1 ELSE 1 END
	RETURNING count`

func postgresRows(servers *round) (rows []row) {
	addr := sync.OnceValue(func() string { return testserver.Postgres(servers).Addr })
	connect := func(r *round, size int) *pgxpool.Pool {
		pool := must(pgxpool.New(background, fmt.Sprint(testserver.PostgresURL(addr()), "&pool_max_conns=", size)))
		r.Cleanup(pool.Close)
		must(pool.Exec(background, `DROP TABLE IF EXISTS counters, ratelimit_state;
			CREATE TABLE counters (key text PRIMARY KEY, start timestamptz NOT NULL, count int NOT NULL)`))
		return pool
	}
	for _, l := range []load{
		{row{name: "One caller", calls: 500}, manyKeys, 100},
		{row{name: "64 callers, many keys", calls: 20_000, callers: 64}, manyKeys, 100},
		{row{name: "64 callers, one key", calls: 2000, callers: 64}, 1, million},
	} {
		l.warmUp = 256
		l.contenders = []contender{l.onStore(func(r *round) ratelimit.Store {
			return must(pgstore.New(background, connect(r, 16), "bench", pgstore.WithTimeout(time.Second)))
		})}
		for _, size := range []int{16, 64} {
			l.contenders = append(l.contenders, l.through(fmt.Sprint("upsert on ", size, " connections"), func(r *round) func(context.Context, string) bool {
				pool := connect(r, size)
				return func(ctx context.Context, key string) bool {
					var count int
					check(pool.QueryRow(ctx, upsert, key).Scan(&count))
					return count <= l.limit
				}
			}))
		}
		rows = append(rows, l.row)
	}
	return rows
}
