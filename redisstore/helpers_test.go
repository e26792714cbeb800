package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

// patient keeps a slow test machine from being taken for an outage.
var patient = redisstore.WithTimeout(10 * time.Second)

// brisk is for tests that wait for timeouts, but need healthy calls to meet none.
var brisk = redisstore.WithTimeout(briskTimeout)

const briskTimeout = 400 * time.Millisecond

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

func contains(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want it to say %q", err, want)
	}
}

// tookUnder fails unless less than limit has passed since start.
func tookUnder(t *testing.T, what string, start time.Time, limit time.Duration) {
	t.Helper()
	if took := time.Since(start); took >= limit {
		t.Errorf("%s took %v, want under %v", what, took, limit)
	}
}

// quota returns a rule that doesn't refill during a test.
func quota(name string, limit int64) *driver.Rule {
	const year = 365 * 24 * time.Hour
	return &driver.Rule{Name: name, Algorithm: driver.Fixed, Limit: limit, Cost: 1, Period: 10 * year}
}

// opsOn returns an op that costs 1 for each key.
func opsOn(rule *driver.Rule, keys ...string) []driver.Op {
	var ops []driver.Op
	for _, key := range keys {
		ops = append(ops, driver.Op{Rule: rule, Key: key, Cost: 1})
	}
	return ops
}

func take(store ratelimit.Store, rule *driver.Rule, keys ...string) error {
	return store.Do(context.Background(), driver.Take, opsOn(rule, keys...))
}

// used returns what the key has spent, as soon as the store can say.
func used(t *testing.T, store ratelimit.Store, rule *driver.Rule, key string) int64 {
	t.Helper()
	ops := opsOn(rule, key)
	testserver.Eventually(t, 10*time.Second, "the store answers", func() bool {
		return store.Do(t.Context(), driver.Peek, ops) == nil
	})
	return ops[0].Used
}

// An outcome is what an error tells the limiter about a call.
type outcome string

const (
	applied      outcome = "applied"
	late         outcome = "late"
	notApplied   outcome = "not applied"
	overloaded   outcome = "overloaded"
	unreadable   outcome = "unreadable"
	maybeApplied outcome = "maybe applied"
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return applied
	case errors.As(err, new(*driver.LateError)):
		return late
	case errors.Is(err, driver.ErrOverloaded):
		return overloaded
	case errors.Is(err, driver.ErrUnreadable):
		return unreadable
	case errors.Is(err, driver.ErrNotApplied):
		return notApplied
	default:
		return maybeApplied
	}
}

func is(t *testing.T, what string, err error, want outcome) {
	t.Helper()
	if got := outcomeOf(err); got != want {
		t.Errorf("%s: got %s (%v), want %s", what, got, err, want)
	}
}

func lateError(t *testing.T, err error) *driver.LateError {
	t.Helper()
	lateErr, ok := errors.AsType[*driver.LateError](err)
	if !ok {
		t.Fatalf("got %v, want a LateError", err)
	}
	return lateErr
}

// final returns err, or what its Wait does if it is a LateError.
func final(err error) error {
	if lateErr, ok := errors.AsType[*driver.LateError](err); ok {
		_, err = lateErr.Wait()
	}
	return err
}

// A replyError passes for a server's.
type replyError string

func (e replyError) Error() string { return string(e) }

func (replyError) RedisError() {}

// A hook stands between a client and each command that it sends alone.
type hook func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return h(ctx, cmd, next) }
}

// newTwemproxyClient returns a client that doesn't send HELLO or CLIENT, on which twemproxy
// hangs up.
func newTwemproxyClient(t *testing.T, addr string) *redis.Client {
	client := closing(t, redis.NewClient(&redis.Options{Addr: addr, Protocol: 2, DisableIdentity: true}))
	client.AddHook(hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if cmd.Name() == "hello" {
			return replyError("ERR unknown command")
		}
		return next(ctx, cmd)
	}))
	return client
}

// scriptCounter counts the scripts that a client sends alone, and can hold them back.
type scriptCounter struct {
	sent atomic.Int64
	gate sync.RWMutex
}

func countScripts(client *redis.Client) *scriptCounter {
	c := new(scriptCounter)
	client.AddHook(hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		err := next(ctx, cmd)
		if cmd.Name() == "evalsha" {
			c.sent.Add(1)
			c.gate.RLock()
			defer c.gate.RUnlock()
		}
		return err
	}))
	return c
}
