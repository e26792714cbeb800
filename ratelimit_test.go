package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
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

func randomPolicy(random *rand.Rand) Policy {
	n, period := 3+random.IntN(20), time.Duration(1+random.IntN(5000))*time.Millisecond
	policy := []Policy{ratelimit.Per(n, period), ratelimit.FixedWindow(n, period), ratelimit.SlidingWindow(n, period), ratelimit.Monthly(n)}[random.IntN(4)]
	policy.Lockout = period * time.Duration(random.IntN(2)*random.IntN(3))
	return policy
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

func TestPlansAndNames(t *testing.T) {
	l := newLimiter(t, Policies{"API": ratelimit.PerHour(1), "api.Pro": ratelimit.PerHour(5), "v1.search.pro": ratelimit.PerHour(7)})
	for check, want := range map[Check]string{
		{Policy: "api"}:                    "API",
		{Policy: "api", Plan: "free"}:      "API",
		{Policy: "Api", Plan: "PRO"}:       "api.Pro",
		{Policy: "v1.search", Plan: "pro"}: "v1.search.pro",
	} {
		equal(t, fmt.Sprint(check), peek(t, l, check).Policy, want)
	}
	d := allow(t, l, Check{Policy: "api", Plan: "pro", Key: "k"})
	equal(t, "a plan by its full name", peek(t, l, Check{Policy: d.Policy, Key: "k"}).Remaining, 4)
	noError(t, l.Reset(t.Context(), Check{Policy: d.Policy, Key: "k"}))
	equal(t, "reset by its full name", peek(t, l, Check{Policy: "api", Key: "k"}).Remaining, 1)

	both := []Check{{Policy: "api", Plan: "pro"}, {Policy: "api"}}
	if _, err := l.Allow(t.Context(), both...); !errors.Is(err, ratelimit.ErrCostExceedsLimit) {
		t.Errorf("two plans on one bucket must fit the stricter, got %v", err)
	}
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

func TestBadLimiterOptions(t *testing.T) {
	store := ratelimit.WithStore(ratelimit.NewMemoryStore())
	for want, opts := range map[string][]ratelimit.LimiterOption{
		"store is nil":    {ratelimit.WithStore((*ratelimit.MemoryStore)(nil))},
		"NewMemoryStore":  {ratelimit.WithStore(&ratelimit.MemoryStore{})},
		"given twice":     {store, store},
		"function is nil": {ratelimit.WithObserver(nil)},
		"option is nil":   {nil},
	} {
		_, err := ratelimit.NewLimiter(Policies{"default": ratelimit.PerHour(1)}, opts...)
		mentions(t, err, want)
	}
	mentions(t, panicOf(func() { ratelimit.WithMaxKeys(0) }), "at least 1")
}

func TestSetPoliciesUnderLoadGivesNothingAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.InMemory(ratelimit.PerHour(100))
		var wg sync.WaitGroup
		var total atomic.Int64
		for i := range 8 {
			wg.Go(func() {
				for range 20 {
					noError(t, l.SetPolicies(Policies{"default": ratelimit.Per(100, time.Duration(i+1)*time.Hour)}))
					total.Add(int64(admitted(t, l, 5, Check{})))
				}
			})
		}
		wg.Wait()
		equal(t, "admitted", total.Load(), 100)
	})
}

func TestResetReachesAKeyWhosePlanIsUnlimited(t *testing.T) {
	l := newLimiter(t, Policies{"default": ratelimit.PerHour(1), "default.top": {Rate: rate.Inf}})
	allow(t, l, Check{Key: "k"})
	noError(t, l.Reset(t.Context(), Check{Key: "k", Plan: "top", Cost: 99}, Check{Key: "k"}))
	equal(t, "remaining", peek(t, l, Check{Key: "k"}).Remaining, 1)
	if err := l.Reset(t.Context(), Check{Policy: "typo"}); !errors.Is(err, ratelimit.ErrUnknownPolicy) {
		t.Errorf("got %v", err)
	}
}

// recordEvents returns an option, and a function that lists the events since it was last called.
func recordEvents() (ratelimit.LimiterOption, func() string) {
	var mu sync.Mutex
	var seen []string
	return ratelimit.WithObserver(func(_ context.Context, e ratelimit.Event) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, fmt.Sprint(e.Policy, ":", e.Result, map[bool]string{true: ":degraded"}[e.Degraded]))
		}), func() string {
			mu.Lock()
			defer mu.Unlock()
			defer func() { seen = nil }()
			return strings.Join(seen, " ")
		}
}

func TestObserversSeeEachCheck(t *testing.T) {
	log := captureLog(t)
	record, events := recordEvents()
	logging := ratelimit.WithObserver(func(_ context.Context, e ratelimit.Event) { slog.Info("limit", "event", e) })
	l := newLimiter(t, Policies{"a": ratelimit.PerHour(9), "a.pro": {Rate: rate.Inf}, "b": ratelimit.PerHour(1)}, record, logging)

	allow(t, l, Check{Policy: "b", Plan: "free", Key: "s3cret"})
	peek(t, l, Check{Policy: "b"})
	equal(t, "one check", events(), "b:allowed")
	allow(t, l, Check{Policy: "a"}, Check{Policy: "b", Key: "s3cret"}, Check{Policy: "a", Plan: "pro"})
	equal(t, "several", events(), "a:allowed b:refused a.pro:allowed")
	_, _ = l.Allow(t.Context(), Check{Policy: "a"}, Check{Policy: "b", Cost: 2})
	equal(t, "oversized", events(), "b:refused")

	mentions(t, log, "event.policy=b event.plan=free event.key=1ec1c26b50d5 event.result=allowed")
	equal(t, "the key is logged", strings.Contains(log.String(), "s3cret"), false)
}

func TestAllowDoesNotAllocate(t *testing.T) {
	l := newLimiter(t, Policies{"a": ratelimit.PerHour(50), "a.pro": ratelimit.PerHour(60), "b": ratelimit.PerHour(50)},
		ratelimit.WithObserver(func(context.Context, ratelimit.Event) {}))
	ctx := t.Context()
	equal(t, "allocations", testing.AllocsPerRun(100, func() {
		_, _ = l.Allow(ctx, Check{Policy: "a", Plan: "pro", Key: "k"})
		_, _ = l.Allow(ctx, Check{Policy: "a", Key: "j"}, Check{Policy: "b", Key: "j"})
	}), 0)
}
