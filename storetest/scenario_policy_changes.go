package storetest

import (
	"time"

	"github.com/ratelimit/ratelimit"
)

func usageCarriesOver(f *fixture) {
	f.use(policies{"default": ratelimit.Per(100, day), "default.pro": ratelimit.Per(10_000, day)})
	f.allow(check{Cost: 100})
	f.want("refused", f.allow(check{}).Allowed, false)
	f.want("after an upgrade", f.allow(check{Plan: "pro", Cost: 400}).Remaining, 9500)

	faster := ratelimit.PerMinute(100)
	f.use(policies{"default": faster})
	f.want("the wait under a faster policy", f.allow(check{}).RetryAfter, 600*time.Millisecond)
	f.sleep(time.Minute)
	f.want("a minute after the refusal", f.allow(check{Cost: 100}).Allowed, true)

	f.use(policies{"default": {Rate: faster.Rate, Burst: 10}})
	f.want("the wait under a smaller burst", f.allow(check{}).RetryAfter, 600*time.Millisecond)
}

// alternatingPlansStillRefill changes plan faster than either plan refills a token, so
// the key gains nothing unless parts of a token carry over.
func alternatingPlansStillRefill(f *fixture) {
	f.use(policies{
		"default":     {Rate: 1, Burst: 1},
		"default.pro": {Rate: 2, Burst: 1},
	})

	total := 0
	for range 50 {
		for _, plan := range []string{"", "pro"} {
			total += f.admitted(1, check{Plan: plan})
			f.sleep(100 * time.Millisecond)
		}
	}
	f.want("in ten seconds", total, 15)
}

func switchingPlansGainsNoQuota(f *fixture) {
	type constructor = func(int, time.Duration) ratelimit.Policy
	for _, window := range []constructor{ratelimit.FixedWindow, ratelimit.SlidingWindow} {
		f.use(policies{
			"default":      window(5, day),
			"default.pro":  window(20, day),
			"default.week": window(5, 7*day),
		})
		f.want("free", f.admitted(9, check{}), 5)
		f.want("after an upgrade", f.admitted(30, check{Plan: "pro"}), 15)

		for _, plan := range []string{"", "pro", "week", "pro", ""} {
			f.want("back on plan "+plan, f.admitted(2, check{Plan: plan}), 0)
		}
	}
}
