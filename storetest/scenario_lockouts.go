package storetest

import (
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

func lockoutStartsWithTheLastToken(f *fixture) {
	// Two requests leave one token, which is too little for a third.
	policy := ratelimit.PerSecond(5)
	policy.Cost = 2
	policy.Lockout = time.Hour
	f.use(policies{"default": policy})

	f.allow(check{})
	last := f.reserve(check{})
	f.must(last.Refund(f.Context()))
	f.want("after a refund of the last", f.admitted(3, check{}), 1)

	f.sleep(time.Hour - time.Minute)
	f.want("refusals", f.admitted(3, check{}), 0)
	f.want("the wait", f.allow(check{}).RetryAfter, time.Minute)

	f.sleep(time.Minute)
	f.want("afterwards", f.admitted(3, check{}), 2)

	f.reset(check{})
	f.want("after Reset", f.admitted(3, check{}), 2)
	f.want("cheaper requests", f.admitted(9, check{Key: "other", Cost: 1}), 5)
}

func nothingSlipsALockout(f *fixture) {
	open := ratelimit.FixedWindow(1000, time.Minute)
	locking := open
	locking.Cost = 500
	locking.Lockout = time.Hour
	f.use(policies{"default": locking, "default.open": open})

	// A settlement upwards leaves no room for another request, which starts a lockout.
	f.reserveAndSettle(check{Key: "up"}, 700)

	// A settlement downwards frees too little to end the lockout that its charge started.
	f.allow(check{Key: "down"})
	f.reserveAndSettle(check{Key: "down"}, 499)

	// A refund makes room on a plan that has no lockouts.
	earlier := f.reserve(check{Key: "plan", Plan: "open"})
	f.allow(check{Key: "plan"})
	f.must(earlier.Refund(f.Context()))

	for _, key := range []string{"up", "down", "plan"} {
		f.allow(check{Key: key, Plan: "open"})
		f.want(key, f.allow(check{Key: key}).RetryAfter, time.Hour)
	}
}

func writeBackLocks(f *fixture) {
	f.useText("default = 5/day fixed lockout 48h")
	rule := &driver.Rule{Name: "default", Algorithm: driver.Fixed, Limit: 5, Cost: 1, Period: day, Lockout: 2 * day}
	lockUntil := f.now().Add(30 * time.Hour).UnixNano()
	f.must(f.store.Do(f.Context(), driver.Adjust, []driver.Op{{Rule: rule, Key: "starts", Cost: 5}}))
	f.must(f.store.Do(f.Context(), driver.Adjust, []driver.Op{{Rule: rule, Key: "brings", Cost: 5, LockUntil: lockUntil}}))
	f.want("a new lockout", f.allow(check{Key: "starts"}).RetryAfter, 2*day)
	f.want("its own", f.allow(check{Key: "brings"}).RetryAfter, 30*time.Hour)
}
