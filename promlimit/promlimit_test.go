package promlimit_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/tally/tallytest"
	"github.com/ratelimit/ratelimit/promlimit"
)

func TestScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewPedanticRegistry()
		register := func(name string, l *ratelimit.PolicyLimiter) error {
			return promlimit.Register(prometheus.WrapRegistererWith(prometheus.Labels{"l": name}, registry), l)
		}
		scrape := func(series int, want string) {
			t.Helper()
			w := httptest.NewRecorder()
			promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
			body := w.Body.String()
			for line := range strings.Lines(want) {
				if !strings.Contains(body, "\nratelimit_"+strings.TrimSpace(line)+"\n") {
					t.Errorf("no %s", line)
				}
			}
			if strings.Count(body, "\nratelimit_requests_total{") != series || strings.Contains(body, "s3cret") {
				t.Errorf("want %d series of requests, and no client's text, in:\n%s", series, body)
			}
		}
		shared, memory, traffic := tallytest.Limiters(t)
		if err := errors.Join(register("shared", shared), register("memory", memory)); err != nil {
			t.Fatal(err)
		}
		if register("memory", memory) == nil || register("nil", nil) == nil {
			t.Error("a second or a nil limiter was registered")
		}
		scrape(12, `requests_total{l="shared",policy="api.pro",result="refused"} 0
			store_up{l="shared"} 1`)

		traffic()
		scrape(12, `requests_total{l="shared",policy="api",result="allowed"} 4
			requests_total{l="shared",policy="api",result="refused"} 5
			requests_total{l="shared",policy="trial",result="would_refuse"} 4
			requests_total{l="memory",policy="default",result="allowed"} 5
			degraded_total{l="shared",policy="api"} 4
			store_duration_seconds_bucket{l="shared",le="0.0005"} 0
			store_duration_seconds_bucket{l="shared",le="0.001"} 8
			store_up{l="shared"} 0
			keys{l="memory"} 3
			evictions_total{l="memory"} 2`)

		if err := shared.SetPolicies(ratelimit.Policies{"new": ratelimit.PerHour(1)}); err != nil {
			t.Fatal(err)
		}
		scrape(6, `requests_total{l="shared",policy="new",result="allowed"} 0`)
	})
}
