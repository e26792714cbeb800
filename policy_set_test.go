package ratelimit_test

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/ratelimit/ratelimit"
)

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

func TestAnUnknownPolicyCostsLittleAmongManyPlans(t *testing.T) {
	policies := Policies{}
	for i := range 20_000 {
		policies[fmt.Sprint("api.", i)] = ratelimit.PerHour(1)
	}
	l := newLimiter(t, policies)
	askForTypo := func() {
		_, err := l.Allow(t.Context(), Check{Policy: "typo"})
		mentions(t, err, `use one of ["api.0" "api.1"`)
	}
	askForTypo()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	askForTypo()
	runtime.ReadMemStats(&after)
	if bytes := after.TotalAlloc - before.TotalAlloc; bytes > 20_000 {
		t.Errorf("%d bytes for one error", bytes)
	}
}
