package ratelimit_test

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

func usageOf(t *testing.T, l *ratelimit.PolicyLimiter, check Check) ratelimit.Usage {
	t.Helper()
	usages, err := l.Usage(t.Context(), check)
	noError(t, err)
	return usages[0]
}

func TestUsageShowsEveryLimitInOneCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSpyStore()
		record, events := recordEvents()
		l := newLimiter(t, parse(t, `credits = 2500/month; credits.pro = 10000/month; credits.max = unlimited
			credits.out = deny; rate = 10/minute; free = unlimited`), ratelimit.WithStore(store), record)
		noError(t, l.Charge(t.Context(), Check{Policy: "credits", Plan: "pro", Cost: 9000}))
		store.calls.Store(0)

		usages, err := l.Usage(t.Context(),
			Check{Policy: "credits"}, Check{Policy: "credits", Plan: "pro"}, Check{Policy: "credits", Plan: "max"},
			Check{Policy: "credits", Plan: "out"}, Check{Policy: "rate"}, Check{Policy: "rate", Cost: 11}, Check{Policy: "free"})
		noError(t, err)
		const month = 31 * day
		for i, want := range []ratelimit.Usage{
			{Policy: "credits", Limit: 2500, Used: 9000, RetryAfter: month, ResetAfter: month},
			{Policy: "credits.pro", Limit: 10000, Used: 9000, Remaining: 1000, ResetAfter: month},
			{Policy: "credits.max", Used: 9000, ResetAfter: month, Unlimited: true},
			{Policy: "credits.out", Used: 9000, ResetAfter: month},
			{Policy: "rate", Limit: 10, Remaining: 10},
			{Policy: "rate", Limit: 10, Remaining: 10},
			{Policy: "free", Unlimited: true},
		} {
			equal(t, "usage "+strconv.Itoa(i), usages[i], want)
		}
		equal(t, "calls", store.calls.Load(), 1)
		equal(t, "events", events(), "")
	})
}

func TestADecisionNamesItsCheck(t *testing.T) {
	l := newLimiter(t, parse(t, "default = 5/day; free = unlimited; small = 2/day"))
	checks := []Check{{Policy: "free"}}
	for i := range 99 {
		checks = append(checks, Check{Key: strconv.Itoa(i)})
	}
	admitted(t, l, 4, checks[73])
	equal(t, "the tightest", allow(t, l, checks...).Index, 73)
	equal(t, "the refused one", allow(t, l, checks...).Index, 73)

	d, _ := l.Allow(t.Context(), Check{}, Check{Policy: "small", Cost: 3})
	equal(t, "the oversized one", d.Index, 1)
}

func TestChargeRecordsWorkThatIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "quota = 100/month cost 7; quota.max = unlimited; rate = 10/hour; none = deny"))
		quota, rate := Check{Policy: "quota", Cost: 80}, Check{Policy: "rate", Cost: 30}
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		noError(t, l.Charge(cancelled, Check{Policy: "quota", Plan: "max", Key: "x"}, quota, rate, Check{Policy: "none"}))
		noError(t, l.Charge(t.Context(), quota, quota, Check{Policy: "quota"}))
		isError(t, l.Charge(t.Context(), quota, Check{Policy: "rate", Cost: -1}), ratelimit.ErrInvalidCost)

		equal(t, "used", usageOf(t, l, quota).Used, 247)
		equal(t, "the bucket's debt", allow(t, l, Check{Policy: "rate"}).RetryAfter, 126*time.Minute)
		equal(t, "keys", l.Status().Keys, 2)
	})
}

func TestABlockHoldsOnEveryPlanUntilItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 5/day fixed; default.max = unlimited; default.out = deny"))
		r := reserve(t, l, Check{Cost: 2})
		noError(t, l.Block(t.Context(), time.Hour, Check{Plan: "out"}))
		noError(t, l.Block(t.Context(), time.Second, Check{}))
		noError(t, r.Settle(t.Context(), "", 1))
		for _, check := range []Check{{}, {Plan: "max"}, {Override: new(ratelimit.PerSecond(99))}} {
			equal(t, "wait", peek(t, l, check).RetryAfter, time.Hour)
			usage := usageOf(t, l, check)
			equal(t, "as Usage has it", usage.Blocked && usage.RetryAfter == time.Hour && usage.LockedFor == time.Hour, true)
		}

		onMax := ratelimit.WithChecks(func(*http.Request) []Check { return []Check{{Key: "k", Plan: "max"}} })
		noError(t, l.Block(t.Context(), time.Minute, Check{Key: "k", Plan: "max"}))
		w := serve(ratelimit.Middleware(l, onMax)(okHandler), request(alice))
		equal(t, "the response", strconv.Itoa(w.Code)+" "+w.Header().Get("Retry-After"), "429 60")

		start := time.Now()
		noError(t, l.Wait(t.Context(), Check{Plan: "max"}))
		equal(t, "waited", time.Since(start), time.Hour)
		equal(t, "left afterwards", admitted(t, l, 9, Check{}), 4)
	})
}

func TestABlockForGoodEndsWithReset(t *testing.T) {
	l := newLimiter(t, parse(t, "default = 5/s"))
	noError(t, l.Block(t.Context(), math.MaxInt64, Check{}))
	equal(t, "it lasts decades", allow(t, l, Check{}).RetryAfter > 99*365*day, true)
	noError(t, l.Reset(t.Context(), Check{}))
	equal(t, "allowed", allow(t, l, Check{}).Allowed, true)
}

func TestABlockThatCannotWorkIsAnError(t *testing.T) {
	l := newLimiter(t, parse(t, "default = 5/s"))
	mentions(t, l.Block(t.Context(), 0, Check{}), "above 0")
	isError(t, l.Block(t.Context(), time.Hour, Check{}, Check{Policy: "other"}), ratelimit.ErrUnknownPolicy)
	equal(t, "nothing was blocked", allow(t, l, Check{}).Allowed, true)
}

func TestABlockReachesTheNameThroughAnyCheck(t *testing.T) {
	for policies, blocked := range map[string]Check{
		"default = unlimited":                           {},
		"default = deny; default.pro = unlimited":       {},
		"default = 5/s; default.trial = 1/s dry-run":    {Plan: "trial"},
		"default = unlimited; default.pro = unlimited ": {Override: new(ratelimit.PerHour(1))},
	} {
		l := newLimiter(t, parse(t, policies))
		noError(t, l.Block(t.Context(), time.Hour, blocked))
		equal(t, policies+": blocked", admitted(t, l, 1, Check{Plan: "pro"}), 0)
		noError(t, l.Reset(t.Context(), blocked))
		equal(t, policies+": reset", admitted(t, l, 1, Check{Plan: "pro"}), 1)
	}
}
