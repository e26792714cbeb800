package ratelimit_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

func TestAnOverrideTakesThePlaceOfThePolicyAndItsPlans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		record, events := recordEvents()
		l := newLimiter(t, parse(t, "Api = 2/day; api.pro = 9/day; only.free = 1/day"), record)
		own := Check{Policy: "api", Plan: "pro", Override: new(ratelimit.Monthly(5))}
		equal(t, "admitted", admitted(t, l, 9, own), 5)
		events()
		d := allow(t, l, own)
		equal(t, "the decision's policy and limit", fmt.Sprint(d.Policy, d.Limit), "api5")
		equal(t, "events", events(), "api:refused")
		equal(t, "left on the plan", admitted(t, l, 9, Check{Policy: "api", Plan: "pro"}), 4)

		own = Check{Policy: "only", Plan: "free", Override: new(ratelimit.Monthly(3))}
		equal(t, "on a name that has only plans", admitted(t, l, 9, own), 3)
		_, err := l.Allow(t.Context(), Check{Policy: "other", Override: new(ratelimit.Monthly(3))})
		isError(t, err, ratelimit.ErrUnknownPolicy)
	})
}

func TestThePolicyLendsItsSettings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		captureLog(t)
		store := newSpyStore()
		l := newLimiter(t, parse(t, "a = unlimited cost 2 lockout 9h fail-closed; trial = 1/day dry-run"), ratelimit.WithStore(store))
		lent := Check{Policy: "a", Key: "lent", Override: new(ratelimit.PerHour(6))}
		equal(t, "admitted at the policy's cost", admitted(t, l, 9, lent), 3)
		equal(t, "its lockout", allow(t, l, lent).RetryAfter, 9*time.Hour)

		own := Check{Policy: "a", Key: "own", Override: new(parse(t, "p = 6/hour cost 3 lockout 2h fail-open")["p"])}
		equal(t, "admitted at its own cost", admitted(t, l, 9, own), 2)
		equal(t, "its own lockout", allow(t, l, own).RetryAfter, 2*time.Hour)
		equal(t, "under a dry run", admitted(t, l, 9, Check{Policy: "trial", Override: new(ratelimit.PerHour(6))}), 9)

		time.Sleep(time.Second)
		store.err.Store(new(errors.New("down")))
		_, err := l.Allow(t.Context(), lent)
		isError(t, err, ratelimit.ErrUnavailable)
		equal(t, "it fails open by itself", allow(t, l, own).Allowed, true)
	})
}

func TestADryRunOverrideChangesNothingThatIsEnforced(t *testing.T) {
	l := newLimiter(t, parse(t, "default = 3/day"))
	trial := ratelimit.PerHour(5)
	trial.DryRun = true
	equal(t, "on trial", admitted(t, l, 9, Check{Override: &trial}), 9)
	equal(t, "enforced", admitted(t, l, 9, Check{}), 3)
}

func TestABadOverrideIsNeverAFreeRequest(t *testing.T) {
	captureLog(t)
	l := newLimiter(t, parse(t, "default = 9/day fail-open"))
	for cause, override := range map[string]Policy{
		"burst -1":      ratelimit.Monthly(-1),
		"not positive":  ratelimit.PerMinute(-1),
		"use a window":  ratelimit.PerMinute(5).In(time.UTC),
		"time/tzdata":   ratelimit.Monthly(5).In(nil),
		"the zero time": ratelimit.Monthly(5).From(time.Time{}),
		"out of range":  ratelimit.Monthly(5).From(time.Unix(1<<60, 0)),
		"burst 0":       {Rate: 5},
		"is a unit":     ratelimit.FixedWindow(5, 60),
	} {
		check := Check{Key: "k", Override: &override}
		for _, checks := range [][]Check{{check}, {{}, check}} {
			d, err := l.Allow(t.Context(), checks...)
			isError(t, err, ratelimit.ErrInvalidPolicy)
			mentions(t, err, cause)
			equal(t, "allowed", d.Allowed, false)
		}
		limit := ratelimit.Middleware(l, ratelimit.WithChecks(func(*http.Request) []Check { return []Check{check} }))
		equal(t, cause, statuses(limit(okHandler), request(alice), 1), "500")
	}
	equal(t, "left", peek(t, l, Check{}).Remaining, 9)
}

func TestARefusedOverrideIsRememberedWhateverItsAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSpyStore()
		l := newLimiter(t, parse(t, "default = 9/day"), ratelimit.WithStore(store))
		signUp := time.Date(1999, time.March, 31, 0, 0, 0, 0, time.UTC)
		for range 100 {
			allow(t, l, Check{Override: new(ratelimit.Monthly(2).From(signUp.In(time.FixedZone("", 3600))))})
		}
		equal(t, "calls", store.calls.Load(), 3)
	})
}

func TestAReservationKeepsItsOverride(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 9/day"))
		override := ratelimit.Monthly(100)
		r := reserve(t, l, Check{Override: &override})
		override = ratelimit.PerSecond(1)
		allow(t, l, Check{Key: "other", Override: &override})
		noError(t, r.Settle(t.Context(), "", 40))
		time.Sleep(day)
		equal(t, "left", peek(t, l, Check{Override: new(ratelimit.Monthly(100))}).Remaining, 60)
	})
}

func TestOverridesAllocateAndKeepNothing(t *testing.T) {
	l := newLimiter(t, parse(t, "a = 9/day; b = 9/day"))
	override, limit, ctx := new(Policy), 1000, t.Context()
	call := func() {
		limit++
		*override = ratelimit.Monthly(limit).In(time.UTC)
		_, _ = l.Allow(ctx, Check{Policy: "a", Override: override})
	}
	equal(t, "allocations", testing.AllocsPerRun(1000, call), 0)
	equal(t, "allocations among other checks", testing.AllocsPerRun(1000, func() {
		_, _ = l.Allow(ctx, Check{Policy: "a", Override: override}, Check{Policy: "b"})
	}), 0)

	before := liveHeap()
	for range 100_000 {
		call()
	}
	if grown := liveHeap() - before; grown > 100_000 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	equal(t, "keys", l.Status().Keys, 2)
}

func TestADenialIsARefusalThatNoWaitEnds(t *testing.T) {
	for name, denied := range map[string]Check{
		"a plan":           {Policy: "api", Plan: "banned"},
		"Deny":             {Policy: "api", Override: new(ratelimit.Deny())},
		"a month of 0":     {Policy: "api", Override: new(ratelimit.Monthly(0).From(time.Now()))},
		"a rate of 0":      {Policy: "api", Override: new(ratelimit.PerMinute(0))},
		"a window of 0":    {Policy: "api", Override: new(ratelimit.FixedWindow(0, day))},
		"a policy of text": {Policy: "none"},
	} {
		inBubble(t, name, func(t *testing.T) {
			record, events := recordEvents()
			store := newSpyStore()
			l := newLimiter(t, parse(t, "rate = 9/s; api = 9/day fail-open; api.banned = deny; none = 0/day"), ratelimit.WithStore(store), record)
			checks := []Check{{Policy: "rate"}, denied}

			d := allow(t, l, checks...)
			equal(t, "decision", d, Decision{Oversized: true, Index: 1, Policy: d.Policy})
			equal(t, "events", events(), d.Policy+":refused")
			equal(t, "peeked", peek(t, l, checks...), d)
			equal(t, "reserved", reserve(t, l, checks...).Decision, d)
			isError(t, l.Wait(t.Context(), checks...), ratelimit.ErrCostExceedsLimit)

			outer := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(9)))
			inner := ratelimit.Middleware(l, ratelimit.WithChecks(func(*http.Request) []Check { return checks }))
			w := serve(outer(inner(okHandler)), request(alice))
			equal(t, "status", w.Code, http.StatusTooManyRequests)
			equal(t, "headers", fmt.Sprint(w.Header()), "map[Cache-Control:[no-store] Content-Type:[application/problem+json]]")
			equal(t, "calls to the store", store.calls.Load(), 0)
		})
	}
}

func TestADenialCanBeADryRun(t *testing.T) {
	record, events := recordEvents()
	l := newLimiter(t, parse(t, "default = deny dry-run"), record)
	equal(t, "admitted", admitted(t, l, 1, Check{}), 1)
	equal(t, "events", events(), "default:would_refuse")
}

func TestACountOfZeroInNewLimiterNamesDeny(t *testing.T) {
	for _, policy := range []Policy{ratelimit.Monthly(0), ratelimit.PerMinute(0), {Rate: 5}} {
		_, err := ratelimit.NewLimiter(Policies{"a": policy})
		mentions(t, err, "Deny()")
	}
}

func TestAnOverrideCanBeUnlimited(t *testing.T) {
	l := newLimiter(t, parse(t, "default = 1/day"))
	unlimited := Check{Override: &Policy{Rate: rate.Inf}}
	equal(t, "admitted", admitted(t, l, 9, unlimited), 9)
	equal(t, "decision", allow(t, l, unlimited), Decision{Allowed: true})
	equal(t, "keys", l.Status().Keys, 0)
}

func TestALentCostAboveTheOverrideIsOversized(t *testing.T) {
	l := newLimiter(t, parse(t, "default = 100/hour cost 5"))
	d, err := l.Allow(t.Context(), Check{Override: new(ratelimit.PerHour(3))})
	isError(t, err, ratelimit.ErrCostExceedsLimit)
	equal(t, "oversized", d.Oversized, true)
}

func TestTwoOverridesOnOneStateMustCountAlike(t *testing.T) {
	l := newLimiter(t, parse(t, "default = 100/hour"))
	month := Check{Override: new(ratelimit.Monthly(100))}
	_, err := l.Allow(t.Context(), Check{Override: new(ratelimit.PerSecond(10))}, month)
	isError(t, err, ratelimit.ErrInvalidPolicy)
	equal(t, "left after two alike", allow(t, l, month, Check{Override: new(ratelimit.Monthly(100))}).Remaining, 98)
}
