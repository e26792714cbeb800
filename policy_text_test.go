package ratelimit_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

func TestPoliciesPrintAsTheyAreWritten(t *testing.T) {
	for text, policy := range map[string]Policy{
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
		"unlimited":                     {Rate: rate.Inf},
		"3.141592653589793/s burst 1":   {Rate: math.Pi, Burst: 1},
		"60/30s sliding dry-run":        {Algorithm: ratelimit.AlgorithmSliding, Burst: 60, Period: 30 * time.Second, DryRun: true},
		"5/15m lockout 15m fail-closed": {Rate: 5.0 / 900, Burst: 5, Lockout: 15 * time.Minute, OnStoreError: ratelimit.FailClosed},
		"1/hour lockout 90m fail-open":  {Rate: 1.0 / 3600, Burst: 1, Lockout: 90 * time.Minute, OnStoreError: ratelimit.FailOpen},
	} {
		if got := parse(t, "p = "+text)["p"]; got != policy || policy.String() != text {
			t.Errorf("%q parses as %#v; %#v prints as %q", text, got, policy, policy)
		}
	}
	mentions(t, Policy{}, "invalid policy")
}

func TestAnyValidPolicySurvivesPrinting(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	for range 2000 {
		policy := randomPolicy(random)
		if random.IntN(2) == 0 {
			policy = Policy{Rate: rate.Limit(math.Pow(10, -7+19*random.Float64())), Burst: 1 + random.IntN(100)}
			policy.Lockout = time.Duration(random.Int64N(1e15)) * time.Microsecond
		}
		equal(t, "parsed again", parse(t, "p="+policy.String())["p"], policy)
	}
}

func TestPoliciesAsPeopleTypeAndSaveThem(t *testing.T) {
	const clean = "api = 100/minute burst 20\nlogin.pro = 5/15m lockout 90m dry-run fail-closed\n"
	for _, text := range []string{
		"API=100 per Minute BURST 20;Login.Pro = 5 / 15 mins lockout 1h30m DRY RUN Fail_Closed;",
		"\ufeff# limits; all of them\r\n\r\n\tapi\t=\t100/1min burst20 # per key\r\nlogin.pro = 5 per 900 seconds failclosed dryrun lockout 1 hour 30 m\r\n\x1a",
		"api\u00a0= 100/60sec burst 20\rlogin.pro = 20/hrs burst 5 lockout 5400000ms dry-run fail-closed",
		utf16File(strings.ReplaceAll(clean, "\n", "\r\n")),
	} {
		equal(t, fmt.Sprintf("%q", text), parse(t, text).String(), clean)
	}
}

func TestAWrongPolicyTextNamesItsLineAndWord(t *testing.T) {
	for text, word := range map[string]string{
		"b = 5/fortnight":            `"fortnight"`,
		"b = 5/s Brust 9":            `"Brust"`,
		"b = five/s":                 `"five"`,
		"b = -5/s":                   `"-5"`,
		"b = 0/s":                    `"0"`,
		"b = 1,000/s":                `"1,000"`,
		"b = 1.000/s burst 5":        `"1.000"`,
		"b = 1.5/s":                  `"1.5"`,
		"b = 99999999999999999999/s": `"99999999999999999999"`,
		"b = 5/15m 15m":              `"lockout" missing`,
		"b = " + strings.Repeat("9", 310) + ".5/s burst 1": `"999`,
		"b = 5 s":                         `"s"`,
		"b = 5/0s":                        `"0"`,
		"b = 5/2 months":                  `"months"`,
		"b = 5/999999999d":                `"d": that is over 100 years`,
		"b = 5/s fixed sliding":           `"sliding"`,
		"b = 5/s fixed burst 9":           `"burst"`,
		"b = 5/month sliding":             `"sliding"`,
		"b = unlimited burst 5":           `"burst"`,
		"b = 5/s cost 1 cost 2":           `"cost"`,
		"b = 5/s fail-open fail-closed":   `"fail-closed"`,
		"b = 5/s fail-soft":               `"fail-soft"`,
		"b = 5/s lockout":                 "ends early",
		"b = 5/s cost 6":                  "cost 6 is above burst 5",
		"b =":                             "ends early",
		"5/s":                             `"5/s"`,
		"my api = 5/s":                    `"my api"`,
		"A = 5/s":                         `"A": this name is used twice`,
		"b = " + strings.Repeat("x", 1e5): `"xxx`,
	} {
		policies, err := ratelimit.ParsePolicies("a = 1/s\r\n\r\n" + text)
		mentions(t, err, "line 3: ")
		mentions(t, err, word)
		equal(t, "a short error, and no policies", policies == nil && len(fmt.Sprint(err)) < 300, true)
	}
	_, err := ratelimit.ParsePolicies("# cut short")
	mentions(t, err, "no policies")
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
	mentions(t, err, "not positive")
}

func FuzzParsePolicies(f *testing.F) {
	f.Add("a = 100/minute burst 20 cost 2; b.c = 5 per 15m lockout 1h30m sliding dry-run fail-open\r\nd=unlimited # x")
	f.Add("a = 0.25/ms burst 3\nb = 1/month fixed")
	f.Fuzz(func(t *testing.T, text string) {
		policies, err := ratelimit.ParsePolicies(text)
		if err != nil {
			equal(t, "policies with an error", len(policies), 0)
			return
		}
		if again := parse(t, policies.String()); !maps.Equal(again, policies) {
			t.Errorf("%#v came back as %#v", policies, again)
		}
		l := newLimiter(t, policies)
		for name := range policies {
			equal(t, "a first request passes", allow(t, l, Check{Policy: name}).Allowed, true)
		}
	})
}
