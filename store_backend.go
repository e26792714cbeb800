package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"
	"weak"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/shared"
)

// A backend is the one place that chooses where a call goes: to this process's memory
// or to a shared store. It is no interface, because whatever crosses one is allocated.
type backend struct {
	// memory decides everything if shared is nil. Otherwise it holds shared's mirror.
	memory *memory.Store
	shared *shared.Store

	// These are what the user gave, or nil.
	store    Store
	fallback *MemoryStore
}

// A route is how a call reached its decision.
type route struct {
	// degraded is nil unless the shared store failed, so that the call's FailMode decided.
	degraded *degradation
	// latency is the time that a shared store took, if the call was timed.
	latency time.Duration
}

// A degradation is what became of a call that the shared store didn't decide.
type degradation struct {
	// localCharges has the charge of each op, on its way to the store. It is nil if the call
	// wasn't served.
	localCharges []*journal.Charge
	backlog      Backlog
}

// open makes the backend ready, once all options have been applied. The logger may be nil.
func (b *backend) open(logger *slog.Logger) error {
	local, isLocal := b.store.(*MemoryStore)
	isShared := b.store != nil && !isLocal
	switch {
	case !isShared && b.fallback != nil:
		return errors.New("ratelimit: WithFallback needs a shared store; give this MemoryStore to WithStore instead")
	case isLocal:
		b.memory = local.states
		return local.claim(roleStore)
	case b.fallback != nil:
		b.memory = b.fallback.states
		if err := b.fallback.claim(roleFallback); err != nil {
			return err
		}
	default:
		b.memory = memory.New(defaultMaxKeys)
	}

	if isShared {
		b.shared = shared.New(b.store, traitsOf(b.store), b.memory, ErrUnavailable, logger)
	}
	return nil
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

// takeOne is take for a call of one op. It is only for a backend that is infallible.
func (b *backend) takeOne(ops *[1]driver.Op, id memory.ID) {
	b.memory.DoOne(driver.Take, ops, id)
}

// decide performs a Take or a Peek. It leaves the outcome in c's ops and route.
func (b *backend) decide(ctx context.Context, action driver.Action, c *call) error {
	switch {
	case len(c.ops) == 0:
		return nil
	case b.shared == nil:
		b.memory.Do(action, c.ops, c.ids)
		return nil
	case action == driver.Peek:
		return b.peek(ctx, c.ops, c.ids)
	default:
		return b.takeShared(ctx, c)
	}
}

func (b *backend) takeShared(ctx context.Context, c *call) (err error) {
	if c.uninterruptible {
		ctx = context.WithoutCancel(ctx)
	}
	if c.hasLeasedOp() {
		err = b.takeLeased(ctx, c)
	} else {
		err = b.takeFromShared(ctx, c)
	}

	if err != nil && c.onlyDryRuns() {
		c.forgetOps() // A dry run never fails, even if its caller has gone.
		return nil
	}
	return err
}

func (b *backend) takeFromShared(ctx context.Context, c *call) error {
	var latency *time.Duration
	if c.timed {
		latency = &c.route.latency
	}
	if failure := b.shared.Take(ctx, c.ops, c.ids, latency); failure != nil {
		return b.takeAfter(ctx, c, failure)
	}
	return nil
}

// takeAfter ends a call that the shared store didn't decide. A caller who has gone is no
// outage, and earns no free request.
func (b *backend) takeAfter(ctx context.Context, c *call, failure *shared.Failure) error {
	if ctx.Err() != nil {
		failure.Refuse(c.ops, c.ids)
		return ctx.Err()
	}
	return b.followFailMode(ctx, c, failure)
}

// followFailMode decides a call after the shared store has failed.
func (b *backend) followFailMode(ctx context.Context, c *call, failure *shared.Failure) (err error) {
	degraded := new(degradation)
	mode := c.failMode()
	switch {
	case mode == FailClosed:
		failure.Refuse(c.ops, c.ids)
		err = unavailable(ctx, failure.Err)
	case mode == FailOpen && !failure.StoreIsUp() && !b.shared.KnowsOfBlock(c.ops, c.ids):
		// Clients can provoke the errors of a store that is up, so those never fail open.
		degraded.localCharges = failure.Admit(c.ops, c.ids)
		c.waived = true
	default:
		degraded.localCharges = failure.Decide(c.ops, c.ids)
	}
	degraded.backlog = b.backlog()
	c.route.degraded = degraded
	return err
}

// peek reads some states.
func (b *backend) peek(ctx context.Context, ops []driver.Op, ids []memory.ID) error {
	if b.shared == nil {
		b.memory.Do(driver.Peek, ops, ids)
		return nil
	}
	return unavailable(ctx, b.shared.Peek(ctx, ops, ids))
}

// peekOrGuess reads some states. If the shared store fails, it reads the mirror.
func (b *backend) peekOrGuess(ctx context.Context, ops []driver.Op, ids []memory.ID) {
	if err := b.peek(ctx, ops, ids); err != nil {
		b.guess(ops, ids)
	}
}

// guess reads some states as this process last saw them.
func (b *backend) guess(ops []driver.Op, ids []memory.ID) {
	b.memory.Do(driver.Peek, ops, ids)
	if b.shared != nil {
		b.shared.DiscountLeases(ops, ids)
	}
}

// adjust corrects charges, of which some may have been made without the store. It goes ahead when ctx
// has ended.
func (b *backend) adjust(ctx context.Context, corrections []driver.Op, ids []memory.ID, localCharges []*journal.Charge) error {
	if b.shared == nil {
		b.memory.Do(driver.Adjust, corrections, ids)
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	return unavailable(ctx, b.shared.Correct(ctx, corrections, ids, localCharges))
}

// block blocks the call's states. It goes ahead when ctx has ended.
func (b *backend) block(ctx context.Context, c *call) error {
	switch {
	case len(c.ops) == 0:
		return nil
	case b.shared == nil:
		b.memory.Do(driver.Block, c.ops, c.ids)
		return nil
	default:
		ctx = context.WithoutCancel(ctx)
		return unavailable(ctx, b.shared.Block(ctx, c.ops, c.ids))
	}
}

// reset forgets the call's states.
func (b *backend) reset(ctx context.Context, c *call) error {
	switch {
	case len(c.ops) == 0:
		return nil
	case b.shared == nil:
		b.memory.Do(driver.Reset, c.ops, c.ids)
		return nil
	default:
		return unavailable(ctx, b.shared.Reset(ctx, c.ops, c.ids))
	}
}

func (b *backend) ping(ctx context.Context) error {
	if b.shared == nil {
		return nil
	}
	return unavailable(ctx, b.shared.Ping(ctx))
}

func (b *backend) flush(ctx context.Context) error {
	if b.shared == nil {
		return nil
	}
	return unavailable(ctx, b.shared.Flush(ctx))
}

func (b *backend) status() Status {
	status := Status{Keys: b.memory.Size(), Evictions: b.memory.Evictions()}
	if b.shared != nil {
		status.Shared = true
		status.Err = b.shared.Outage()
		status.Backlog = b.backlog()
	}
	return status
}

func (b *backend) backlog() Backlog {
	keys, tokens, dropped := b.shared.Backlog()
	return Backlog{Keys: keys, Tokens: tokens, Dropped: dropped}
}

// unavailable turns a shared store's error, which may be nil, into the limiter's.
func unavailable(ctx context.Context, err error) error {
	if err == nil || shared.CallerGaveUp(ctx, err) || errors.Is(err, ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
