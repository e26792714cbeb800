package ratelimit

import (
	"cmp"
	"fmt"
	"sync"
)

// An override is compiled for each call. That takes less time than finding it among a
// hundred thousand others would, and keeps nothing for any customer.

var spareOverrides = sync.Pool{New: func() any { return new(compiledPolicy) }}

// override returns the policy with another limit in place of its own.
func (c *compiledPolicy) override(p *Policy) (*compiledPolicy, error) {
	denies := p.denies || p.hasCountOfZero()
	if !denies {
		if err := c.validateOverride(p); err != nil {
			return nil, fmt.Errorf("%w: the override of %q: %w", ErrInvalidPolicy, c.label, err)
		}
	}

	o := spareOverrides.Get().(*compiledPolicy)
	o.name = c.name
	o.label = c.label
	o.states = c.states
	o.denies = denies
	o.isOverride = true
	o.cost = cmp.Or(p.Cost, c.cost)
	o.lockout = cmp.Or(p.Lockout, c.lockout)
	o.dryRun = p.DryRun || c.dryRun
	o.leased = (p.Leased || c.leased) && o.lockout == 0
	o.onStoreError = cmp.Or(p.OnStoreError, c.onStoreError)
	if o.dryRun && !c.dryRun {
		o.states = c.dryRunStates // A trial must not change what is enforced.
	}
	o.setLimit(p)
	return o, nil
}

func (c *compiledPolicy) validateOverride(p *Policy) error {
	if p.Leased && c.lockout != 0 {
		return errLeasedLockout
	}
	return p.validate()
}

// release lets an override's memory serve another call. Nothing may hold its rule any more.
func (c *compiledPolicy) release() {
	if c.isOverride {
		spareOverrides.Put(c)
	}
}
