package storetest

import (
	"math"
	"time"
)

func lateCostLeavesADebt(f *fixture) {
	f.use(eachAlgorithm(1000))

	// After 1,500 tokens are spent, 501 must come back before one more fits.
	waits := map[string]time.Duration{
		"bucket":  501 * day / 1000,
		"fixed":   day,
		"sliding": day + 1001*day/3000, // The last half of a token is rounded away.
		"monthly": 2 * day,             // The tests start on 30 January.
	}
	for name, wait := range waits {
		f.reserveAndSettle(check{Policy: name, Cost: 100}, 1500)
		f.want(name, f.allow(check{Policy: name}).RetryAfter, wait)

		huge := check{Policy: name, Key: "huge"}
		f.reserveAndSettle(huge, math.MaxInt)
		f.want(name+" after a huge cost", f.allow(huge).RetryAfter >= day, true)
	}
}

func refundAppliesOnce(f *fixture) {
	f.use(eachAlgorithm(10))
	for name := range eachAlgorithm(10) {
		c := check{Policy: name, Cost: 3}
		first := f.reserve(c)
		late := f.reserve(c)

		f.must(first.Refund(f.Context()))
		f.must(first.Refund(f.Context()))
		f.must(first.Settle(f.Context(), name, 9))
		f.want(name, f.remaining(c), 7)

		// The late charge no longer counts, so its refund must not free the new one.
		f.sleep(40 * day)
		f.allow(c)
		f.must(late.Refund(f.Context()))
		f.want(name+", late", f.remaining(c), 7)
	}
}

// refundFollowsAMove is overlapping good logins during a rolling deploy.
func refundFollowsAMove(f *fixture) {
	rules := []string{"10/hour", "10/2h", "10/hour fixed", "10/hour sliding", "10/2h sliding", "10/month"}
	for _, first := range rules {
		for _, second := range rules {
			f.useText("default = " + first + " lockout 1h; default.b = " + second + " lockout 1h")
			key := first + ", " + second
			earlier := f.reserve(check{Key: key, Cost: 6})
			later := f.reserve(check{Key: key, Plan: "b", Cost: 4})
			f.want(key+": locked", f.allow(check{Key: key}).Allowed, false)

			f.must(earlier.Refund(f.Context()))
			f.want(key, f.remaining(check{Key: key, Plan: "b"}), 6)
			f.must(later.Refund(f.Context()))
			f.want(key+": both refunded", f.remaining(check{Key: key}), 10)
		}
	}
}
