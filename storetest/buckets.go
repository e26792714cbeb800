package storetest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit"
)

const day = 24 * time.Hour

var bucketScenarios = []test{
	{"a bucket empties and refills", func(f *fixture) {
		f.use(policies{"default": {Rate: 5, Burst: 10}})
		f.want("the burst", f.admitted(14, check{Key: "a"}), 10)
		f.want("the wait", f.allow(check{Key: "a"}).RetryAfter, 200*time.Millisecond)
		f.want("another key", f.remaining(check{Key: "b"}), 10)
		f.sleep(200*time.Millisecond - f.tick)
		f.want("a tick early", f.allow(check{Key: "a"}).RetryAfter, f.tick)
		f.sleep(f.tick)
		f.want("on time", f.admitted(2, check{Key: "a"}), 1)
		f.sleep(time.Hour)
		f.want("after a long rest", f.admitted(14, check{Key: "a"}), 10)
	}},
	{"keys are any bytes, and policies are apart", func(f *fixture) {
		f.use(policies{"a": ratelimit.PerHour(2), "a:b": ratelimit.PerHour(2), "{}": ratelimit.PerHour(2)})
		long := strings.Repeat("k", 16<<10)
		for _, key := range []string{"", "b", ":b", "b:", "}{", "{b}", "\x00", "\x00\x00", "\xff\xfe", "B", long, long + "2"} {
			f.want(fmt.Sprintf("%.20q", key), f.admitted(3, check{Policy: "a", Key: key}), 2)
			f.want(fmt.Sprintf("%.20q twice", key), f.admitted(3, check{Policy: "a:b", Key: key}, check{Policy: "{}", Key: key}), 2)
		}
	}},
	{"all or nothing", func(f *fixture) {
		f.use(policies{"user": ratelimit.PerHour(10), "tenant": ratelimit.PerHour(3)})
		user, tenant := check{Policy: "user", Key: "u"}, check{Policy: "tenant", Key: "t"}
		f.want("admitted", f.admitted(4, user, tenant)+f.admitted(4, tenant, user), 3)
		f.want("left for the user", f.remaining(user), 7)
		f.want("two checks on one bucket", f.admitted(9, user, user), 3)
	}},
	{"the most checks that a call may have", func(f *fixture) {
		f.use(policies{"default": ratelimit.PerHour(2)})
		checks := make([]check, 256)
		for i := range checks {
			checks[i].Key = fmt.Sprint(i)
		}
		f.allow(checks[100])
		f.want("admitted", f.admitted(2, checks...), 1)
		f.want("left for the others", []int{f.remaining(checks[0]), f.remaining(checks[255])}, []int{1, 1})
	}},
	{"Peek spends nothing and Reset forgets one key", func(f *fixture) {
		f.use(policies{"default": ratelimit.PerHour(2)})
		a, b := check{Key: "a"}, check{Key: "b"}
		f.want("peeks", f.remaining(a)+f.remaining(a), 4)
		f.want("admitted", f.admitted(3, a, b), 2)
		f.must(f.limiter.Reset(f.Context(), a, check{Key: "never seen"}))
		f.want("after Reset", []int{f.admitted(3, a), f.admitted(3, b)}, []int{2, 0})
	}},
	{"usage carries over to a new policy", func(f *fixture) {
		f.use(policies{"default": ratelimit.Per(100, day), "default.pro": ratelimit.Per(10_000, day)})
		f.allow(check{Cost: 100})
		f.want("refused", f.allow(check{}).Allowed, false)
		f.want("after an upgrade", f.allow(check{Plan: "pro", Cost: 400}).Remaining, 9500)
		f.use(policies{"default": ratelimit.PerMinute(100)})
		f.want("the wait under a faster policy", f.allow(check{}).RetryAfter, 600*time.Millisecond)
		f.sleep(time.Minute)
		f.want("a minute after the refusal", f.allow(check{Cost: 100}).Allowed, true)
		f.use(policies{"default": {Rate: ratelimit.PerMinute(100).Rate, Burst: 10}})
		f.want("the wait under a smaller burst", f.allow(check{}).RetryAfter, 600*time.Millisecond)
	}},
	{"a key that alternates between plans still refills", func(f *fixture) {
		f.use(policies{"default": {Rate: 1, Burst: 1}, "default.pro": {Rate: 2, Burst: 1}})
		total := 0
		for i := range 100 {
			total += f.admitted(1, check{Plan: []string{"", "pro"}[i%2]})
			f.sleep(100 * time.Millisecond)
		}
		f.want("in ten seconds", total, 15)
	}},
	{"extreme rates", func(f *fixture) {
		f.use(policies{"fast": {Rate: 1e9, Burst: 1<<31 - 1}, "slow": ratelimit.Per(5, 36500*day)})
		f.allow(check{Policy: "fast", Cost: 1<<31 - 1}, check{Policy: "slow", Cost: 5})
		f.sleep(1234 * time.Microsecond)
		f.want("a billion a second", f.allow(check{Policy: "fast"}).Remaining, 1_233_999)
		f.want("five a century", f.allow(check{Policy: "slow", Cost: 5}).RetryAfter, 36500*day-1234*time.Microsecond)
	}},
	{"racing callers get exactly the limit", func(f *fixture) {
		f.use(policies{"default": {Rate: 5, Burst: 10}})
		f.want("admitted", f.race(200, func(int) []check { return []check{{Key: "k"}} }), 10)
	}},
	{"checks in opposite orders neither deadlock nor leak", func(f *fixture) {
		f.use(policies{"user": ratelimit.PerHour(100), "tenant": ratelimit.PerHour(50)})
		total := f.race(200, func(i int) []check {
			checks := []check{{Policy: "user", Key: fmt.Sprint("u", i%5)}, {Policy: "tenant", Key: "t"}}
			if i%2 == 0 {
				slices.Reverse(checks)
			}
			return checks
		})
		spent := 0
		for i := range 5 {
			spent += 100 - f.remaining(check{Policy: "user", Key: fmt.Sprint("u", i)})
		}
		f.want("admitted, and spent by the users", []int{total, spent}, []int{50, 50})
	}},
}

// race makes n calls at once and counts those that are allowed.
func (f *fixture) race(n int, checks func(i int) []check) int {
	var total atomic.Int64
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if d, err := f.limiter.Allow(f.Context(), checks(i)...); err != nil {
				f.Error(err)
			} else if d.Allowed {
				total.Add(1)
			}
		})
	}
	wg.Wait()
	return int(total.Load())
}
