package ratelimit

import (
	"context"
	"fmt"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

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
	ops, err := l.policies.Load().appendOps(make([]driver.Op, 0, 2), checks)
	if err != nil {
		return err
	}
	if oversized(ops) >= 0 || !l.waiting.hasLine(ops) {
		if wait, err := l.attempt(ctx, checks); wait == 0 {
			return err
		}
	}
	w, first := l.waiting.join(ops)
	defer l.waiting.leave(w)
	if !first {
		if err := l.checkDeadline(ctx, w, checks); err != nil {
			return err
		}
		if err := w.sleep(ctx, nil); err != nil {
			return err
		}
	}
	for {
		wait, err := l.attempt(ctx, checks)
		if wait == 0 {
			return err
		}
		w.line.resting.Store(true)
		err = w.sleep(ctx, time.After(wait))
		if w.line.resting.Store(false); err != nil {
			return err
		}
	}
}

// attempt tries to charge the checks, and returns how long to wait before trying
// again, or 0 if this was the last try. Observers see only that one.
func (l *PolicyLimiter) attempt(ctx context.Context, checks []Check) (time.Duration, error) {
	var d Decision
	set, storeCtx := l.policies.Load(), ctx
	if l.shared != nil {
		storeCtx = context.WithoutCancel(ctx) // or the charge might land after we gave up
	}
	ops, trip, err := l.decide(storeCtx, driver.Take, set, checks, make([]driver.Op, 0, 2), &d)
	if err == nil && !d.Allowed && !missesDeadline(ctx, d.RetryAfter) {
		if trip.degraded { // the shared store may come back with a shorter wait
			return min(d.RetryAfter, time.Second), nil
		}
		return d.RetryAfter, nil
	}
	l.report(ctx, set, checks, ops, trip, err)
	if err == nil && !d.Allowed {
		err = deadlineError(d.Policy, d.RetryAfter)
	}
	return 0, err
}

// checkDeadline fails if those ahead of w will spend all that there is in time.
func (l *PolicyLimiter) checkDeadline(ctx context.Context, w *waiter, checks []Check) error {
	if _, has := ctx.Deadline(); !has {
		return nil
	}
	ahead, served := l.waiting.ahead(w)
	set := l.policies.Load()
	ops, trip, err := l.decide(ctx, driver.Peek, set, checks, nil, new(Decision))
	if _, servedNow := l.waiting.ahead(w); err != nil || servedNow != served {
		return nil //nolint:nilerr // with no sure estimate, the waiter's own turn will tell
	}
	for i := range ops {
		op := &ops[i]
		if wait := op.WaitBehind(ahead[op.Rule.Hash(op.Key)]); !op.Rule.DryRun && wait > 0 && missesDeadline(ctx, wait) {
			op.Fits = false
			l.report(ctx, set, checks, ops, trip, nil)
			return deadlineError(op.Rule.Label, wait)
		}
	}
	return nil
}

func missesDeadline(ctx context.Context, wait time.Duration) bool {
	deadline, has := ctx.Deadline()
	return has && wait >= time.Until(deadline)
}

func deadlineError(policy string, wait time.Duration) error {
	return fmt.Errorf("ratelimit: policy %q needs a wait of %v: %w", policy, wait, context.DeadlineExceeded)
}
