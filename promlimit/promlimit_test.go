package promlimit_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/metricstest"
	"github.com/ratelimit/ratelimit/promlimit"
)

// checkScrape checks that a scrape has each line of want, after the prefix "ratelimit_",
// that it has so many series of requests, and that it has none of a client's text.
func checkScrape(t *testing.T, registry *prometheus.Registry, wantSeries int, want string) {
	t.Helper()
	w := httptest.NewRecorder()
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	body := w.Body.String()

	for line := range strings.Lines(strings.TrimSpace(want)) {
		sample := "ratelimit_" + strings.TrimSpace(line)
		if !strings.Contains(body, "\n"+sample+"\n") {
			t.Errorf("the scrape lacks %s", sample)
		}
	}
	if got := strings.Count(body, "\nratelimit_requests_total{"); got != wantSeries {
		t.Errorf("got %d series of requests, want %d, in:\n%s", got, wantSeries, body)
	}
	if strings.Contains(body, metricstest.Secret) {
		t.Errorf("a client's text is in:\n%s", body)
	}
}

func TestScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewPedanticRegistry()
		register := func(name string, l *ratelimit.PolicyLimiter) error {
			return promlimit.Register(prometheus.WrapRegistererWith(prometheus.Labels{"l": name}, registry), l)
		}
		limiters := metricstest.NewLimiters(t)
		if err := register("shared", limiters.Shared); err != nil {
			t.Fatal(err)
		}
		if err := register("memory", limiters.Memory); err != nil {
			t.Fatal(err)
		}
		if err := register("memory", limiters.Memory); err == nil {
			t.Error("a limiter was registered twice with the same labels")
		}
		if err := register("nil", nil); err == nil {
			t.Error("a nil limiter was registered")
		}

		checkScrape(t, registry, 15, `
			requests_total{l="shared",policy="api.pro",result="refused"} 0
			store_up{l="shared"} 1`)

		limiters.SendTraffic(t.Context())
		checkScrape(t, registry, 15, `
			requests_total{l="shared",policy="api",result="allowed"} 4
			requests_total{l="shared",policy="api",result="refused"} 5
			requests_total{l="shared",policy="trial",result="would_refuse"} 4
			requests_total{l="memory",policy="default",result="allowed"} 5
			requests_total{l="memory",policy="in-flight",result="allowed"} 2
			requests_total{l="memory",policy="in-flight",result="refused"} 1
			waited_total{l="memory",policy="in-flight"} 1
			waited_seconds_total{l="memory",policy="in-flight"} 2
			waiting{l="memory"} 1
			degraded_total{l="shared",policy="api"} 4
			store_duration_seconds_bucket{l="shared",le="0.0005"} 0
			store_duration_seconds_bucket{l="shared",le="0.001"} 6
			store_up{l="shared"} 0
			backlog_keys{l="shared"} 1
			backlog_tokens{l="shared"} 2
			backlog_dropped_tokens_total{l="shared"} 7
			keys{l="memory"} 3
			evictions_total{l="memory"} 2`)

		if err := limiters.Shared.SetPolicies(ratelimit.Policies{"new": ratelimit.PerHour(1)}); err != nil {
			t.Fatal(err)
		}
		checkScrape(t, registry, 9, `
			requests_total{l="shared",policy="new",result="allowed"} 0`)
	})
}
