package ratelimit_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/ratelimit/ratelimit"
)

// A switchable is a Limiter that an operator can turn off.
type switchable struct {
	off  atomic.Bool
	next ratelimit.Limiter
}

func (s *switchable) Allow(ctx context.Context, checks ...ratelimit.Check) (ratelimit.Decision, error) {
	if s.off.Load() {
		return ratelimit.Decision{Allowed: true}, nil
	}
	// Pass ctx on, so that WithRefundIf and WithReservation reach the inner limiter.
	return s.next.Allow(ctx, checks...)
}

// A Limiter of your own can stand in front of a PolicyLimiter.
func ExampleLimiter() {
	limiter := &switchable{next: ratelimit.InMemory(ratelimit.PerHour(1))}
	handler := ratelimit.Middleware(limiter)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	get := func() int {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
		return w.Code
	}

	fmt.Println("on:", get(), get())
	limiter.off.Store(true)
	fmt.Println("off:", get(), get())
	// Output:
	// on: 200 429
	// off: 200 200
}
