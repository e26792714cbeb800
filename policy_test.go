package ratelimit_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

func TestABucketRefillsExactlyItsCountEachPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, period := range []time.Duration{100 * time.Millisecond, time.Second, time.Minute, time.Hour, day, 365 * day} {
			for _, n := range []int{1, 3, 7, 11, 49, 97} {
				l := ratelimit.InMemory(ratelimit.Per(n, period))
				equal(t, fmt.Sprint(n, " per ", period, " at once"), admitted(t, l, n+1, Check{}), n)
				time.Sleep(period - 1)
				equal(t, "1 ns before the period ends", peek(t, l, Check{}).Remaining, n-1)
				time.Sleep(time.Nanosecond)
				equal(t, "after the period", admitted(t, l, n+1, Check{}), n)
			}
		}
	})
}

func TestExtremeRatesNeitherOverflowNorDrift(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 300 {
		inBubble(t, fmt.Sprint(i), func(t *testing.T) {
			perSecond := math.Pow(10, -7.4+16.4*random.Float64()) // one a year to a billion a second
			burst := int(min(1<<40, perSecond*99*365*day.Seconds()))
			l := ratelimit.InMemory(Policy{Rate: rate.Limit(perSecond), Burst: burst})
			d := allow(t, l, Check{Cost: burst})
			drift := d.ResetAfter.Seconds()*perSecond/float64(burst) - 1
			if !d.Allowed || drift < -1e-12 || drift > 1e-4 {
				t.Fatalf("%g a second, burst %d: drift %g in %+v", perSecond, burst, drift, d)
			}
			time.Sleep(d.ResetAfter / 2)
			if left := peek(t, l, Check{}).Remaining; left < burst/2-1 || left > burst/2+1 {
				t.Errorf("%g a second: %d of %d refilled in half the time", perSecond, left, burst)
			}
		})
	}
}

func TestAgreesWithXTimeRate(t *testing.T) {
	for seed := range uint64(50) {
		inBubble(t, fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 2))
			policy := ratelimit.Per(1+random.IntN(500), time.Duration(1+random.IntN(120))*time.Second)
			policy.Burst = 1 + random.IntN(30)
			ours, reference := ratelimit.InMemory(policy), rate.NewLimiter(policy.Rate, policy.Burst)
			for step := range 1000 {
				time.Sleep(time.Duration(random.ExpFloat64() * float64(random.IntN(3)) * 1e9 / float64(policy.Rate)))
				cost := 1 + random.IntN(min(policy.Burst, 4))
				d := allow(t, ours, Check{Cost: cost})
				want := reference.AllowN(time.Now(), cost)
				if tokens := reference.Tokens(); d.Allowed != want || math.Abs(float64(d.Remaining)+0.5-tokens) > 0.5001 {
					t.Fatalf("%+v, step %d: got %+v, want allowed %v with %g tokens", policy, step, d, want, tokens)
				}
			}
		})
	}
}

func TestEnumsPrintTheirNames(t *testing.T) {
	for want, values := range map[string][]any{
		"bucket fixed sliding monthly Algorithm(9)": {
			ratelimit.AlgorithmBucket, ratelimit.AlgorithmFixed, ratelimit.AlgorithmSliding, ratelimit.AlgorithmMonthly,
			ratelimit.Algorithm(9),
		},
		"fail-local fail-open fail-closed FailMode(9)": {
			ratelimit.FailLocal, ratelimit.FailOpen, ratelimit.FailClosed, ratelimit.FailMode(9),
		},
		"HeadersNone HeadersSplit HeadersX|HeadersIETF Headers(9)": {
			ratelimit.HeadersNone, ratelimit.HeadersSplit, ratelimit.HeadersX | ratelimit.HeadersIETF, ratelimit.Headers(9),
		},
		"Take Decline Peek Adjust Reset Action(9)": {
			driver.Take, driver.Decline, driver.Peek, driver.Adjust, driver.Reset, driver.Action(9),
		},
	} {
		equal(t, "names", fmt.Sprint(values), "["+want+"]")
	}
}
