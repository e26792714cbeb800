package ratelimit

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/outcome"
	"github.com/ratelimit/ratelimit/internal/waitline"
)

// A turn is one caller's wait for its checks, in Wait or in a middleware's queue. Like a call, it
// lives on the caller's stack, and the []Check is kept outside it.
type turn struct {
	limiter *PolicyLimiter
	// latest is the last moment at which the caller may be served. It is zero if any will do.
	latest time.Time

	// These are nil for Wait.
	bound       *binding
	queued      *queuedRequest
	reservation *Reservation // that is to keep the charges, if one is

	heldBy  waitline.Limit // that held the caller up last
	waiting time.Time      // since when; zero until the caller first has to sleep

	decision  Decision
	decidedAt int64
}

// heedDeadline brings the turn's last moment forward to the last at which ctx is live.
func (t *turn) heedDeadline(ctx context.Context) {
	deadline, hasDeadline := ctx.Deadline()
	if hasDeadline && (t.latest.IsZero() || !t.latest.Before(deadline)) {
		t.latest = deadline.Add(-time.Nanosecond)
	}
}

// errNoTurn means that the line is full or moves too slowly, or that the request can't wait.
var errNoTurn = errors.New("no turn")

// take charges the checks once it is their turn, and fills in the decision. That is a refusal
// if the turn can't come in time.
func (t *turn) take(ctx context.Context, checks []Check) error {
	c := newCall(fewChecks)
	if err := t.resolve(&c, checks); err != nil {
		return err
	}
	crowd := t.crowdToJoin(&c)
	t.heldBy = crowd.Longest
	if crowd.Waiters == 0 {
		final, err := t.try(ctx, checks, &c)
		if final {
			return err
		}
	}

	err := t.waitInLine(ctx, checks, &c)
	// A request that runs out of time in a queue is over its limit, and nothing has failed.
	timedOut := t.queued != nil && ctx.Err() != nil && errors.Is(err, context.DeadlineExceeded)
	if timedOut || errors.Is(err, errNoTurn) {
		t.giveUp(ctx, checks, &c)
		return nil
	}
	return err
}

// resolve fills in a new call. Each try has its own, since the policies may change during a wait.
func (t *turn) resolve(c *call, checks []Check) error {
	finder := t.limiter.finder(t.bound)
	if t.reservation != nil {
		t.reservation.set = finder.set
	}
	return c.resolve(finder, checks)
}

// crowdToJoin returns the waiters who go before a call. If there are any, it leaves the call's ops
// as this process last saw them. A call that can't pass in time doesn't queue to be told so.
func (t *turn) crowdToJoin(c *call) waitline.Crowd {
	l := t.limiter
	if l.waiting.Empty() || c.denial() != noCheck || c.oversized() != nil {
		return waitline.Crowd{}
	}
	crowd := l.waiting.Approach(c.enforcedCosts())
	if crowd.Waiters == 0 {
		return crowd
	}
	l.backend.guess(c.ops, c.ids)
	if _, waitAlone := c.slowestBehind(waitline.Crowd{}); t.isTooLong(waitAlone) {
		return waitline.Crowd{}
	}
	return crowd
}

// try asks the store once. The answer is final unless it is a refusal that is worth waiting out.
func (t *turn) try(ctx context.Context, checks []Check, c *call) (final bool, err error) {
	// Otherwise a charge might land after Wait has returned an error, until it is given back.
	c.uninterruptible = t.queued == nil

	t.decision = Decision{}
	d := &t.decision
	err = t.limiter.decide(ctx, driver.Take, c, d)
	if err == nil && !d.Allowed && !d.Oversized && !t.isTooLong(d.RetryAfter) {
		t.heldBy = c.limitOf(outcome.Tightest(c.ops))
		return false, nil
	}

	t.finish(ctx, checks, c, err)
	if t.reservation != nil && d.Allowed {
		t.reservation.keep(c)
	}
	return true, err
}

// finish tells the observers of the call that ends the turn. They hear of no other.
func (t *turn) finish(ctx context.Context, checks []Check, c *call, err error) {
	if !t.waiting.IsZero() {
		c.waited = time.Since(t.waiting)
		c.waitedFor = t.heldBy.State
	}
	t.decidedAt = c.now()
	t.limiter.observers.report(ctx, checks, c, err)
}

// waitInLine starts from the call that was held up.
func (t *turn) waitInLine(ctx context.Context, checks []Check, held *call) error {
	maxWaiters := math.MaxInt
	if t.queued != nil {
		maxWaiters = t.queued.maxWaiters
	}
	need := waitline.Need{Costs: held.enforcedCosts(), HeldBy: t.heldBy, Remaining: held.remaining()}
	waiter, crowd := t.limiter.waiting.Join(need, maxWaiters)
	if waiter == nil {
		return errNoTurn
	}
	defer waiter.Leave()
	if crowd.Waiters > 0 && t.isLate(ctx, held, waiter, crowd) {
		return errNoTurn
	}

	if t.queued != nil {
		var end func()
		ctx, end = t.queued.beginWaiting(ctx)
		defer end()
	}
	for {
		final, err := t.takeOneRound(ctx, checks, waiter)
		if err != nil && errors.Is(context.Cause(ctx), errNoTurn) {
			return errNoTurn
		}
		if final || err != nil {
			return err
		}
	}
}

// takeOneRound tries if the waiter is first in line. Unless that is final, it sleeps.
func (t *turn) takeOneRound(ctx context.Context, checks []Check, waiter *waitline.Waiter) (final bool, err error) {
	c := newCall(fewChecks)
	if err := t.resolve(&c, checks); err != nil {
		return true, err
	}
	if !waiter.TakeTurn(c.enforcedCosts()) {
		t.startClock()
		return false, t.awaitTurn(ctx, waiter)
	}

	final, err = t.try(ctx, checks, &c)
	if !final {
		t.startClock()
		return false, waiter.Sleep(ctx, c.refusal(t.decision.RetryAfter))
	}
	if t.decision.Allowed && !t.limiter.backend.isInfallible() {
		waiter.LetThrough(c.remaining())
	}
	return true, err
}

func (t *turn) startClock() {
	if t.waiting.IsZero() {
		t.waiting = time.Now()
	}
}

// turnSlack keeps a request whose turn comes at its very last moment from timing out first.
const turnSlack = time.Millisecond

// awaitTurn blocks while others go first. Wait's own context sets its only deadline.
func (t *turn) awaitTurn(ctx context.Context, waiter *waitline.Waiter) error {
	if t.queued == nil {
		return waiter.AwaitTurn(ctx)
	}
	bounded, cancel := context.WithDeadline(ctx, t.latest.Add(turnSlack))
	defer cancel()
	err := waiter.AwaitTurn(bounded)
	if err != nil && ctx.Err() == nil {
		return errNoTurn
	}
	return ctx.Err()
}

// isLate reports whether those ahead of a waiter will spend all that there is until its last moment.
func (t *turn) isLate(ctx context.Context, c *call, waiter *waitline.Waiter, crowd waitline.Crowd) bool {
	if t.latest.IsZero() {
		return false
	}
	// A queue must turn a flood away without the store, and counts everyone in line.
	if t.queued == nil {
		crowd.Owed = t.surelyAhead(ctx, c, waiter)
	}
	_, wait := c.slowestBehind(crowd)
	return crowd.Owed != nil && t.isTooLong(wait)
}

// surelyAhead reads the call's states, and returns what others are certain to spend of them first.
// It returns nil if it can't be sure, since Wait never gives up on a deadline that it would meet.
func (t *turn) surelyAhead(ctx context.Context, c *call, waiter *waitline.Waiter) waitline.Costs {
	ahead, before := waiter.Ahead()
	err := t.limiter.backend.peek(ctx, c.ops, c.ids)
	_, after := waiter.Ahead()
	// If the line moved meanwhile, some tokens may be counted both as spent and as ahead.
	if err != nil || after != before {
		return nil
	}
	return ahead
}

func (t *turn) isTooLong(wait time.Duration) bool {
	return !t.latest.IsZero() && wait > 0 && wait > time.Until(t.latest)
}

// giveUp refuses the call that was held up, with the time that those in line will take. It goes by
// what this process knows, so that a flood doesn't reach the store.
func (t *turn) giveUp(ctx context.Context, checks []Check, held *call) {
	t.limiter.backend.guess(held.ops, held.ids)
	crowd := t.limiter.waiting.Approach(held.enforcedCosts())
	op, wait := held.slowestBehind(crowd)
	op.Fits = false
	t.decision = Decision{}
	t.decision.describeOp(held, op)
	t.decision.putBehindOthers(wait)
	t.finish(ctx, checks, held, nil)
}

// shortestRetry is for a request that found a queue full, though tokens are there for it.
const shortestRetry = time.Millisecond

// putBehindOthers changes a refusal to allow for those in line, who will have all that is left.
func (d *Decision) putBehindOthers(wait time.Duration) {
	d.Remaining = 0
	d.RetryAfter = max(wait, shortestRetry)
	d.Pace = d.RetryAfter
	d.ResetAfter = max(d.ResetAfter, d.RetryAfter)
}
