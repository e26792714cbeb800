package redisstore_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
	"github.com/ratelimit/ratelimit/storetest"
)

func TestConformance(t *testing.T) {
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
		"a proxy that ignores hash tags": func(t *testing.T) redis.UniversalClient {
			return newTwemproxyClient(t, testserver.Twemproxy(t, 2).Addr)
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

func TestWhatTheScriptDoesNotKnowIsAnError(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	ctx := t.Context()
	counter := countScripts(client)
	store := redisstore.New(client, "app", patient)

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
