package storetest

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

func blockEndsOnTime(f *fixture) {
	f.use(eachWayOfCounting(10))
	for name := range eachWayOfCounting(10) {
		spender := check{Policy: name, Key: "spender"}
		newcomer := check{Policy: name, Key: "newcomer"}
		f.allow(withCost(spender, 4))
		f.block(time.Minute, spender, newcomer)
		f.want(name+", the wait", f.allow(newcomer).RetryAfter, time.Minute)
		f.want(name+", another key", f.remaining(check{Policy: name}), 10)

		f.sleep(time.Minute - f.tick)
		f.want(name+", the wait at the last moment", f.allow(spender).RetryAfter, f.tick)
		f.sleep(f.tick)
		f.want(name+", left for the spender", f.allow(spender).Remaining, 5)
		f.want(name+", left for the newcomer", f.allow(newcomer).Remaining, 9)
	}
}

func onlyResetEndsABlock(f *fixture) {
	set := eachWayOfCounting(2)
	for name, policy := range eachWayOfCounting(2) {
		brief := policy
		brief.Lockout = time.Second
		set[name+".brief"] = brief
		set[name+".fast"] = ratelimit.PerSecond(1000)
		set[name+".staff"] = ratelimit.Policy{Rate: rate.Inf}
	}
	f.use(set)

	for name := range eachWayOfCounting(2) {
		c := check{Policy: name}
		wantBlocked := func(after string, c check) {
			f.Helper()
			f.want(name+", the wait after "+after, f.allow(c).RetryAfter, time.Hour)
		}

		// Without the block, this refund would lift the lockout that its charge started.
		reservation := f.reserve(check{Policy: name, Plan: "brief", Cost: 2})
		f.block(time.Hour, c)
		f.must(reservation.Refund(f.Context()))
		wantBlocked("a refund", c)

		f.block(time.Second, c)
		wantBlocked("a shorter block", c)
		wantBlocked("a faster plan", check{Policy: name, Plan: "fast"})
		wantBlocked("an unlimited plan", check{Policy: name, Plan: "staff"})
		wantBlocked("an override", check{Policy: name, Override: new(ratelimit.Monthly(9).In(havana))})
		wantBlocked("an unlimited override", check{Policy: name, Override: &ratelimit.Policy{Rate: rate.Inf}})

		f.charge(check{Policy: name, Plan: "brief", Cost: 2})
		wantBlocked("a shorter lockout", check{Policy: name, Plan: "staff"})

		f.reset(c)
		f.want(name+", after Reset", f.admitted(3, c), 2)

		f.block(time.Hour, check{Policy: name, Plan: "staff", Key: "staff"})
		wantBlocked("a block on an unlimited plan", check{Policy: name, Key: "staff"})
	}
}

func blockMeetsALockout(f *fixture) {
	f.useText("default = 2/s lockout 1h")

	lockedFirst := check{Key: "locked first", Cost: 2}
	f.allow(lockedFirst)
	f.block(time.Minute, lockedFirst)
	f.want("a short block in a lockout", f.allow(lockedFirst).RetryAfter, time.Hour)
	f.block(day, lockedFirst)
	f.want("a long one", f.allow(lockedFirst).RetryAfter, day)

	blockedFirst := check{Key: "blocked first", Cost: 2}
	f.block(time.Minute, blockedFirst)
	f.charge(blockedFirst)
	f.want("a lockout that is earned in a short block", f.allow(blockedFirst).RetryAfter, time.Hour)

	// A block that has ended leaves nothing behind, so a refund lifts the next lockout.
	f.sleep(time.Hour)
	f.must(f.reserve(blockedFirst).Refund(f.Context()))
	f.want("after the block", f.admitted(1, blockedFirst), 1)
}
