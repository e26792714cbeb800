package ratelimit

import (
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
)

// A policyKeeper remembers the last limit of each name that a middleware may use. A
// reload that leaves one out is usually a slip, and must not turn its routes into 500s.
type policyKeeper struct {
	mu sync.Mutex // also puts calls of SetPolicies in order
	// kept has each name that the limiter had when it or a middleware was made, in lower
	// case. Names that come and go between those moments are never added.
	kept    map[string]keptPolicy
	lastAll *policySet // whose names were last added
}

type keptPolicy struct {
	label  string
	policy Policy
	// wasUsed is set once a middleware has used the policy, since it was last in force.
	wasUsed *atomic.Bool
}

// keepNames adds the names of the policies in force.
func (l *PolicyLimiter) keepNames() {
	k := &l.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	set := l.policies.Load()
	if set == k.lastAll {
		return
	}
	k.lastAll = set
	if k.kept == nil {
		k.kept = map[string]keptPolicy{}
	}
	for label, policy := range set.source {
		k.kept[strings.ToLower(label)] = keptPolicy{label: label, policy: policy, wasUsed: new(atomic.Bool)}
	}
}

// install puts a new set in force, along with the kept policies that it lacks.
func (l *PolicyLimiter) install(set *policySet) {
	k := &l.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lastAll = nil

	dropped := map[string]keptPolicy{}
	for name, kept := range k.kept {
		family := set.families[name]
		if family == nil || family.base == nil {
			dropped[name] = kept
			continue
		}
		label := family.base.label
		k.kept[name] = keptPolicy{label: label, policy: set.source[label], wasUsed: new(atomic.Bool)}
	}
	if len(dropped) > 0 {
		set.dropped = newDroppedPolicies(set.source, dropped, l.logger)
	}
	l.policies.Store(set)
}

// droppedPolicies are the kept policies that one set lacks.
type droppedPolicies struct {
	byName map[string]keptPolicy
	// set has them beside those in force. It is compiled only if a middleware needs it.
	set    func() *policySet
	logger func() *slog.Logger
}

func newDroppedPolicies(inForce Policies, dropped map[string]keptPolicy, logger func() *slog.Logger) *droppedPolicies {
	compile := func() *policySet {
		all := maps.Clone(inForce)
		for _, kept := range dropped {
			all[kept.label] = kept.policy
		}
		set, _ := compilePolicies(all) // Each was valid, and no name is there twice.
		return set
	}
	return &droppedPolicies{byName: dropped, set: sync.OnceValue(compile), logger: logger}
}

// findOrKept is find for a middleware, which goes on using a policy that was dropped.
func (set *policySet) findOrKept(name, plan string) *compiledPolicy {
	inForce := set.find(name, plan)
	// The usage of "a.b" belongs to "a", and must go on doing so if that was dropped.
	mayHaveLostOwner := strings.Contains(name, ".")
	if set.dropped == nil || inForce != nil && !mayHaveLostOwner {
		return inForce
	}

	policy := set.dropped.set().find(name, plan)
	if policy == nil || inForce != nil && inForce.label != policy.label {
		return inForce
	}
	if kept, dropped := set.dropped.byName[strings.ToLower(policy.label)]; dropped {
		set.dropped.noteUse(kept)
	}
	return policy
}

// noteUse warns of a policy's first use.
func (d *droppedPolicies) noteUse(kept keptPolicy) {
	if kept.wasUsed.Load() {
		return // Every request comes here, and a read is cheaper than a swap.
	}
	isFirstUse := kept.wasUsed.CompareAndSwap(false, true)
	if !isFirstUse {
		return
	}
	d.logger().Warn("ratelimit: SetPolicies left out a policy that a middleware uses, so it keeps its last limit; "+
		`put the policy back, or set it to "unlimited"`, "policy", kept.label, "limit", kept.policy.String())
}

// keptInUse describes the dropped policies that a middleware has gone on using, by name.
func (set *policySet) keptInUse() map[string]string {
	inUse := map[string]string{}
	if set.dropped == nil {
		return inUse
	}
	for _, kept := range set.dropped.byName {
		if kept.wasUsed.Load() {
			inUse[kept.label] = kept.policy.String() + ", kept after a reload"
		}
	}
	return inUse
}
