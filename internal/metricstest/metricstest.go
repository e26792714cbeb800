// Package metricstest gives the tests of every metrics exporter the same traffic to report.
package metricstest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// Secret is part of the keys, plans and unknown policy names in the traffic. It stands
// for a client's text, which must never appear in a metric.
const Secret = "s3cret"

const (
	failingKey    = "down"
	unreadableKey = "junk"
)

// A flakyStore takes a millisecond over each call, and fails for the two keys above.
type flakyStore struct{ *ratelimit.MemoryStore }

func (s flakyStore) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	time.Sleep(time.Millisecond)
	switch ops[0].Key {
	case failingKey:
		return driver.ErrNotApplied
	case unreadableKey:
		return driver.ErrUnreadable
	default:
		return s.MemoryStore.Do(ctx, action, ops)
	}
}

// Limiters are the two limiters whose metrics a test exports.
type Limiters struct {
	Shared *ratelimit.PolicyLimiter // on a shared store that is slow and can fail
	Memory *ratelimit.PolicyLimiter // in memory, with room for three keys

	oneAtATime func(http.Handler) http.Handler // reports to Memory, and lets two requests wait
}

// NewLimiters returns limiters that have seen no traffic.
func NewLimiters(t *testing.T) Limiters {
	t.Helper()
	l := Limiters{
		Shared: newLimiter(t, "api = 2/day; api.pro = 9/day; trial = 1/day dry-run",
			flakyStore{MemoryStore: ratelimit.NewMemoryStore()}),
		Memory: newLimiter(t, "default = 9/hour", ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(3))),
	}
	l.oneAtATime = ratelimit.MaxInFlight(1, ratelimit.WithLimiter(l.Memory), ratelimit.WithQueue(2, time.Hour))
	return l
}

func newLimiter(t *testing.T, policyText string, store ratelimit.Store) *ratelimit.PolicyLimiter {
	t.Helper()
	policies, err := ratelimit.ParsePolicies(policyText)
	if err != nil {
		t.Fatal(err)
	}
	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
	if err != nil {
		t.Fatal(err)
	}
	return limiter
}

// SendTraffic makes calls that move every metric. It must run in a synctest bubble,
// where the shared store takes exactly a millisecond. One request waits until ctx ends.
func (l Limiters) SendTraffic(ctx context.Context) {
	l.sendSlowRequests(ctx)

	for i := range 5 {
		junk := fmt.Sprint(Secret+"\xff", i)

		// One key goes over an enforced limit and over a dry run.
		_, _ = l.Shared.Allow(ctx,
			ratelimit.Check{Policy: "api", Plan: junk, Key: Secret},
			ratelimit.Check{Policy: "trial"})

		// An unknown policy is an error, and must not become a label.
		_, _ = l.Shared.Allow(ctx, ratelimit.Check{Policy: junk})

		// Each key is new, so the last two cause evictions.
		_, _ = l.Memory.Allow(ctx, ratelimit.Check{Key: junk})
	}

	// This charge can never be written back.
	_, _ = l.Shared.Allow(ctx, ratelimit.Check{Policy: "api", Plan: "pro", Key: unreadableKey, Cost: 7})

	// The store fails until the limiter stops asking it.
	for range 4 {
		_, _ = l.Shared.Allow(ctx, ratelimit.Check{Policy: "api", Key: failingKey})
		time.Sleep(time.Second)
	}
}

// sendSlowRequests sends four at once. The first takes two seconds, the second then runs until ctx
// ends, the third goes on waiting, and the fourth is refused.
func (l Limiters) sendSlowRequests(ctx context.Context) {
	first := l.oneAtATime(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(2 * time.Second) }))
	endless := l.oneAtATime(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-ctx.Done() }))
	for _, handler := range []http.Handler{first, endless, endless, endless} {
		go handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		synctest.Wait()
	}
}
