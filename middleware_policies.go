package ratelimit

import "sync/atomic"

// boundPolicies are the policies of a fixed list of names. They are looked up ahead of
// the requests, and again only after SetPolicies. The zero value has no names.
type boundPolicies struct {
	names  []string
	latest atomic.Pointer[binding]
}

// A binding is what one policySet has for the names.
type binding struct {
	set      *policySet
	policies []*compiledPolicy // nil if the set lacks one of the names
}

// bindPolicies binds the names of WithPolicy, and panics if they can't be charged.
func (m *middleware) bindPolicies() {
	set := m.own.policies.Load()
	listedAs := map[string]string{} // by the name that usage belongs to
	for _, name := range m.policies {
		policy := set.find(name, "")
		if policy == nil {
			panic(set.unknownPolicyError(name).Error() + " in WithPolicy")
		}
		earlier, listed := listedAs[policy.name]
		m.require(!listed,
			"%q and %q are plans of one policy, which would be charged twice; rename one without the dot",
			earlier, name)
		listedAs[policy.name] = name
	}
	m.bound.names = m.policies
	m.bound.bind(set)
}

// policiesIn returns set's policy for each name, or nil if the checks must be looked
// up one by one.
func (b *boundPolicies) policiesIn(set *policySet) []*compiledPolicy {
	latest := b.latest.Load()
	if latest == nil {
		return nil
	}
	if latest.set != set {
		latest = b.bind(set)
	}
	return latest.policies
}

func (b *boundPolicies) bind(set *policySet) *binding {
	bound := &binding{set: set}
	for _, name := range b.names {
		policy := set.find(name, "")
		if policy == nil {
			bound.policies = nil
			break
		}
		bound.policies = append(bound.policies, policy)
	}
	b.latest.Store(bound)
	return bound
}
