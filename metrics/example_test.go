package metrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/metrics"
)

// An exporter for another metrics system is an observer and a Counter.
func Example() {
	limiter := ratelimit.InMemory(ratelimit.PerHour(2))

	// An exporter starts counting when it is set up.
	counter := metrics.NewCounter(limiter)
	limiter.Observe(func(_ context.Context, e ratelimit.Event) {
		counter.Add(&e)
	})

	for range 3 {
		if _, err := limiter.Allow(context.Background(), ratelimit.Check{Key: "user:42"}); err != nil {
			log.Fatal(err)
		}
	}

	// It reads the counts each time that it is asked for them.
	for policy, counts := range counter.Counts() {
		fmt.Println(policy, counts.ByResult, "degraded:", counts.Degraded)
	}
	// Output: default map[allowed:2 refused:1 would_refuse:0] degraded: 0
}
