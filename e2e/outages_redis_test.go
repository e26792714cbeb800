package e2e

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

// roomyTimeout is short enough to wait for, and long enough that a healthy call never meets it.
const roomyTimeout = 500 * time.Millisecond

func storeOn(t *testing.T, client redis.UniversalClient) ratelimit.Store {
	t.Cleanup(func() { _ = client.Close() })
	return redisstore.New(client, "e2e", redisstore.WithTimeout(roomyTimeout))
}

// admittedOf asks once for each of n keys, all at once, and returns how many were admitted.
func admittedOf(t *testing.T, l *watchedLimiter, n int) int64 {
	var admitted atomic.Int64
	atOnce(n, func(i int) {
		d, _ := l.Allow(t.Context(), ratelimit.Check{Key: strconv.Itoa(i)})
		if d.Allowed {
			admitted.Add(1)
		}
	})
	return admitted.Load()
}

func TestADeadNodeReopensOnlyQuotasThatNobodyCanSee(t *testing.T) {
	for name, start := range map[string]func(*testing.T) (*testserver.Process, redis.UniversalClient){
		"cluster": func(t *testing.T) (*testserver.Process, redis.UniversalClient) {
			nodes, addrs := testserver.Cluster(t, 3)
			return nodes[0], redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})
		},
		"ring": func(t *testing.T) (*testserver.Process, redis.UniversalClient) {
			first := testserver.Redis(t)
			addrs := map[string]string{"a": first.Addr, "b": testserver.Redis(t).Addr, "c": testserver.Redis(t).Addr}
			return first, redis.NewRing(&redis.RingOptions{Addrs: addrs, HeartbeatFrequency: 50 * time.Millisecond, DialerRetries: 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			const keys = 300
			node, client := start(t)
			store := storeOn(t, client)
			spender := newLimiter(t, "default = 1/month", store)
			newcomer := newLimiter(t, "default = 1/month", store)
			equal(t, "admitted at first", admittedOf(t, spender, keys), keys)
			held := node.CLI("DBSIZE")

			node.Kill()
			testserver.Eventually(t, 10*time.Second, "a breaker opens", func() bool {
				equal(t, "admitted by the process that saw them spent", admittedOf(t, spender, keys), 0)
				return spender.breakerIsOpen()
			})
			var reopened int64
			for range 5 {
				reopened += admittedOf(t, newcomer, keys)
			}
			equal(t, "admitted by one that didn't", fmt.Sprint(reopened), held)
		})
	}
}

func TestOverloadOfRedisNeverFailsOpen(t *testing.T) {
	for name, overload := range map[string]func(*testserver.Process, *redis.Client) (end func()){
		"a full server": func(server *testserver.Process, _ *redis.Client) func() {
			server.CLI("CONFIG", "SET", "maxmemory", "1")
			return func() { server.CLI("CONFIG", "SET", "maxmemory", "0") }
		},
		"a busy pool": func(_ *testserver.Process, client *redis.Client) func() {
			conn := client.Conn()
			conn.Ping(context.Background())
			return func() { _ = conn.Close() }
		},
	} {
		t.Run(name, func(t *testing.T) {
			const policy = "default = 3/month fail-open"
			const keys = 100
			server := testserver.Redis(t)
			client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 1, PipelinePoolSize: -1})
			l := newLimiter(t, policy, storeOn(t, client))
			equal(t, "admitted at first", admittedOf(t, l, keys), keys)

			end := overload(server, client)
			var admitted int64
			for range 4 {
				admitted += admittedOf(t, l, keys)
			}
			equal(t, "admitted meanwhile", admitted, 2*keys)
			equal(t, "the breaker is open", l.breakerIsOpen(), false)

			end()
			elsewhere := newLimiter(t, policy, openStore(t, target{kind: kindRedis, addr: server.Addr}, patientTimeout))
			for i := range keys {
				testserver.Eventually(t, 10*time.Second, "it is written back", func() bool {
					d, err := elsewhere.Peek(t.Context(), ratelimit.Check{Key: strconv.Itoa(i)})
					return err == nil && d.Remaining == 0
				})
			}
			runtime.KeepAlive(l) // One that is collected writes nothing back.
		})
	}
}

func TestOneClientsLongKeysDegradeNobody(t *testing.T) {
	l := newLimiter(t, "default = 1000000/s", storeOn(t, redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr})))
	long := strings.Repeat("k", 4<<20)
	keys := make([]string, 64)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
		if i%2 == 0 {
			keys[i] = long[i:]
		}
	}

	atOnce(len(keys), func(i int) {
		for range 3 {
			_, err := l.Allow(t.Context(), ratelimit.Check{Key: keys[i]})
			equal(t, "error", err, nil)
		}
	})
	equal(t, "degraded", l.degraded.Load(), 0)
}

func TestPingSaysWhyMiniredisDoesNotWork(t *testing.T) {
	server := miniredis.RunT(t)
	l := newLimiter(t, "default = 1/s", openStore(t, target{kind: kindRedis, addr: server.Addr()}, patientTimeout))
	const reason = "its Lua lacks Redis's struct library"
	mentions(t, fmt.Sprint(l.Ping(t.Context())), reason)

	testserver.Eventually(t, 10*time.Second, "the breaker opens", func() bool {
		admittedOf(t, l, 1)
		return l.breakerIsOpen()
	})
	mentions(t, l.Status().Err.Error(), reason)
}
