package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// A PolicyLimiter is a [Limiter] that applies named policies and keeps usage in a
// [Store]. Usage belongs to a policy's name and a key, whatever the plan.
//
// It is safe for concurrent use and needs no closing. Make one with [NewLimiter]
// or [InMemory].
type PolicyLimiter struct {
	policies  atomic.Pointer[policySet]
	observers atomic.Pointer[[]observer]

	// memory is the store, unless there is a shared one. It is called directly,
	// because whatever crosses an interface must be allocated.
	memory *MemoryStore
	shared *sharedStore

	waiting waitLines
}

// A LimiterOption configures a [PolicyLimiter].
type LimiterOption func(*PolicyLimiter) error

// WithStore keeps usage in store instead of a new [MemoryStore]. Limiters that
// share a store share the usage of policies with the same name.
func WithStore(store Store) LimiterOption {
	return func(l *PolicyLimiter) error {
		switch memory, isMemory := store.(*MemoryStore); {
		case isNil(store):
			return errors.New("ratelimit: WithStore: the store is nil; pass one, or leave the option out")
		case l.memory != nil || l.shared != nil:
			return errors.New("ratelimit: WithStore is given twice; keep one")
		case isMemory && memory.shards == nil:
			return errors.New("ratelimit: WithStore: make the MemoryStore with NewMemoryStore")
		case isMemory:
			l.memory = memory
		default:
			l.shared = newSharedStore(store)
		}
		return nil
	}
}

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
	if l.memory == nil {
		l.memory = NewMemoryStore()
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

// SetPolicies replaces all the policies or, on an error, none. A key's next Allow
// carries what it has spent over to the new policy: for a bucket at most the new
// burst, for a window the whole count. A change of algorithm starts afresh,
// though a month counts as a fixed window.
func (l *PolicyLimiter) SetPolicies(policies Policies) error {
	set, err := compilePolicies(policies)
	if err != nil {
		return err
	}
	l.policies.Store(set)
	l.waiting.wakeAll()
	return nil
}

// Policies returns a copy of the policies in force.
func (l *PolicyLimiter) Policies() Policies { return maps.Clone(l.policies.Load().source) }

// Allow charges every check or, if any is refused, none. Checks on the same
// policy and key add up. With no checks it allows.
func (l *PolicyLimiter) Allow(ctx context.Context, checks ...Check) (d Decision, err error) {
	_, err = l.allow(ctx, checks, &d)
	return d, err
}

// allow also returns the store's time, or 0, which saves the middleware a clock read.
func (l *PolicyLimiter) allow(ctx context.Context, checks []Check, d *Decision) (now int64, err error) {
	set := l.policies.Load()
	if len(checks) != 1 || l.shared != nil {
		return l.allowAny(ctx, set, checks, d)
	}
	// One valid check in memory takes the steps of decide without its loops.
	policy := set.find(&checks[0])
	if policy == nil || policy.rule == nil || policy.rule.DryRun || uint64(checks[0].Cost) > uint64(policy.rule.Limit) {
		return l.allowAny(ctx, set, checks, d)
	}
	var op driver.Op
	op.Rule, op.Key, op.Cost = policy.rule, checks[0].Key, costUnder(policy.rule, checks[0].Cost)
	l.memory.take(&op)
	d.describe(&op)
	if observers := l.observers.Load(); observers != nil {
		notify(ctx, *observers, policy, &checks[0], op.Fits, trip{})
	}
	return op.Now, nil
}

func (l *PolicyLimiter) allowAny(ctx context.Context, set *policySet, checks []Check, d *Decision) (now int64, err error) {
	ops, trip, err := l.decide(ctx, driver.Take, set, checks, make([]driver.Op, 0, usualChecks), d)
	l.report(ctx, set, checks, ops, trip, err)
	if len(ops) > 0 {
		now = ops[0].Now
	}
	return now, err
}

// Peek reports whether the checks would pass and what is left now. It spends
// nothing and tells no observer. It writes nothing either, so its times after a
// change of policy are those that an Allow now would bring about.
func (l *PolicyLimiter) Peek(ctx context.Context, checks ...Check) (d Decision, err error) {
	_, _, err = l.decide(ctx, driver.Peek, l.policies.Load(), checks, make([]driver.Op, 0, 2), &d)
	return d, err
}

// Reset forgets what the checks' keys have spent, and ends their lockouts.
func (l *PolicyLimiter) Reset(ctx context.Context, checks ...Check) error {
	ops, err := l.policies.Load().resetOps(checks)
	if err != nil || len(ops) == 0 {
		return err
	}
	defer l.waiting.wakeFor(ops)
	l.memory.do(driver.Reset, ops)
	if l.shared != nil {
		return l.shared.do(ctx, driver.Reset, ops)
	}
	return nil
}

// A trip is how a call reached its store.
type trip struct {
	latency  time.Duration // of a shared store
	degraded bool          // the shared store failed
}

// decide performs a Take or a Peek and fills in d. It appends the call's ops to
// the empty, zeroed ops, and returns them.
func (l *PolicyLimiter) decide(ctx context.Context, action driver.Action, set *policySet, checks []Check, ops []driver.Op, d *Decision) (_ []driver.Op, t trip, err error) {
	if ops, err = set.appendOps(ops, checks); err != nil {
		return nil, t, err
	}
	if i := oversized(ops); i >= 0 {
		rule := ops[i].Rule
		*d = Decision{Oversized: true, Policy: rule.Label, Limit: int(rule.Limit)}
		return ops[i : i+1], t, fmt.Errorf("%w: policy %q admits at most %d", ErrCostExceedsLimit, rule.Label, rule.Limit)
	}
	if l.shared == nil {
		l.memory.do(action, ops)
	} else if len(ops) > 0 {
		if ops, t, err = l.doShared(ctx, action, set, checks, ops); err != nil {
			return ops, t, err
		}
	}
	if op := tightest(ops); op != nil {
		d.describe(op)
	} else {
		d.Allowed = true
	}
	return ops, t, nil
}

// oversized returns the index of an op that could never pass, or -1.
func oversized(ops []driver.Op) int {
	for i := range ops {
		if op := &ops[i]; op.Cost > op.Rule.Limit && !op.Rule.DryRun {
			return i
		}
	}
	return -1
}

func (d *Decision) describe(op *driver.Op) {
	d.Allowed, d.Policy, d.Limit, d.Remaining = op.Fits, op.Rule.Label, int(op.Rule.Limit), int(op.Remaining())
	if d.ResetAfter, d.Window, d.Pace = op.Times(); !d.Allowed {
		d.RetryAfter = d.Pace
	}
}

// tightest returns the op that limits the caller most, or nil if none does.
func tightest(ops []driver.Op) (found *driver.Op) {
	for i := range ops {
		if op := &ops[i]; !op.Rule.DryRun && (found == nil || tighter(op, found)) {
			found = op
		}
	}
	return found
}

func tighter(a, b *driver.Op) bool {
	if a.Fits != b.Fits {
		return b.Fits
	}
	if leftA, leftB := a.Remaining()/a.Cost, b.Remaining()/b.Cost; leftA+leftB > 0 {
		return leftA < leftB
	}
	return a.Wait() > b.Wait()
}
