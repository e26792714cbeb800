package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/ratelimit/ratelimit"
)

// awkwardName has both of the characters that a structured header must escape.
const awkwardName = `a "quoted\" name`

func TestAClientThatObeysTheIETFHeaderIsNeverRefused(t *testing.T) {
	policies := []ratelimit.Policy{
		ratelimit.PerMinute(7),
		ratelimit.Per(5, 100*time.Millisecond),
		{Rate: 0.3, Burst: 10, Cost: 4},
		ratelimit.FixedWindow(9, time.Minute),
		ratelimit.SlidingWindow(9, time.Minute),
		ratelimit.Monthly(9),
		{Rate: 1, Burst: 3, Lockout: time.Minute},
	}
	for i, policy := range policies {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { obeyIETFHeader(t, policy) })
		})
	}
}

// obeyIETFHeader sends requests as fast as the RateLimit header says that it may.
func obeyIETFHeader(t *testing.T, policy ratelimit.Policy) {
	l, err := ratelimit.NewLimiter(ratelimit.Policies{awkwardName: policy})
	noError(t, err)
	limit := ratelimit.Middleware(l, ratelimit.WithPolicy(awkwardName), ratelimit.WithHeaders(ratelimit.HeadersIETF))
	handler := limit(http.NotFoundHandler())
	cost := int64(max(1, policy.Cost))

	for range 100 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		equal(t, "status", w.Code, http.StatusNotFound)
		equal(t, "the policy has a window", parameter(t, w.Header(), "RateLimit-Policy", "w") > 0, true)

		available := parameter(t, w.Header(), "RateLimit", "a")
		if available < cost {
			seconds := parameter(t, w.Header(), "RateLimit", "w")
			time.Sleep(time.Duration(seconds) * time.Second)
		}
	}
}

// parameter reads a header as a structured list whose one item is awkwardName, and
// returns one of that item's parameters.
func parameter(t *testing.T, h http.Header, header, key string) int64 {
	list, err := httpsfv.UnmarshalList(h.Values(header))
	noError(t, err)
	equal(t, "items", len(list), 1)

	item := list[0].(httpsfv.Item)
	equal(t, "name", item.Value, any(awkwardName))
	value, _ := item.Params.Get(key)
	return value.(int64)
}
