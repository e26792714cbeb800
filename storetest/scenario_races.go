package storetest

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit"
)

func racingCallersGetTheLimit(f *fixture) {
	f.use(policies{"default": {Rate: 5, Burst: 10}})
	admitted := f.race(200, func(int) []check { return []check{{Key: "k"}} })
	f.want("admitted", admitted, 10)
}

func racingCallersGetEachQuota(f *fixture) {
	f.use(eachAlgorithm(10))
	for name := range eachAlgorithm(10) {
		admitted := f.race(100, func(int) []check { return []check{{Policy: name}} })
		f.want(name, admitted, 10)
	}
}

func checksInOppositeOrders(f *fixture) {
	const (
		users     = 5
		userLimit = 100
	)
	f.use(policies{"user": ratelimit.PerHour(userLimit), "tenant": ratelimit.PerHour(50)})
	tenant := check{Policy: "tenant", Key: "t"}
	user := func(n int) check { return check{Policy: "user", Key: fmt.Sprint("u", n)} }

	admitted := f.race(200, func(caller int) []check {
		if caller%2 == 0 {
			return []check{tenant, user(caller % users)}
		}
		return []check{user(caller % users), tenant}
	})
	f.want("admitted", admitted, 50)

	spent := 0
	for n := range users {
		spent += userLimit - f.remaining(user(n))
	}
	f.want("spent by the users", spent, 50)
}

// race makes one call for each of the callers, all at once, and counts those that
// are allowed.
func (f *fixture) race(callers int, checksOf func(caller int) []check) int {
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			d, err := f.limiter.Allow(f.Context(), checksOf(caller)...)
			if err != nil {
				f.Error(err) // Fatal may be called only on the test's own goroutine.
				return
			}
			if d.Allowed {
				admitted.Add(1)
			}
		})
	}
	wg.Wait()
	return int(admitted.Load())
}
