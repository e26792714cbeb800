package ratelimit_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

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

func TestADryRunChangesNoResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		record, events := recordEvents()
		l := newLimiter(t, parse(t, "default = 9/hour; trial = 1/hour dry-run"), record)
		with := ratelimit.Middleware(l, ratelimit.WithPolicy("trial", "default"), everyFamily)(okHandler)
		without := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(9)), everyFamily)(okHandler)
		for range 2 {
			equal(t, "headers", limitHeaders(serve(with, request(alice)).Header()), limitHeaders(serve(without, request(alice)).Header()))
		}
		equal(t, "events", events(), "trial:allowed default:allowed trial:would_refuse default:allowed")
		plans := newLimiter(t, parse(t, "default = 10/hour; default.next = 2/hour sliding dry-run"), record)
		noError(t, reserve(t, plans, Check{Plan: "next"}).Settle(t.Context(), "default", 0))
		equal(t, "beside an enforced plan", admitted(t, plans, 20, Check{}, Check{Plan: "next"}), 10)
		equal(t, "the plan's own verdicts", strings.Count(events(), "default.next:would_refuse"), 18)
		allow(t, plans, Check{Plan: "next"})
		equal(t, "the enforced usage stands", peek(t, plans, Check{}).Remaining, 0)
		events()
		for _, cost := range []int{-1, 2} {
			equal(t, "a cost that can't pass", allow(t, l, Check{Policy: "trial", Cost: cost}), Decision{Allowed: true})
			equal(t, "its event", events(), "trial:would_refuse")
		}
	})
}
