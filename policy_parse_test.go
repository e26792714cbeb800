package ratelimit_test

import (
	"flag"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/ratelimit/ratelimit"
)

func TestPoliciesAsPeopleTypeAndSaveThem(t *testing.T) {
	const clean = "api = 100/minute burst 20\nlogin.pro = 5/15m lockout 90m dry-run fail-closed\n"
	texts := []string{
		"API=100 per Minute BURST 20;Login.Pro = 5 / 15 mins lockout 1h30m DRY RUN Fail_Closed;",
		"\ufeff# limits; all of them\r\n\r\n\tapi\t=\t100/1min burst20 # per key\r\n" +
			"login.pro = 5 per 900 seconds failclosed dryrun lockout 1 hour 30 m\r\n\x1a",
		"api\u00a0= 100/60sec burst 20\rlogin.pro = 20/hrs burst 5 lockout 5400000ms dry-run fail-closed",
		utf16File(strings.ReplaceAll(clean, "\n", "\r\n")),
	}
	for _, text := range texts {
		equal(t, fmt.Sprintf("%q", text), parse(t, text).String(), clean)
	}
}

func TestOnePolicyAsPeopleTypeIt(t *testing.T) {
	for typed, clean := range map[string]string{
		"100/1m0s":                            "100/minute",
		"100/1h0m0s lockout 1m30.5s":          "100/hour lockout 90500ms",
		"3/1.5s fixed":                        "3/1500ms fixed",
		"3/010s fixed":                        "3/10s fixed",
		"10r/s burst=20":                      "10/s burst 20",
		"60 req/min":                          "60/minute",
		"100 requests per minute":             "100/minute",
		"100 Requests a minute, burst: 20,":   "100/minute burst 20",
		"5 attempts every 15 minutes":         "5/15m",
		"600 RPM":                             "600/minute",
		"10k/day fixed":                       "10000/day fixed",
		"300/minute burst 100":                "300/minute burst 100",
		`"100/minute"`:                        "100/minute",
		"'100/minute' # for each key":         "100/minute",
		"“100/minute” ; for each key; see us": "100/minute",
		"100/minute // it's 1/s or so":        "100/minute",
		"\ufeff100/minute\r\n":                "100/minute",
	} {
		var policy Policy
		noError(t, policy.UnmarshalText([]byte(typed)))
		equal(t, typed, policy.String(), clean)
		equal(t, typed+", among others", parse(t, "a = "+typed)["a"], policy)
	}

	for typed, cause := range map[string]string{
		"200 per day, 50 per hour": "one limit",
		"200/day 50/hour":          "one limit",
		"200/day and 50/hour":      "one limit",
		"200/day;50/hour":          "limit",
		"1M/day":                   "in digits",
		"5 MB/s":                   `"MB"`,
		"5/s; burst 10":            "burst",
		"5/0m0s":                   "above 0",
		"5/1.500s":                 `"1.500"`,
		"5/0.5us":                  "microseconds",
		"5/s burst +5":             `"+5"`,
		"5/mss":                    `"mss"`,
	} {
		mentions(t, new(Policy).UnmarshalText([]byte(typed)), cause)
		_, err := ratelimit.ParsePolicies("a = " + typed)
		mentions(t, err, cause)
	}

	for _, meant := range []string{"b: 5 a day", "1000 a day", "in Europe/Paris", "from 2027-03-15", "cost: 5", "burst20", "fail closed"} {
		equal(t, meant+" is taken for a remark", new(Policy).UnmarshalText([]byte("5/day fixed; "+meant)) == nil, false)
	}
	equal(t, "a name with a comma", parse(t, "a,b = 1/s; c,d = 2/s").String(), "a,b = 1/s\nc,d = 2/s\n")

	written := ratelimit.PerMinute(300)
	written.Burst = 100
	equal(t, "as it was written in Go", written.String(), "300/minute burst 100")
}

func TestListsOfPoliciesAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{
		"a = 5/s burst 9\n; daily.trial = unlimited\n  ;; c = 1/s\n// d = 1/s\nb = 1/day",
		`"a = 5/s burst 9; b = 1/day"`,
		`"a" = "5/s burst 9", 'b' = '1/day',`,
		"a=5/s, burst=9,b=1/day",
		"a: 5/s burst=9\nb: '1/day'",
		"a = 5/s burst 9; a remark\nb = 1/day;",
	} {
		equal(t, text, parse(t, text).String(), "a = 5/s burst 9\nb = 1/day\n")
	}

	var policies Policies
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.TextVar(&policies, "limits", Policies{"default": ratelimit.PerSecond(1)}, "")
	noError(t, flags.Parse([]string{"-limits", "a = 5/s; b = 1/day"}))
	equal(t, "the flag", policies.String(), "a = 5/s\nb = 1/day\n")
}

func TestCalendarsAndDenialsAsPeopleTypeThem(t *testing.T) {
	for typed, clean := range map[string]string{
		"0/day":                                    "deny",
		"0 per month in Europe/Paris dry-run":      "deny dry-run",
		"DENY":                                     "deny",
		"5 per 1 Year":                             "5/year",
		"5/12months":                               "5/year",
		"5/3mo fixed":                              "5/3 months",
		"5/day IN europe/paris fixed":              "5/day fixed in Europe/Paris",
		"5/month in AMERICA/PORT-AU-PRINCE":        "5/month in America/Port-au-Prince",
		"5/month in us/eastern":                    "5/month in US/Eastern",
		"5/month in Etc/GMT+5":                     "5/month in Etc/GMT+5",
		"5/month in utc":                           "5/month in UTC",
		"5/month in UTC+5:30":                      "5/month in +05:30",
		"5/month in gmt-3":                         "5/month in -03:00",
		"5/month in Europe/Paris from 2027-3-5":    "5/month from 2027-03-05 in Europe/Paris",
		"5/month from 2027-03-15 9:30 cost 2":      "5/month from 2027-03-15T09:30:00 cost 2",
		"5/month from 2027-03-15t00:00:00z":        "5/month from 2027-03-15",
		"5/month from 2027-03-15 00:00:00+02":      "5/month from 2027-03-15 in +02:00",
		"2/3s from-first-request fixed":            "2/3s fixed from first request",
		"2/3s fixed From the First Request cost 2": "2/3s fixed from first request cost 2",

		// The clocks skip this midnight, and show this other time twice.
		"5/month from 2018-11-04 in America/Sao_Paulo":            "5/month from 2018-11-04 in America/Sao_Paulo",
		"5/90m fixed from 2027-10-31T02:30+01:00 in Europe/Paris": "5/90m fixed from 2027-10-31T01:30:00Z in Europe/Paris",
	} {
		equal(t, typed, parse(t, "p = "+typed)["p"].String(), clean)
		equal(t, typed+", read again", parse(t, "p = "+clean)["p"], parse(t, "p = "+typed)["p"])
	}

	// A zone that only bears another's name prints as its offset.
	equal(t, "a fixed zone", ratelimit.Monthly(5).In(time.FixedZone("CET", 3600)).String(), "5/month in +01:00")
}

func TestAWrongPolicyTextNamesItsLineAndWord(t *testing.T) {
	tests := map[string]string{
		"b = 5/fortnight":                           `"fortnight"`,
		"b = 5/s Brust 9":                           `"Brust"`,
		"b = five/s":                                `"five"`,
		"b = -5/s":                                  `"-5"`,
		"b = 0/s burst 5":                           `"burst"`,
		"b = deny fixed":                            `"fixed"`,
		"b = unlimited in UTC":                      `"in"`,
		"b = 5/day in Europe/Paris":                 `use a window`,
		"b = 5/day sliding from 2027-01-01":         `use FixedWindow`,
		"b = 5/month in Europe/Pariss":              `"Europe/Pariss" is unknown`,
		"b = 5/month in Mars":                       `time/tzdata`,
		"b = 5/month in +25":                        `+25 hours`,
		"b = 5/month in":                            "ends early",
		"b = 5/month in UTC in UTC":                 `"in"`,
		"b = 5/7h fixed in UTC":                     "local midnight",
		"b = 5/month from 2027-02-30":               `"2027-02-30"`,
		"b = 5/month from 03/04/2027":               `"03/04/2027"`,
		"b = 5/month from monday":                   `"monday"`,
		"b = 5/month from first request":            "30 days",
		"b = 5/day fixed from first request in UTC": "keep one",
		"b = 5/s lockout 1 month":                   `"month"`,
		"b = 1,000/s":                               `"1,000"`,
		"b = 1.000/s burst 5":                       `"1.000"`,
		"b = 1.5/s":                                 `"1.5"`,
		"b = 99999999999999999999/s":                `"99999999999999999999"`,
		"b = 5/15m 15m":                             `"lockout" missing`,
		"b = 5 s":                                   `"s"`,
		"b = 5/0s":                                  `"0"`,
		"b = 5/11 years":                            `"years"`,
		"b = 5/999999999d":                          `"d": that is over 100 years`,
		"b = 5/s fixed sliding":                     `"sliding"`,
		"b = 5/s fixed burst 9":                     `"burst"`,
		"b = 5/month sliding":                       `"sliding"`,
		"b = unlimited burst 5":                     `"burst"`,
		"b = 5/s cost 1 cost 2":                     `"cost"`,
		"b = 5/s fail-open fail-closed":             `"fail-closed"`,
		"b = 5/s fail-soft":                         `"fail-soft"`,
		"b = 5/s lockout":                           "ends early",
		"b = 5/s cost 6":                            "cost 6 is above burst 5",
		"b =":                                       "ends early",
		"5/s":                                       `"5/s"`,
		"my api = 5/s":                              `"my api"`,
		"A = 5/s":                                   `"A": this name is used twice`,

		// Words that are too long to quote in full.
		"b = " + strings.Repeat("9", 310) + ".5/s burst 1": `"999`,
		"b = " + strings.Repeat("x", 1e5):                  `"xxx`,
	}
	for text, word := range tests {
		policies, err := ratelimit.ParsePolicies("a = 1/s\r\n\r\n" + text)
		mentions(t, err, "line 3: ")
		mentions(t, err, word)
		equal(t, "the error is short", len(fmt.Sprint(err)) < 300, true)
		equal(t, "there are no policies", policies == nil, true)
	}

	_, err := ratelimit.ParsePolicies("# cut short")
	mentions(t, err, "no policies")
}

func FuzzParsePolicies(f *testing.F) {
	f.Add("a = 100/minute burst 20 cost 2; b.c = 5 per 15m lockout 1h30m sliding dry-run fail-open\r\nd=unlimited # x")
	f.Add("'a' = '10k req/1m0.5s, burst=20' ; note\nb: 5 rps, c=1/s // note")
	f.Add("a = 0.25/ms burst 3\nb = 1/month fixed")
	f.Add("a = 5/3 months from 2027-01-31 09:30 in Europe/Paris; b = 0/day; c = 2/3s fixed from first request")
	f.Add("a = 5/day fixed from 2027-10-31T02:30:00.5+01:00 in europe/paris; b = 1/year in UTC+5:30; c = deny dry-run")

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
			d := allow(t, l, Check{Policy: name})
			equal(t, "a first request passes", d.Allowed || strings.HasPrefix(policies[name].String(), "deny"), true)
		}
	})
}

func TestATimeAfterABareUnitIsNotAddedToIt(t *testing.T) {
	_, err := ratelimit.ParsePolicies("a = 100/m 30s")
	mentions(t, err, `is a word such as "lockout" missing?`)
	equal(t, "with a number", parse(t, "a = 100/1m 30s fixed")["a"].Period, 90*time.Second)
}
