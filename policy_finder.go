package ratelimit

import (
	"fmt"
	"sync/atomic"
)

// A policyFinder gives each check of one call its policy.
type policyFinder struct {
	set *policySet
	// bound has a policy for each check, if they were looked up ahead of the request.
	bound []*compiledPolicy
}

// finder returns a finder for the policies in force. The binding may be nil.
func (l *PolicyLimiter) finder(bound *binding) policyFinder {
	if bound != nil {
		return bound.finder()
	}
	return policyFinder{set: l.policies.Load()}
}

// policyOf returns the policy of the call's ith check, or nil if there is none.
func (f policyFinder) policyOf(i int, check *Check) *compiledPolicy {
	if f.bound != nil {
		return f.bound[i]
	}
	return f.set.find(check.Policy, check.Plan)
}

// A binding is a fixed list of names, such as a middleware's. Their policies are looked
// up once, and again only after SetPolicies. It is safe for concurrent use.
type binding struct {
	limiter *PolicyLimiter
	names   []string
	latest  atomic.Pointer[policyFinder]
}

// finder returns a finder that has the policy of each name, or nil for one that is gone.
func (b *binding) finder() policyFinder {
	set := b.limiter.policies.Load()
	latest := b.latest.Load()
	if latest == nil || latest.set != set {
		latest = b.bindTo(set)
	}
	return *latest
}

func (b *binding) bindTo(set *policySet) *policyFinder {
	finder := &policyFinder{set: set}
	for _, name := range b.names {
		finder.bound = append(finder.bound, set.find(name, ""))
	}
	b.latest.Store(finder)
	return finder
}

// bind returns a binding of the names, or an error if they can't be charged together.
func (l *PolicyLimiter) bind(names []string) (*binding, error) {
	b := &binding{limiter: l, names: names}
	finder := b.finder()
	listedAs := map[string]string{} // by the name that usage belongs to
	for i, policy := range finder.bound {
		if policy == nil {
			return nil, fmt.Errorf("%w in WithPolicy", finder.set.unknownPolicyError(names[i]))
		}
		if earlier, listed := listedAs[policy.name]; listed {
			return nil, fmt.Errorf("ratelimit: Middleware: %q and %q are plans of one policy, "+
				"which would be charged twice; rename one without the dot", earlier, names[i])
		}
		listedAs[policy.name] = names[i]
	}
	return b, nil
}
