package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testlog"
)

type (
	Check    = ratelimit.Check
	Decision = ratelimit.Decision
	Policy   = ratelimit.Policy
	Policies = ratelimit.Policies
)

const day = 24 * time.Hour

// inBubble runs a subtest on a fake clock, which starts at midnight UTC on 2000-01-01.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func newLimiter(t testing.TB, policies Policies, opts ...ratelimit.LimiterOption) *ratelimit.PolicyLimiter {
	t.Helper()
	l, err := ratelimit.NewLimiter(policies, opts...)
	noError(t, err)
	return l
}

func allow(t testing.TB, l ratelimit.Limiter, checks ...Check) Decision {
	t.Helper()
	d, err := l.Allow(t.Context(), checks...)
	noError(t, err)
	return d
}

func peek(t testing.TB, l *ratelimit.PolicyLimiter, checks ...Check) Decision {
	t.Helper()
	d, err := l.Peek(t.Context(), checks...)
	noError(t, err)
	return d
}

// admitted makes n calls and counts those that are allowed.
func admitted(t testing.TB, l ratelimit.Limiter, n int, checks ...Check) (count int) {
	t.Helper()
	for range n {
		if allow(t, l, checks...).Allowed {
			count++
		}
	}
	return count
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func mentions(t testing.TB, text any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(text), want) {
		t.Errorf("%q doesn't mention %q", fmt.Sprint(text), want)
	}
}

func panicOf(f func()) (value any) {
	defer func() { value = recover() }()
	f()
	return nil
}

var okHandler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

// request makes a GET from peer, with headers as pairs of name and value.
func request(peer string, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = peer
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// statuses serves r n times, and lists the status codes.
func statuses(h http.Handler, r *http.Request, n int) string {
	codes := make([]string, n)
	for i := range codes {
		codes[i] = fmt.Sprint(serve(h, r).Code)
	}
	return strings.Join(codes, " ")
}

// seenBelow returns what read makes of a request after it has passed the layers.
func seenBelow[T any](r *http.Request, read func(*http.Request) T, layers ...func(http.Handler) http.Handler) (seen T) {
	var h http.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { seen = read(r) })
	for i := range layers {
		h = layers[len(layers)-1-i](h)
	}
	serve(h, r)
	return seen
}

func trusting(cidrs ...string) ratelimit.Option {
	return ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes(cidrs...)...)
}

type limiterFunc func(context.Context, ...Check) (Decision, error)

func (f limiterFunc) Allow(ctx context.Context, checks ...Check) (Decision, error) {
	return f(ctx, checks...)
}

func captureLog(t testing.TB) *testlog.Buffer {
	buffer, before := new(testlog.Buffer), slog.Default()
	slog.SetDefault(buffer.Logger())
	t.Cleanup(func() { slog.SetDefault(before) })
	return buffer
}

func randomPolicy(random *rand.Rand) Policy {
	n := 3 + random.IntN(20)
	period := time.Duration(1+random.IntN(5000)) * time.Millisecond
	choices := []Policy{
		ratelimit.Per(n, period),
		ratelimit.FixedWindow(n, period),
		ratelimit.SlidingWindow(n, period),
		ratelimit.Monthly(n),
	}
	policy := choices[random.IntN(len(choices))]
	policy.Lockout = period * time.Duration(random.IntN(2)*random.IntN(3))
	return policy
}

func parse(t testing.TB, text string) Policies {
	t.Helper()
	policies, err := ratelimit.ParsePolicies(text)
	noError(t, err)
	return policies
}

func reserve(t *testing.T, l *ratelimit.PolicyLimiter, checks ...Check) *ratelimit.Reservation {
	t.Helper()
	r, err := l.Reserve(t.Context(), checks...)
	noError(t, err)
	return r
}

func isError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

const alice, bob = "203.0.113.7:1000", "203.0.113.8:1000"

// recordEvents returns an option, and a function that lists the events since it was last called.
func recordEvents() (record ratelimit.LimiterOption, events func() string) {
	return recordEventsAs(" ", func(e ratelimit.Event) string {
		text := fmt.Sprint(e.Policy, ":", e.Result)
		if e.Degraded {
			text += ":degraded"
		}
		return text
	})
}

// recordEventsAs is recordEvents with a format of the test's own.
func recordEventsAs(separator string, format func(ratelimit.Event) string) (record ratelimit.LimiterOption, events func() string) {
	var mu sync.Mutex
	var seen []string
	record = ratelimit.WithObserver(func(_ context.Context, e ratelimit.Event) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, format(e))
	})
	events = func() string {
		mu.Lock()
		defer mu.Unlock()
		list := strings.Join(seen, separator)
		seen = nil
		return list
	}
	return record, events
}
