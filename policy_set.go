package ratelimit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	defaultPolicy = "default"
	maxNameLength = 128
	maxChecks     = 256
	usualChecks   = 8 // up to this many are decided without allocating
)

// A policySet is Policies, checked and compiled. It never changes.
type policySet struct {
	source    Policies
	families  map[string]*policyFamily // by lower-case name
	byDefault *policyFamily
}

// A policyFamily is the policies that share usage: "name" and each "name.plan".
type policyFamily struct {
	base  *compiledPolicy // nil if there are only plans
	plans map[string]*compiledPolicy
}

type compiledPolicy struct {
	label        string
	rule         *driver.Rule // nil if unlimited
	onStoreError FailMode
}

func compilePolicies(policies Policies) (*policySet, error) {
	if len(policies) == 0 {
		return nil, errors.New(`ratelimit: no policies; pass at least one, such as Policies{"default": PerMinute(100)}`)
	}
	set := &policySet{source: maps.Clone(policies), families: map[string]*policyFamily{}}
	for _, label := range slices.Sorted(maps.Keys(policies)) {
		if err := set.add(label, policies[label]); err != nil {
			return nil, fmt.Errorf("ratelimit: policy %.128q: %w", label, err)
		}
	}
	set.byDefault = set.families[defaultPolicy]
	return set, nil
}

func (set *policySet) add(label string, policy Policy) error {
	if err := validateName(label); err != nil {
		return err
	}
	if err := policy.validate(); err != nil {
		return err
	}
	compile := func(name string) (*policyFamily, *compiledPolicy) {
		if set.families[name] == nil {
			set.families[name] = &policyFamily{plans: map[string]*compiledPolicy{}}
		}
		return set.families[name], &compiledPolicy{label, policy.rule(name, label), policy.OnStoreError}
	}
	name := strings.ToLower(label)
	family, compiled := compile(name)
	if family.base != nil {
		return fmt.Errorf("it differs from %q only in letter case; remove one", family.base.label)
	}
	family.base = compiled
	for i := range name {
		if name[i] == '.' && i > 0 {
			family, compiled := compile(name[:i])
			family.plans[name[i+1:]] = compiled
		}
	}
	return nil
}

// validateName keeps names fit for response headers, metric labels and logs.
func validateName(name string) error {
	switch {
	case name == "":
		return errors.New(`the name is empty; use "default"`)
	case len(name) > maxNameLength || strings.ContainsFunc(name, isUnprintable):
		return errors.New("use a name of at most 128 printable ASCII characters")
	}
	return nil
}

func isUnprintable(r rune) bool { return r < ' ' || r > '~' }

// find returns the policy that a check selects, or nil.
func (set *policySet) find(check *Check) *compiledPolicy {
	family := set.byDefault
	if check.Policy != "" && check.Policy != defaultPolicy {
		family = findAnyCase(set.families, check.Policy)
	}
	if family == nil {
		return nil
	}
	if check.Plan != "" {
		if plan := findAnyCase(family.plans, check.Plan); plan != nil {
			return plan
		}
	}
	return family.base
}

func findAnyCase[T any](byLowerName map[string]*T, name string) *T {
	found := byLowerName[name]
	if found == nil && len(name) <= maxNameLength {
		found = byLowerName[strings.ToLower(name)]
	}
	return found
}

func (set *policySet) unknown(name string) error {
	name = cmp.Or(name, defaultPolicy)
	names := slices.Sorted(maps.Keys(set.source))
	return fmt.Errorf("%w %.128q; add it, or use one of %q", ErrUnknownPolicy, name, names[:min(len(names), 20)])
}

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
		} else if stricter(rule, op.Rule) {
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

// stricter chooses between two plans that one call names for one bucket.
func stricter(a, b *driver.Rule) bool {
	if a.DryRun != b.DryRun {
		return b.DryRun
	}
	return a.Limit < b.Limit
}

// resetOps is appendOps for Reset, which ignores costs and must reach the
// usage of a key whose plan is now unlimited.
func (set *policySet) resetOps(checks []Check) ([]driver.Op, error) {
	var ops []driver.Op
	for i := range checks {
		check := &checks[i]
		if set.find(check) == nil {
			return nil, set.unknown(check.Policy)
		}
		name := strings.ToLower(cmp.Or(check.Policy, defaultPolicy))
		ops = append(ops, driver.Op{Rule: PerSecond(1).rule(name, name), Key: check.Key})
	}
	slices.SortFunc(ops, func(a, b driver.Op) int {
		return cmp.Or(cmp.Compare(a.Rule.Name, b.Rule.Name), cmp.Compare(a.Key, b.Key))
	})
	return slices.CompactFunc(ops, func(a, b driver.Op) bool { return a.Rule.Name == b.Rule.Name && a.Key == b.Key }), nil
}
