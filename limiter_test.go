package ratelimit_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

func TestBadLimiterOptions(t *testing.T) {
	store := ratelimit.WithStore(ratelimit.NewMemoryStore())
	for want, opts := range map[string][]ratelimit.LimiterOption{
		"store is nil":    {ratelimit.WithStore((*ratelimit.MemoryStore)(nil))},
		"NewMemoryStore":  {ratelimit.WithStore(&ratelimit.MemoryStore{})},
		"given twice":     {store, store},
		"function is nil": {ratelimit.WithObserver(nil)},
		"option is nil":   {nil},
	} {
		_, err := ratelimit.NewLimiter(Policies{"default": ratelimit.PerHour(1)}, opts...)
		mentions(t, err, want)
	}
	mentions(t, panicOf(func() { ratelimit.WithMaxKeys(0) }), "at least 1")
}

func TestSetPoliciesUnderLoadGivesNothingAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.InMemory(ratelimit.PerHour(100))
		var wg sync.WaitGroup
		var total atomic.Int64
		for i := range 8 {
			wg.Go(func() {
				for range 20 {
					noError(t, l.SetPolicies(Policies{"default": ratelimit.Per(100, time.Duration(i+1)*time.Hour)}))
					total.Add(int64(admitted(t, l, 5, Check{})))
				}
			})
		}
		wg.Wait()
		equal(t, "admitted", total.Load(), 100)
	})
}

func TestResetReachesAKeyWhosePlanIsUnlimited(t *testing.T) {
	l := newLimiter(t, Policies{"default": ratelimit.PerHour(1), "default.top": {Rate: rate.Inf}})
	allow(t, l, Check{Key: "k"})
	noError(t, l.Reset(t.Context(), Check{Key: "k", Plan: "top", Cost: 99}, Check{Key: "k"}))
	equal(t, "remaining", peek(t, l, Check{Key: "k"}).Remaining, 1)
	if err := l.Reset(t.Context(), Check{Policy: "typo"}); !errors.Is(err, ratelimit.ErrUnknownPolicy) {
		t.Errorf("got %v", err)
	}
}

func TestAllowDoesNotAllocate(t *testing.T) {
	l := newLimiter(t, Policies{"a": ratelimit.PerHour(50), "a.pro": ratelimit.PerHour(60), "b": ratelimit.PerHour(50)},
		ratelimit.WithObserver(func(context.Context, ratelimit.Event) {}))
	ctx := t.Context()
	equal(t, "allocations", testing.AllocsPerRun(100, func() {
		_, _ = l.Allow(ctx, Check{Policy: "a", Plan: "pro", Key: "k"})
		_, _ = l.Allow(ctx, Check{Policy: "a", Key: "j"}, Check{Policy: "b", Key: "j"})
	}), 0)
}
