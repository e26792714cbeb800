package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/breaker"
	"github.com/ratelimit/ratelimit/internal/redact"
)

// A sharedStore is a [Store] that can fail, behind a circuit breaker.
type sharedStore struct {
	store   Store
	breaker *breaker.Breaker
	warning rate.Sometimes
}

func newSharedStore(store Store) *sharedStore {
	return &sharedStore{
		store:   store,
		breaker: breaker.New(ErrUnavailable, func(key string) bool { return probe(store, key) }),
		warning: rate.Sometimes{Interval: time.Minute},
	}
}

// outage returns why the store is being left alone, or nil while it is in use.
func (s *sharedStore) outage() error { return s.breaker.Outage() }

// do sends a call to the store, unless it is down. On an error, ops are as they were.
func (s *sharedStore) do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.outage(); err != nil {
		return err
	}

	attempt := s.breaker.Begin()
	err := s.send(ctx, action, ops)
	if err == nil {
		attempt.Succeeded()
		return nil
	}

	if callerGaveUp(ctx, err) {
		return err
	}
	if storeIsUp(err) {
		s.warn(ctx, err, ops)
		return err
	}
	attempt.Failed(err, keysOfOps(ops))
	return err
}

var opBuffers = sync.Pool{New: func() any { return new([]driver.Op) }}

// send gives the store a copy of ops, so that the caller's own can stay on its stack.
func (s *sharedStore) send(ctx context.Context, action driver.Action, ops []driver.Op) error {
	sent := opBuffers.Get().(*[]driver.Op)
	*sent = append((*sent)[:0], ops...)
	err := s.store.Do(ctx, action, *sent)
	if err == nil {
		copy(ops, *sent)
	}
	clear(*sent)
	opBuffers.Put(sent)
	return err
}

func (s *sharedStore) warn(ctx context.Context, err error, ops []driver.Op) {
	s.warning.Do(func() {
		slog.WarnContext(ctx,
			"ratelimit: the store can't decide some calls; they are decided locally, or refused under FailClosed",
			"policy", ops[0].Rule.Label, "error", redact.Error(err, keysOfOps(ops)))
	})
}

func keysOfOps(ops []driver.Op) []string {
	keys := make([]string, len(ops))
	for i := range ops {
		keys[i] = ops[i].Key
	}
	return keys
}

// probeRule always has room, so that a probe writes. A store that is full or
// read-only still answers reads.
var probeRule = PerSecond(1000).rule("ratelimit-probe", "ratelimit-probe")

// probe reports whether the part of the store that holds key is up.
func probe(store Store, key string) bool {
	ops := []driver.Op{{Rule: probeRule, Key: key, Cost: 1}}
	err := store.Do(context.Background(), driver.Take, ops)
	return err == nil || storeIsUp(err)
}

// storeIsUp reports whether err comes from a store that works, but couldn't decide
// this one call.
func storeIsUp(err error) bool {
	return errors.Is(err, driver.ErrOverloaded) ||
		errors.Is(err, driver.ErrUnreadable) ||
		errors.Is(err, driver.ErrUnsupported)
}

// callerGaveUp reports whether err is only the end of the caller's own context.
func callerGaveUp(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err())
}

// unavailable turns a shared store's error, which may be nil, into the limiter's.
func unavailable(ctx context.Context, err error) error {
	if err == nil || callerGaveUp(ctx, err) || errors.Is(err, ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
