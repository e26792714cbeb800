package ratelimit_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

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

func TestAWrongPolicyTextNamesItsLineAndWord(t *testing.T) {
	tests := map[string]string{
		"b = 5/fortnight":               `"fortnight"`,
		"b = 5/s Brust 9":               `"Brust"`,
		"b = five/s":                    `"five"`,
		"b = -5/s":                      `"-5"`,
		"b = 0/s":                       `"0"`,
		"b = 1,000/s":                   `"1,000"`,
		"b = 1.000/s burst 5":           `"1.000"`,
		"b = 1.5/s":                     `"1.5"`,
		"b = 99999999999999999999/s":    `"99999999999999999999"`,
		"b = 5/15m 15m":                 `"lockout" missing`,
		"b = 5 s":                       `"s"`,
		"b = 5/0s":                      `"0"`,
		"b = 5/2 months":                `"months"`,
		"b = 5/999999999d":              `"d": that is over 100 years`,
		"b = 5/s fixed sliding":         `"sliding"`,
		"b = 5/s fixed burst 9":         `"burst"`,
		"b = 5/month sliding":           `"sliding"`,
		"b = unlimited burst 5":         `"burst"`,
		"b = 5/s cost 1 cost 2":         `"cost"`,
		"b = 5/s fail-open fail-closed": `"fail-closed"`,
		"b = 5/s fail-soft":             `"fail-soft"`,
		"b = 5/s lockout":               "ends early",
		"b = 5/s cost 6":                "cost 6 is above burst 5",
		"b =":                           "ends early",
		"5/s":                           `"5/s"`,
		"my api = 5/s":                  `"my api"`,
		"A = 5/s":                       `"A": this name is used twice`,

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
