package ratelimit_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/ratelimit/ratelimit"
)

func TestSettleCorrectsOnePolicyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "calls = 10/day fixed; tokens = 1000/day fixed; free = unlimited"))
		calls, tokens := Check{Policy: "calls"}, Check{Policy: "Tokens", Cost: 100}
		r := reserve(t, l, calls, tokens, Check{Policy: "free"})
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		isError(t, r.Settle(ctx, "typo", 1), ratelimit.ErrUnknownPolicy)
		isError(t, r.Settle(ctx, "tokens", -1), ratelimit.ErrInvalidCost)
		noError(t, r.Settle(ctx, "free", 5))
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { noError(t, r.Settle(ctx, "tokens", 30)) })
		}
		wg.Wait()
		equal(t, "settled", fmt.Sprint(peek(t, l, calls).Remaining, peek(t, l, tokens).Remaining), "9 970")
		noError(t, r.Refund(ctx))
		equal(t, "the rest refunded", fmt.Sprint(peek(t, l, calls).Remaining, peek(t, l, tokens).Remaining), "10 970")
		noError(t, reserve(t, l, tokens).Settle(ctx, "tokens", 0))
		equal(t, "0 means zero", peek(t, l, tokens).Remaining, 970)
	})
}

func TestAReservationThatWasNotAllowedHasNothingToCorrect(t *testing.T) {
	l := ratelimit.InMemory(ratelimit.PerHour(2))
	allow(t, l, Check{})
	failed, err := l.Reserve(t.Context(), Check{Policy: "typo"})
	isError(t, err, ratelimit.ErrUnknownPolicy)
	for _, r := range []*ratelimit.Reservation{failed, reserve(t, l, Check{Cost: 2})} {
		equal(t, "allowed", r.Decision.Allowed, false)
		noError(t, r.Settle(t.Context(), "", 9))
		noError(t, r.Refund(t.Context()))
	}
	equal(t, "remaining", peek(t, l, Check{}).Remaining, 1)
	mentions(t, ratelimit.ReservationFrom(t.Context()).Refund(t.Context()), "WithReservation")
}

func TestAnOldReservationDoesNotUndoAnUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 10/hour; default.pro = 1000/hour"))
		r := reserve(t, l, Check{})
		allow(t, l, Check{Plan: "pro", Cost: 900})
		noError(t, r.Refund(t.Context()))
		equal(t, "remaining", peek(t, l, Check{Plan: "pro"}).Remaining, 100)
	})
}
