package ratelimit

import (
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// A compiledPolicy is a valid Policy, in the form that a call needs.
type compiledPolicy struct {
	name         string // that usage belongs to: in lower case, and with no plan
	label        string // as it was given, with its plan
	onStoreError FailMode

	rule     *driver.Rule    // nil if the policy is unlimited
	nameHash memory.NameHash // of the name that the rule's states are stored under
	window   time.Duration   // in which the rule grants its limit, unless it is a month
}

func (p Policy) compile(name, label string) *compiledPolicy {
	compiled := &compiledPolicy{
		name:         name,
		label:        label,
		onStoreError: p.OnStoreError,
		rule:         p.rule(name, label),
		nameHash:     memory.HashName(name),
	}
	if compiled.rule != nil {
		compiled.window = time.Duration(outcome.ScaleOf(compiled.rule).RefillTime())
	}
	return compiled
}

// rule returns a valid policy in whole numbers, or nil if it is unlimited.
func (p Policy) rule(name, label string) *driver.Rule {
	if p.unlimited() {
		return nil
	}
	rule := &driver.Rule{
		Name:      name,
		Label:     label,
		Algorithm: driver.Algorithm(p.Algorithm),
		Limit:     int64(p.Burst),
		Cost:      int64(max(p.Cost, 1)),
		Period:    p.Period,
		Lockout:   p.Lockout,
		DryRun:    p.DryRun,
	}
	if p.Algorithm == AlgorithmBucket {
		rule.Tokens, rule.Period = meter.Fraction(float64(p.Rate))
	}
	return rule
}

// countApart gives the policy states of its own, which no other plan shares. The name
// is part of the stored format.
func (p *compiledPolicy) countApart() {
	p.rule.Name = p.name + "#" + strings.ToLower(p.label)
	p.nameHash = memory.HashName(p.rule.Name)
}

func (p *compiledPolicy) isDryRun() bool { return p.rule != nil && p.rule.DryRun }

func (p *compiledPolicy) isEnforced() bool { return p.rule != nil && !p.rule.DryRun }

// enforces reports whether the policy can refuse, and a check's cost is valid under it.
func (p *compiledPolicy) enforces(cost int) bool {
	return p.isEnforced() && 0 <= cost && int64(cost) <= p.rule.Limit
}

// costOf returns the tokens that a check asks for. A cost that could overflow a sum,
// or a dry run's negative one, becomes one that is merely too large.
func (p *compiledPolicy) costOf(check *Check) int64 {
	cost := int64(check.Cost)
	switch {
	case cost == 0:
		return p.rule.Cost
	case cost < 0 || cost > meter.MaxLimit:
		return meter.MaxLimit + 1
	default:
		return cost
	}
}
