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

func TestAClientThatObeysTheIETFHeaderIsNeverRefused(t *testing.T) {
	const name = `a "quoted\" name`
	for i, policy := range []ratelimit.Policy{
		ratelimit.PerMinute(7),
		ratelimit.Per(5, 100*time.Millisecond),
		{Rate: 0.3, Burst: 10, Cost: 4},
		ratelimit.FixedWindow(9, time.Minute),
		ratelimit.SlidingWindow(9, time.Minute),
		ratelimit.Monthly(9),
		{Rate: 1, Burst: 3, Lockout: time.Minute},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, err := ratelimit.NewLimiter(ratelimit.Policies{name: policy})
				noError(t, err)
				h := ratelimit.Middleware(l, ratelimit.WithPolicy(name), ratelimit.WithHeaders(ratelimit.HeadersIETF))(http.NotFoundHandler())
				for range 100 {
					w := httptest.NewRecorder()
					h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
					equal(t, "status", w.Code, http.StatusNotFound)
					equal(t, "the policy has a window", parameter(t, w.Header(), "RateLimit-Policy", name, "w") > 0, true)
					if parameter(t, w.Header(), "RateLimit", name, "a") < int64(max(1, policy.Cost)) {
						time.Sleep(time.Duration(parameter(t, w.Header(), "RateLimit", name, "w")) * time.Second)
					}
				}
			})
		})
	}
}

// parameter reads a header as a structured list of the one named item.
func parameter(t *testing.T, h http.Header, header, name, parameter string) int64 {
	list, err := httpsfv.UnmarshalList(h.Values(header))
	noError(t, err)
	equal(t, "items", len(list), 1)
	item := list[0].(httpsfv.Item)
	equal(t, "name", item.Value, any(name))
	value, _ := item.Params.Get(parameter)
	return value.(int64)
}
