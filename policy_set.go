package ratelimit

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
)

const (
	defaultPolicy = "default"

	// maxNamesInError is how many names an error about an unknown one suggests.
	maxNamesInError = 20
)

// A policySet is Policies, checked and compiled. It never changes.
type policySet struct {
	source   Policies
	families map[string]*policyFamily // by lower-case name

	// dropped is nil unless the set lacks a name that a middleware may use.
	dropped *droppedPolicies
	// someNames are those that an error about an unknown one suggests.
	someNames func() []string

	// These spare most checks a look-up in the map, which costs a fifth of a decision.
	byDefault *policyFamily
	bySlot    [familySlots]*policyFamily
}

// A policyFamily is what one Check.Policy can select: "name" and each "name.plan".
type policyFamily struct {
	name  string                     // in lower case
	base  *compiledPolicy            // nil if there are only plans
	plans map[string]*compiledPolicy // by lower-case plan
}

func compilePolicies(policies Policies) (*policySet, error) {
	if len(policies) == 0 {
		return nil, errors.New(`ratelimit: no policies; pass at least one, such as Policies{"default": PerMinute(100)}`)
	}
	set := &policySet{source: maps.Clone(policies), families: map[string]*policyFamily{}}
	set.someNames = sync.OnceValue(func() []string {
		names := slices.Sorted(maps.Keys(set.source))
		return slices.Clone(names[:min(len(names), maxNamesInError)])
	})
	// This order adds each policy before its plans.
	for _, label := range slices.SortedFunc(maps.Keys(policies), shorterFirst) {
		if err := set.add(label, policies[label]); err != nil {
			return nil, fmt.Errorf("ratelimit: policy %.128q: %w", label, err)
		}
	}
	set.separateDryRuns()
	set.byDefault = set.families[defaultPolicy]
	return set, nil
}

func shorterFirst(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// add makes a policy reachable by its full name, and as a plan of whatever stands
// before each of its dots.
func (set *policySet) add(label string, policy Policy) error {
	if err := validateName(label); err != nil {
		return err
	}
	if err := policy.validate(); err != nil {
		return err
	}
	fullName := strings.ToLower(label)
	if twin := set.family(fullName).base; twin != nil {
		return fmt.Errorf("it differs from %q only in letter case; remove one", twin.label)
	}

	// Where there is a policy "a", the usage of "a.b" belongs to "a" however it is reached.
	owner := ""
	for dot := 1; dot < len(fullName); dot++ {
		if fullName[dot] != '.' {
			continue
		}
		name, plan := fullName[:dot], fullName[dot+1:]
		family := set.family(name)
		if family.base != nil {
			owner = family.base.name
		}
		family.plans[plan] = policy.compile(cmp.Or(owner, name), label)
	}
	set.family(fullName).base = policy.compile(cmp.Or(owner, fullName), label)
	return nil
}

// family returns the family of a name, which it adds if there is none.
func (set *policySet) family(name string) *policyFamily {
	family := set.families[name]
	if family != nil {
		return family
	}
	family = &policyFamily{name: name, plans: map[string]*compiledPolicy{}}
	set.families[name] = family
	if slot := slotOf(name); set.bySlot[slot] == nil {
		set.bySlot[slot] = family
	}
	return family
}

const familySlots = 256

// slotOf is a very cheap hash of a name that isn't empty.
func slotOf(name string) int {
	first, last := int(name[0]), int(name[len(name)-1])
	return (first + 5*last + 11*len(name)) % familySlots
}

// separateDryRuns keeps a dry run from sharing a state with a plan that is enforced,
// where it would change that plan's decisions.
func (set *policySet) separateDryRuns() {
	enforced := map[string]bool{}
	for policy := range set.all() {
		if policy.isEnforced() {
			enforced[policy.name] = true
		}
	}
	for policy := range set.all() {
		if policy.isDryRun() && enforced[policy.name] {
			policy.countApart()
		}
	}
}

// all yields the base and the plans of every family.
func (set *policySet) all() iter.Seq[*compiledPolicy] {
	return func(yield func(*compiledPolicy) bool) {
		for _, family := range set.families {
			if family.base != nil && !yield(family.base) {
				return
			}
			for _, plan := range family.plans {
				if !yield(plan) {
					return
				}
			}
		}
	}
}

// find returns the policy that a name and a plan select, or nil.
func (set *policySet) find(name, plan string) *compiledPolicy {
	family := set.byDefault
	if name != "" {
		family = set.bySlot[slotOf(name)]
		if family == nil || family.name != name {
			family = findAnyCase(set.families, name)
		}
	}
	if family == nil {
		return nil
	}
	if plan != "" {
		if policy := findAnyCase(family.plans, plan); policy != nil {
			return policy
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

// usageName returns the name that usage belongs to when a check names this policy.
func (set *policySet) usageName(policy string) string {
	if found := set.findOrKept(policy, ""); found != nil {
		return found.name
	}
	return strings.ToLower(cmp.Or(policy, defaultPolicy))
}

func (set *policySet) unknownPolicyError(name string) error {
	return fmt.Errorf("%w %.128q; give it to NewLimiter, or use one of %q",
		ErrUnknownPolicy, cmp.Or(name, defaultPolicy), set.someNames())
}
