package e2e

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/httprate"

	"github.com/ratelimit/ratelimit"
)

// The pauses are random nanoseconds, so no share is exactly half a token. httprate rounds
// that up, and we round it down.
func TestASlidingWindowDecidesAsHTTPRateDoes(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 9))
			limit := 1 + random.IntN(30)
			// httprate's windows start when it is made. These periods start then too.
			period := []time.Duration{time.Second, 10 * time.Second, time.Minute, time.Hour}[random.IntN(4)]
			ours := ratelimit.InMemory(ratelimit.SlidingWindow(limit, period))
			theirs := httprate.NewRateLimiter(limit, period)

			for step := range 500 {
				time.Sleep(time.Duration(random.ExpFloat64() * float64(period) / float64(limit)))
				cost := 1 + random.IntN(min(limit, 2))
				d, err := ours.Allow(t.Context(), ratelimit.Check{Key: "k", Cost: cost})
				noError(t, err)

				w := httptest.NewRecorder()
				r := httptest.NewRequestWithContext(httprate.WithIncrement(t.Context(), cost), http.MethodGet, "/", nil)
				allowed := !theirs.OnLimit(w, r, "k")
				remaining := w.Header().Get("X-RateLimit-Remaining")
				if d.Allowed != allowed || strconv.Itoa(d.Remaining) != remaining {
					t.Fatalf("%d/%v, step %d: got %+v, want allowed %v with %s left", limit, period, step, d, allowed, remaining)
				}
			}
		})
	}
}
