package ratelimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

func TestClientIsServedAgainAfterAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Made inside the bubble, the limiter runs on its fake clock.
		limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)))
		handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

		for i, want := range []int{http.StatusOK, http.StatusTooManyRequests, http.StatusOK} {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
			if w.Code != want {
				t.Errorf("request %d: got %d, want %d", i+1, w.Code, want)
			}
			time.Sleep(30 * time.Minute) // takes no real time
		}
	})
}

// Test your limits without sleeping, in a testing/synctest bubble.
func Example_testing() {
	// Copy this test into a _test.go file. An example has no *testing.T to call it with.
	_ = TestClientIsServedAgainAfterAnHour
}
