package ratelimit

import (
	"fmt"
	"runtime"
	"sync"
	"weak"
)

// Usage belongs to a policy's name, so two limiters that are moved to one store would
// count in one "default". A login's limit would then refill at the pace of the site's.

// limitersByLocation has this process's limiters that were given a store. It holds them
// weakly, and forgets each one when it is collected.
var limitersByLocation = struct {
	sync.Mutex
	sets map[any]map[weak.Pointer[PolicyLimiter]]bool
}{sets: map[any]map[weak.Pointer[PolicyLimiter]]bool{}}

// claimDefault fails if another limiter has a different "default" in the same store.
func (l *PolicyLimiter) claimDefault() error {
	location := l.backend.location()
	ours, hasDefault := l.defaultPolicy()
	if location == nil || !hasDefault {
		return nil
	}

	registry := &limitersByLocation
	registry.Lock()
	defer registry.Unlock()
	if theirs, found := l.anotherDefault(registry.sets[location]); found && theirs.String() != ours.String() {
		return fmt.Errorf(`ratelimit: another limiter keeps its policy "default" (%v) in this store, `+
			`and would share what keys spend with this one's (%v); give each policy a name of its own, `+
			`or use SetPolicies to change a limit`, theirs, ours)
	}

	ref := weak.Make(l)
	if registry.sets[location][ref] {
		return nil
	}
	if registry.sets[location] == nil {
		registry.sets[location] = map[weak.Pointer[PolicyLimiter]]bool{}
	}
	registry.sets[location][ref] = true
	runtime.AddCleanup(l, func(ref weak.Pointer[PolicyLimiter]) { forgetLimiter(location, ref) }, ref)
	return nil
}

// warnOfRivalDefault is claimDefault for a reload. That can't fail, since limiters that are meant
// to agree are reloaded one after the other.
func (l *PolicyLimiter) warnOfRivalDefault() {
	if l.claimDefault() != nil {
		l.logger().Warn(`ratelimit: after SetPolicies, two limiters on one store differ in the policy "default", ` +
			"and share what keys spend; unless the other is about to be reloaded too, give each policy a name of its own")
	}
}

// anotherDefault returns the "default" of one of the other limiters. They agreed when they were made.
func (l *PolicyLimiter) anotherDefault(limiters map[weak.Pointer[PolicyLimiter]]bool) (_ Policy, found bool) {
	for ref := range limiters {
		other := ref.Value()
		if other == nil || other == l {
			continue
		}
		if policy, found := other.defaultPolicy(); found {
			return policy, true
		}
	}
	return Policy{}, false
}

func forgetLimiter(location any, ref weak.Pointer[PolicyLimiter]) {
	registry := &limitersByLocation
	registry.Lock()
	defer registry.Unlock()
	delete(registry.sets[location], ref)
	if len(registry.sets[location]) == 0 {
		delete(registry.sets, location)
	}
}

func (l *PolicyLimiter) defaultPolicy() (_ Policy, found bool) {
	set := l.policies.Load()
	compiled := set.find(defaultPolicy, "")
	if compiled == nil {
		return Policy{}, false
	}
	policy := set.source[compiled.label]
	if policy.Cost == 1 {
		policy.Cost = 0 // The two mean the same.
	}
	policy.writtenPer = 0
	return policy, true
}
