package ratelimit_test

import (
	"net/http"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestAMiddlewareKeepsTheLastLimitOfADroppedPolicy(t *testing.T) {
	byChecks := ratelimit.WithChecks(func(*http.Request) []Check { return []Check{{Policy: "api"}} })
	for name, build := range map[string]func(*ratelimit.PolicyLimiter) func(http.Handler) http.Handler{
		"WithPolicy": func(l *ratelimit.PolicyLimiter) func(http.Handler) http.Handler {
			return ratelimit.Middleware(l, ratelimit.WithPolicy("API"))
		},
		"WithChecks": func(l *ratelimit.PolicyLimiter) func(http.Handler) http.Handler {
			return ratelimit.Middleware(l, byChecks, unlessUnauthorized)
		},
		"a wrapper": func(l *ratelimit.PolicyLimiter) func(http.Handler) http.Handler {
			return ratelimit.Middleware(limiterFunc(l.Allow), byChecks)
		},
	} {
		t.Run(name, func(t *testing.T) {
			log := captureLog(t)
			l := newLimiter(t, parse(t, "api = 1/day fixed"))
			h := build(l)(checkPassword)

			// No request sees the last limit before it is dropped.
			noError(t, l.SetPolicies(Policies{"Api": ratelimit.PerHour(2)}))
			noError(t, l.SetPolicies(parse(t, "other = 9/s")))
			equal(t, "dropped", statuses(h, request(alice), 3), "401 401 429")
			noError(t, l.SetPolicies(parse(t, "other = 8/s")))
			equal(t, "after another reload", statuses(h, request(alice), 1), "429")
			equal(t, "lines logged", log.Lines(), 1)
			mentions(t, log, "policy=Api limit=2/hour")

			_, err := l.Allow(t.Context(), Check{Policy: "api"})
			isError(t, err, ratelimit.ErrUnknownPolicy)

			noError(t, l.SetPolicies(parse(t, "api = 3/hour")))
			equal(t, "put back", statuses(h, request(alice), 2), "401 429")
		})
	}
}

func TestWhichPlansAMiddlewareKeeps(t *testing.T) {
	captureLog(t)
	l := newLimiter(t, parse(t, "other = 9/s"))
	noError(t, l.SetPolicies(parse(t, "api = 1/hour; api.pro = 5/hour; daily.free = 2/day; daily.pro = 7/day")))
	h := ratelimit.Middleware(l, ratelimit.WithChecks(func(r *http.Request) []Check {
		return []Check{{Policy: r.Header.Get("Policy"), Plan: r.Header.Get("Plan")}}
	}))(okHandler)
	limitOf := func(policy, plan string) string {
		return serve(h, request(alice, "Policy", policy, "Plan", plan)).Header().Get("X-RateLimit-Limit")
	}

	noError(t, l.SetPolicies(parse(t, "api = 1/hour; daily.pro = 7/day; brief = 4/s")))
	equal(t, "a plan that has a base to fall back on", limitOf("api", "pro"), "1")
	equal(t, "one that has none", limitOf("daily", "free"), "2")

	noError(t, l.SetPolicies(parse(t, "other = 9/s")))
	equal(t, "a plan whose base has gone too", limitOf("api", "pro"), "5")
	equal(t, "a name that came and went", statuses(h, request(alice, "Policy", "brief"), 1), "500")
}

func TestAPlanThatIsNamedDirectlyOutlastsReloads(t *testing.T) {
	captureLog(t)
	for _, reload := range []string{"a.pro = 20/hour", "a = 1/hour", "other = 1/s"} {
		l := newLimiter(t, parse(t, "first = 1/s"))
		noError(t, l.SetPolicies(parse(t, "a = 1/hour; a.pro = 20/hour")))
		settle := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			noError(t, ratelimit.ReservationFrom(r.Context()).Settle(r.Context(), "a.pro", 10))
		})
		h := ratelimit.Middleware(limiterFunc(l.Allow), ratelimit.WithPolicy("a.pro"), ratelimit.WithReservation())(settle)

		equal(t, "before", statuses(h, request(alice), 1), "200")
		noError(t, l.SetPolicies(parse(t, reload)))
		equal(t, reload, statuses(h, request(alice), 2), "200 429")
	}
}
