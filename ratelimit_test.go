package ratelimit_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

func TestDecisionsOverTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		l := ratelimit.InMemory(Policy{Rate: 5, Burst: 10})
		for i, step := range []struct {
			after time.Duration
			cost  int
			want  Decision
		}{
			{0, 0, Decision{Allowed: true, Remaining: 9, ResetAfter: 200 * ms, Pace: 1800 * ms}},
			{0, 9, Decision{Allowed: true, Remaining: 0, ResetAfter: 2000 * ms, Pace: 1800 * ms}},
			{50 * ms, 1, Decision{RetryAfter: 150 * ms, ResetAfter: 1950 * ms, Pace: 150 * ms}},
			{400 * ms, 3, Decision{Remaining: 2, RetryAfter: 150 * ms, ResetAfter: 1550 * ms, Pace: 150 * ms}},
			{time.Hour, 1, Decision{Allowed: true, Remaining: 9, ResetAfter: 200 * ms, Pace: 1800 * ms}},
		} {
			time.Sleep(step.after)
			step.want.Policy, step.want.Limit, step.want.Window = "default", 10, 2*time.Second
			equal(t, fmt.Sprint("step ", i), allow(t, l, Check{Key: "k", Cost: step.cost}), step.want)
		}
	})
}

func TestRetryAfterIsExact(t *testing.T) {
	for seed := range uint64(100) {
		inBubble(t, fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 3))
			l := newLimiter(t, Policies{"a": randomPolicy(random), "b": randomPolicy(random)})
			for refusals := 0; refusals < 20; {
				time.Sleep(time.Duration(random.IntN(2) * random.IntN(1e6)))
				checks := []Check{{Policy: "a", Cost: 1 + random.IntN(3)}, {Policy: "b", Cost: 1 + random.IntN(3)}}[:1+random.IntN(2)]
				d := allow(t, l, checks...)
				if d.Allowed {
					continue
				}
				refusals++
				time.Sleep(d.RetryAfter - 1)
				equal(t, "the wait 1 ns early", allow(t, l, checks...).RetryAfter, 1)
				time.Sleep(time.Nanosecond)
				equal(t, "allowed on time", allow(t, l, checks...).Allowed, true)
			}
		})
	}
}

func TestTheDecisionDescribesTheTightestCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, Policies{"second": ratelimit.PerSecond(2), "hour": ratelimit.PerHour(20), "free": {Rate: rate.Inf}})
		checks := []Check{{Policy: "free"}, {Policy: "second"}, {Policy: "hour", Cost: 15}}
		equal(t, "fewest requests left, not tokens", allow(t, l, checks...).Policy, "hour")
		allow(t, l, Check{Policy: "second"})
		d := allow(t, l, checks...)
		equal(t, "longest wait", fmt.Sprint(d.Allowed, " ", d.Policy, " ", d.RetryAfter), "false hour 30m0s")
		equal(t, "no checks", allow(t, l), Decision{Allowed: true})
		equal(t, "unlimited", allow(t, l, Check{Policy: "free", Cost: math.MaxInt}), Decision{Allowed: true})
	})
}

func TestBadChecksAreErrorsAndChargeNothing(t *testing.T) {
	l := newLimiter(t, Policies{"default": ratelimit.PerHour(10), "other": ratelimit.PerHour(10)})
	for _, c := range []struct {
		checks []Check
		want   error
	}{
		{[]Check{{Policy: "typo"}}, ratelimit.ErrUnknownPolicy},
		{[]Check{{}, {Policy: strings.Repeat("x", 1<<20)}}, ratelimit.ErrUnknownPolicy},
		{[]Check{{Cost: -1}}, ratelimit.ErrInvalidCost},
		{[]Check{{Cost: -1}, {Policy: "typo"}}, ratelimit.ErrInvalidCost},
		{make([]Check, 257), ratelimit.ErrInvalidCost},
		{[]Check{{Cost: 11}}, ratelimit.ErrCostExceedsLimit},
		{[]Check{{}, {Policy: "other", Cost: 11}}, ratelimit.ErrCostExceedsLimit},
		{[]Check{{Cost: 6}, {Cost: 5}}, ratelimit.ErrCostExceedsLimit},
		{[]Check{{Cost: math.MaxInt}, {Cost: math.MaxInt}, {Cost: 3}}, ratelimit.ErrCostExceedsLimit},
	} {
		d, err := l.Allow(t.Context(), c.checks...)
		if !errors.Is(err, c.want) || len(err.Error()) > 300 || d.Allowed || d.RetryAfter != 0 {
			t.Errorf("got %+v, %.300v; want %v", d, err, c.want)
		}
	}
	equal(t, "remaining", peek(t, l, Check{}).Remaining, 10)
}
