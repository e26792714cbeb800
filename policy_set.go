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
	name         string // that usage belongs to
	label        string
	rule         *driver.Rule // nil if unlimited
	onStoreError FailMode
}

func compilePolicies(policies Policies) (*policySet, error) {
	if len(policies) == 0 {
		return nil, errors.New(`ratelimit: no policies; pass at least one, such as Policies{"default": PerMinute(100)}`)
	}
	set := &policySet{source: maps.Clone(policies), families: map[string]*policyFamily{}}
	for _, label := range slices.SortedFunc(maps.Keys(policies), shorterFirst) {
		if err := set.add(label, policies[label]); err != nil {
			return nil, fmt.Errorf("ratelimit: policy %.128q: %w", label, err)
		}
	}
	set.separateDryRuns()
	set.byDefault = set.families[defaultPolicy]
	return set, nil
}

func shorterFirst(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// add needs a policy to be added before its plans.
func (set *policySet) add(label string, policy Policy) error {
	if err := validateName(label); err != nil {
		return err
	}
	if err := policy.validate(); err != nil {
		return err
	}
	full := strings.ToLower(label)
	if twin := set.family(full).base; twin != nil {
		return fmt.Errorf("it differs from %q only in letter case; remove one", twin.label)
	}
	// "a.b" is a plan of "a" however it is reached, as long as there is an "a".
	var owner string
	compile := func(name string) *compiledPolicy {
		name = cmp.Or(owner, name)
		return &compiledPolicy{name, label, policy.rule(name, label), policy.OnStoreError}
	}
	for i := range full {
		if full[i] == '.' && i > 0 {
			family := set.family(full[:i])
			if family.base != nil {
				owner = family.base.name
			}
			family.plans[full[i+1:]] = compile(full[:i])
		}
	}
	set.family(full).base = compile(full)
	return nil
}

// separateDryRuns gives a dry run a state of its own where it would share one with
// a plan that is enforced, and so change that plan's decisions.
func (set *policySet) separateDryRuns() {
	var dryRuns []*compiledPolicy
	enforced := map[string]bool{}
	for _, family := range set.families {
		for _, policy := range append(slices.Collect(maps.Values(family.plans)), family.base) {
			switch {
			case policy == nil || policy.rule == nil:
			case policy.rule.DryRun:
				dryRuns = append(dryRuns, policy)
			default:
				enforced[policy.name] = true
			}
		}
	}
	for _, policy := range dryRuns {
		if enforced[policy.name] {
			policy.rule = set.source[policy.label].rule(policy.name+"#"+strings.ToLower(policy.label), policy.label)
		}
	}
}

// ownerOf returns the compiledPolicy.name of a rule, whether or not it was separated.
func ownerOf(rule *driver.Rule) string {
	name, _, _ := strings.Cut(rule.Name, "#")
	return name
}

func (set *policySet) family(name string) *policyFamily {
	if set.families[name] == nil {
		set.families[name] = &policyFamily{plans: map[string]*compiledPolicy{}}
	}
	return set.families[name]
}

// validateName keeps names fit for response headers, metric labels and logs.
func validateName(name string) error {
	switch {
	case name == "":
		return errors.New(`the name is empty; use "default"`)
	case len(name) > maxNameLength || strings.ContainsFunc(name, isUnprintable) || strings.ContainsAny(name, "#;="):
		return errors.New(`use a name of at most 128 printable ASCII characters, with no "#", ";" or "="`)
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
	return fmt.Errorf("%w %.128q; give it to NewLimiter, or use one of %q", ErrUnknownPolicy, name, names[:min(len(names), 20)])
}
