package ratelimit

import (
	"fmt"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

const (
	maxChecks = 256
	// usualChecks is how many checks are decided without allocating.
	usualChecks = 8
)

// A call is some checks, resolved once. Deciding, reporting, reserving and waiting all
// read it, and none of them looks a name up again.
//
// It lives on the caller's stack. The []Check is kept outside it, because the compiler
// would move that to the heap along with whatever a shared store is given.
type call struct {
	// These have an entry for each check.
	policies  []*compiledPolicy
	opIndexes []int16 // into ops, or noOp if the policy is unlimited

	// These have an entry for each state that the call touches. Checks on one policy
	// and key share an op.
	ops []driver.Op
	ids []memory.ID

	// failMode is the strictest among the checks that can refuse the call.
	failMode FailMode
	// uninterruptible has a shared store finish the call even if its context ends.
	uninterruptible bool
	// timed asks the backend for a shared store's latency.
	timed bool

	// route is filled in by the backend.
	route route
}

const noOp = -1

// A callSpace is the memory of a call with the usual number of checks.
type callSpace struct {
	policies  [usualChecks]*compiledPolicy
	opIndexes [usualChecks]int16
	ops       [usualChecks]driver.Op
	ids       [usualChecks]memory.ID
}

// newCall returns a call with room for a check under each of the policies.
func (space *callSpace) newCall(policies []*compiledPolicy) call {
	n := len(policies)
	if n > usualChecks {
		return call{
			policies:  policies,
			opIndexes: make([]int16, n),
			ops:       make([]driver.Op, 0, n),
			ids:       make([]memory.ID, 0, n),
		}
	}
	return call{
		policies:  policies,
		opIndexes: space.opIndexes[:n],
		ops:       space.ops[:0],
		ids:       space.ids[:0],
	}
}

// resolve looks up the checks' policies, and returns their call.
func (set *policySet) resolve(space *callSpace, checks []Check) (call, error) {
	policies, err := set.lookUp(space.policies[:0], checks)
	if err != nil {
		return call{}, err
	}
	c := space.newCall(policies)
	err = c.resolve(checks)
	return c, err
}

// resolve fills in the ops and the fail mode of a new call.
func (c *call) resolve(checks []Check) error {
	c.failMode = FailOpen
	anyEnforced := false
	var keyHash memory.KeyHash
	for i := range checks {
		check := &checks[i]
		policy := c.policies[i]
		if check.Cost < 0 && !policy.isDryRun() {
			return fmt.Errorf("%w: %d for policy %q is negative", ErrInvalidCost, check.Cost, policy.label)
		}
		// Several policies on one key are common, and a key can be long.
		if i == 0 || check.Key != checks[i-1].Key {
			keyHash = memory.HashKey(check.Key)
		}
		if policy.rule == nil {
			c.opIndexes[i] = noOp
			continue
		}

		op := c.addOp(i, policy.rule, check.Key, memory.IDOf(policy.nameHash, keyHash))
		op.Cost += policy.costOf(check)
		if !policy.rule.DryRun {
			anyEnforced = true
			c.failMode = stricter(c.failMode, policy.onStoreError)
		}
	}
	if !anyEnforced {
		c.failMode = FailLocal // Dry runs go on counting during an outage.
	}
	return nil
}

// resolveForReset is resolve for Reset. That ignores costs, and must also reach what
// a key spent before its plan became unlimited.
func (c *call) resolveForReset(checks []Check) {
	for i := range checks {
		policy := c.policies[i]
		rule := policy.rule
		if rule == nil {
			rule = PerSecond(1).rule(policy.name, policy.label) // Only its name matters.
		}
		key := checks[i].Key
		c.addOp(i, rule, key, memory.IDOf(policy.nameHash, memory.HashKey(key)))
	}
}

// addOp gives a check its op, which an earlier check may have made.
func (c *call) addOp(check int, rule *driver.Rule, key string, id memory.ID) *driver.Op {
	for i := range c.ops {
		if c.ids[i] != id {
			continue
		}
		op := &c.ops[i]
		// Of two plans on one state, the stricter applies.
		if rule.Limit < op.Rule.Limit {
			op.Rule = rule
		}
		c.opIndexes[check] = int16(i)
		return op
	}

	// Appending would move the slices to the heap, so they are extended in place.
	i := len(c.ops)
	c.ops = c.ops[:i+1]
	c.ids = c.ids[:i+1]
	c.ids[i] = id
	c.opIndexes[check] = int16(i)
	op := &c.ops[i]
	op.Rule = rule
	op.Key = key
	return op
}

// opOf returns the op of a check, or nil if nothing counts it.
func (c *call) opOf(check int) *driver.Op {
	i := c.opIndexes[check]
	if i == noOp {
		return nil
	}
	return &c.ops[i]
}

// waive makes the call one that no limit applies to.
func (c *call) waive() {
	c.ops = c.ops[:0]
	c.ids = c.ids[:0]
	for i := range c.opIndexes {
		c.opIndexes[i] = noOp
	}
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

// onlyDryRuns reports whether no op could refuse the call.
func (c *call) onlyDryRuns() bool {
	for i := range c.ops {
		if !c.ops[i].Rule.DryRun {
			return false
		}
	}
	return true
}

// now returns the store's time when it decided the call, or 0 if no store did.
func (c *call) now() int64 {
	if len(c.ops) == 0 {
		return 0
	}
	return c.ops[0].Now
}
