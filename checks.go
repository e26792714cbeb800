package ratelimit

import (
	"fmt"
	"slices"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	maxChecks   = 256
	usualChecks = 8 // up to this many are decided without allocating
)

// appendOps turns checks into ops: one for each bucket, and none for a policy
// that is unlimited.
func (set *policySet) appendOps(ops []driver.Op, checks []Check) ([]driver.Op, error) {
	if len(checks) > maxChecks {
		return nil, fmt.Errorf("%w: %d checks in one call; the most is %d", ErrInvalidCost, len(checks), maxChecks)
	}
	for i := range checks {
		check := &checks[i]
		policy := set.find(check)
		if policy == nil {
			return nil, set.unknown(check.Policy)
		}
		rule := policy.rule
		if check.Cost < 0 && (rule == nil || !rule.DryRun) {
			return nil, fmt.Errorf("%w: %d for policy %q is negative", ErrInvalidCost, check.Cost, policy.label)
		}
		if rule == nil {
			continue
		}
		op := findOp(ops, rule, check.Key)
		if op == nil {
			ops = slices.Grow(ops, 1)[:len(ops)+1]
			op = &ops[len(ops)-1]
			op.Rule, op.Key = rule, check.Key
		} else if rule.Limit < op.Rule.Limit { // two plans on one bucket: the stricter applies
			op.Rule = rule
		}
		op.Cost += costUnder(rule, check.Cost)
	}
	return ops, nil
}

// costUnder turns a cost that could overflow a sum, or a dry run's negative one,
// into one that is merely too large.
func costUnder(rule *driver.Rule, cost int) int64 {
	if cost == 0 {
		return rule.Cost
	}
	return int64(min(uint64(cost), driver.MaxLimit+1))
}

func findOp(ops []driver.Op, rule *driver.Rule, key string) *driver.Op {
	for i := range ops {
		if op := &ops[i]; op.Rule.Name == rule.Name && op.Key == key {
			return op
		}
	}
	return nil
}

// resetOps is appendOps for Reset, which ignores costs and must reach the usage of a
// key whose plan is now unlimited.
func (set *policySet) resetOps(checks []Check) ([]driver.Op, error) {
	checks = slices.Clone(checks)
	for i := range checks {
		checks[i].Cost = 0
	}
	ops, err := set.appendOps(nil, checks)
	if err != nil {
		return nil, err
	}
	for i := range checks {
		if policy := set.find(&checks[i]); policy.rule == nil {
			if rule := PerSecond(1).rule(policy.name, policy.label); findOp(ops, rule, checks[i].Key) == nil {
				ops = append(ops, driver.Op{Rule: rule, Key: checks[i].Key})
			}
		}
	}
	return ops, nil
}
