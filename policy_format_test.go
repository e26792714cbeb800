package ratelimit_test

import (
	"encoding/json"
	"flag"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

func TestPoliciesPrintAsTheyAreWritten(t *testing.T) {
	tests := map[string]Policy{
		"100/minute":                    ratelimit.PerMinute(100),
		"60/minute":                     ratelimit.PerMinute(60),
		"100/minute burst 20":           {Rate: 100.0 / 60, Burst: 20},
		"5/s burst 10 cost 5":           {Rate: 5, Burst: 10, Cost: 5},
		"1000/day":                      ratelimit.Per(1000, day),
		"1/365d":                        ratelimit.Per(1, 365*day),
		"7/11s":                         ratelimit.Per(7, 11*time.Second),
		"1000/day fixed":                ratelimit.FixedWindow(1000, day),
		"5/1500ms fixed":                ratelimit.FixedWindow(5, 1500*time.Millisecond),
		"50000/month":                   ratelimit.Monthly(50000),
		"1000/year":                     ratelimit.Yearly(1000),
		"9/3 months":                    {Algorithm: ratelimit.AlgorithmMonthly, Burst: 9, Months: 3},
		"9/2 years":                     {Algorithm: ratelimit.AlgorithmMonthly, Burst: 9, Months: 24},
		"deny":                          ratelimit.Deny(),
		"1000/year from 2027-03-15":     ratelimit.Yearly(1000).From(time.Date(2027, 3, 15, 0, 0, 0, 0, time.UTC)),
		"9/7d fixed in UTC":             ratelimit.FixedWindow(9, 7*day).In(time.UTC),
		"2/3s fixed from first request": ratelimit.FixedWindow(2, 3*time.Second).FromFirstRequest(),
		"unlimited":                     {Rate: rate.Inf},
		"3.141592653589793/s burst 1":   {Rate: math.Pi, Burst: 1},
		"60/30s sliding dry-run": {
			Algorithm: ratelimit.AlgorithmSliding, Burst: 60, Period: 30 * time.Second, DryRun: true,
		},
		"5/15m lockout 15m fail-closed": {
			Rate: 5.0 / 900, Burst: 5, Lockout: 15 * time.Minute, OnStoreError: ratelimit.FailClosed,
		},
		"1/hour lockout 90m fail-open": {
			Rate: 1.0 / 3600, Burst: 1, Lockout: 90 * time.Minute, OnStoreError: ratelimit.FailOpen,
		},
	}
	for text, policy := range tests {
		if got := parse(t, "p = "+text)["p"]; got != policy {
			t.Errorf("%q parses as %#v, want %#v", text, got, policy)
		}
		if got := policy.String(); got != text {
			t.Errorf("%#v prints as %q, want %q", policy, got, text)
		}
	}

	mentions(t, Policy{}, "invalid policy")
}

func TestAnyValidPolicySurvivesPrinting(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	for range 2000 {
		policy := randomPolicy(random)
		if random.IntN(2) == 0 {
			// A bucket that no person would write, with any rate from 10^-7 to 10^12 a second.
			policy = Policy{
				Rate:    rate.Limit(math.Pow(10, -7+19*random.Float64())),
				Burst:   1 + random.IntN(100),
				Lockout: time.Duration(random.Int64N(1e15)) * time.Microsecond,
			}
		}
		equal(t, "parsed again", parse(t, "p="+policy.String())["p"], policy)
	}
}

func TestPoliciesInFlagsAndJSON(t *testing.T) {
	var policy Policy
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.TextVar(&policy, "limit", ratelimit.PerSecond(1), "")
	noError(t, flags.Parse([]string{"-limit", "9/day fixed"}))
	mentions(t, policy.UnmarshalText([]byte("9/never")), `"never"`)
	equal(t, "the flag", policy, ratelimit.FixedWindow(9, day))

	const text = `{"a":"5/s burst 10","a.pro":"unlimited"}`
	var policies Policies
	noError(t, json.Unmarshal([]byte(text), &policies))
	again, err := json.Marshal(policies)
	noError(t, err)
	equal(t, "JSON", string(again), text)

	_, err = json.Marshal(Policy{})
	mentions(t, err, "Deny()")
}
