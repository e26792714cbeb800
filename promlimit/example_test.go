package promlimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/promlimit"
)

// Prometheus reads how many requests each policy has allowed and refused.
func ExampleRegister() {
	limiter := ratelimit.InMemory(ratelimit.PerHour(2))
	registry := prometheus.NewRegistry() // or prometheus.DefaultRegisterer, with promhttp.Handler
	if err := promlimit.Register(registry, limiter); err != nil {
		log.Fatal(err)
	}
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}) // serve it on a private address

	for range 3 {
		if _, err := limiter.Allow(context.Background(), ratelimit.Check{Key: "user-7"}); err != nil {
			log.Fatal(err)
		}
	}

	w := httptest.NewRecorder()
	metrics.ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	for line := range strings.Lines(w.Body.String()) {
		if strings.HasPrefix(line, "ratelimit_requests_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// ratelimit_requests_total{policy="default",result="allowed"} 2
	// ratelimit_requests_total{policy="default",result="refused"} 1
	// ratelimit_requests_total{policy="default",result="would_refuse"} 0
}
