package inflight

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/internal/waitline"
)

// A Patience says how a request is to wait for a slot.
type Patience struct {
	MaxWaiters int       // it doesn't join a line that is this long
	Until      time.Time // it waits no longer
	// BeginWaiting returns the context to wait with, and a function to call afterwards.
	BeginWaiting func(context.Context) (context.Context, func())
}

// Await is for a request that Take has turned down. It returns a slot once the key's earlier waiters
// have theirs, or nil if the request's patience runs out or ctx ends. It hasn't joined a line that was full.
func (c *Counter) Await(ctx context.Context, key string, patience Patience) (_ *Slot, joined bool) {
	limit := waitline.Limit{State: c.idOf(key)}
	costs := waitline.Costs{limit: 1}
	waiter, _ := c.lines.Join(waitline.Need{Costs: costs, HeldBy: limit}, patience.MaxWaiters)
	if waiter == nil {
		return nil, false
	}
	defer waiter.Leave()
	ctx, cancel := context.WithDeadline(ctx, patience.Until)
	defer cancel()
	ctx, end := patience.BeginWaiting(ctx)
	defer end()

	// The first try comes before any sleep, since a slot that was freed before Join woke nobody.
	for {
		if waiter.TakeTurn(costs) {
			if slot := c.take(limit.State); slot != nil {
				return slot, true
			}
		}
		if err := waiter.AwaitTurn(ctx); err != nil {
			return nil, true
		}
	}
}
