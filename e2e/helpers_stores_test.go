package e2e

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
	"github.com/ratelimit/ratelimit/redisstore"
)

const (
	// defaultTimeout is the deadline that the stores have unless they are given another.
	defaultTimeout = 100 * time.Millisecond
	// patientTimeout keeps a slow test machine from being taken for an outage.
	patientTimeout = 10 * time.Second
)

type storeKind string

const (
	kindRedis    storeKind = "redis"
	kindCluster  storeKind = "cluster"
	kindSentinel storeKind = "sentinel"
	kindPostgres storeKind = "postgres"
)

// A target says where a shared store is, and how to talk to it.
type target struct {
	kind storeKind
	addr string
}

// openStore connects to the target with the client's default options.
func openStore(t *testing.T, to target, timeout time.Duration) ratelimit.Store {
	if to.kind == kindPostgres {
		pool, err := pgxpool.New(t.Context(), testserver.PostgresURL(to.addr))
		noError(t, err)
		t.Cleanup(pool.Close)
		store, err := pgstore.New(t.Context(), pool, "e2e", pgstore.WithTimeout(timeout))
		noError(t, err)
		return store
	}

	options := &redis.UniversalOptions{Addrs: []string{to.addr}, IsClusterMode: to.kind == kindCluster}
	if to.kind == kindSentinel {
		options.MasterName = "main"
	}
	client := redis.NewUniversalClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return redisstore.New(client, "e2e", redisstore.WithTimeout(timeout))
}

// onEachStore runs the test on a new Redis, PostgreSQL and Redis Cluster.
func onEachStore(t *testing.T, test func(t *testing.T, to target)) {
	t.Run("redis", func(t *testing.T) {
		test(t, target{kind: kindRedis, addr: testserver.Redis(t).Addr})
	})
	t.Run("postgres", func(t *testing.T) {
		test(t, target{kind: kindPostgres, addr: startPostgres(t).Addr})
	})
	t.Run("cluster", func(t *testing.T) {
		_, addrs := testserver.Cluster(t, 3)
		test(t, target{kind: kindCluster, addr: addrs[0]})
	})
}

// startPostgres starts a server that doesn't wait for the disk.
func startPostgres(t *testing.T) *testserver.Process {
	return testserver.Postgres(t, "fsync=off")
}

// A watchedLimiter counts its degraded decisions.
type watchedLimiter struct {
	*ratelimit.PolicyLimiter
	degraded atomic.Int64
}

func newLimiter(t *testing.T, policyText string, store ratelimit.Store) *watchedLimiter {
	policies, err := ratelimit.ParsePolicies(policyText)
	noError(t, err)
	l := new(watchedLimiter)
	l.PolicyLimiter, err = ratelimit.NewLimiter(policies, ratelimit.WithStore(store), ratelimit.WithObserver(l.observe))
	noError(t, err)
	return l
}

func (l *watchedLimiter) observe(_ context.Context, e ratelimit.Event) {
	if e.Degraded {
		l.degraded.Add(1)
	}
}

func (l *watchedLimiter) breakerIsOpen() bool {
	return l.Status().Err != nil
}

// ourGoroutines returns the stacks of the goroutines that are in a shared store, or in
// the driver's batching.
func ourGoroutines() []string {
	buffer := make([]byte, 4<<20)
	size := runtime.Stack(buffer, true)

	var ours []string
	for stack := range strings.SplitSeq(string(buffer[:size]), "\n\n") {
		if strings.Contains(stack, "ratelimit/driver.") || strings.Contains(stack, "store.(*Store)") {
			ours = append(ours, stack)
		}
	}
	return ours
}
