package storetest

import (
	"fmt"
	"math"
	"time"

	"github.com/ratelimit/ratelimit"
)

func bucketEmptiesAndRefills(f *fixture) {
	const timePerToken = 200 * time.Millisecond
	f.use(policies{"default": {Rate: 5, Burst: 10}})
	a := check{Key: "a"}

	f.want("the burst", f.admitted(14, a), 10)
	f.want("the wait", f.allow(a).RetryAfter, timePerToken)
	f.want("another key", f.remaining(check{Key: "b"}), 10)

	f.sleep(timePerToken - f.tick)
	f.want("a tick early", f.allow(a).RetryAfter, f.tick)

	f.sleep(f.tick)
	f.want("on time", f.admitted(2, a), 1)

	f.sleep(time.Hour)
	f.want("after a long rest", f.admitted(14, a), 10)
}

func extremeRates(f *fixture) {
	const (
		century = 36500 * day
		pause   = 1234 * time.Microsecond
	)
	f.use(policies{
		"fast": {Rate: 1e9, Burst: math.MaxInt32},
		"slow": ratelimit.Per(5, century),
	})

	f.allow(check{Policy: "fast", Cost: math.MaxInt32}, check{Policy: "slow", Cost: 5})
	f.sleep(pause)

	f.want("a billion a second", f.allow(check{Policy: "fast"}).Remaining, 1_233_999)
	f.want("five a century", f.allow(check{Policy: "slow", Cost: 5}).RetryAfter, century-pause)
}

func slidingWindowHasNoEdge(f *fixture) {
	f.use(policies{"default": ratelimit.SlidingWindow(100, time.Minute)})

	f.sleep(time.Minute - time.Millisecond)
	beforeEdge := f.admitted(101, check{})
	f.sleep(2 * time.Millisecond)
	afterEdge := f.admitted(100, check{})
	f.want("across the edge", beforeEdge+afterEdge, 100)

	f.sleep(30 * time.Second)
	f.want("half a window on", f.admitted(100, check{}), 50)
}

func monthsFollowTheCalendar(f *fixture) {
	const years = 42 // enough to pass 2100, which is not a leap year
	f.use(policies{"default": ratelimit.Monthly(1)})

	for range 12 * years {
		year, month, _ := f.now().Date()
		f.want("the first of a month", f.allow(check{}).Allowed, true)

		end := time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)
		f.sleep(end.Sub(f.now()) - f.tick)
		f.want(fmt.Sprint("the wait at the end of ", month, year), f.allow(check{}).RetryAfter, f.tick)
		f.sleep(f.tick)
	}
}

func slidingWindowSustainsItsLimit(f *fixture) {
	f.useText("slow = 1/10s sliding; busy = 5/minute sliding")

	total := 0
	for range 20 {
		total += f.admitted(1, check{Policy: "slow"})
		f.sleep(15 * time.Second)
	}
	f.want("of a call every 15 seconds", total, 20)

	total = 0
	for range 10 * 20 {
		total += f.admitted(1, check{Policy: "busy"})
		f.sleep(3 * time.Second)
	}
	f.want("in ten busy minutes", total, 50)
}
