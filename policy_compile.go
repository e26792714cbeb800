package ratelimit

import (
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/calendar"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// A compiledPolicy is a valid Policy, in the form that a call needs. It points into itself,
// so it must not be copied.
type compiledPolicy struct {
	name  string // that usage belongs to: in lower case, and with no plan
	label string // as it was given, with its plan

	// rule is nil if deciding needs no store: for a denial, or an unlimited dry run.
	rule   *driver.Rule
	states stateName     // under which its states are stored
	window time.Duration // in which the rule grants its limit, unless it is a month
	denies bool
	settings

	// dryRunStates are those that it has as a dry run beside enforced plans.
	dryRunStates stateName
	// isOverride is set if it serves one call, and may then be used again; see override.
	isOverride bool

	ownRule     driver.Rule
	ownCalendar calendar.Calendar
}

// A stateName is part of the stored format.
type stateName struct {
	text string
	hash memory.NameHash
}

func newStateName(text string) stateName { return stateName{text: text, hash: memory.HashName(text)} }

// settings are what a policy says beside its limit.
type settings struct {
	cost         int
	lockout      time.Duration
	dryRun       bool
	leased       bool
	onStoreError FailMode
}

func (p *Policy) settings() settings {
	return settings{cost: p.Cost, lockout: p.Lockout, dryRun: p.DryRun, leased: p.Leased, onStoreError: p.OnStoreError}
}

func (p *Policy) compile(name, label string) *compiledPolicy {
	compiled := &compiledPolicy{
		name:         name,
		label:        label,
		states:       newStateName(name),
		dryRunStates: newStateName(name + "#" + strings.ToLower(label)),
		denies:       p.denies,
		settings:     p.settings(),
	}
	compiled.setLimit(p)
	return compiled
}

// setLimit gives c the limit of a policy. Its settings, and whether it denies, must be set.
func (c *compiledPolicy) setLimit(p *Policy) {
	switch {
	case c.denies, p.unlimited() && c.dryRun:
		c.rule = nil
	case p.unlimited():
		c.ownRule = c.uncountedRule() // The store must still say whether the key is blocked.
		c.rule = &c.ownRule
	default:
		c.setRule(p)
	}
}

// setRule writes the limit of a policy that counts in whole numbers.
func (c *compiledPolicy) setRule(p *Policy) {
	rule := &c.ownRule
	*rule = driver.Rule{
		Name:      c.states.text,
		Label:     c.label,
		Algorithm: driver.Algorithm(p.Algorithm),
		Limit:     int64(p.Burst),
		Cost:      int64(max(c.cost, 1)),
		Period:    p.Period,
		Lockout:   c.lockout,
		DryRun:    c.dryRun,
		Leased:    c.leased,
	}
	c.rule = rule
	c.window = p.Period

	switch {
	case p.Algorithm == AlgorithmBucket:
		rule.Tokens, rule.Period = meter.FractionOfBucket(float64(p.Rate), rule.Limit)
		c.window = time.Duration(outcome.ScaleOf(rule).RefillTime())
	case p.fromFirstRequest:
		rule.Algorithm = driver.FirstRequest
	case p.followsCalendar():
		c.ownCalendar = p.calendar()
		rule.Algorithm = driver.OnCalendar
		rule.Calendar = (*driver.Calendar)(&c.ownCalendar)
		rule.Tokens = meter.CalendarTag(c.ownCalendar.Hash())
		rule.Period = min(c.ownCalendar.Longest(), meter.MaxSpan)
		c.window = c.ownCalendar.Usual()
	}
}

// uncountedRule returns a rule that reaches the states of a policy that counts nothing.
func (c *compiledPolicy) uncountedRule() driver.Rule {
	return driver.Rule{
		Name:      c.states.text,
		Label:     c.label,
		Algorithm: driver.Monthly,
		Limit:     meter.MaxLimit,
		Cost:      1,
		Uncounted: true,
	}
}

// countApart gives the policy states of its own, which no other plan shares.
func (c *compiledPolicy) countApart() {
	c.states = c.dryRunStates
	c.ownRule.Name = c.dryRunStates.text
}

func (c *compiledPolicy) counts() bool { return c.rule != nil && !c.rule.Uncounted }

func (c *compiledPolicy) isUnlimited() bool { return !c.counts() && !c.denies }

func (c *compiledPolicy) isDryRun() bool { return c.counts() && c.dryRun }

func (c *compiledPolicy) isEnforced() bool { return c.counts() && !c.dryRun }

// enforces reports whether the policy counts and can refuse, and a check's cost is within its limit.
func (c *compiledPolicy) enforces(check *Check) bool {
	return c.isEnforced() && c.costOf(check) <= c.rule.Limit
}

// costOf returns the tokens that a check asks for. A cost that could overflow a sum,
// or a dry run's negative one, becomes one that is merely too large.
func (c *compiledPolicy) costOf(check *Check) int64 {
	cost := int64(check.Cost)
	switch {
	case cost == 0:
		return c.rule.Cost
	case cost < 0 || cost > meter.MaxLimit:
		return meter.MaxLimit + 1
	default:
		return cost
	}
}

func (c *compiledPolicy) idOf(key string) memory.ID {
	return memory.IDOf(c.states.hash, memory.HashKey(key))
}
