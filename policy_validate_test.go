package ratelimit_test

import (
	"math"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

func TestBadPoliciesSayWhatToChange(t *testing.T) {
	l := ratelimit.InMemory(ratelimit.PerHour(3))
	for want, policy := range map[string]Policy{
		"rate 0 is not positive":   ratelimit.Per(5, 0),
		"rate -1 is not positive":  {Rate: -1, Burst: 1},
		"rate NaN is not positive": {Rate: rate.Limit(math.NaN()), Burst: 1},
		"above 10^12":              {Rate: 1e13, Burst: 1},
		"burst 0 admits nothing":   {Rate: 1},
		"above 2^40":               {Rate: 1e9, Burst: 1<<40 + 1},
		"cost -1 is negative":      {Rate: 1, Burst: 1, Cost: -1},
		"cost 2 is above burst 1":  {Rate: 1, Burst: 1, Cost: 2},
		"over 100 years":           {Rate: rate.Every(365 * day), Burst: 101},
		"period 60ns":              ratelimit.FixedWindow(5, 60),
		"time.Second missing":      ratelimit.Per(100, 60),
		"period 0s":                ratelimit.SlidingWindow(5, 0),
		"counts to 2^31-1":         ratelimit.SlidingWindow(1<<31, time.Hour),
		"a window has no rate":     {Algorithm: ratelimit.AlgorithmFixed, Rate: 1, Burst: 1, Period: day},
		"a bucket has no period":   {Rate: 1, Burst: 1, Period: day},
		"month has no period":      {Algorithm: ratelimit.AlgorithmMonthly, Burst: 1, Period: day},
		"lockout -1s":              {Rate: 1, Burst: 1, Lockout: -time.Second},
		"lockout 900ns":            {Rate: rate.Inf, Lockout: 900},
		"algorithm 9":              {Rate: 1, Burst: 1, Algorithm: 9},
		"OnStoreError 9":           {Rate: 1, Burst: 1, OnStoreError: 9},
	} {
		err := l.SetPolicies(Policies{"default": ratelimit.PerHour(99), "bad": policy})
		mentions(t, err, `policy "bad"`)
		mentions(t, err, want)
		mentions(t, panicOf(func() { ratelimit.InMemory(policy) }), want)
	}
	good := ratelimit.PerHour(1)
	for want, policies := range map[string]Policies{
		"no policies": nil, "name is empty": {"": good}, "printable": {"a\nb": good}, "letter case": {"a": good, "A": good},
	} {
		mentions(t, l.SetPolicies(policies), want)
	}
	equal(t, "the limit still in force", peek(t, l, Check{}).Limit, 3)
}
