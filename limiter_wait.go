package ratelimit

import (
	"context"
	"fmt"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/outcome"
	"github.com/ratelimit/ratelimit/internal/waitline"
)

// maxSleepInOutage bounds a wait that was worked out without the shared store, which
// may come back with a shorter one.
const maxSleepInOutage = time.Second

// Wait blocks until the checks are allowed, and charges them. Within a process,
// callers with the same policies and keys are served in the order they came, and
// only the first of them keeps asking the store. Calls to Allow don't queue behind them.
//
// If the turn can't come before ctx's deadline, Wait returns at once with an error
// that matches [context.DeadlineExceeded]; a lockout that those ahead have yet to
// cause is seen only at the turn. An error means that nothing was spent.
func (l *PolicyLimiter) Wait(ctx context.Context, checks ...Check) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := newCall(fewChecks)
	if err := c.resolve(l.finder(nil), checks); err != nil {
		return err
	}

	// A call that can never pass doesn't queue to be told so.
	if c.oversized() != nil || !l.hasLineFor(&c) {
		retryAfter, err := l.tryToTake(ctx, checks, &c)
		if retryAfter == 0 {
			return err
		}
	}
	return l.waitInLine(ctx, checks, &c)
}

func (l *PolicyLimiter) hasLineFor(c *call) bool {
	return !l.waiting.Empty() && l.waiting.Has(c.enforcedCosts())
}

// enforcedCosts returns the costs that a call has to wait for. Dry runs never make it wait.
func (c *call) enforcedCosts() waitline.Costs {
	costs := waitline.Costs{}
	for i := range c.ops {
		if !c.ops[i].Rule.DryRun {
			costs[c.ids[i]] = c.ops[i].Cost
		}
	}
	return costs
}

func (l *PolicyLimiter) waitInLine(ctx context.Context, checks []Check, c *call) error {
	waiter, first := l.waiting.Join(c.enforcedCosts())
	defer waiter.Leave()
	if !first {
		if err := l.checkTurnComesInTime(ctx, checks, waiter); err != nil {
			return err
		}
		if err := waiter.AwaitTurn(ctx); err != nil {
			return err
		}
	}

	for {
		// Each try is a new call, since the policies may have changed during the wait.
		next := newCall(fewChecks)
		if err := next.resolve(l.finder(nil), checks); err != nil {
			return err
		}
		retryAfter, err := l.tryToTake(ctx, checks, &next)
		if retryAfter == 0 {
			return err
		}
		if err := waiter.Sleep(ctx, retryAfter); err != nil {
			return err
		}
	}
}

// tryToTake makes one try, and returns how long to sleep before the next. That is 0
// after the last try, which is the only one that observers are told of.
func (l *PolicyLimiter) tryToTake(ctx context.Context, checks []Check, c *call) (retryAfter time.Duration, err error) {
	// Otherwise the charge might land after Wait has returned an error.
	c.uninterruptible = true

	var d Decision
	err = l.decide(ctx, driver.Take, c, &d)
	refused := err == nil && !d.Allowed
	if refused && !missesDeadline(ctx, d.RetryAfter) {
		if c.route.degraded {
			return min(d.RetryAfter, maxSleepInOutage), nil
		}
		return d.RetryAfter, nil
	}

	l.observers.report(ctx, checks, c, err)
	if refused {
		return 0, deadlineError(d.Policy, d.RetryAfter)
	}
	return 0, err
}

// checkTurnComesInTime fails if those ahead of the waiter will spend all that there is
// until its deadline. Without a sure estimate it passes, and the waiter's turn will tell.
func (l *PolicyLimiter) checkTurnComesInTime(ctx context.Context, checks []Check, waiter *waitline.Waiter) error {
	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		return nil
	}

	c := newCall(fewChecks)
	if err := c.resolve(l.finder(nil), checks); err != nil {
		return err
	}
	ahead, before := waiter.Ahead()
	peeked := l.decide(ctx, driver.Peek, &c, new(Decision)) == nil
	_, after := waiter.Ahead()
	// If the line moved meanwhile, some tokens may be counted both as spent and as ahead.
	if !peeked || after != before {
		return nil
	}

	for i := range c.ops {
		op := &c.ops[i]
		wait := outcome.RetryAfterOthers(op, ahead[c.ids[i]])
		if !op.Rule.DryRun && wait > 0 && missesDeadline(ctx, wait) {
			op.Fits = false
			l.observers.report(ctx, checks, &c, nil)
			return deadlineError(op.Rule.Label, wait)
		}
	}
	return nil
}

func missesDeadline(ctx context.Context, wait time.Duration) bool {
	deadline, hasDeadline := ctx.Deadline()
	return hasDeadline && wait >= time.Until(deadline)
}

func deadlineError(policy string, wait time.Duration) error {
	return fmt.Errorf("ratelimit: policy %q needs a wait of %v: %w", policy, wait, context.DeadlineExceeded)
}
