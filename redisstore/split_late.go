package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// timeoutsToInsist is for how long the parts that would complete or undo a call are sent again.
const timeoutsToInsist = 10

var errTooLate = fmt.Errorf("%w: a reply came too late, and the call was undone", driver.ErrNotApplied)

// finishLater runs finish, which returns the true outcome of a call that has met the error
// cause. The caller gets that outcome if it comes soon, and otherwise a LateError.
func (c *split) finishLater(ctx context.Context, cause error, finish func() error) error {
	finishing := inBackground(finish)
	if callerGaveUp(ctx, cause) {
		return cause
	}

	waitedAlready := isLate(cause)
	if !waitedAlready && finishing.endsWithin(c.store.timeout) {
		err := finishing.wait()
		// A plain error would pass for an outage.
		if err == nil || changedNothing(err) || !serverIsUp(cause) {
			return err
		}
	}

	// What the cause promises of its own part isn't true of the whole call.
	reason := withoutPromise(cause)
	if serverIsUp(cause) {
		reason = fmt.Errorf("%w, for one of the call's keys: %w", driver.ErrOverloaded, reason)
	}
	return &driver.LateError{Err: reason, Wait: func() ([]driver.Op, error) {
		if err := finishing.wait(); err != nil {
			return nil, err
		}
		return c.answers(), nil
	}}
}

// awaitLateReplies gives the parts that timed out their true outcomes.
func awaitLateReplies(parts []*part) {
	for _, p := range parts {
		if late, isLate := asLate(p.err); isLate {
			var ops []driver.Op
			ops, p.err = late.Wait()
			copy(p.ops, ops)
		}
	}
}

// insist takes parts that have been sent, and for a while sends again those that certainly
// weren't applied. It returns nil if all were applied in the end, and otherwise a plain error.
func (c *split) insist(action driver.Action, parts []*part) error {
	deadline := time.Now().Add(timeoutsToInsist * c.store.timeout)
	for {
		awaitLateReplies(parts)
		again := slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return !worthSendingAgain(p.err) })
		if len(again) == 0 || time.Now().After(deadline) {
			break
		}
		time.Sleep(c.store.timeout)
		c.sendAll(context.Background(), action, again)
	}

	if err := firstError(parts); err != nil {
		return fmt.Errorf("only some of the call's keys may have been changed: %w", withoutPromise(err))
	}
	return nil
}

func worthSendingAgain(err error) bool {
	return changedNothing(err) && !errors.Is(err, driver.ErrUnreadable)
}
