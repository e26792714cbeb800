package ratelimit

import (
	"context"
	"fmt"
)

// Wait blocks until the checks are allowed, and charges them.
//
// Within a process, callers take turns on the limit that holds them up, in the order they
// came. On a shared store, all those in a busy line whom the tokens cover go together. Tokens
// that another process frees are noticed within a second. Allow, and callers on a larger plan,
// skip the line, so they can take the tokens that a waiter needs.
//
// If the turn can't come before ctx's deadline, Wait returns at once with an error that
// matches [context.DeadlineExceeded]. That estimate counts the callers ahead who have the
// same policies and keys. An error means that nothing was spent. A policy that denies gives
// [ErrCostExceedsLimit].
func (l *PolicyLimiter) Wait(ctx context.Context, checks ...Check) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t := turn{limiter: l}
	t.heedDeadline(ctx)
	if err := t.take(ctx, checks); err != nil {
		return err
	}

	d := &t.decision
	switch {
	case d.Allowed:
		return nil
	case d.Oversized:
		return fmt.Errorf("%w: policy %q denies every request", ErrCostExceedsLimit, d.Policy)
	default:
		return fmt.Errorf("ratelimit: policy %q needs a wait of %v: %w", d.Policy, d.RetryAfter, context.DeadlineExceeded)
	}
}
