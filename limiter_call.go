package ratelimit

import (
	"fmt"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

const (
	maxChecks = 256

	// Allow decides usualChecks without allocating. The other methods seldom get more
	// than fewChecks, and clearing room that they don't use would slow them.
	usualChecks = 8
	fewChecks   = 2
)

// A call is some checks, resolved once. Deciding, reporting, reserving and waiting all
// read it, and none of them looks a name up again.
//
// It lives on the caller's stack. The []Check is kept outside it, because the compiler
// would move that to the heap along with whatever a shared store is given.
type call struct {
	checks []resolvedCheck

	// These have an entry for each state that the call touches. Checks on one policy
	// and key share an op.
	ops []driver.Op
	ids []memory.ID

	// uninterruptible has a shared store finish the call even if its context ends.
	uninterruptible bool
	// timed asks the backend for a shared store's latency.
	timed bool

	// waited is how long the caller has waited in line, and waitedFor the state that held it up.
	waited    time.Duration
	waitedFor memory.ID

	// These are filled in by the backend.
	route  route
	waived bool // the call failed open: its ops were counted, but no limit applied
}

// A resolvedCheck is what a call knows of one check.
type resolvedCheck struct {
	policy  *compiledPolicy
	opIndex int // noOp if nothing counts the check
}

const (
	noOp    = -1
	noCheck = -1
)

// newCall returns an empty call with room for some checks. With a constant argument it
// is inlined, and the room is on the caller's stack.
func newCall(room int) call {
	return call{
		checks: make([]resolvedCheck, 0, room),
		ops:    make([]driver.Op, 0, room),
		ids:    make([]memory.ID, 0, room),
	}
}

// reserveRoom gives a new call an entry for each of n checks.
func (c *call) reserveRoom(n int) error {
	if n > maxChecks {
		return fmt.Errorf("%w: %d checks in one call; the most is %d", ErrInvalidCost, n, maxChecks)
	}
	if n > cap(c.checks) {
		*c = newCall(n)
	}
	c.checks = c.checks[:n]
	return nil
}

// resolve fills in a new call.
func (c *call) resolve(finder policyFinder, checks []Check) error {
	return c.resolveFor(spending, finder, checks)
}

// A purpose says whether a call applies its rules to its states.
type purpose uint8

const (
	spending purpose = iota
	reachingStates
)

func (c *call) resolveFor(purpose purpose, finder policyFinder, checks []Check) error {
	if err := c.reserveRoom(len(checks)); err != nil {
		return err
	}
	var keyHash memory.KeyHash
	for i := range checks {
		check := &checks[i]
		policy, err := finder.policyOf(i, check)
		if err != nil {
			return err
		}
		if check.Cost < 0 && !policy.isDryRun() {
			return fmt.Errorf("%w: %d for policy %q is negative", ErrInvalidCost, check.Cost, policy.label)
		}
		// Several policies on one key are common, and a key can be long.
		if i == 0 || check.Key != checks[i-1].Key {
			keyHash = memory.HashKey(check.Key)
		}

		c.checks[i] = resolvedCheck{policy: policy, opIndex: noOp}
		if policy.rule == nil {
			continue
		}
		op := c.addOp(i, policy.rule, check.Key, memory.IDOf(policy.states.hash, keyHash))
		if policy.counts() {
			op.Cost += policy.costOf(check)
		}
		if policy.isOverride && purpose == spending && c.hasRivalOverride(i) {
			return fmt.Errorf("%w: one key has two overrides of %q that count differently, and only one could apply; "+
				"give each limit a policy of its own", ErrInvalidPolicy, policy.label)
		}
	}
	return nil
}

// hasRivalOverride reports whether an earlier check on the same state has an override that
// counts in another way than this check's.
func (c *call) hasRivalOverride(check int) bool {
	ours := c.checks[check]
	for _, earlier := range c.checks[:check] {
		if earlier.opIndex != ours.opIndex || !earlier.policy.isOverride {
			continue
		}
		a, b := earlier.policy.rule, ours.policy.rule
		sameWay := a.Algorithm == b.Algorithm && a.Tokens == b.Tokens && a.Period == b.Period
		if !sameWay && !a.Uncounted && !b.Uncounted {
			return true
		}
	}
	return false
}

// resolveStates is resolve for a call that must reach the state of every check, such as what
// a key spent before its plan became unlimited.
func (c *call) resolveStates(finder policyFinder, checks []Check) error {
	if err := c.resolveFor(reachingStates, finder, checks); err != nil {
		return err
	}
	for i, check := range c.checks {
		if policy := check.policy; policy.rule == nil {
			key := checks[i].Key
			c.addOp(i, new(policy.uncountedRule()), key, policy.idOf(key))
		}
	}
	return nil
}

// addOp gives a check its op, which an earlier check may have made.
func (c *call) addOp(check int, rule *driver.Rule, key string, id memory.ID) *driver.Op {
	for i := range c.ops {
		if c.ids[i] != id {
			continue
		}
		op := &c.ops[i]
		// Of two plans on one state, the stricter applies.
		if rule.Limit < op.Rule.Limit || op.Rule.Uncounted {
			op.Rule = rule
		}
		c.checks[check].opIndex = i
		return op
	}

	// Appending would move the slices to the heap, so they are extended in place.
	i := len(c.ops)
	c.ops = c.ops[:i+1]
	c.ids = c.ids[:i+1]
	c.ids[i] = id
	c.checks[check].opIndex = i
	op := &c.ops[i]
	op.Rule = rule
	op.Key = key
	return op
}

// opOf returns the op of a check, or nil if nothing counts it.
func (c *call) opOf(check int) *driver.Op {
	i := c.checks[check].opIndex
	if i == noOp {
		return nil
	}
	return &c.ops[i]
}

// waitOf returns how long a check held the call up.
func (c *call) waitOf(check int) time.Duration {
	if i := c.checks[check].opIndex; i != noOp && c.ids[i] == c.waitedFor {
		return c.waited
	}
	return 0
}

// checkOf returns the first check whose rule an op of the call has.
func (c *call) checkOf(op *driver.Op) int {
	for i, check := range c.checks {
		if c.opOf(i) == op && check.policy.rule == op.Rule {
			return i
		}
	}
	return noCheck
}

// forgetOps makes the call one that nothing counts.
func (c *call) forgetOps() {
	c.ops = c.ops[:0]
	c.ids = c.ids[:0]
	for i := range c.checks {
		c.checks[i].opIndex = noOp
	}
}

// forgetUncounted removes the ops that count nothing. The checks no longer lead to their ops.
func (c *call) forgetUncounted() {
	kept := 0
	for i := range c.ops {
		if !c.ops[i].Rule.Uncounted {
			c.ops[kept] = c.ops[i]
			c.ids[kept] = c.ids[i]
			kept++
		}
	}
	c.ops = c.ops[:kept]
	c.ids = c.ids[:kept]
}

// tightest returns the decided op that limits the caller most, or nil if no limit applied.
func (c *call) tightest() *driver.Op {
	if c.waived {
		return nil
	}
	i := outcome.Tightest(c.ops)
	if i == outcome.None {
		return nil
	}
	return &c.ops[i]
}

// denial returns the first check whose policy denies the call, or noCheck.
func (c *call) denial() int {
	for i, check := range c.checks {
		if check.policy.denies && !check.policy.dryRun {
			return i
		}
	}
	return noCheck
}

// oversized returns an op that could never pass, or nil.
func (c *call) oversized() *driver.Op {
	for i := range c.ops {
		op := &c.ops[i]
		if op.Cost > op.Rule.Limit && !op.Rule.DryRun {
			return op
		}
	}
	return nil
}

func oversizedError(op *driver.Op) error {
	return fmt.Errorf("%w: policy %q admits at most %d", ErrCostExceedsLimit, op.Rule.Label, op.Rule.Limit)
}

func (c *call) hasLeasedOp() bool {
	for i := range c.ops {
		if c.ops[i].Rule.Leased {
			return true
		}
	}
	return false
}

// onlyDryRuns reports whether no op could refuse the call.
func (c *call) onlyDryRuns() bool {
	for i := range c.ops {
		if !c.ops[i].Rule.DryRun {
			return false
		}
	}
	return true
}

// failMode returns the strictest mode among the checks that can refuse the call.
func (c *call) failMode() FailMode {
	strictest, anyEnforced := FailOpen, false
	for _, check := range c.checks {
		if check.policy.isEnforced() {
			strictest = stricter(strictest, check.policy.onStoreError)
			anyEnforced = true
		}
	}
	if !anyEnforced || c.onlyDryRuns() {
		return FailLocal // Dry runs go on counting during an outage, and blocks hold.
	}
	return strictest
}

// now returns the store's time when it decided the call, or 0 if no store did.
func (c *call) now() int64 {
	if len(c.ops) == 0 {
		return 0
	}
	return c.ops[0].Now
}
