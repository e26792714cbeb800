package main

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"

	"github.com/ratelimit/ratelimit"
)

const (
	million = 1_000_000
	plenty  = 1000 * million // an hourly limit that no run reaches
)

var background = context.Background()

func newGoLimiter(r *round, perHour int) limiter.Store {
	store := must(memorystore.New(&memorystore.Config{Tokens: uint64(perHour), Interval: time.Hour}))
	r.Cleanup(func() { check(store.Close(background)) })
	return store
}

// newThrottled keeps at most maxKeys; 0 turns off the cap, and its cost.
func newThrottled(perHour, maxKeys int) *throttled.GCRARateLimiterCtx {
	quota := throttled.RateQuota{MaxRate: throttled.PerHour(perHour), MaxBurst: perHour - 1}
	return must(throttled.NewGCRARateLimiterCtx(must(memstore.NewCtx(maxKeys)), quota))
}

// A keyed limiter decides for a key, with no HTTP around it.
type keyed struct {
	name  string
	setUp func(r *round, perHour int) func(key string) (allowed bool)
}

var keyedLimiters = []keyed{
	{"ratelimit", func(_ *round, perHour int) func(string) bool {
		l := ratelimit.InMemory(ratelimit.PerHour(perHour))
		return func(key string) bool {
			d, _ := l.Allow(background, ratelimit.Check{Key: key})
			return d.Allowed
		}
	}},
	{"httprate", func(_ *round, perHour int) func(string) bool {
		l := httprate.NewRateLimiter(perHour, time.Hour, httprate.WithResponseHeaders(httprate.ResponseHeaders{}))
		w, r := &sink{}, &http.Request{}
		return func(key string) bool { return !l.OnLimit(w, r, key) }
	}},
	{"go-limiter", func(r *round, perHour int) func(string) bool {
		l := newGoLimiter(r, perHour)
		return func(key string) bool {
			_, _, _, allowed, _ := l.Take(background, key)
			return allowed
		}
	}},
	{"throttled", func(_ *round, perHour int) func(string) bool {
		l := newThrottled(perHour, 0)
		return func(key string) bool {
			// It gives up with an error when callers race, and an application would try again.
			for {
				if limited, _, err := l.RateLimitCtx(background, key, 1); err == nil {
					return !limited
				}
			}
		}
	}},
}

// shuffledKeys returns n addresses in a random order, laid out in that order, so
// that reading a key is not what is timed.
func shuffledKeys(n int, seed uint64) []string {
	keys := make([]string, n)
	for i, client := range rand.New(rand.NewPCG(seed, 0)).Perm(n) {
		keys[i] = strings.Clone(ipv4(client))
	}
	return keys
}

func allowing(perHour int, keys func() []string) (contenders []contender) {
	for _, k := range keyedLimiters {
		contenders = append(contenders, contender{k.name, func(r *round) func() call {
			allow, keys := k.setUp(r, perHour), keys()
			return func() call { return func(i int) bool { return allow(keys[i%len(keys)]) } }
		}})
	}
	return contenders
}

func allowRows(*round) []row {
	keys := func(n int) func() []string { return sync.OnceValue(func() []string { return shuffledKeys(n, 1) }) }
	// Keys come back in another order than they were added, as clients do.
	twice := sync.OnceValue(func() []string { return append(shuffledKeys(million, 1), shuffledKeys(million, 2)...) })
	return []row{
		{name: "One hot key", warmUp: 1000, calls: million, contenders: allowing(plenty, keys(1))},
		{name: "1,024 keys, 2 goroutines", warmUp: 4096, calls: million, callers: 2, contenders: allowing(plenty, keys(1024))},
		{name: "1M keys", warmUp: million, calls: million, contenders: allowing(100, twice)},
		{name: "All keys new", calls: million, contenders: allowing(100, keys(million))},
		{name: "Floor: a clock read, a hash, a lock", calls: million, contenders: []contender{floor(keys(1))}},
		{name: "Floor at 1M keys: one cache miss too", warmUp: million, calls: million, contenders: []contender{floor(twice)}},
	}
}
