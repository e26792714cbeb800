package ratelimit_test

import (
	"context"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// A spyStore counts calls and their ops, and can be made to fail.
type spyStore struct {
	memory *ratelimit.MemoryStore
	calls  atomic.Int64
	ops    atomic.Int64
	err    atomic.Pointer[error]
}

func (s *spyStore) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	s.calls.Add(1)
	s.ops.Add(int64(len(ops)))
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.err.Load(); err != nil {
		return *err
	}
	return s.memory.Do(ctx, action, ops)
}

func newSpyStore() *spyStore { return &spyStore{memory: ratelimit.NewMemoryStore()} }

type storeFunc func() error

func (f storeFunc) Do(context.Context, driver.Action, []driver.Op) error { return f() }

func withMemory(t testing.TB, policies Policies, opts ...ratelimit.MemoryOption) (*ratelimit.PolicyLimiter, *ratelimit.MemoryStore) {
	store := ratelimit.NewMemoryStore(opts...)
	return newLimiter(t, policies, ratelimit.WithStore(store)), store
}

func flood(t testing.TB, l ratelimit.Limiter, keys int, check Check) {
	prefix := check.Key
	for i := range keys {
		check.Key = prefix + strconv.Itoa(i)
		allow(t, l, check)
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
