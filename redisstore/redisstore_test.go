package redisstore_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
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
	"github.com/ratelimit/ratelimit/storetest"
)

// patient keeps a slow test machine from being taken for an outage.
var patient = redisstore.WithTimeout(10 * time.Second)

func closing[C redis.UniversalClient](t *testing.T, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func newClient(t *testing.T, addr string) *redis.Client {
	return closing(t, redis.NewClient(&redis.Options{Addr: addr}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newLimiter(policies string, store ratelimit.Store) *ratelimit.PolicyLimiter {
	return must(ratelimit.NewLimiter(must(ratelimit.ParsePolicies(policies)), ratelimit.WithStore(store)))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestConformance(t *testing.T) {
	const acl = "limiter on >secret ~TestConformance* +evalsha +eval +get +set +del +time"
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"one node": func(t *testing.T) redis.UniversalClient { return newClient(t, testserver.Redis(t).Addr) },
		"cluster": func(t *testing.T) redis.UniversalClient {
			_, addrs := testserver.Cluster(t, 3)
			return closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, RouteRandomly: true}))
		},
		"ring": func(t *testing.T) redis.UniversalClient {
			addrs := map[string]string{"a": testserver.Redis(t).Addr, "b": testserver.Redis(t).Addr}
			return closing(t, redis.NewRing(&redis.RingOptions{Addrs: addrs, Protocol: 2}))
		},
		"a cluster behind one address": func(t *testing.T) redis.UniversalClient {
			_, addrs := testserver.Cluster(t, 1)
			return newClient(t, addrs[0])
		},
		"the documented ACL on a cluster": func(t *testing.T) redis.UniversalClient {
			nodes, addrs := testserver.Cluster(t, 2)
			for _, node := range nodes {
				node.CLI(strings.Fields("ACL SETUSER " + acl + " +cluster|slots +command +asking")...)
			}
			return closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, Username: "limiter", Password: "secret"}))
		},
		"the documented ACL": func(t *testing.T) redis.UniversalClient {
			server := testserver.Redis(t, "user "+acl)
			return closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "limiter", Password: "secret"}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, namespaces := connect(t), 0
			storetest.Run(t, func(_ *testing.T, now func() time.Time) ratelimit.Store {
				namespaces++
				return redisstore.New(client, fmt.Sprint("TestConformance", namespaces), patient, redisstore.WithClock(now))
			})
		})
	}
}

// The suite's numbers are small. This holds the script's doubles to Go's integers at
// the bounds, in batches, and on a clock that also steps back.
func TestTheScriptStoresWhatGoComputes(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	for seed := range uint64(60) {
		random, now := rand.New(rand.NewPCG(seed, 7)), time.Unix(1_800_000_000, 0)
		spread := func(most float64) int64 { return int64(math.Pow(most, random.Float64())) }
		var rule *driver.Rule
		var state driver.State
		var charge driver.Op
		for step := range 150 {
			// A new store remembers no refusal, so each call runs the script.
			store := redisstore.New(client, fmt.Sprint(seed), patient, redisstore.WithClock(func() time.Time { return now }))
			if step%10 == 0 {
				r := driver.Rule{Name: "p", Algorithm: driver.Algorithm([]uint64{0, 1 + 2*random.Uint64N(2), 2, 0}[seed%4]), Limit: spread(driver.MaxSlidingLimit), Cost: 1}
				r.Lockout = time.Duration(random.Int64N(2)*spread(1e12)) * time.Microsecond
				if r.Algorithm == driver.Bucket {
					r.Limit = spread(driver.MaxLimit)
					r.Tokens, r.Period = driver.Fraction(float64(r.Limit) / 3e9 * float64(spread(2e9)))
				} else if r.Algorithm != driver.Monthly {
					r.Period = time.Duration(spread(1e14)) * time.Microsecond
				}
				rule = r.Compile()
			}
			now = now.Add(time.Duration(spread(1e13)-spread(1e6)) * time.Microsecond)
			action, ops := driver.Take, []driver.Op{{Rule: rule, Cost: 1 + random.Int64N(rule.Limit)}}
			if charge.Fits && random.IntN(3) == 0 {
				action, ops[0], charge = driver.Adjust, charge.Correction(spread(1e15)-1), driver.Op{}
			}
			want := []driver.Op{ops[0]}
			want[0].State = state
			driver.Apply(action, want, now.UnixNano())
			if err := store.Do(t.Context(), action, ops); err != nil || ops[0].Fits != want[0].Fits {
				t.Fatalf("seed %d, step %d: %v: got %+v, want %+v", seed, step, err, ops[0], want[0])
			}
			if action == driver.Take {
				charge = ops[0]
			}
			if want[0].Changed {
				if state = want[0].State; state.Expires() <= now.UnixNano() {
					state = driver.State{}
				}
			}
			peek := []driver.Op{{Rule: rule, Cost: 1}}
			want = []driver.Op{{Rule: rule, Cost: 1, State: state}}
			driver.Apply(driver.Peek, want, now.UnixNano())
			if err := store.Do(t.Context(), driver.Peek, peek); err != nil || peek[0] != want[0] {
				t.Fatalf("seed %d, step %d: %v: stored %+v, want %+v under %+v", seed, step, err, peek[0], want[0], *rule)
			}
		}
	}
}

func TestKeysExpireAndHideTheCallersKey(t *testing.T) {
	client, ctx := newClient(t, testserver.Redis(t).Addr), t.Context()
	const policies = "fast = 1000000/s; hour = 2/hour; locked = 1/s lockout 1d; sliding = 5/hour sliding; month = 5/month"
	l := newLimiter(policies, redisstore.New(client, "shop", patient))
	for _, name := range []string{"hour", "locked", "sliding", "month"} {
		d := must(l.Allow(ctx, ratelimit.Check{Policy: name, Key: "s3cret"}))
		ttl := must(client.PTTL(ctx, "shop:{"+storefixture.Digest("shop\x00s3cret")+"}:"+name).Result())
		equal(t, fmt.Sprint(name, " lives ", ttl, " for ", d.ResetAfter), (ttl-d.ResetAfter).Abs() < time.Second, true)
	}
	must(l.Allow(ctx, ratelimit.Check{Policy: "fast"}))
	testserver.Eventually(t, 5*time.Second, "a brief key goes", func() bool { return len(client.Keys(ctx, "*").Val()) == 4 })

	other := newLimiter(policies, redisstore.New(client, "blog", patient))
	equal(t, "another namespace", must(other.Peek(ctx, ratelimit.Check{Policy: "hour", Key: "s3cret"})).Remaining, 2)
}

func TestFormatVersion1(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	for _, c := range storefixture.Version1 {
		must(client.Set(t.Context(), "fixture:{"+storefixture.Version1RedisDigest+"}:"+c.Policy, must(hex.DecodeString(c.State)), time.Hour).Result())
	}
	storefixture.CheckVersion1(t, redisstore.New(client, "fixture", patient, redisstore.WithClock(storefixture.Clock)))
}

func TestUnreadableStateIsReportedAndLimited(t *testing.T) {
	client, ctx := newClient(t, testserver.Redis(t).Addr), t.Context()
	key := "app:{" + storefixture.Digest("app\x00k") + "}:default"
	spoilers := []func(){func() { must(client.LPush(ctx, key, "a list").Result()) }, func() { must(client.Set(ctx, key, "", 0).Result()) }}
	for _, value := range storefixture.Unreadable() {
		spoilers = append(spoilers, func() { must(client.Set(ctx, key, value, 0).Result()) })
	}
	for _, spoil := range spoilers {
		client.Del(ctx, key)
		spoil()
		storefixture.CheckUnreadable(t, redisstore.New(client, "app", patient))
	}
}

// scriptCounter counts the scripts that a client sends, and can hold them back.
type scriptCounter struct {
	sent atomic.Int64
	gate sync.RWMutex
}

func (*scriptCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*scriptCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (c *scriptCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if cmd.Name() == "evalsha" {
			c.sent.Add(1)
			c.gate.RLock()
			defer c.gate.RUnlock()
		}
		return err
	}
}

func TestARefusalIsRememberedBriefly(t *testing.T) {
	client, counter, ctx := newClient(t, testserver.Redis(t).Addr), new(scriptCounter), t.Context()
	client.AddHook(counter)
	var elapsed atomic.Int64
	clock := redisstore.WithClock(func() time.Time { return storefixture.Clock().Add(time.Duration(elapsed.Load())) })
	const policies = "default = 1/hour; other = 9/hour"
	l, elsewhere := newLimiter(policies, redisstore.New(client, "app", patient, clock)), newLimiter(policies, redisstore.New(client, "app", patient, clock))
	checks := []ratelimit.Check{{}, {Policy: "other", Key: "j"}}
	allowed := func() bool { return must(l.Allow(ctx, checks...)).Allowed }
	remember := func() {
		t.Helper()
		elapsed.Add(1000)
		equal(t, "allowed", allowed(), false)
		before := counter.sent.Load()
		equal(t, "allowed again", allowed(), false)
		equal(t, "scripts for a remembered refusal", counter.sent.Load()-before, 0)
	}

	reservation := must(l.Reserve(ctx, checks...))
	equal(t, "scripts for a decision", counter.sent.Load(), 1)
	remember()
	equal(t, "refund", reservation.Refund(ctx), nil)
	equal(t, "after a refund", allowed(), true)

	remember()
	equal(t, "reset", l.Reset(ctx, checks[0]), nil)
	equal(t, "after Reset", allowed(), true)

	remember()
	equal(t, "reset", elsewhere.Reset(ctx, checks[0]), nil)
	elapsed.Add(int64(249 * time.Millisecond))
	equal(t, "the wait, from memory", must(l.Allow(ctx, checks...)).RetryAfter, time.Hour-249*time.Millisecond-time.Microsecond)
	elapsed.Add(int64(time.Millisecond))
	equal(t, "250 ms after another process's Reset", allowed(), true)

	remember()
	equal(t, "reset", elsewhere.Reset(ctx, checks[0]), nil)
	equal(t, "SetPolicies", l.SetPolicies(l.Policies()), nil)
	equal(t, "after SetPolicies", allowed(), true)
}

func TestConcurrentCallsTravelTogether(t *testing.T) {
	client, counter := newClient(t, testserver.Redis(t).Addr), new(scriptCounter)
	client.AddHook(counter)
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
			return redis.NewClusterClient(&redis.ClusterOptions{ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
				return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: addr}}}}, nil
			}})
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
					equal(t, fmt.Sprint(left, " left is one charge at most"), left == 9 || left == 10 && callers > 1, true)
				}
			}
		})
	}
}

func TestAMovingSlotLosesNoCharge(t *testing.T) {
	nodes, addrs := testserver.Cluster(t, 3)
	client := closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}))
	l := newLimiter("a = 1000000/365d fixed fail-closed; b = 1000000/365d fixed fail-closed", redisstore.New(client, "app", patient))
	prefix := "app:{" + storefixture.Digest("app\x00k0") + "}:"
	slot := must(client.ClusterKeySlot(t.Context(), prefix).Result())
	from, to := nodes[slot*3/16384], nodes[(slot*3/16384+1)%3]

	var admitted atomic.Int64
	var wg sync.WaitGroup
	moving, moved := context.WithCancel(t.Context())
	for i := range 8 {
		wg.Go(func() {
			for key := fmt.Sprint("k", i/4*i); moving.Err() == nil; { // other keys make pipelines
				d, err := l.Allow(t.Context(), ratelimit.Check{Policy: "a", Key: key}, ratelimit.Check{Policy: "b", Key: key})
				if equal(t, "error", err, nil); d.Allowed && key == "k0" {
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
	equal(t, "charged", 1_000_000-must(l.Peek(t.Context(), ratelimit.Check{Policy: "b", Key: "k0"})).Remaining, int(admitted.Load()))
}

func TestNonsensePanics(t *testing.T) {
	client := newClient(t, "127.0.0.1:1")
	for want, f := range map[string]func(){
		"client is nil":       func() { redisstore.New((*redis.Client)(nil), "app") },
		"your service's name": func() { redisstore.New(client, "") },
		"no braces":           func() { redisstore.New(client, "{app}") },
		"WithTimeout(100ns)":  func() { redisstore.WithTimeout(100) },
		"pass time.Now":       func() { redisstore.WithClock(nil) },
	} {
		func() {
			defer func() { equal(t, want, strings.Contains(fmt.Sprint(recover()), want), true) }()
			f()
		}()
	}
}
