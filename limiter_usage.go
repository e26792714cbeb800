package ratelimit

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// A Usage is where one key stands under one limit. It may gain fields.
type Usage struct {
	Policy string // the one that applies, as "name" or "name.plan"
	// Limit, Used and Remaining are in tokens. Used may be above Limit, after a smaller
	// plan or a [PolicyLimiter.Charge]. Remaining is 0 during a lockout or a block.
	Limit, Used, Remaining int
	// RetryAfter is the time until the check would pass. It is 0 if it would now, or never will.
	RetryAfter time.Duration
	// ResetAfter is the time until nothing is spent.
	ResetAfter time.Duration
	// LockedFor is the time until a lockout ends, or a block if Blocked is set. It is 0 if
	// there is neither.
	LockedFor time.Duration
	Blocked   bool
	// Unlimited is set if there is no limit. Limit is then 0, as it is under [Deny].
	Unlimited bool
}

// Usage returns where each of up to 256 checks stands, in their order, for an account page.
// It makes one call to the store, spends nothing and tells no observer.
func (l *PolicyLimiter) Usage(ctx context.Context, checks ...Check) ([]Usage, error) {
	c := newCall(fewChecks)
	if err := c.resolveStates(l.finder(nil), checks); err != nil {
		return nil, err
	}

	// The states are read as they are stored, since checks that share one may differ in plan.
	for i := range c.ops {
		asStored := *c.ops[i].Rule
		asStored.Uncounted = true
		c.ops[i].Rule = &asStored
	}
	if err := l.backend.decide(ctx, driver.Peek, &c); err != nil {
		return nil, err
	}

	usages := make([]Usage, len(checks))
	for i := range checks {
		usages[i] = c.checks[i].policy.usageOf(&checks[i], c.opOf(i))
	}
	return usages, nil
}

// usageOf works out a check's usage from the op that read its state.
func (c *compiledPolicy) usageOf(check *Check, read *driver.Op) Usage {
	usage := Usage{Policy: c.label, Unlimited: c.isUnlimited()}
	state := meter.State(read.State)
	usage.LockedFor = time.Duration(max(0, state.LockedUntil-read.Now))
	usage.Blocked = state.IsBlocked(read.Now)
	if !c.counts() {
		usage.ResetAfter = time.Duration(max(0, state.Expires()-read.Now))
		if usage.Unlimited && !read.Fits {
			usage.RetryAfter = outcome.RetryAfter(read)
		}
		usage.Used = int(state.Advance(read.Now))
		return usage
	}

	ops := []driver.Op{{Rule: c.rule, Cost: c.costOf(check), State: read.State}}
	driver.Apply(driver.Peek, ops, read.Now)
	op := &ops[0]
	usage.Limit = int(c.rule.Limit)
	usage.Used = int(op.Used)
	usage.Remaining = int(outcome.Remaining(op))
	usage.ResetAfter = time.Duration(max(0, op.State.Expires()-op.Now))
	if op.Cost <= c.rule.Limit {
		usage.RetryAfter = outcome.RetryAfter(op)
	}
	return usage
}
