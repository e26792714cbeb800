package redisstore_test

import (
	"errors"
	"fmt"
	"runtime"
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
			options := &redis.ClusterOptions{Addrs: addrs, Username: "limiter", Password: "secret"}
			return closing(t, redis.NewClusterClient(options))
		},
		"the documented ACL": func(t *testing.T) redis.UniversalClient {
			server := testserver.Redis(t, "user "+acl)
			options := &redis.Options{Addr: server.Addr, Username: "limiter", Password: "secret"}
			return closing(t, redis.NewClient(options))
		},
	} {
		t.Run(name, func(t *testing.T) {
			client := connect(t)
			namespaces := 0
			storetest.Run(t, func(_ *testing.T, now func() time.Time) ratelimit.Store {
				namespaces++
				namespace := fmt.Sprint("TestConformance", namespaces)
				return redisstore.New(client, namespace, patient, redisstore.WithClock(now))
			})
		})
	}
}

func TestARefusalIsRememberedBriefly(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	ctx := t.Context()
	counter := new(scriptCounter)
	client.AddHook(counter)
	var elapsed atomic.Int64
	clock := redisstore.WithClock(func() time.Time { return storefixture.Clock().Add(time.Duration(elapsed.Load())) })
	const policies = "default = 1/hour; other = 9/hour"
	l := newLimiter(policies, redisstore.New(client, "app", patient, clock))
	elsewhere := newLimiter(policies, redisstore.New(client, "app", patient, clock))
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
	wait := must(l.Allow(ctx, checks...)).RetryAfter
	equal(t, "the wait, from memory", wait, time.Hour-249*time.Millisecond-time.Microsecond)
	elapsed.Add(int64(time.Millisecond))
	equal(t, "250 ms after another process's Reset", allowed(), true)

	remember()
	equal(t, "reset", elsewhere.Reset(ctx, checks[0]), nil)
	equal(t, "SetPolicies", l.SetPolicies(l.Policies()), nil)
	equal(t, "after SetPolicies", allowed(), true)
}

func TestWhatTheScriptDoesNotKnowIsAnError(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	ctx := t.Context()
	counter := new(scriptCounter)
	client.AddHook(counter)
	// The clock stands still, so that a refusal stays remembered.
	store := redisstore.New(client, "app", patient, redisstore.WithClock(storefixture.Clock))

	const newerAction, newerAlgorithm = 200, 200
	known := &driver.Rule{Name: "known", Algorithm: driver.Monthly, Limit: 1, Cost: 1}
	newer := &driver.Rule{Name: "newer", Algorithm: newerAlgorithm, Limit: 1, Cost: 1}
	opsFor := func(key string, rules ...*driver.Rule) (ops []driver.Op) {
		for _, rule := range rules {
			ops = append(ops, driver.Op{Rule: rule, Key: key, Cost: 1})
		}
		return ops
	}
	fails := func(want string, action driver.Action, ops []driver.Op) {
		t.Helper()
		err := store.Do(ctx, action, ops)
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrUnsupported for %s", err, want)
		}
	}

	for range 2 {
		equal(t, "error", store.Do(ctx, driver.Take, opsFor("refused", known)), nil)
	}
	before := counter.sent.Load()
	equal(t, "a remembered refusal", store.Do(ctx, driver.Take, opsFor("refused", known)), nil)
	for _, key := range []string{"refused", "fresh"} {
		fails("action 200", newerAction, opsFor(key, known))
		for _, action := range []driver.Action{driver.Take, driver.Decline, driver.Peek, driver.Adjust, driver.Reset} {
			fails("algorithm 200", action, opsFor(key, known, newer))
		}
	}
	equal(t, "scripts sent", counter.sent.Load()-before, 0)

	// Calls that would have shared a batch with them are decided as usual.
	var wg sync.WaitGroup
	for i := range 100 {
		key := fmt.Sprint(i)
		wg.Go(func() { fails("action 200", newerAction, opsFor(key, known)) })
		wg.Go(func() { fails("algorithm 200", driver.Take, opsFor(key, known, newer)) })
		wg.Go(func() {
			ops := opsFor(key, known)
			equal(t, "error", store.Do(ctx, driver.Take, ops), nil)
			equal(t, "fits", ops[0].Fits, true)
		})
	}
	wg.Wait()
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

func TestStoresOnOneClientAndNamespaceCannotHaveTwoDefaults(t *testing.T) {
	client := newClient(t, "127.0.0.1:1") // Nothing is sent.
	site := newLimiter("default = 100/minute", redisstore.New(client, "app"))
	login := ratelimit.Policies{"default": ratelimit.Per(5, 15*time.Minute)}

	_, err := ratelimit.NewLimiter(login, ratelimit.WithStore(redisstore.New(client, "app")))
	equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "a name of its own"), true)
	_, err = ratelimit.NewLimiter(login, ratelimit.WithStore(redisstore.New(client, "login")))
	equal(t, "in another namespace", err, nil)
	runtime.KeepAlive(site)
}
