package ratelimit

import (
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/outcome"
	"github.com/ratelimit/ratelimit/internal/waitline"
)

// This file describes a call to the lines in which callers wait.

func (c *call) limitOf(op int) waitline.Limit {
	return waitline.Limit{State: c.ids[op], Scale: outcome.ScaleOf(c.ops[op].Rule)}
}

// enforcedCosts returns the costs that a call has to wait for. Dry runs never make it wait.
func (c *call) enforcedCosts() waitline.Costs {
	costs := waitline.Costs{}
	for i := range c.ops {
		if !c.ops[i].Rule.DryRun {
			costs[c.limitOf(i)] = c.ops[i].Cost
		}
	}
	return costs
}

// remaining returns what the limits of a decided call have left.
func (c *call) remaining() waitline.Costs {
	remaining := waitline.Costs{}
	for i := range c.ops {
		remaining[c.limitOf(i)] = outcome.Remaining(&c.ops[i])
	}
	return remaining
}

// refusal says what holds up a call that was refused.
func (c *call) refusal(wait time.Duration) waitline.Refusal {
	i := outcome.Tightest(c.ops)
	return waitline.Refusal{Op: c.ops[i], State: c.ids[i], Wait: wait}
}

// slowestBehind returns the decided op that has longest to wait if the crowd goes first, and how
// long that is at the least. The call must have an op that isn't a dry run.
func (c *call) slowestBehind(crowd waitline.Crowd) (slowest *driver.Op, longest time.Duration) {
	for i := range c.ops {
		op, limit := &c.ops[i], c.limitOf(i)
		var wait time.Duration
		switch {
		case op.Rule.DryRun:
			continue
		case !op.Rule.Uncounted:
			wait = outcome.RetryAfterOthers(op, crowd.Owed[limit])
		case !op.Fits:
			wait = outcome.RetryAfter(op)
		}
		if slowest == nil || wait > longest || wait == longest && limit == crowd.Longest {
			slowest = op
			longest = wait
		}
	}
	return slowest, longest
}
