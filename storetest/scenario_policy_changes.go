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
	f.want("the wait for a debt of 400 under a faster policy", f.allow(check{}).RetryAfter, 401*600*time.Millisecond)
	f.sleep(5 * time.Minute)
	f.want("once all 500 have come back", f.allow(check{Cost: 100}).Allowed, true)

	f.use(policies{"default": {Rate: faster.Rate, Burst: 10}})
	f.want("the wait under a smaller burst", f.allow(check{}).RetryAfter, 91*600*time.Millisecond)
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
	f.want("in ten seconds, at a pace between the two", total, 17)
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
		f.reset(check{})
	}
}

// lockoutOutlastsAChangeOfAlgorithm is a rolling deploy, seen by someone who guesses passwords.
func lockoutOutlastsAChangeOfAlgorithm(f *fixture) {
	f.useText("default = 5/15m lockout 15m; default.new = 5/15m sliding lockout 15m; default.brief = 5/15m lockout 1s")

	guesses := 0
	for range 100 {
		guesses += f.admitted(1, check{}) + f.admitted(1, check{Plan: "new"})
		f.sleep(time.Second)
	}
	f.want("guesses", guesses, 5)

	// The fifth guess came after two seconds.
	f.want("under a shorter lockout", f.allow(check{Plan: "brief"}).RetryAfter, 15*time.Minute-98*time.Second)
}

func smallerPlanForgivesNothing(f *fixture) {
	for key, text := range map[string]string{
		"buckets":      "default = 10/hour; default.pro = 100/hour",
		"brief window": "default = 10/s fixed; default.pro = 100/month",
		"sliding":      "default = 10/s sliding; default.pro = 100/day fixed",
	} {
		f.useText(text)
		base := check{Key: key}
		pro := check{Key: key, Plan: "pro"}

		total := 0
		for range 5 {
			total += f.admitted(49, pro) + f.admitted(1, base)
			f.sleep(3 * time.Second)
		}
		f.want(key, total, 100)
	}
}

func downgradeCostsOneRefill(f *fixture) {
	f.use(policies{"default": ratelimit.PerHour(5000)})
	f.allow(check{Cost: 5000})

	f.use(policies{"default": ratelimit.PerHour(10)})
	for range 59 {
		f.sleep(time.Minute)
		f.want("within the hour", f.admitted(1, check{}), 0)
	}
	f.sleep(time.Minute)
	f.want("after it", f.admitted(20, check{}), 10)
}

func alternatingWindowsKeepDraining(f *fixture) {
	f.useText("default = 100/minute sliding; default.long = 200/2m sliding")

	total := 0
	for range 300 {
		for _, plan := range []string{"", "long"} {
			total += f.admitted(1, check{Plan: plan})
			f.sleep(time.Second)
		}
	}
	f.want("of one call a second", total, 600)
}

func moveToAnExtremelySlowRule(f *fixture) {
	const century = 36500 * day
	f.use(policies{"default": ratelimit.PerSecond(1), "default.slow": ratelimit.Per(1, century)})
	f.allow(check{})
	f.sleep(999 * time.Millisecond)
	f.want("the wait", f.allow(check{Plan: "slow"}).RetryAfter, time.Millisecond)
	f.sleep(time.Millisecond)
	f.want("afterwards", f.admitted(2, check{Plan: "slow"}), 1)
}
