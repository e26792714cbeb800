package storetest

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

func changingAnOverrideGainsNothing(f *fixture) {
	f.useText("default = 1000/s")
	for name := range eachWayOfCounting(1) {
		under := func(count int) check {
			return check{Key: name, Override: new(eachWayOfCounting(count)[name])}
		}
		f.want(name+", at first", f.admitted(3, under(2)), 2)
		f.want(name+", raised", f.admitted(4, under(5)), 3)
		f.want(name+", lowered", f.admitted(1, under(1)), 0)
		f.want(name+", lowered to nothing", f.admitted(1, under(0)), 0)
		f.want(name+", raised again", f.admitted(1, under(5)), 0)
		f.want(name+", raised further", f.admitted(2, under(6)), 1)
	}
}

func denialStoresNothing(f *fixture) {
	f.useText("default = 5/day lockout 1h; default.banned = deny; other = 5/day")
	for what, denied := range map[string]check{
		"a plan":      {Plan: "banned"},
		"an override": {Override: new(ratelimit.Monthly(0))},
	} {
		d := f.allow(check{Policy: "other"}, denied)
		f.want(what+": allowed", d.Allowed, false)
		f.want(what+": the check at fault", d.Index, 1)
		f.want(what+": the wait", d.RetryAfter, time.Duration(0))
		f.charge(denied)
		f.must(f.reserve(denied).Refund(f.Context()))

		for _, op := range f.decline(check{}, check{Policy: "other"}) {
			f.want(what+": when the state of "+op.Rule.Name+" expires", op.State.Expires(), 0)
		}
	}
}

func usageAboveAPlanShowsInFull(f *fixture) {
	f.use(policies{"default": ratelimit.PerSecond(1), "default.staff": {Rate: rate.Inf}, "default.banned": ratelimit.Deny()})
	for large, largePlan := range eachWayOfCounting(10_000) {
		f.allow(check{Key: large, Override: &largePlan, Cost: 9000})

		var checks []check
		for _, smallPlan := range eachWayOfCounting(2500) {
			checks = append(checks, check{Key: large, Override: &smallPlan})
		}
		for i, u := range f.usage(checks...) {
			what := large + ", then " + checks[i].Override.String()
			f.want(what+": limit, used and remaining", []int{u.Limit, u.Used, u.Remaining}, []int{2500, 9000, 0})
		}
		for _, u := range f.usage(check{Key: large, Plan: "staff"}, check{Key: large, Plan: "banned"}) {
			f.want(large+", then "+u.Policy+": used", u.Used, 9000)
		}
		f.want(large+", back on the large plan", f.remaining(check{Key: large, Override: &largePlan}), 1000)
	}
}

func chargeRecordsAboveTheLimit(f *fixture) {
	f.use(eachWayOfCounting(10))
	for name := range eachWayOfCounting(10) {
		c := check{Policy: name}
		f.charge(withCost(c, 8))
		f.want(name+", left after a charge", f.remaining(c), 2)
		f.charge(withCost(c, 21))
		f.charge(c)
		f.want(name+", used", f.usage(c)[0].Used, 30)
		f.want(name+", admitted", f.admitted(1, c), 0)
	}

	f.sleep(day)
	f.want("a bucket works the debt off", f.usage(check{Policy: "bucket"})[0].Used, 20)
	f.want("a window forgets it", f.remaining(check{Policy: "first request"}), 10)

	// A charge is the first that this window hears of the key.
	f.sleepUntil(f.parseTime("2061-01-01 00:00 +01:00"))
	f.charge(check{Policy: "calendar", Cost: 11})
	f.want("in the next year", f.allow(check{Policy: "calendar"}).RetryAfter, 365*day)
}
