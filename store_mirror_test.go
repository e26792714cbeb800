package ratelimit_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

func TestARefusalIsRememberedBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSpyStore()
		l := newLimiter(t, parse(t, "default = 2/hour; default.pro = 9/hour"), ratelimit.WithStore(store))
		other := newLimiter(t, l.Policies(), ratelimit.WithStore(store.memory))
		r := reserve(t, l, Check{})
		equal(t, "admitted", admitted(t, l, 1000, Check{}), 1)
		equal(t, "calls", store.calls.Load(), 3)

		time.Sleep(100 * time.Millisecond)
		equal(t, "the remembered decision", allow(t, l, Check{}), allow(t, other, Check{}))
		noError(t, r.Refund(t.Context()))
		equal(t, "after its own refund", admitted(t, l, 9, Check{}), 1)

		noError(t, other.Reset(t.Context(), Check{}))
		equal(t, "just after another's reset", admitted(t, l, 9, Check{}), 0)
		time.Sleep(250 * time.Millisecond)
		equal(t, "250 ms later", admitted(t, l, 9, Check{}), 2)
		equal(t, "on a larger plan", admitted(t, l, 9, Check{Plan: "pro"}), 7)
	})
}

func TestTheMirrorKeepsTheLastOfManyAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 1000/month")
		var wg sync.WaitGroup
		for range 200 {
			wg.Go(func() { admitted(t, p.replica, 2, Check{}) })
		}
		wg.Wait()
		p.wire.set(cutOff)
		equal(t, "admitted", admitted(t, p.replica, 1000, Check{}), 600)
	})
}

func TestTheMirrorSeesAnotherReplicasReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, login)
		admitted(t, p.replica, 5, Check{})
		noError(t, p.other.Reset(t.Context(), Check{}))
		admitted(t, p.replica, 1, Check{})
		p.wire.set(cutOff)
		equal(t, "admitted", admitted(t, p.replica, 9, Check{}), 4)
	})
}

func TestAPeekUnderAFasterPlanFreesNothingInTheMirror(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 10/day; default.fast = 100/s")
		admitted(t, p.replica, 10, Check{})
		peek(t, p.replica, Check{Plan: "fast"})
		p.wire.set(cutOff)
		time.Sleep(time.Minute)
		equal(t, "admitted", admitted(t, p.replica, 9, Check{}), 0)
	})
}

// A skewedStore keeps one state, on a clock of its own.
type skewedStore struct {
	skew  time.Duration
	state driver.State
	down  bool
}

func (s *skewedStore) Do(_ context.Context, action driver.Action, ops []driver.Op) error {
	if s.down {
		return driver.ErrOverloaded
	}
	ops[0].State = s.state
	driver.Apply(action, ops, time.Now().Add(s.skew).UnixNano())
	s.state = ops[0].State
	return nil
}

func TestTheMirrorGoesByTheStoresClock(t *testing.T) {
	for _, skew := range []time.Duration{-400*day - 20*time.Minute, -20 * time.Minute, 40 * time.Minute} {
		inBubble(t, skew.String(), func(t *testing.T) {
			captureLog(t)
			store := &skewedStore{skew: skew}
			l := newLimiter(t, parse(t, "default = 5/hour fixed"), ratelimit.WithStore(store))
			admitted(t, l, 5, Check{})
			store.down = true
			time.Sleep(19 * time.Minute)
			equal(t, "wait", allow(t, l, Check{}).RetryAfter, time.Minute)
			time.Sleep(time.Minute)
			equal(t, "in the store's next window", admitted(t, l, 9, Check{}), 5)
		})
	}
}

func TestWithFallbackSizesTheMirror(t *testing.T) {
	fallback := ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(10))
	l := newLimiter(t, parse(t, "default = 9/day"), ratelimit.WithFallback(fallback), ratelimit.WithStore(newSpyStore()))
	flood(t, l, 25, Check{})
	equal(t, "status", l.Status(), ratelimit.Status{Shared: true, Keys: 10, Evictions: 15})
	equal(t, "size", fallback.Size(), 10)
}

func TestAFallbackThatCannotWorkIsAnError(t *testing.T) {
	type options = []ratelimit.LimiterOption
	policies, shared := parse(t, "a = 9/day"), ratelimit.WithStore(newSpyStore())
	fresh := func() ratelimit.LimiterOption { return ratelimit.WithFallback(ratelimit.NewMemoryStore()) }
	asStore, asFallback := ratelimit.NewMemoryStore(), ratelimit.NewMemoryStore()
	newLimiter(t, policies, ratelimit.WithStore(asStore))
	newLimiter(t, policies, shared, ratelimit.WithFallback(asFallback))

	for _, c := range []struct {
		options options
		cause   string
	}{
		{options{shared, ratelimit.WithFallback(nil)}, "is nil"},
		{options{shared, ratelimit.WithFallback(new(ratelimit.MemoryStore))}, "NewMemoryStore"},
		{options{shared, fresh(), fresh()}, "twice"},
		{options{fresh()}, "needs a shared store"},
		{options{shared, ratelimit.WithFallback(asStore)}, "no other use"},
		{options{shared, ratelimit.WithFallback(asFallback)}, "no other use"},
		{options{ratelimit.WithStore(asFallback)}, "no other use"},
	} {
		_, err := ratelimit.NewLimiter(policies, c.options...)
		mentions(t, err, c.cause)
	}
}

func TestPingSaysWhetherDecisionsWillBeInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 9/day")
		noError(t, p.other.Ping(t.Context()))
		for _, fault := range []fault{slow, cutOff, overloaded, requestsLost} {
			p.wire.set(fault)
			isError(t, p.replica.Ping(t.Context()), ratelimit.ErrUnavailable)
		}

		// Only the first reply is slow, as when a connection has to be made.
		time.Sleep(time.Second)
		p.wire.set(slow)
		time.AfterFunc(10*time.Millisecond, func() { p.wire.set(healthy) })
		noError(t, p.replica.Ping(t.Context()))
	})
}

// An instantStore answers every Take as if it were the key's first.
type instantStore struct{ now int64 }

func (s *instantStore) Do(_ context.Context, action driver.Action, ops []driver.Op) error {
	driver.Apply(action, ops, s.now)
	return nil
}

func TestTheMirrorAllocatesNothing(t *testing.T) {
	store := &instantStore{now: time.Now().UnixNano()}
	l := newLimiter(t, parse(t, "default = 9/day"), ratelimit.WithStore(store))
	ctx := t.Context()
	allocations := testing.AllocsPerRun(1000, func() { _, _ = l.Allow(ctx, Check{Key: "k"}) })
	equal(t, "allocations", allocations, 0)
}
