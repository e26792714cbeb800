package redisstore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

const clusterSlots = 16384

func TestConcurrentCallsTravelTogether(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	counter := countScripts(client)
	l := newLimiter("default = 100/hour", redisstore.New(client, "app", patient))
	var wg sync.WaitGroup
	var admitted atomic.Int64
	counter.gate.Lock()
	for i := range 500 {
		wg.Go(func() {
			if must(l.Allow(t.Context(), ratelimit.Check{Key: fmt.Sprint(i % 2)})).Allowed {
				admitted.Add(1)
			}
		})
	}
	time.Sleep(200 * time.Millisecond)
	counter.gate.Unlock()
	wg.Wait()
	equal(t, "admitted", admitted.Load(), 200)
	equal(t, fmt.Sprint(counter.sent.Load(), " scripts are few"), counter.sent.Load() < 25, true)
}

func TestALostReplyNeverChargesTwice(t *testing.T) {
	dropScripts := func(reply []byte) bool {
		return bytes.HasPrefix(reply, []byte("$")) && !bytes.Contains(reply, []byte("redis"))
	}
	for name, connect := range map[string]func(addr string) redis.UniversalClient{
		"one node": func(addr string) redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: addr, MaxRetries: 5})
		},
		"ring": func(addr string) redis.UniversalClient {
			return redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": addr}})
		},
		"cluster": func(addr string) redis.UniversalClient {
			allOnOneNode := func(context.Context) ([]redis.ClusterSlot, error) {
				return []redis.ClusterSlot{{End: clusterSlots - 1, Nodes: []redis.ClusterNode{{Addr: addr}}}}, nil
			}
			return redis.NewClusterClient(&redis.ClusterOptions{ClusterSlots: allOnOneNode})
		},
	} {
		t.Run(name, func(t *testing.T) {
			relay := testserver.NewRelay(t, testserver.Redis(t).Addr)
			store := redisstore.New(closing(t, connect(relay.Addr)), "app", patient)
			for _, callers := range []int{1, 50} { // alone, and in a pipeline
				limiters := make([]*ratelimit.PolicyLimiter, callers) // each has its own breaker
				for i := range limiters {
					limiters[i] = newLimiter(fmt.Sprint("p", callers, " = 10/day fail-closed"), store)
				}
				check := func(i int) ratelimit.Check {
					return ratelimit.Check{Policy: fmt.Sprint("p", callers), Key: fmt.Sprint(i)}
				}
				must(limiters[0].Peek(t.Context(), check(0)))
				relay.DropReply.Store(&dropScripts)
				var wg sync.WaitGroup
				for i, l := range limiters {
					wg.Go(func() {
						_, err := l.Allow(t.Context(), check(i))
						equal(t, "fails", errors.Is(err, ratelimit.ErrUnavailable), true)
					})
				}
				wg.Wait()
				relay.DropReply.Store(nil)
				for i, l := range limiters {
					// The rest of a pipeline may die unread with its connection.
					left := must(l.Peek(t.Context(), check(i))).Remaining
					chargedOnce := left == 9
					neverRead := left == 10 && callers > 1
					equal(t, fmt.Sprint(left, " left is one charge at most"), chargedOnce || neverRead, true)
				}
			}
		})
	}
}

func TestAMovingSlotLosesNoCharge(t *testing.T) {
	nodes, addrs := testserver.Cluster(t, 3)
	client := closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}))
	const policies = "a = 1000000/365d fixed fail-closed; b = 1000000/365d fixed fail-closed"
	l := newLimiter(policies, redisstore.New(client, "app", patient))
	prefix := "app:{" + storefixture.Digest("app\x00k0") + "}:"
	slot := must(client.ClusterKeySlot(t.Context(), prefix).Result())
	owner := int(slot) * len(nodes) / clusterSlots
	from := nodes[owner]
	to := nodes[(owner+1)%len(nodes)]

	var admitted atomic.Int64
	var wg sync.WaitGroup
	moving, moved := context.WithCancel(t.Context())
	for i := range 8 {
		// Half of the callers use the key that moves. The others' keys make pipelines.
		key := "k0"
		if i >= 4 {
			key = fmt.Sprint("k", i)
		}
		checks := []ratelimit.Check{{Policy: "a", Key: key}, {Policy: "b", Key: key}}
		wg.Go(func() {
			for moving.Err() == nil {
				d, err := l.Allow(t.Context(), checks...)
				equal(t, "error", err, nil)
				if d.Allowed && key == "k0" {
					admitted.Add(1)
				}
			}
		})
	}
	testserver.Eventually(t, 10*time.Second, "traffic", func() bool { return admitted.Load() > 10 })
	to.CLI("CLUSTER", "SETSLOT", fmt.Sprint(slot), "IMPORTING", from.CLI("CLUSTER", "MYID"))
	from.CLI("CLUSTER", "SETSLOT", fmt.Sprint(slot), "MIGRATING", to.CLI("CLUSTER", "MYID"))
	for _, policy := range []string{"a", "b"} {
		equal(t, "MIGRATE", from.CLI("MIGRATE", "127.0.0.1", testserver.Port(to.Addr), prefix+policy, "0", "5000"), "OK")
		time.Sleep(30 * time.Millisecond)
	}
	for _, node := range []*testserver.Process{to, from} {
		node.CLI("CLUSTER", "SETSLOT", fmt.Sprint(slot), "NODE", to.CLI("CLUSTER", "MYID"))
	}
	before := admitted.Load()
	testserver.Eventually(t, 10*time.Second, "traffic after the move", func() bool { return admitted.Load() > before+10 })
	moved()
	wg.Wait()

	remaining := must(l.Peek(t.Context(), ratelimit.Check{Policy: "b", Key: "k0"})).Remaining
	equal(t, "charged", 1_000_000-remaining, int(admitted.Load()))
}

// Connecting takes several round trips, and in a busy process each waits its turn to be read.
func TestAProcessTooBusyToConnectQuicklyHasNoOutage(t *testing.T) {
	const timeout = 20 * time.Millisecond
	client := newClient(t, testserver.FarAway(t, testserver.Redis(t).Addr, time.Millisecond))
	store := redisstore.New(client, "app", redisstore.WithTimeout(timeout))
	defer testserver.KeepProcessBusy(3 * timeout)()
	rule := &driver.Rule{Name: "default", Algorithm: driver.Fixed, Limit: 9, Cost: 1, Period: time.Hour}
	equal(t, "error", store.Do(t.Context(), driver.Take, []driver.Op{{Rule: rule, Cost: 1}}), nil)
}
