package ratelimit

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/outcome"
	"github.com/ratelimit/ratelimit/internal/waitline"
)

// A PolicyLimiter is a [Limiter] that applies named policies and keeps usage in a
// [Store]. Usage belongs to a policy's name and a key, whatever the plan.
//
// It is safe for concurrent use and needs no closing. Make one with [NewLimiter]
// or [InMemory].
type PolicyLimiter struct {
	policies  atomic.Pointer[policySet]
	keeper    policyKeeper
	observers observers
	backend   backend
	waiting   waitline.Lines
	inFlight  inFlightLimits

	givenLogger *slog.Logger // or nil

	// forWrappers serves the middlewares that call through a Limiter of the user's own.
	forWrappers binding
}

// A LimiterOption configures a [PolicyLimiter].
type LimiterOption func(*PolicyLimiter) error

// NewLimiter returns a limiter for the policies, or an error that says which
// policy or option to change.
func NewLimiter(policies Policies, opts ...LimiterOption) (*PolicyLimiter, error) {
	l := new(PolicyLimiter)
	if err := l.SetPolicies(policies); err != nil {
		return nil, err
	}
	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("ratelimit: NewLimiter: an option is nil; leave it out")
		}
		if err := opt(l); err != nil {
			return nil, err
		}
	}
	if err := l.backend.open(l.givenLogger); err != nil {
		return nil, err
	}
	if err := l.claimDefault(); err != nil {
		return nil, err
	}
	l.keepNames()
	l.forWrappers.limiter = l
	if l.backend.isShareable() {
		l.waiting.Peek = l.backend.peek
	}
	return l, nil
}

// InMemory returns a limiter whose one policy is named "default". It panics if
// the policy is invalid.
func InMemory(policy Policy) *PolicyLimiter {
	l, err := NewLimiter(Policies{defaultPolicy: policy})
	if err != nil {
		panic(err.Error())
	}
	return l
}

// SetPolicies replaces all the policies or, on an error, none. What a key has
// spent under a name stays spent, and its lockout stands, whatever the new limit or
// algorithm. To start afresh, use a new name or [PolicyLimiter.Reset].
//
// If a name is left out, a [Middleware] that was made while the limiter had it keeps
// its last limit, and logs a warning.
func (l *PolicyLimiter) SetPolicies(policies Policies) error {
	set, err := compilePolicies(policies)
	if err != nil {
		return err
	}
	l.install(set)
	l.warnOfRivalDefault()
	l.waiting.WakeAll()
	return nil
}

// Policies returns a copy of the policies in force.
func (l *PolicyLimiter) Policies() Policies {
	return maps.Clone(l.policies.Load().source)
}

// Allow charges every check or, if any is refused, none. Checks on the same
// policy and key add up. With no checks it allows.
//
// If ctx ends before a shared store has answered, Allow returns ctx's error, and any
// charge that the store makes is given back.
func (l *PolicyLimiter) Allow(ctx context.Context, checks ...Check) (d Decision, err error) {
	if anyLimiterIsWrapped.Load() {
		if call, wrapped := ctx.Value(wrappedCallKey{}).(*wrappedCall); wrapped {
			err = l.allowWrapped(ctx, call, checks, &d)
			return d, err
		}
	}
	_, err = l.take(ctx, l.finder(nil), checks, &d, nil)
	return d, err
}

// take is the work of Allow and of Reserve. Allow passes no Reservation.
//
// It fills in d, which costs less than returning it. It returns the store's time or 0, which
// saves the middleware from reading the clock again.
func (l *PolicyLimiter) take(ctx context.Context, finder policyFinder, checks []Check, d *Decision, r *Reservation) (now int64, err error) {
	if len(checks) != 1 || !l.backend.isInfallible() {
		return l.takeAny(ctx, finder, checks, d, r)
	}
	check := &checks[0]
	policy, err := finder.policyOf(0, check)
	if err != nil {
		return 0, err
	}
	if !policy.enforces(check) {
		policy.release()
		return l.takeAny(ctx, finder, checks, d, r)
	}

	// Most requests have one valid check and a store that can't fail. That leaves nothing
	// to merge or to recover from, so they take the steps of a call without its loops.
	var ops [1]driver.Op
	op := &ops[0]
	op.Rule = policy.rule
	op.Key = check.Key
	op.Cost = policy.costOf(check)
	id := policy.idOf(check.Key)
	l.backend.takeOne(&ops, id)
	d.describe(op, policy)
	if l.observers.any() {
		l.observers.notify(ctx, check, policy, op, route{}, 0)
	}
	if r != nil && d.Allowed {
		r.keepOne(policy, op, id)
	} else {
		policy.release()
	}
	return op.Now, nil
}

// takeAny is take for any number of checks, on any store.
func (l *PolicyLimiter) takeAny(ctx context.Context, finder policyFinder, checks []Check, d *Decision, r *Reservation) (now int64, err error) {
	c := newCall(usualChecks)
	if err := c.resolve(finder, checks); err != nil {
		return 0, err
	}
	err = l.decide(ctx, driver.Take, &c, d)
	l.observers.report(ctx, checks, &c, err)
	if r != nil && d.Allowed {
		r.keep(&c)
	} else {
		l.release(&c)
	}
	return c.now(), err
}

// release lets the overrides of a call that has ended serve other calls. It does nothing
// beside a shared store, which may still be working with their rules.
func (l *PolicyLimiter) release(c *call) {
	if l.backend.isInfallible() {
		for _, check := range c.checks {
			check.policy.release()
		}
	}
}

// Peek reports whether the checks would pass and what is left now. It spends
// nothing and tells no observer. Just after a change of policy, its times assume
// that the key's usage moves to the new policy now.
func (l *PolicyLimiter) Peek(ctx context.Context, checks ...Check) (d Decision, err error) {
	err = l.peek(ctx, checks, &d)
	return d, err
}

func (l *PolicyLimiter) peek(ctx context.Context, checks []Check, d *Decision) error {
	c := newCall(fewChecks)
	if err := c.resolve(l.finder(nil), checks); err != nil {
		return err
	}
	defer l.release(&c)
	return l.decide(ctx, driver.Peek, &c, d)
}

// decide has the backend perform a Take or a Peek, and fills in d.
func (l *PolicyLimiter) decide(ctx context.Context, action driver.Action, c *call, d *Decision) error {
	if i := c.denial(); i != noCheck {
		*d = Decision{Oversized: true, Index: i, Policy: c.checks[i].policy.label}
		return nil
	}
	if op := c.oversized(); op != nil {
		d.Index = c.checkOf(op)
		l.describeOversized(ctx, op, c.checks[d.Index].policy, d)
		return oversizedError(op)
	}
	c.timed = l.observers.any()
	if err := l.backend.decide(ctx, action, c); err != nil {
		return err
	}

	op := c.tightest()
	if op == nil {
		d.Allowed = true // No limit applies.
		return nil
	}
	d.describeOp(c, op)
	return nil
}

// describeOp fills in d from one of a decided call's ops.
func (d *Decision) describeOp(c *call, op *driver.Op) {
	d.Index = c.checkOf(op)
	policy := c.checks[d.Index].policy
	if op.Rule.Uncounted {
		d.describeBlock(op, policy)
	} else {
		d.describe(op, policy)
	}
}

// describeBlock fills in d for a key that is blocked, though its policy is unlimited.
func (d *Decision) describeBlock(op *driver.Op, policy *compiledPolicy) {
	d.Policy = policy.label
	d.RetryAfter = outcome.RetryAfter(op)
	d.ResetAfter = d.RetryAfter
}

// describe fills in d from an op that a store has decided under the policy.
func (d *Decision) describe(op *driver.Op, policy *compiledPolicy) {
	remaining := outcome.Remaining(op)
	d.Allowed = op.Fits
	d.Policy = policy.label
	d.Limit = int(op.Rule.Limit)
	d.Remaining = int(remaining)
	d.ResetAfter, d.Pace = outcome.Times(op, remaining)
	if !op.Fits {
		d.RetryAfter = d.Pace
	}
	d.Window = policy.window
	if op.Rule.Algorithm == driver.Monthly {
		d.Window = outcome.MonthLength(op)
	}
}

// describeOversized fills in d for an op that can never pass. The key may well have
// tokens left for a smaller request, and d says how many.
func (l *PolicyLimiter) describeOversized(ctx context.Context, op *driver.Op, policy *compiledPolicy, d *Decision) {
	usual := []driver.Op{{Rule: op.Rule, Key: op.Key, Cost: op.Rule.Cost}}
	l.backend.peekOrGuess(ctx, usual, []memory.ID{policy.idOf(op.Key)})
	d.describe(&usual[0], policy)
	d.Allowed = false
	d.Oversized = true
	d.RetryAfter = 0
}
