package metrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/metrics"
)

func TestCountsFollowThePoliciesInForce(t *testing.T) {
	policy := ratelimit.PerHour(1)
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"kept": policy, "removed": policy})
	if err != nil {
		t.Fatal(err)
	}
	counter := metrics.NewCounter(limiter)
	counter.Add(&ratelimit.Event{Policy: "kept", Result: ratelimit.Refused, Degraded: true})
	counter.Add(&ratelimit.Event{Policy: "kept", Result: ratelimit.WouldRefuse, Waited: 1500 * time.Millisecond})
	counter.Add(&ratelimit.Event{Policy: "removed", Result: ratelimit.Allowed})

	if err := limiter.SetPolicies(ratelimit.Policies{"kept": policy, "new": policy}); err != nil {
		t.Fatal(err)
	}

	const want = "map[kept:{map[allowed:0 refused:1 would_refuse:1] 1 1 1.5} new:{map[allowed:0 refused:0 would_refuse:0] 0 0 0}]"
	if got := fmt.Sprint(counter.Counts()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAPolicyThatAMiddlewareKeepsIsStillCounted(t *testing.T) {
	limiter := ratelimit.InMemory(ratelimit.PerHour(1))
	counter := metrics.NewCounter(limiter)
	limiter.Observe(func(_ context.Context, e ratelimit.Event) { counter.Add(&e) })
	handler := ratelimit.Middleware(limiter)(http.NotFoundHandler())
	if err := limiter.SetPolicies(ratelimit.Policies{"new": ratelimit.PerHour(1)}); err != nil {
		t.Fatal(err)
	}

	for want := range int64(3) {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		if got := counter.Counts()["default"].ByResult; got[ratelimit.Allowed] != 1 || got[ratelimit.Refused] != want {
			t.Errorf("got %v, want 1 allowed and %d refused", got, want)
		}
	}
}

func TestAddDoesNotAllocate(t *testing.T) {
	counter := metrics.NewCounter(ratelimit.InMemory(ratelimit.PerHour(1)))
	event := ratelimit.Event{Policy: "default", Degraded: true}

	allocs := testing.AllocsPerRun(100, func() {
		e := event // An observer has its own copy, which must stay on the stack.
		counter.Add(&e)
	})
	if allocs != 0 {
		t.Errorf("got %v allocations for each event, want 0", allocs)
	}
}
