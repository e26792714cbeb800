package ratelimit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/meter"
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
	noLocalCharges := make([]*journal.Charge, len(c.ops))
	return l.backend.adjust(ctx, c.ops, c.ids, noLocalCharges)
}

// Block refuses the checks' keys for d, on every plan and override of their policies, or until
// [PolicyLimiter.Reset]. Nothing else ends it: no refund, and no shorter Block. A lockout that
// is running becomes part of it. What the keys have spent stays as it is.
//
// Only a dry run lets a blocked key through. If a shared store is down, Block returns
// [ErrUnavailable], but this process enforces the block and passes it on when the store is
// back. It goes ahead when ctx is cancelled.
func (l *PolicyLimiter) Block(ctx context.Context, d time.Duration, checks ...Check) error {
	if d <= 0 {
		return fmt.Errorf("ratelimit: Block for %v; pass a time above 0, or call Reset to end a block", d)
	}
	c, err := l.resolveAccounts(checks)
	if err != nil {
		return err
	}

	rounded := (min(d, meter.MaxSpan) + time.Microsecond - 1).Truncate(time.Microsecond)
	for i := range c.ops {
		c.ops[i].BlockFor = rounded
	}
	defer l.waiting.Wake(c.ids) // A waiter may now be certain to miss its deadline.
	return l.backend.block(ctx, c)
}

// Reset forgets what the checks' keys have spent, and ends their lockouts and blocks.
func (l *PolicyLimiter) Reset(ctx context.Context, checks ...Check) error {
	c, err := l.resolveAccounts(checks)
	if err != nil {
		return err
	}
	defer l.waiting.Wake(c.ids)
	return l.backend.reset(ctx, c)
}

// resolveAccounts returns a call that reaches all that the checks' keys have under their
// policies' names. A dry run may count in a state of its own, beside the one that is enforced.
func (l *PolicyLimiter) resolveAccounts(checks []Check) (*call, error) {
	checks = slices.Clone(checks)
	for i := range checks {
		checks[i].Cost = 0
	}
	c := new(newCall(2 * min(len(checks), maxChecks)))
	if err := c.resolveStates(l.finder(nil), checks); err != nil {
		return nil, err
	}

	for i, check := range c.checks {
		if policy := check.policy; policy.states.text != policy.name {
			enforced := compiledPolicy{label: policy.label, states: newStateName(policy.name)}
			c.addOp(i, new(enforced.uncountedRule()), checks[i].Key, enforced.idOf(checks[i].Key))
		}
	}
	return c, nil
}
