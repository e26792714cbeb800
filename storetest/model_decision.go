package storetest

import (
	"math"
	"time"

	"github.com/ratelimit/ratelimit"
)

// A claim is one check of a call, with its key's ledger under the limit now in force.
type claim struct {
	check  check
	index  int // in the call
	ledger *ledger
}

// denial returns the verdict on a call that one of its checks denies.
func denial(claims []claim) (v verdict, denied bool) {
	for _, c := range claims {
		if c.ledger.rule.denies() && !c.ledger.rule.DryRun {
			return verdict{Oversized: true, Index: c.index, Policy: fullPolicyName(c.check)}, true
		}
	}
	return verdict{}, false
}

// allFit reports whether a call is allowed. A dry run has no say.
func allFit(claims []claim, now time.Time) bool {
	for _, c := range claims {
		if !c.ledger.rule.DryRun && !c.ledger.fits(c.check.Cost, now) {
			return false
		}
	}
	return true
}

// A verdict is the part of a ratelimit.Decision that the model predicts.
type verdict struct {
	Allowed    bool
	Oversized  bool
	Index      int
	Policy     string
	Limit      int
	Remaining  int64
	RetryAfter time.Duration
	ResetAfter time.Duration
}

func verdictOf(d ratelimit.Decision) verdict {
	return verdict{
		Allowed:    d.Allowed,
		Oversized:  d.Oversized,
		Index:      d.Index,
		Policy:     d.Policy,
		Limit:      d.Limit,
		Remaining:  int64(d.Remaining),
		RetryAfter: d.RetryAfter,
		ResetAfter: d.ResetAfter,
	}
}

// verdict returns the decision of a call, as this claim would describe it.
func (c claim) verdict(allowed bool, now time.Time) verdict {
	v := verdict{
		Allowed:    allowed,
		Index:      c.index,
		Policy:     fullPolicyName(c.check),
		Limit:      c.ledger.rule.Burst,
		Remaining:  c.ledger.remaining(now),
		ResetAfter: waitUntil(now, c.ledger.idle),
	}
	if !allowed {
		v.RetryAfter = c.waitToFit(now)
	}
	if c.ledger.rule.isUnlimited() {
		v.ResetAfter = v.RetryAfter // Only its block is described.
	}
	return v
}

func (c claim) waitToFit(now time.Time) time.Duration {
	return waitUntil(now, func(at time.Time) bool { return c.ledger.fits(c.check.Cost, at) })
}

// usage returns what an account page shows for the claim.
func (c claim) usage(now time.Time) ratelimit.Usage {
	rule := c.ledger.rule
	u := ratelimit.Usage{
		Policy:     fullPolicyName(c.check),
		Limit:      rule.Burst,
		Used:       int(c.ledger.used(now)),
		Remaining:  int(c.ledger.remaining(now)),
		ResetAfter: waitUntil(now, c.ledger.idle),
		LockedFor:  max(0, c.ledger.lockedUntil.Sub(now)),
		Blocked:    c.ledger.blocked(now),
		Unlimited:  rule.isUnlimited(),
	}
	if !rule.denies() {
		u.RetryAfter = c.waitToFit(now)
	}
	return u
}

// tightness is higher the more a check limits the caller: in a refused call by a longer
// wait, and in an allowed one by leaving room for fewer requests of the same cost.
func (v verdict) tightness(cost int) int64 {
	if !v.Allowed {
		return int64(v.RetryAfter)
	}
	requestsLeft := v.Remaining / int64(cost)
	return -requestsLeft
}

// acceptableVerdicts returns what the limiter may say of a call. It must describe the
// tightest check that isn't a dry run, and may pick any of several that are equally tight.
func acceptableVerdicts(claims []claim, allowed bool, now time.Time) []verdict {
	if v, denied := denial(claims); denied {
		return []verdict{v}
	}

	acceptable := []verdict{{Allowed: true}} // for a call that nothing limits
	highest := int64(math.MinInt64)
	for _, c := range claims {
		if c.ledger.rule.DryRun || c.ledger.rule.isUnlimited() && !c.ledger.blocked(now) {
			continue
		}

		v := c.verdict(allowed, now)
		tightness := v.tightness(c.check.Cost)
		switch {
		case tightness > highest:
			highest = tightness
			acceptable = []verdict{v}
		case tightness == highest:
			acceptable = append(acceptable, v)
		}
	}
	return acceptable
}

// fullPolicyName returns the name of the check's policy with its plan, such as "a.pro".
// An override takes the place of any plan.
func fullPolicyName(c check) string {
	if c.Plan == "" || c.Override != nil {
		return c.Policy
	}
	return c.Policy + "." + c.Plan
}
