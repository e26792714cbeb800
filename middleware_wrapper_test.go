package ratelimit_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

// A blockList embeds a limiter, and so has its Reserve as well as an Allow of its own.
type blockList struct{ *ratelimit.PolicyLimiter }

func (b blockList) Allow(ctx context.Context, checks ...Check) (Decision, error) {
	if checks[0].Key == "203.0.113.8" {
		return Decision{Policy: "blocked", RetryAfter: time.Hour}, nil
	}
	return b.PolicyLimiter.Allow(ctx, checks...)
}

var checkPassword = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Password") != "right" {
		w.WriteHeader(http.StatusUnauthorized)
	}
})

func TestAWrappersAllowDecidesAndRefundsWorkThroughIt(t *testing.T) {
	h := ratelimit.Middleware(blockList{ratelimit.InMemory(ratelimit.PerHour(2))}, unlessUnauthorized)(checkPassword)
	equal(t, "blocked", statuses(h, request(bob, "Password", "right"), 1), "429")
	equal(t, "right", statuses(h, request(alice, "Password", "right"), 4), "200 200 200 200")
	equal(t, "wrong", statuses(h, request(alice), 3), "401 401 429")
}

func TestAHandlerSettlesWhatEachLimiterInsideAWrapperCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := ratelimit.InMemory(ratelimit.PerHour(100))
		second := ratelimit.InMemory(ratelimit.PerHour(50))
		var kept context.Context
		both := limiterFunc(func(ctx context.Context, checks ...Check) (Decision, error) {
			kept = context.WithoutCancel(ctx)
			_, _ = first.Allow(kept, checks...)
			return second.Allow(ctx, checks...)
		})
		h := ratelimit.Middleware(both, ratelimit.WithReservation())(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = first.Allow(kept, Check{Key: "later"})
			reservation := ratelimit.ReservationFrom(r.Context())
			equal(t, "the decision", reservation.Decision.Limit, 50)
			isError(t, reservation.Settle(r.Context(), "typo", 1), ratelimit.ErrUnknownPolicy)
			noError(t, reservation.Settle(r.Context(), "", 30))
		}))

		serve(h, request(alice))
		equal(t, "the first", peek(t, first, Check{Key: "203.0.113.7"}).Remaining, 70)
		equal(t, "the second", peek(t, second, Check{Key: "203.0.113.7"}).Remaining, 20)
		equal(t, "a later call with the same context", peek(t, first, Check{Key: "later"}).Remaining, 99)
	})
}

func TestAWrapperThatLosesItsContextIsLogged(t *testing.T) {
	log := captureLog(t)
	l := ratelimit.InMemory(ratelimit.PerHour(9))
	allowListed := limiterFunc(func(context.Context, ...Check) (Decision, error) { return Decision{Allowed: true}, nil })
	forgetful := limiterFunc(func(_ context.Context, checks ...Check) (Decision, error) { return l.Allow(t.Context(), checks...) })

	statuses(ratelimit.Middleware(allowListed, unlessUnauthorized)(okHandler), request(alice), 2)
	equal(t, "lines when nothing was charged", log.Lines(), 0)
	statuses(ratelimit.Middleware(forgetful, unlessUnauthorized)(okHandler), request(alice), 2)
	equal(t, "lines", log.Lines(), 1)
	mentions(t, log, "must pass its context on")
}

func TestWhatAnObserverChargesIsNotRefunded(t *testing.T) {
	audit := ratelimit.InMemory(ratelimit.PerHour(2))
	l := ratelimit.InMemory(ratelimit.PerHour(9))
	l.Observe(func(ctx context.Context, _ ratelimit.Event) { _, _ = audit.Allow(ctx, Check{}) })
	statuses(ratelimit.Middleware(blockList{l}, unlessUnauthorized)(okHandler), request(alice), 3)
	equal(t, "left for the observer", peek(t, audit, Check{}).Remaining, 0)
}
