package ratelimit

import (
	"fmt"
	"sync/atomic"
)

// A policyFinder gives each check of one call its policy.
type policyFinder struct {
	set *policySet
	// bound is nil unless the call is a middleware's.
	bound *boundPolicies
}

// finder returns a finder for the policies in force. The binding may be nil.
func (l *PolicyLimiter) finder(b *binding) policyFinder {
	if b != nil {
		return b.finder()
	}
	return policyFinder{set: l.policies.Load()}
}

// policyOf returns the policy of the call's ith check, with its override.
func (f policyFinder) policyOf(i int, check *Check) (*compiledPolicy, error) {
	if check.Override != nil {
		return f.overrideOf(i, check)
	}
	if policy := f.named(i, check); policy != nil {
		return policy, nil
	}
	return nil, f.set.unknownPolicyError(check.Policy)
}

// overrideOf ignores the check's plan, unless its name has nothing but plans.
func (f policyFinder) overrideOf(i int, check *Check) (*compiledPolicy, error) {
	named := f.named(i, &Check{Policy: check.Policy})
	if named == nil {
		named = f.named(i, check)
	}
	if named == nil {
		return nil, f.set.unknownPolicyError(check.Policy)
	}
	return named.override(check.Override)
}

// named returns the policy that the call's ith check names, or nil if there is none.
func (f policyFinder) named(i int, check *Check) *compiledPolicy {
	switch {
	case f.bound == nil:
		return f.set.find(check.Policy, check.Plan)
	case f.bound.policies != nil:
		return f.bound.policies[i]
	default:
		return f.set.findOrKept(check.Policy, check.Plan)
	}
}

// A binding ties a middleware to a limiter's policies. If the middleware has a fixed
// list of names, they are looked up once, and again only after SetPolicies. It is safe
// for concurrent use.
type binding struct {
	limiter *PolicyLimiter
	names   []string // nil if the checks name their policies
	latest  atomic.Pointer[boundPolicies]
}

// boundPolicies are what one set has for each of a binding's names.
type boundPolicies struct {
	set      *policySet
	policies []*compiledPolicy
}

func (b *binding) finder() policyFinder {
	set := b.limiter.policies.Load()
	latest := b.latest.Load()
	if latest == nil || latest.set != set {
		latest = b.bindTo(set)
	}
	return policyFinder{set: set, bound: latest}
}

func (b *binding) bindTo(set *policySet) *boundPolicies {
	bound := &boundPolicies{set: set}
	for _, name := range b.names {
		bound.policies = append(bound.policies, set.findOrKept(name, ""))
	}
	b.latest.Store(bound)
	return bound
}

// bind returns a binding of the names, or an error if they can't be charged together.
func (l *PolicyLimiter) bind(names []string) (*binding, error) {
	l.keepNames()
	set := l.policies.Load()
	listedAs := map[string]string{} // by the name that usage belongs to
	for _, name := range names {
		policy := set.find(name, "")
		if policy == nil {
			return nil, fmt.Errorf("%w in WithPolicy", set.unknownPolicyError(name))
		}
		if earlier, listed := listedAs[policy.name]; listed {
			return nil, fmt.Errorf("ratelimit: Middleware: %q and %q are plans of one policy, "+
				"which would be charged twice; rename one without the dot", earlier, name)
		}
		listedAs[policy.name] = name
	}
	return &binding{limiter: l, names: names}, nil
}
