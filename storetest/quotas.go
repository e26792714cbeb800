package storetest

import (
	"fmt"
	"math"
	"time"

	"github.com/ratelimit/ratelimit"
)

func with(p ratelimit.Policy, edit func(*ratelimit.Policy)) ratelimit.Policy {
	edit(&p)
	return p
}

// eachAlgorithm has a budget of n that takes at least a day to come back.
func eachAlgorithm(n int) policies {
	return policies{
		"bucket": ratelimit.Per(n, day), "fixed": ratelimit.FixedWindow(n, day),
		"sliding": ratelimit.SlidingWindow(n, day), "monthly": ratelimit.Monthly(n),
	}
}

var quotaScenarios = []test{
	{"refusals don't spend the day's quota", func(f *fixture) {
		f.use(policies{"second": ratelimit.PerSecond(5), "day": ratelimit.FixedWindow(100, day)})
		f.sleep(9 * time.Hour)
		checks, total := []check{{Policy: "second"}, {Policy: "day"}}, 0
		for range 120 {
			total += f.admitted(8, checks...)
			f.sleep(time.Second / 2)
		}
		f.want("in a minute", total, 100)
		f.want("the retry time", f.now().Add(f.allow(checks...).RetryAfter).UTC(), start.Add(day))
	}},
	{"switching plans gains no quota", func(f *fixture) {
		for _, window := range []func(int, time.Duration) ratelimit.Policy{ratelimit.FixedWindow, ratelimit.SlidingWindow} {
			f.use(policies{"default": window(5, day), "default.pro": window(20, day), "default.week": window(5, 7*day)})
			f.want("free", f.admitted(9, check{}), 5)
			f.want("after an upgrade", f.admitted(30, check{Plan: "pro"}), 15)
			for _, plan := range []string{"", "pro", "week", "pro", ""} {
				f.want("back on plan "+plan, f.admitted(2, check{Plan: plan}), 0)
			}
		}
	}},
	{"a sliding window has no edge to burst across", func(f *fixture) {
		f.use(policies{"default": ratelimit.SlidingWindow(100, time.Minute)})
		f.sleep(time.Minute - time.Millisecond)
		before := f.admitted(101, check{})
		f.sleep(2 * time.Millisecond)
		f.want("across the edge", before+f.admitted(100, check{}), 100)
		f.sleep(30 * time.Second)
		f.want("half a window on", f.admitted(100, check{}), 50)
	}},
	{"months follow the calendar", func(f *fixture) {
		f.use(policies{"default": ratelimit.Monthly(1)})
		for range 12 * 42 { // past 2100, which is no leap year
			year, month, _ := f.now().UTC().Date()
			f.want("the first of a month", f.allow(check{}).Allowed, true)
			end := time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)
			f.sleep(end.Sub(f.now()) - f.tick)
			f.want(fmt.Sprint("the wait at the end of ", month, year), f.allow(check{}).RetryAfter, f.tick)
			f.sleep(f.tick)
		}
	}},
	{"a lockout starts with the last token and isn't extended", func(f *fixture) {
		f.use(policies{"default": with(ratelimit.PerSecond(5), func(p *ratelimit.Policy) { p.Cost, p.Lockout = 2, time.Hour })})
		f.allow(check{})
		f.must(f.reserve(check{}).Refund(f.Context()))
		f.want("after a refund of the last", f.admitted(3, check{}), 1)
		f.sleep(time.Hour - time.Minute)
		f.want("refusals", f.admitted(3, check{}), 0)
		f.want("the wait", f.allow(check{}).RetryAfter, time.Minute)
		f.sleep(time.Minute)
		f.want("afterwards", f.admitted(3, check{}), 2)
		f.must(f.limiter.Reset(f.Context(), check{}))
		f.want("after Reset", f.admitted(3, check{}), 2)
		f.want("cheaper requests", f.admitted(9, check{Key: "other", Cost: 1}), 5)
	}},
	{"neither a settlement nor another plan slips a lockout", func(f *fixture) {
		window := ratelimit.FixedWindow(1000, time.Minute)
		f.use(policies{"default.open": window, "default": with(window, func(p *ratelimit.Policy) { p.Cost, p.Lockout = 500, time.Hour })})
		f.must(f.reserve(check{Key: "up"}).Settle(f.Context(), "", 700))
		f.allow(check{Key: "down"})
		f.must(f.reserve(check{Key: "down"}).Settle(f.Context(), "", 499))
		for _, key := range []string{"up", "down"} {
			f.allow(check{Key: key, Plan: "open"})
			f.want(key, f.allow(check{Key: key}).RetryAfter, time.Hour)
		}
	}},
	{"a late cost leaves a debt", func(f *fixture) {
		f.use(eachAlgorithm(1000))
		for name, wait := range map[string]time.Duration{
			"bucket": 501 * day / 1000, "fixed": day, "sliding": day + 501*day/1500, "monthly": 2 * day,
		} {
			f.must(f.reserve(check{Policy: name, Cost: 100}).Settle(f.Context(), name, 1500))
			f.want(name, f.allow(check{Policy: name}).RetryAfter, wait)
			f.must(f.reserve(check{Policy: name, Key: "huge"}).Settle(f.Context(), name, math.MaxInt))
			f.want(name+" after a huge cost", f.allow(check{Policy: name, Key: "huge"}).RetryAfter >= day, true)
		}
	}},
	{"a refund applies once, and not to a later window", func(f *fixture) {
		f.use(eachAlgorithm(10))
		for name := range eachAlgorithm(10) {
			c := check{Policy: name, Cost: 3}
			first, late := f.reserve(c), f.reserve(c)
			f.must(first.Refund(f.Context()))
			f.must(first.Refund(f.Context()))
			f.must(first.Settle(f.Context(), name, 9))
			f.want(name, f.remaining(c), 7)
			f.sleep(40 * day)
			f.allow(c)
			f.must(late.Refund(f.Context()))
			f.want(name+", late", f.remaining(c), 7)
		}
	}},
	{"a dry run counts, and never refuses", func(f *fixture) {
		trial := ratelimit.PerHour(3)
		f.use(policies{"default": ratelimit.PerHour(5), "trial": with(trial, func(p *ratelimit.Policy) { p.DryRun = true })})
		f.want("admitted", f.admitted(9, check{Policy: "trial", Key: "other", Cost: 2}, check{}), 5)
		f.want("refused by the other", f.admitted(1, check{Policy: "trial", Key: "other"}, check{}), 0)
		f.use(policies{"trial": trial})
		f.want("left once enforced", f.remaining(check{Policy: "trial", Key: "other"}), 1)
	}},
	{"racing callers get exactly each quota", func(f *fixture) {
		f.use(eachAlgorithm(10))
		for name := range eachAlgorithm(10) {
			f.want(name, f.race(100, func(int) []check { return []check{{Policy: name}} }), 10)
		}
	}},
}
