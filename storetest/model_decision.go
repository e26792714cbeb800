package storetest

import (
	"math"
	"time"

	"github.com/ratelimit/ratelimit"
)

// A claim is one check of a call, with its key's ledger under the limit now in force.
type claim struct {
	check  check
	ledger *ledger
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
	Policy     string
	Limit      int
	Remaining  int64
	RetryAfter time.Duration
	ResetAfter time.Duration
}

func verdictOf(d ratelimit.Decision) verdict {
	return verdict{
		Allowed:    d.Allowed,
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
		Policy:     fullPolicyName(c.check),
		Limit:      c.ledger.rule.Burst,
		Remaining:  c.ledger.remaining(now),
		ResetAfter: waitUntil(now, c.ledger.idle),
	}
	if !allowed {
		v.RetryAfter = waitUntil(now, func(at time.Time) bool { return c.ledger.fits(c.check.Cost, at) })
	}
	return v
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
	acceptable := []verdict{{Allowed: true}} // for a call of nothing but dry runs
	highest := int64(math.MinInt64)
	for _, c := range claims {
		if c.ledger.rule.DryRun {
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
func fullPolicyName(c check) string {
	if c.Plan == "" {
		return c.Policy
	}
	return c.Policy + "." + c.Plan
}
