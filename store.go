package ratelimit

import (
	"context"
	"errors"

	"github.com/ratelimit/ratelimit/driver"
)

// A Store keeps what each key has spent. [MemoryStore] is the default; the
// redisstore and pgstore modules share limits between processes. To write
// another, read package driver and run package storetest.
type Store interface {
	// Do performs one call atomically, on the store's own clock, and leaves the
	// outcome in ops, which it must not use after it returns. It is called
	// concurrently. It must return within a deadline of its own, and return
	// ctx.Err() when it gives up because of ctx.
	Do(ctx context.Context, action driver.Action, ops []driver.Op) error
}

// WithStore keeps usage in store instead of a new [MemoryStore]. Limiters that
// share a store share the usage of policies with the same name.
//
// That is seldom meant for the name "default". So [NewLimiter] fails if another limiter
// in this process has a different "default" in the same store.
func WithStore(store Store) LimiterOption {
	return func(l *PolicyLimiter) error {
		if isNil(store) {
			return errors.New("ratelimit: WithStore: the store is nil; pass one, or leave the option out")
		}
		return l.backend.setStore(store)
	}
}

// A Status is the condition of a limiter's store, as this process sees it.
type Status struct {
	// Shared is false if the store is a [MemoryStore].
	Shared bool
	// Err is why a shared store is being left alone, or nil while it is in use.
	Err error
	// Keys and Evictions are those of the MemoryStore. Beside a shared store, that
	// is the one that decides during outages.
	Keys      int
	Evictions uint64
}

// Status returns the condition of the store, without contacting it.
func (l *PolicyLimiter) Status() Status { return l.backend.status() }
