package ratelimit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// Charge records work that is already done, so it never refuses: a key may end up above its
// limit. As in any check, a Cost of 0 means the policy's. Unlimited and denying policies
// record nothing, and observers aren't told.
//
// It goes ahead when ctx is cancelled. While a shared store is down, the charge is made in this
// process and written back later. After [ErrUnavailable] it may have counted, so don't repeat it.
func (l *PolicyLimiter) Charge(ctx context.Context, checks ...Check) error {
	for i := range checks {
		if checks[i].Cost < 0 {
			return fmt.Errorf("%w: Charge with %d, which is negative", ErrInvalidCost, checks[i].Cost)
		}
	}
	c := newCall(fewChecks)
	if err := c.resolve(l.finder(nil), checks); err != nil {
		return err
	}
	defer l.release(&c)
	c.forgetUncounted()
	if len(c.ops) == 0 {
		return nil
	}
	noLocalCharges := slices.Grow(make([]*journal.Charge, 0, fewChecks), len(c.ops))[:len(c.ops)]
	return l.backend.adjust(ctx, c.ops, c.ids, noLocalCharges)
}

// Block refuses the checks' keys for d, on every plan and override of their policies, or until
// [PolicyLimiter.Reset]. Nothing else ends it: no refund, and no shorter Block. A lockout that
// is running becomes part of it. What the keys have spent stays as it is.
//
// It fails for a policy that is unlimited on every plan, since that never asks the store. If
// a shared store is down, it returns [ErrUnavailable], but this process enforces the block and
// passes it on when the store is back. It goes ahead when ctx is cancelled.
func (l *PolicyLimiter) Block(ctx context.Context, d time.Duration, checks ...Check) error {
	if d <= 0 {
		return fmt.Errorf("ratelimit: Block for %v; pass a time above 0, or call Reset to end a block", d)
	}
	c := newCall(fewChecks)
	if err := c.resolveStates(l.finder(nil), withoutCosts(checks)); err != nil {
		return err
	}
	for _, check := range c.checks {
		if check.policy.rule == nil && !check.policy.denies && !check.policy.dryRun {
			return fmt.Errorf("ratelimit: policy %q is unlimited, so it would never see a block; give it a limit", check.policy.label)
		}
	}

	wholeMicroseconds := (min(d, meter.MaxSpan) + time.Microsecond - 1).Truncate(time.Microsecond)
	for i := range c.ops {
		c.ops[i].BlockFor = wholeMicroseconds
	}
	defer l.waiting.Wake(c.ids) // A waiter may now be certain to miss its deadline.
	return l.backend.block(ctx, &c)
}

// Reset forgets what the checks' keys have spent, and ends their lockouts and blocks.
func (l *PolicyLimiter) Reset(ctx context.Context, checks ...Check) error {
	c := newCall(fewChecks)
	if err := c.resolveStates(l.finder(nil), withoutCosts(checks)); err != nil {
		return err
	}
	defer l.waiting.Wake(c.ids)
	return l.backend.reset(ctx, &c)
}

func withoutCosts(checks []Check) []Check {
	checks = slices.Clone(checks)
	for i := range checks {
		checks[i].Cost = 0
	}
	return checks
}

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
	// Unlimited tells a Limit of 0 from that of [Deny].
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
	if !c.counts() {
		state := meter.State(read.State)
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
