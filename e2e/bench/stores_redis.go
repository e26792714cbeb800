package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	ulule "github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

const redisWarmUp = 1000

var (
	oneCaller   = load{name: "One caller", calls: 10_000, keys: manyKeys, perHour: 100}
	manyCallers = load{name: "256 callers, many keys", calls: 50_000, callers: 256, keys: manyKeys, perHour: 100}
	hotKey      = load{name: "256 callers, one key", calls: 50_000, callers: 256, keys: 1, perHour: million}

	redisLoads = []load{
		oneCaller,
		{name: "8 callers", calls: 30_000, callers: 8, keys: manyKeys, perHour: 100},
		manyCallers,
		hotKey,
		{name: "A refused flood, 256 callers on 100 keys", calls: 50_000, callers: 256, keys: 100, perHour: 1, refused: true},
	}
)

// A connectFunc returns a new client of an empty Redis.
type connectFunc func(*round) redis.UniversalClient

// redisContenders has each peer on both kinds of client: a plain one, and one that batches its
// commands. This library always has the plain one.
func (l load) redisContenders(addr func() string) []contender {
	newClient := func(r *round) *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: addr()})
		r.Cleanup(func() { check(client.Close()) })
		check(client.FlushAll(background).Err())
		return client
	}
	plain := func(r *round) redis.UniversalClient { return newClient(r) }
	pipelined := func(r *round) redis.UniversalClient { return must(newClient(r).AutoPipeline()) }
	return []contender{
		l.ours(func(r *round) ratelimit.Store { return redisstore.New(newClient(r), "bench") }),
		l.ulule("ulule", plain),
		l.ulule("ulule on AutoPipeline", pipelined),
		l.redisRate("redis_rate", plain),
		l.redisRate("redis_rate on AutoPipeline", pipelined),
	}
}

func redisRows(servers *round) []row {
	addr := sync.OnceValue(func() string { return testserver.Redis(servers).Addr })
	var rows []row
	for _, l := range redisLoads {
		rows = append(rows, l.row(redisWarmUp, l.redisContenders(addr)...))
	}
	return rows
}

// redisCPURows times the server's work alone, which is what limits a fleet.
func redisCPURows(servers *round) []row {
	addr := sync.OnceValue(func() string { return testserver.Redis(servers).Addr })
	client := sync.OnceValue(func() *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: addr()})
		servers.Cleanup(func() { check(client.Close()) })
		return client
	})

	var rows []row
	for _, l := range []load{oneCaller, manyCallers, hotKey} {
		r := l.row(redisWarmUp, l.redisContenders(addr)...)
		r.clock = func() time.Duration { return cpuTimeOf(client()) }
		rows = append(rows, r)
	}
	return rows
}

// cpuTimeOf returns the processor time that a server has used, in the kernel too.
func cpuTimeOf(server *redis.Client) time.Duration {
	info := must(server.InfoMap(background, "cpu").Result())["CPU"]
	return must(time.ParseDuration(info["used_cpu_user"] + "s" + info["used_cpu_sys"] + "s"))
}

func (l load) redisRate(name string, connect connectFunc) contender {
	return l.contender(name, func(r *round) decideFunc {
		limiter := redis_rate.NewLimiter(connect(r))
		return func(ctx context.Context, key string) bool {
			return must(limiter.Allow(ctx, key, redis_rate.PerHour(l.perHour))).Allowed > 0
		}
	})
}

func (l load) ulule(name string, connect connectFunc) contender {
	return l.contender(name, func(r *round) decideFunc {
		store := must(ululeredis.NewStore(connect(r)))
		limiter := ulule.New(store, ulule.Rate{Period: time.Hour, Limit: int64(l.perHour)})
		return func(ctx context.Context, key string) bool {
			return !must(limiter.Get(ctx, key)).Reached
		}
	})
}

// clusterRows has no peers. It gives the cost of running a script for each key.
func clusterRows(servers *round) []row {
	addrs := sync.OnceValue(func() []string {
		_, addrs := testserver.Cluster(servers, 1)
		return addrs
	})
	newStore := func(r *round) ratelimit.Store {
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs()})
		r.Cleanup(func() { check(client.Close()) })
		unusedNamespace := fmt.Sprint(time.Now().UnixNano())
		return redisstore.New(client, unusedNamespace)
	}
	return []row{manyCallers.row(redisWarmUp, manyCallers.ours(newStore))}
}

// distantRedisRows times one hot key through a relay that delays each round trip by a millisecond.
func distantRedisRows(servers *round) []row {
	addr := sync.OnceValue(func() string {
		return testserver.FarAway(servers, testserver.Redis(servers).Addr, time.Millisecond)
	})

	// The warm-up is short beside the calls, so that each lease that they use is mostly taken in the timing.
	const warmUp = 10
	var rows []row
	for _, l := range []load{
		{name: "One caller, one key", calls: 300, keys: 1, perHour: 100 * million},
		{name: "256 callers, one key", calls: 15_000, callers: 256, keys: 1, perHour: 100 * million},
		{name: "Leased, one caller, one key", calls: 2000, keys: 1, perHour: 100 * million, leased: true},
		{name: "Leased, 256 callers, one key", calls: 50_000, callers: 256, keys: 1, perHour: 100 * million, leased: true},
	} {
		rows = append(rows, l.row(warmUp, l.redisContenders(addr)...))
	}
	return rows
}
