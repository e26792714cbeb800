package ratelimit_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

var everyFamily = ratelimit.WithHeaders(ratelimit.HeadersX | ratelimit.HeadersSplit | ratelimit.HeadersIETF)

// limitHeaders lists every value of every family, and Retry-After.
func limitHeaders(h http.Header) string {
	var values []string
	for _, name := range []string{
		"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset",
		"RateLimit-Policy", "RateLimit", "Retry-After",
	} {
		values = append(values, h.Values(name)...)
	}
	return strings.Join(values, " ")
}

func TestHeaderFamilies(t *testing.T) {
	for families, want := range map[ratelimit.Headers][2]string{
		ratelimit.HeadersX:     {"2 1 946684831", "2 0 946684861 30"},
		ratelimit.HeadersSplit: {"2 1 30", "2 0 60 30"},
		ratelimit.HeadersIETF:  {`"default";q=2;w=60 "default";a=1;w=30;r=1;t=30`, `"default";q=2;w=60 "default";a=0;w=30;r=0;t=30 30`},
		ratelimit.HeadersNone:  {"", "30"},
	} {
		inBubble(t, fmt.Sprint(families), func(t *testing.T) {
			time.Sleep(time.Millisecond) // the times round up
			h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(2)), ratelimit.WithHeaders(families))(okHandler)
			equal(t, "allowed", limitHeaders(serve(h, request(alice)).Header()), want[0])
			serve(h, request(alice))
			time.Sleep(time.Millisecond)
			equal(t, "refused", limitHeaders(serve(h, request(alice)).Header()), want[1])
		})
	}
}

func TestThePolicyWindowIsWholeSeconds(t *testing.T) {
	for want, policy := range map[string]Policy{
		"q=50;w=1":  ratelimit.Per(5, 100*time.Millisecond),
		"q=3;w=1":   {Rate: 3, Burst: 1},
		"q=4;w=2":   {Rate: 2, Burst: 3},
		"q=7;w=60":  ratelimit.PerMinute(7),
		"q=20;w=12": {Rate: ratelimit.PerMinute(100).Rate, Burst: 20},
	} {
		h := ratelimit.Middleware(ratelimit.InMemory(policy), everyFamily)(okHandler)
		equal(t, "RateLimit-Policy", serve(h, request(alice)).Header().Get("RateLimit-Policy"), `"default";`+want)
	}
}

func TestHeadersForAnotherLimitersDecisions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for want, d := range map[string]Decision{
			"":  {Allowed: true, Remaining: 5},
			"1": {},
			`3 0 946684800 3 0 0 "a??\"";q=3 "a??\"";a=0;w=1;r=0;t=1`: {Allowed: true, Policy: "a\r\n\"", Limit: 3, Remaining: -1, ResetAfter: -1},
		} {
			h := ratelimit.Middleware(limiterFunc(func(context.Context, ...Check) (Decision, error) { return d, nil }), everyFamily)(okHandler)
			equal(t, "headers", limitHeaders(serve(h, request(alice)).Header()), want)
		}
		huge := limiterFunc(func(context.Context, ...Check) (Decision, error) {
			return Decision{Limit: math.MaxInt, Remaining: math.MaxInt, ResetAfter: math.MaxInt64, RetryAfter: math.MaxInt64}, nil
		})
		mentions(t, serve(ratelimit.Middleware(huge, everyFamily)(okHandler), request(alice)).Header(), ";a=999999999999999;w=9223372037;")
	})
}

func TestStackedMiddlewaresShowTheLeastRemaining(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := func(n int) func(http.Handler) http.Handler {
			return ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(n)), everyFamily)
		}
		want := limitHeaders(serve(limit(2)(okHandler), request(alice)).Header())
		equal(t, "tighter outside", limitHeaders(serve(limit(2)(limit(10)(okHandler)), request(alice)).Header()), want)
		equal(t, "tighter inside", limitHeaders(serve(limit(10)(limit(2)(okHandler)), request(alice)).Header()), want)

		ietfOnly := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(1)), ratelimit.WithHeaders(ratelimit.HeadersIETF))
		mixed := limit(10)(ietfOnly(okHandler))
		serve(mixed, request(alice))
		equal(t, "a refusal in another family", serve(mixed, request(alice)).Header().Get("X-RateLimit-Remaining"), "0")

		refusing := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ratelimit.Refuse(w, r, Decision{Policy: "own", Limit: 9, Remaining: 4, RetryAfter: time.Second})
		})
		equal(t, "a handler's own refusal", limitHeaders(serve(limit(2)(refusing), request(alice)).Header()),
			`9 4 946684800 9 4 0 "own";q=9 "own";a=4;w=1;r=4;t=1 1`)
	})
}

func TestNumbersOfEveryLength(t *testing.T) {
	for _, n := range []int{1, 9, 10, 99, 100, 999, 1000, 9999, 10_000, 1 << 40} {
		h := serve(ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(n)))(okHandler), request(alice)).Header()
		equal(t, "numbers", h.Get("X-RateLimit-Limit")+" "+h.Get("X-RateLimit-Remaining"), fmt.Sprint(n, n-1))
	}
}

func TestAddingToOneHeaderLeavesTheOthers(t *testing.T) {
	h := serve(ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(5)))(okHandler), request(alice)).Header()
	h.Add("X-RateLimit-Limit", "upstream")
	equal(t, "Remaining", h.Get("X-RateLimit-Remaining"), "4")
}

func TestAHandlerCanWriteTheMiddlewaresHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const all = ratelimit.HeadersX | ratelimit.HeadersSplit | ratelimit.HeadersIETF
		limited := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(1)), ratelimit.WithHeaders(all))(okHandler)
		l := ratelimit.InMemory(ratelimit.PerMinute(1))
		for range 2 {
			want := serve(limited, request(alice)).Header()
			want.Del("Content-Type")
			want.Del("Cache-Control")
			got := http.Header{}
			all.Write(got, allow(t, l, Check{}))
			equal(t, "headers", fmt.Sprint(got), fmt.Sprint(want))
		}

		got := http.Header{}
		all.Write(got, Decision{Allowed: true})
		all.Write(got, Decision{})
		equal(t, "with no limit, and after an error", len(got), 0)
	})
}

func TestHeadersInAFormatOfTheUsersOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		iso := ratelimit.WithHeaderFunc(func(h http.Header, d Decision) {
			h.Set("X-Ratelimit-Reset", time.Now().Add(d.ResetAfter).UTC().Format(time.RFC3339))
		})
		alone := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(1)), iso)(okHandler)
		equal(t, "allowed", fmt.Sprint(serve(alone, request(alice)).Header()), "map[X-Ratelimit-Reset:[2000-01-01T00:01:00Z]]")
		refused := serve(alone, request(alice)).Header()
		equal(t, "refused", refused.Get("X-Ratelimit-Reset")+" "+refused.Get("Retry-After"), "2000-01-01T00:01:00Z 60")

		beside := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(1)), iso, ratelimit.WithHeaders(ratelimit.HeadersX))
		both := serve(beside(okHandler), request(alice)).Header()
		equal(t, "beside a family", both.Get("X-Ratelimit-Reset")+" "+both.Get("X-Ratelimit-Limit"), "2000-01-01T00:01:00Z 1")
	})
}

func TestStackedHeaderFuncsShowTheTightestLimit(t *testing.T) {
	layer := func(policy Policy) func(http.Handler) http.Handler {
		return ratelimit.Middleware(ratelimit.InMemory(policy), ratelimit.WithHeaderFunc(func(h http.Header, d Decision) {
			h.Set("Left", fmt.Sprint(d.Remaining))
		}))
	}
	two, hundred := ratelimit.PerHour(2), ratelimit.PerHour(100)
	for _, c := range []struct {
		outer, inner Policy
		left         string
	}{{two, hundred, "1"}, {hundred, two, "1"}, {hundred, ratelimit.Deny(), "0"}} {
		w := serve(layer(c.outer)(layer(c.inner)(okHandler)), request(alice))
		equal(t, fmt.Sprint(c.outer, " around ", c.inner), w.Header().Get("Left"), c.left)
	}
}
