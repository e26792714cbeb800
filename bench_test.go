package ratelimit_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
)

// plenty is a limit that no benchmark reaches.
const plenty = 1<<31 - 1

// A sink is a ResponseWriter that costs as little as it can.
type sink http.Header

func (s sink) Header() http.Header       { return http.Header(s) }
func (sink) Write(b []byte) (int, error) { return len(b), nil }
func (sink) WriteHeader(int)             {}

func benchmarkServing(b *testing.B, limit func(http.Handler) http.Handler, r *http.Request, wantServed bool) {
	w, served := sink{}, false
	h := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true }))
	h.ServeHTTP(w, r)
	b.ReportAllocs()
	for b.Loop() {
		clear(w)
		served = false
		h.ServeHTTP(w, r)
		if served != wantServed {
			b.Fatalf("served: %v", served)
		}
	}
}

func BenchmarkMiddleware(b *testing.B) {
	limit := func(n int, opts ...ratelimit.Option) func(http.Handler) http.Handler {
		return ratelimit.Middleware(ratelimit.InMemory(ratelimit.Per(n, day)), opts...)
	}
	b.Run("IPv4", func(b *testing.B) { benchmarkServing(b, limit(plenty), request(alice), true) })
	b.Run("refused", func(b *testing.B) { benchmarkServing(b, limit(1), request(alice), false) })
	b.Run("IPv6", func(b *testing.B) {
		benchmarkServing(b, limit(plenty), request("[2001:db8:85a3:8d3:1319:8a2e:370:7348]:1000"), true)
	})
	b.Run("proxied", func(b *testing.B) {
		benchmarkServing(b, limit(plenty, trusting("10.0.0.0/8")), request("10.0.0.1:1", xff, "203.0.113.7, 10.0.0.2"), true)
	})
	b.Run("IETF", func(b *testing.B) {
		benchmarkServing(b, limit(plenty, ratelimit.WithHeaders(ratelimit.HeadersIETF)), request(alice), true)
	})
}

func benchmarkAllow(b *testing.B, l *ratelimit.PolicyLimiter, keyCount int) {
	keys := make([]string, keyCount)
	for i := range keys {
		keys[i] = fmt.Sprint("user:", i)
		allow(b, l, Check{Key: keys[i]})
	}
	ctx, i := b.Context(), 0
	b.ReportAllocs()
	for b.Loop() {
		if d, err := l.Allow(ctx, Check{Key: keys[i&(keyCount-1)]}); !d.Allowed {
			b.Fatal(d, err)
		}
		i++
	}
}

func BenchmarkAllow(b *testing.B) {
	b.Run("hot", func(b *testing.B) { benchmarkAllow(b, ratelimit.InMemory(ratelimit.Per(plenty, day)), 1) })
	b.Run("1M", func(b *testing.B) { benchmarkAllow(b, ratelimit.InMemory(ratelimit.Per(1000, day)), 1<<20) })
}

func BenchmarkAlgorithm(b *testing.B) {
	for _, text := range []string{"day", "day fixed", "day sliding", "month", "day fixed in Europe/Paris", "day fixed from first request"} {
		b.Run(text, func(b *testing.B) {
			benchmarkAllow(b, newLimiter(b, parse(b, fmt.Sprint("default = ", plenty, "/", text))), 1024)
		})
	}
}

func BenchmarkReserveAndSettle(b *testing.B) {
	l, ctx := ratelimit.InMemory(ratelimit.Per(plenty, day)), b.Context()
	b.ReportAllocs()
	for b.Loop() {
		r, err := l.Reserve(ctx, Check{Key: "k", Cost: 2})
		if err != nil || !r.Decision.Allowed || r.Settle(ctx, "", 1) != nil {
			b.Fatal(r.Decision, err)
		}
	}
}

// BenchmarkSharedStore times all that the limiter adds to a shared store's own work, which
// is mostly the mirror.
func BenchmarkSharedStore(b *testing.B) {
	for _, keys := range []int{1, 1024, 1 << 20} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			store := &instantStore{now: time.Now().UnixNano()}
			benchmarkAllow(b, newLimiter(b, parse(b, "default = 9/day"), ratelimit.WithStore(store)), keys)
		})
	}
}

// BenchmarkOverride gives each of 100,000 keys a limit of its own, or none.
func BenchmarkOverride(b *testing.B) {
	signUp := time.Date(2020, time.January, 31, 9, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		name     string
		override func(i int) *Policy
	}{
		{"none", func(int) *Policy { return nil }},
		{"bucket", func(i int) *Policy { return new(ratelimit.PerHour(1000 + i)) }},
		{"month", func(i int) *Policy { return new(ratelimit.Monthly(1000 + i)) }},
		{"billing day", func(i int) *Policy {
			return new(ratelimit.Monthly(1000 + i).From(signUp.Add(time.Duration(i) * time.Minute)))
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			l := ratelimit.InMemory(ratelimit.PerHour(1000))
			checks := make([]Check, 100_000)
			for i := range checks {
				checks[i] = Check{Key: fmt.Sprint("user:", i), Override: c.override(i)}
				allow(b, l, checks[i])
			}
			ctx, i := b.Context(), 0
			b.ReportAllocs()
			for b.Loop() {
				if d, err := l.Allow(ctx, checks[i%len(checks)]); !d.Allowed {
					b.Fatal(d, err)
				}
				i++
			}
		})
	}
}
