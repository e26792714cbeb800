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

var redisLoads = []load{
	{name: "One caller", calls: 10_000, keys: manyKeys, perHour: 100},
	{name: "8 callers", calls: 30_000, callers: 8, keys: manyKeys, perHour: 100},
	{name: "256 callers, many keys", calls: 50_000, callers: 256, keys: manyKeys, perHour: 100},
	{name: "256 callers, one key", calls: 50_000, callers: 256, keys: 1, perHour: million},
	{name: "A refused flood, 256 callers on 100 keys", calls: 50_000, callers: 256, keys: 100, perHour: 1, refused: true},
}

// A connectFunc returns a new client of an empty Redis.
type connectFunc func(*round) redis.UniversalClient

// redisSetUps returns the two kinds of client for the peers, and our store, on the server at addr.
func redisSetUps(addr func() string) (plain, pipelined connectFunc, newStore func(*round) ratelimit.Store) {
	newClient := func(r *round) *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: addr()})
		r.Cleanup(func() { check(client.Close()) })
		check(client.FlushAll(background).Err())
		return client
	}
	plain = func(r *round) redis.UniversalClient { return newClient(r) }
	pipelined = func(r *round) redis.UniversalClient { return must(newClient(r).AutoPipeline()) }
	newStore = func(r *round) ratelimit.Store { return redisstore.New(newClient(r), "bench") }
	return plain, pipelined, newStore
}

// redisRows times each load twice: with the peers on a plain client, and on one that
// batches their commands. This library always has the plain one.
func redisRows(servers *round) []row {
	addr := sync.OnceValue(func() string { return testserver.Redis(servers).Addr })
	plain, pipelined, newStore := redisSetUps(addr)

	var rows []row
	for _, l := range redisLoads {
		rows = append(rows, l.row(redisWarmUp, l.ours(newStore), l.redisRate(plain), l.ulule(plain)))
	}
	for _, l := range redisLoads {
		l.name += "; peers on AutoPipeline"
		rows = append(rows, l.row(redisWarmUp, l.ours(newStore), l.redisRate(pipelined), l.ulule(pipelined)))
	}
	return rows
}

func (l load) redisRate(connect connectFunc) contender {
	return l.contender("redis_rate", func(r *round) decideFunc {
		limiter := redis_rate.NewLimiter(connect(r))
		return func(ctx context.Context, key string) bool {
			return must(limiter.Allow(ctx, key, redis_rate.PerHour(l.perHour))).Allowed > 0
		}
	})
}

func (l load) ulule(connect connectFunc) contender {
	return l.contender("ulule", func(r *round) decideFunc {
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

	l := load{name: "One node, 256 callers, many keys", calls: 50_000, callers: 256, keys: manyKeys, perHour: 100}
	return []row{l.row(redisWarmUp, l.ours(newStore))}
}

// distantRedisRows times one hot key through a relay that delays each round trip by a millisecond.
// The peers are timed on both kinds of client.
func distantRedisRows(servers *round) []row {
	addr := sync.OnceValue(func() string {
		return testserver.FarAway(servers, testserver.Redis(servers).Addr, time.Millisecond)
	})
	plain, pipelined, newStore := redisSetUps(addr)
	onAutoPipeline := func(c contender) contender {
		c.name += " on AutoPipeline"
		return c
	}

	// The warm-up is short beside the calls, so that each lease that they use is mostly taken in the timing.
	const warmUp = 10
	var rows []row
	for _, l := range []load{
		{name: "One caller, one key", calls: 500, keys: 1, perHour: 100 * million},
		{name: "256 callers, one key", calls: 30_000, callers: 256, keys: 1, perHour: 100 * million},
		{name: "Leased, one caller, one key", calls: 2000, keys: 1, perHour: 100 * million, leased: true},
		{name: "Leased, 256 callers, one key", calls: 100_000, callers: 256, keys: 1, perHour: 100 * million, leased: true},
	} {
		rows = append(rows, l.row(warmUp, l.ours(newStore), l.ulule(plain),
			onAutoPipeline(l.ulule(pipelined)), onAutoPipeline(l.redisRate(pipelined))))
	}
	return rows
}
