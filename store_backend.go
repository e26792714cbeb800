package ratelimit

import (
	"context"
	"errors"
	"reflect"
	"time"
	"weak"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// A backend is the one place that chooses where a call goes: to this process's memory
// or to a shared store. It is no interface, because whatever crosses one is allocated.
type backend struct {
	// memory decides everything if shared is nil, and otherwise while shared can't.
	memory *memory.Store
	shared *sharedStore
	// store is what the user gave, or nil.
	store Store
}

// A route is how a call reached its decision.
type route struct {
	// degraded is set if the shared store failed, so that the call's FailMode decided.
	degraded bool
	// latency is the time that a shared store took, if the call was timed.
	latency time.Duration
}

func (b *backend) setStore(store Store) error {
	if b.store != nil {
		return errors.New("ratelimit: WithStore is given twice; keep one")
	}
	b.store = store
	local, isLocal := store.(*MemoryStore)
	if !isLocal {
		b.shared = newSharedStore(store)
		return nil
	}
	if local.states == nil {
		return errors.New("ratelimit: WithStore: make the MemoryStore with NewMemoryStore")
	}
	b.memory = local.states
	return nil
}

// open makes the backend ready, once all options have been applied.
func (b *backend) open() {
	if b.memory == nil {
		b.memory = memory.New(defaultMaxKeys)
	}
}

// isShareable reports whether other limiters can change the states that this one uses.
func (b *backend) isShareable() bool { return b.store != nil }

// location returns a value that is the same for backends that share their states. It is
// nil if that can't be told, or if no other backend can.
func (b *backend) location() any {
	switch store := b.store.(type) {
	case nil:
		return nil
	case *MemoryStore:
		return weak.Make(store.states)
	default:
		if location := traitsOf(store).Location; location != nil {
			return ifComparable(location)
		}
		return ifComparable(store)
	}
}

func traitsOf(store Store) driver.Traits {
	if described, ok := store.(interface{ Traits() driver.Traits }); ok {
		return described.Traits()
	}
	return driver.Traits{}
}

func ifComparable(value any) any {
	if !reflect.ValueOf(value).Comparable() {
		return nil
	}
	return value
}

// isInfallible reports whether every call is decided at once, with no error.
func (b *backend) isInfallible() bool { return b.shared == nil }

// takeOne is decide for a Take of one op. It is only for a backend that is infallible.
func (b *backend) takeOne(ops *[1]driver.Op, id memory.ID) {
	b.memory.DoOne(driver.Take, ops, id)
}

// decide performs a Take or a Peek. It leaves the outcome in c's ops and route.
func (b *backend) decide(ctx context.Context, action driver.Action, c *call) error {
	if len(c.ops) == 0 {
		return nil
	}
	if b.shared == nil {
		b.memory.Do(action, c.ops, c.ids)
		return nil
	}

	if c.uninterruptible {
		ctx = context.WithoutCancel(ctx)
	}
	err := b.askShared(ctx, action, c)
	switch {
	case err == nil:
		return nil
	case action == driver.Peek:
		return unavailable(ctx, err)
	case ctx.Err() != nil:
		return abandon(ctx, c)
	default:
		return b.takeWithoutShared(ctx, c, err)
	}
}

// askShared sends a call to the shared store, and times it if it should.
func (b *backend) askShared(ctx context.Context, action driver.Action, c *call) error {
	if !c.timed || b.shared.outage() != nil {
		return b.shared.do(ctx, action, c.ops)
	}
	start := time.Now()
	err := b.shared.do(ctx, action, c.ops)
	c.route.latency = time.Since(start)
	return err
}

// abandon ends a call whose caller has gone. That is no outage, and earns no free request.
func abandon(ctx context.Context, c *call) error {
	if c.onlyDryRuns() {
		c.waive() // A dry run never fails.
		return nil
	}
	return ctx.Err()
}

// takeWithoutShared follows the call's FailMode after the shared store has failed.
func (b *backend) takeWithoutShared(ctx context.Context, c *call, cause error) error {
	c.route.degraded = true
	mode := c.failMode()
	if mode == FailClosed {
		return unavailable(ctx, cause)
	}
	// Clients can provoke the errors of a store that is up, so those never fail open.
	if mode == FailOpen && !storeIsUp(cause) {
		c.waive()
		return nil
	}
	b.memory.Do(driver.Take, c.ops, c.ids)
	return nil
}

// peek reads some states that belong to no call.
func (b *backend) peek(ctx context.Context, ops []driver.Op, ids []memory.ID) error {
	if b.shared == nil {
		b.memory.Do(driver.Peek, ops, ids)
		return nil
	}
	return b.shared.do(ctx, driver.Peek, ops)
}

// peekOrGuess reads some states. If the shared store fails, it reads this process's own.
func (b *backend) peekOrGuess(ctx context.Context, ops []driver.Op, ids []memory.ID) {
	if err := b.peek(ctx, ops, ids); err != nil {
		b.memory.Do(driver.Peek, ops, ids)
	}
}

// adjust corrects charges in the store that took them. It goes ahead when ctx has ended.
func (b *backend) adjust(ctx context.Context, charged route, corrections []driver.Op, ids []memory.ID) error {
	if b.shared == nil || charged.degraded {
		b.memory.Do(driver.Adjust, corrections, ids)
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	return unavailable(ctx, b.shared.do(ctx, driver.Adjust, corrections))
}

// reset forgets the call's states in memory, and in the shared store too if there is one.
func (b *backend) reset(ctx context.Context, c *call) error {
	if len(c.ops) == 0 {
		return nil
	}
	b.memory.Do(driver.Reset, c.ops, c.ids)
	if b.shared == nil {
		return nil
	}
	return unavailable(ctx, b.shared.do(ctx, driver.Reset, c.ops))
}

func (b *backend) status() Status {
	status := Status{Keys: b.memory.Size(), Evictions: b.memory.Evictions()}
	if b.shared != nil {
		status.Shared = true
		status.Err = b.shared.outage()
	}
	return status
}
