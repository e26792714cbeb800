package storetest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit"
)

// keysAreAnyBytes uses names and keys that would collide in a store that joined them
// with a separator, treated them as text, or cut them short.
func keysAreAnyBytes(f *fixture) {
	f.use(policies{
		"a":   ratelimit.PerHour(2),
		"a:b": ratelimit.PerHour(2),
		"{}":  ratelimit.PerHour(2),
	})
	long := strings.Repeat("k", 16<<10)
	keys := []string{"", "b", ":b", "b:", "}{", "{b}", "\x00", "\x00\x00", "\xff\xfe", "B", long, long + "2"}

	for _, key := range keys {
		name := fmt.Sprintf("%.20q", key)
		f.want(name, f.admitted(3, check{Policy: "a", Key: key}), 2)
		f.want(name+" twice", f.admitted(3, check{Policy: "a:b", Key: key}, check{Policy: "{}", Key: key}), 2)
	}
}

func allOrNothing(f *fixture) {
	f.use(policies{"user": ratelimit.PerHour(10), "tenant": ratelimit.PerHour(3)})
	user := check{Policy: "user", Key: "u"}
	tenant := check{Policy: "tenant", Key: "t"}

	userFirst := f.admitted(4, user, tenant)
	tenantFirst := f.admitted(4, tenant, user)
	f.want("admitted", userFirst+tenantFirst, 3)
	f.want("left for the user", f.remaining(user), 7)
	f.want("two checks on one bucket", f.admitted(9, user, user), 3)
}

func mostChecksInOneCall(f *fixture) {
	const maxChecks = 256
	f.use(policies{"default": ratelimit.PerHour(2)})
	checks := make([]check, maxChecks)
	for i := range checks {
		checks[i].Key = strconv.Itoa(i)
	}

	f.allow(checks[100]) // One key in the middle now has room for only one call.
	f.want("admitted", f.admitted(2, checks...), 1)
	f.want("left for the first key", f.remaining(checks[0]), 1)
	f.want("left for the last key", f.remaining(checks[maxChecks-1]), 1)
}

func refusalsSpendNoQuota(f *fixture) {
	f.use(policies{"second": ratelimit.PerSecond(5), "day": ratelimit.FixedWindow(100, day)})
	checks := []check{{Policy: "second"}, {Policy: "day"}}
	f.sleep(9 * time.Hour)

	total := 0
	for range 120 {
		total += f.admitted(8, checks...)
		f.sleep(time.Second / 2)
	}
	f.want("in a minute", total, 100)

	wait := f.allow(checks...).RetryAfter
	f.want("the retry time", f.now().Add(wait), start.Add(day))
}

func peekAndReset(f *fixture) {
	f.use(policies{"default": ratelimit.PerHour(2)})
	a := check{Key: "a"}
	b := check{Key: "b"}

	f.want("the first peek", f.remaining(a), 2)
	f.want("the second peek", f.remaining(a), 2)
	f.want("admitted", f.admitted(3, a, b), 2)

	f.reset(a, check{Key: "never seen"})
	f.want("the key that was reset", f.admitted(3, a), 2)
	f.want("the other key", f.admitted(3, b), 0)
}

func dryRunCountsAndNeverRefuses(f *fixture) {
	enforced := ratelimit.PerHour(3)
	dryRun := enforced
	dryRun.DryRun = true
	trial := check{Policy: "trial", Key: "other"}
	costlyTrial := check{Policy: "trial", Key: "other", Cost: 2}

	f.use(policies{"default": ratelimit.PerHour(5), "trial": dryRun})
	f.want("admitted", f.admitted(9, costlyTrial, check{}), 5)
	f.want("refused by the other", f.admitted(1, trial, check{}), 0)

	// Only the first costly call fitted the dry run, so only that one was counted.
	f.use(policies{"trial": enforced})
	f.want("left once enforced", f.remaining(trial), 1)
}

func oversizedCostShowsWhatIsLeft(f *fixture) {
	f.use(eachAlgorithm(10))
	for name := range eachAlgorithm(10) {
		before := f.allow(check{Policy: name, Cost: 3})
		d, err := f.limiter.Allow(f.Context(), check{Policy: name, Cost: 11})
		f.want(name+": the error", errors.Is(err, ratelimit.ErrCostExceedsLimit), true)

		want := ratelimit.Decision{
			Oversized: true, Policy: name, Limit: 10, Remaining: 7,
			ResetAfter: before.ResetAfter, Window: before.Window, Pace: before.Pace,
		}
		f.want(name, d, want)
	}
}
