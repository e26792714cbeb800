package ratelimit_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit"
)

// A client may send one request each 50 ms. Those that come sooner wait, where they would get a 429.
func ExampleWithQueue() {
	limiter := ratelimit.InMemory(ratelimit.Per(1, 50*time.Millisecond))
	limit := ratelimit.Middleware(limiter, ratelimit.WithQueue(10, 5*time.Second))
	handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	start := time.Now()
	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
		fmt.Println(w.Code)
	}
	fmt.Println("paced:", time.Since(start) >= 100*time.Millisecond)
	// Output:
	// 200
	// 200
	// 200
	// paced: true
}

// Six requests come together. Two run at a time, and the others wait for a slot.
func ExampleWithQueue_inFlight() {
	limit := ratelimit.MaxInFlight(2, ratelimit.WithQueue(4, 30*time.Second))
	export := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(10 * time.Millisecond) }))

	statuses := make([]int, 6)
	var wg sync.WaitGroup
	for i := range statuses {
		wg.Go(func() {
			w := httptest.NewRecorder()
			export.ServeHTTP(w, httptest.NewRequest("GET", "/export", nil))
			statuses[i] = w.Code
		})
	}
	wg.Wait()
	fmt.Println(statuses)
	// Output: [200 200 200 200 200 200]
}

// The limiter's observers, such as its metrics and its status page, hear of requests in flight too.
func ExampleWithLimiter() {
	limiter := ratelimit.InMemory(ratelimit.PerMinute(100))
	limiter.Observe(func(_ context.Context, e ratelimit.Event) { fmt.Println(e.Policy, e.Result) })

	twoAtATime := ratelimit.MaxInFlight(2, ratelimit.WithLimiter(limiter))
	handler := twoAtATime(ratelimit.Middleware(limiter)(http.NotFoundHandler()))
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))
	// Output:
	// in-flight allowed
	// default allowed
}
