package ratelimit

import (
	"context"
	"errors"

	"github.com/ratelimit/ratelimit/driver"
)

// A Store keeps what each key has spent. [MemoryStore] is the default; the
// redisstore, pgstore and sqlitestore modules share limits between processes. To write
// another, read package driver and run package storetest.
type Store interface {
	// Do performs one call atomically, on the store's own clock, and leaves the
	// outcome in ops, which it must not use after it returns. It is called
	// concurrently. It must return within a deadline of its own, and return
	// ctx.Err(), or an error that wraps it, when it gives up because of ctx.
	Do(ctx context.Context, action driver.Action, ops []driver.Op) error
}

// WithStore keeps usage in store instead of a new [MemoryStore]. Limiters that
// share a store share the usage of policies with the same name.
//
// Two limiters that both use the name "default" would share usage by accident. So [NewLimiter]
// fails if another limiter in this process has a different "default" in the same store.
func WithStore(store Store) LimiterOption {
	return func(l *PolicyLimiter) error {
		if isNil(store) {
			return errors.New("ratelimit: WithStore: the store is nil; pass one, or leave the option out")
		}
		if l.backend.store != nil {
			return errors.New("ratelimit: WithStore is given twice; keep one")
		}
		l.backend.store = store
		return nil
	}
}

// WithFallback sizes the memory that stands behind a shared store. The limiter keeps each
// of that store's answers there, and carries on from them while the store can't decide.
// The default is NewMemoryStore(), which grows to 2,097,152 keys.
//
// The MemoryStore becomes the limiter's own, and can be given to no other.
func WithFallback(fallback *MemoryStore) LimiterOption {
	return func(l *PolicyLimiter) error {
		if fallback == nil {
			return errors.New("ratelimit: WithFallback: the store is nil; pass one, or leave the option out")
		}
		if l.backend.fallback != nil {
			return errors.New("ratelimit: WithFallback is given twice; keep one")
		}
		l.backend.fallback = fallback
		return nil
	}
}

// Ping makes one real write to a shared store, and returns an error that wraps
// [ErrUnavailable] if that fails. Use it to find a wrong address, password or permission
// at start-up. In a cluster it writes to each node. With a [MemoryStore] it returns nil.
func (l *PolicyLimiter) Ping(ctx context.Context) error { return l.backend.ping(ctx) }

// Flush gives back the tokens that this process holds in leases, and waits until the [Backlog]
// has reached the shared store. Call it before the process exits, once it has stopped serving.
// If ctx ends first, it returns ctx's error, and if some tokens were dropped, [ErrUnavailable].
// With a [MemoryStore] it does nothing.
func (l *PolicyLimiter) Flush(ctx context.Context) error { return l.backend.flush(ctx) }

// A Status is the condition of a limiter and its store, as this process sees it.
type Status struct {
	// Shared is false if the store is a [MemoryStore].
	Shared bool
	// Err is why the limiter has stopped asking a shared store, or one of its nodes. It is
	// nil while all of the store is in use.
	Err error
	// Keys and Evictions are those of the MemoryStore. Beside a shared store, that
	// is the fallback; see [WithFallback].
	Keys      int
	Evictions uint64
	// Backlog is what this process has yet to add to a shared store.
	Backlog Backlog
	// Waiting is the number of callers who are waiting for their turn, in a queue or in Wait.
	Waiting int
}

// A Backlog is what was spent or refunded while a shared store couldn't be asked. It is
// written back when the store returns, and is lost if the process ends first; see
// [PolicyLimiter.Flush].
type Backlog struct {
	// Keys is how many keys wait to be written back, counted once for each policy.
	Keys int
	// Tokens is the total of their charges and refunds.
	Tokens int64
	// Dropped counts the tokens about which the store may be wrong. Too many keys were
	// waiting, a state couldn't be read, or a call got no reply and so may or may not count.
	Dropped uint64
}

// Status returns the limiter's condition, without contacting the store.
func (l *PolicyLimiter) Status() Status {
	status := l.backend.status()
	status.Waiting = l.waiting.Count()
	return status
}
