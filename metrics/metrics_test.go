package metrics_test

import (
	"fmt"
	"testing"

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
	counter.Add(&ratelimit.Event{Policy: "kept", Result: ratelimit.WouldRefuse})
	counter.Add(&ratelimit.Event{Policy: "removed", Result: ratelimit.Allowed})

	if err := limiter.SetPolicies(ratelimit.Policies{"kept": policy, "new": policy}); err != nil {
		t.Fatal(err)
	}

	const want = "map[kept:{map[allowed:0 refused:1 would_refuse:1] 1} new:{map[allowed:0 refused:0 would_refuse:0] 0}]"
	if got := fmt.Sprint(counter.Counts()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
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
