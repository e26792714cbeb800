package ratelimit

import (
	"context"
	"fmt"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/outcome"
	"github.com/ratelimit/ratelimit/internal/waitline"
)

// Wait blocks until the checks are allowed, and charges them.
//
// Within a process, callers take turns on the limit that holds them up: they are served
// in the order they came, and only the first asks the store. Tokens that another process
// frees are noticed within a second. Calls to Allow don't queue, and callers on a larger plan
// don't queue behind a smaller one. So either can keep taking the tokens that a waiter
// on a smaller plan needs.
//
// If the turn can't come before ctx's deadline, Wait returns at once with an error that
// matches [context.DeadlineExceeded]. That estimate counts the callers ahead who have the
// same policies and keys. An error means that nothing was spent. A policy that denies gives
// [ErrCostExceedsLimit].
func (l *PolicyLimiter) Wait(ctx context.Context, checks ...Check) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := newCall(fewChecks)
	if err := c.resolve(l.finder(nil), checks); err != nil {
		return err
	}

	// A call that can never pass doesn't queue to be told so.
	if c.denial() != noCheck || c.oversized() != nil || !l.hasLineFor(&c) {
		retryAfter, err := l.tryToTake(ctx, checks, &c)
		if retryAfter == 0 {
			return err
		}
	}

	waiter := l.waiting.Join(c.enforcedCosts())
	defer waiter.Leave()
	return l.waitInLine(ctx, checks, waiter)
}

func (l *PolicyLimiter) hasLineFor(c *call) bool {
	return !l.waiting.Empty() && l.waiting.HasLineFor(c.enforcedCosts())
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

func (c *call) limitOf(op int) waitline.Limit {
	return waitline.Limit{State: c.ids[op], Scale: outcome.ScaleOf(c.ops[op].Rule)}
}

func (l *PolicyLimiter) waitInLine(ctx context.Context, checks []Check, waiter *waitline.Waiter) error {
	for round := 0; ; round++ {
		// Each round is a new call, since the policies may have changed during the wait.
		c := newCall(fewChecks)
		if err := c.resolve(l.finder(nil), checks); err != nil {
			return err
		}

		if !waiter.TakeTurn(c.enforcedCosts()) {
			if round == 0 {
				if err := l.checkTurnComesInTime(ctx, checks, &c, waiter); err != nil {
					return err
				}
			}
			if err := waiter.AwaitTurn(ctx); err != nil {
				return err
			}
			continue
		}

		retryAfter, err := l.tryToTake(ctx, checks, &c)
		if retryAfter == 0 {
			return err
		}
		if err := waiter.Sleep(ctx, c.refusal(retryAfter)); err != nil {
			return err
		}
	}
}

// refusal says what holds up a call that was refused.
func (c *call) refusal(wait time.Duration) waitline.Refusal {
	i := outcome.Tightest(c.ops)
	return waitline.Refusal{Op: c.ops[i], State: c.ids[i], Wait: wait}
}

// tryToTake makes one try, and returns how long to sleep before the next. That is 0
// after the last try, which is the only one that observers are told of.
func (l *PolicyLimiter) tryToTake(ctx context.Context, checks []Check, c *call) (retryAfter time.Duration, err error) {
	// Otherwise the charge might land after Wait has returned an error.
	c.uninterruptible = true

	var d Decision
	err = l.decide(ctx, driver.Take, c, &d)
	if err == nil && d.Oversized {
		err = fmt.Errorf("%w: policy %q denies every request", ErrCostExceedsLimit, d.Policy)
	}
	refused := err == nil && !d.Allowed
	if refused && !missesDeadline(ctx, d.RetryAfter) {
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
func (l *PolicyLimiter) checkTurnComesInTime(ctx context.Context, checks []Check, c *call, waiter *waitline.Waiter) error {
	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		return nil
	}

	ahead, before := waiter.Ahead()
	peeked := l.decide(ctx, driver.Peek, c, new(Decision)) == nil
	_, after := waiter.Ahead()
	// If the line moved meanwhile, some tokens may be counted both as spent and as ahead.
	if !peeked || after != before {
		return nil
	}

	for i := range c.ops {
		op := &c.ops[i]
		wait := outcome.RetryAfterOthers(op, ahead[c.limitOf(i)])
		if !op.Rule.DryRun && (!op.Rule.Uncounted || !op.Fits) && wait > 0 && missesDeadline(ctx, wait) {
			op.Fits = false
			l.observers.report(ctx, checks, c, nil)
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
