package redisstore_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

// rewordCrossSlot returns a client of a one-node cluster that refuses a script on several
// slots in other words. A nil text makes it hang up.
func rewordCrossSlot(t *testing.T, text []byte) redis.UniversalClient {
	_, addrs := testserver.Cluster(t, 1)
	relay := testserver.NewRelay(t, addrs[0])
	crossSlot := []byte("CROSSSLOT Keys in request don't hash to the same slot")
	if text == nil {
		hangUp := func(reply []byte) bool { return bytes.Contains(reply, crossSlot) }
		relay.DropReply.Store(&hangUp)
	} else {
		reword := func(reply []byte) []byte { return bytes.ReplaceAll(reply, crossSlot, text) }
		relay.EditReply.Store(&reword)
	}
	return newClient(t, relay.Addr)
}

func TestLimitsAreExactBehindAProxy(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"twemproxy": func(t *testing.T) redis.UniversalClient {
			return newTwemproxyClient(t, testserver.Twemproxy(t, 2, `hash_tag: "{}"`).Addr)
		},
		"twemproxy without hash tags": func(t *testing.T) redis.UniversalClient {
			return newTwemproxyClient(t, testserver.Twemproxy(t, 2).Addr)
		},
		"one that refuses in its own words": func(t *testing.T) redis.UniversalClient {
			return rewordCrossSlot(t, []byte("ERR eval/evalsha command keys must be in same slot"))
		},
		"one that hangs up": func(t *testing.T) redis.UniversalClient { return rewordCrossSlot(t, nil) },
		"a Ring inside another type": func(t *testing.T) redis.UniversalClient {
			_, ring := newRing(t, 2)
			return struct{ redis.UniversalClient }{ring}
		},
	} {
		t.Run(name, func(t *testing.T) {
			store := redisstore.New(connect(t), "app", patient)
			const keys, limit = 40, 10
			tight := quota("tight", limit)
			roomy := quota("roomy", 1000)

			// The first calls come before the store knows anything. Some have a second policy.
			var admitted atomic.Int64
			var wg sync.WaitGroup
			for i := range 3 * keys * limit {
				ops := opsOn(tight, fmt.Sprint(i%keys))
				if i%3 == 0 {
					ops = append(opsOn(roomy, ops[0].Key), ops...)
				}
				wg.Go(func() {
					is(t, "take", store.Do(t.Context(), driver.Take, ops), applied)
					if ops[len(ops)-1].Fits {
						admitted.Add(1)
					}
				})
			}
			wg.Wait()
			equal(t, "admitted", admitted.Load(), keys*limit)
		})
	}
}

// scriptsFor returns how many scripts a Take sends.
func scriptsFor(t *testing.T, store *redisstore.Store, counter *scriptCounter, ops []driver.Op) int64 {
	before := counter.sent.Load()
	is(t, "take", store.Do(context.Background(), driver.Take, ops), applied)
	return counter.sent.Load() - before
}

func TestACallIsSplitNoMoreThanItMustBe(t *testing.T) {
	ops := func() []driver.Op { return append(opsOn(quota("a", 9), "j", "k"), opsOn(quota("b", 9), "j", "k")...) }
	server := testserver.Redis(t)
	for wantScripts, client := range map[int64]*redis.Client{
		1: newClient(t, server.Addr),
		2: newTwemproxyClient(t, testserver.Twemproxy(t, 2, `hash_tag: "{}"`).Addr),
		4: newTwemproxyClient(t, testserver.Twemproxy(t, 2).Addr),
	} {
		counter := countScripts(client)
		store := redisstore.New(client, "app", patient)
		equal(t, "scripts for the first call", scriptsFor(t, store, counter, ops()), wantScripts)
	}
	equal(t, "keys, with none left by the store's test", server.CLI("DBSIZE"), "4")
}

func TestTheReachIsFoundOnceTheServerCanBeTested(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t, "maxmemory 1")
	client := newClient(t, server.Addr)
	counter := countScripts(client)
	store := redisstore.New(client, "app", patient)
	rule := quota("q", 1_000_000)
	is(t, "while it is full", take(store, rule, "j", "k"), overloaded)

	server.CLI("CONFIG", "SET", "maxmemory", "0")
	testserver.Eventually(t, 10*time.Second, "two keys share a script", func() bool {
		return scriptsFor(t, store, counter, opsOn(rule, "j", "k")) == 1
	})
}

func TestTheReachIsTestedAgainAfterAFailure(t *testing.T) {
	t.Parallel()
	single := testserver.Redis(t)
	_, clusterAddrs := testserver.Cluster(t, 1)
	var addr atomic.Pointer[string]
	addr.Store(&single.Addr)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, *addr.Load())
	}
	store := redisstore.New(closing(t, redis.NewClient(&redis.Options{Dialer: dial})), "app", patient)
	rule := quota("q", 1_000_000)
	is(t, "on one server", take(store, rule, "j", "k"), applied)

	addr.Store(&clusterAddrs[0])
	single.Kill()
	testserver.Eventually(t, 10*time.Second, "the call is split", func() bool { return take(store, rule, "j", "k") == nil })
	equal(t, "used", used(t, store, rule, "k"), 1)
}
