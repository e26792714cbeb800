package main

import (
	"net/http"
	"sync"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"

	"github.com/ratelimit/ratelimit"
)

// plenty is an hourly limit that no run reaches.
const plenty = 1000 * million

// allowRows times a decision for a key, with no HTTP around it.
func allowRows(*round) []row {
	// Keys come back in another order than they were added, as clients do.
	millionTwice := sync.OnceValue(func() []string {
		return append(shuffledKeys(million, 1), shuffledKeys(million, 2)...)
	})

	return []row{
		{
			name:       "One hot key",
			warmUp:     1000,
			calls:      million,
			contenders: keyedContenders(plenty, lazyKeys(1)),
		},
		{
			name:       "1,024 keys, 2 goroutines",
			warmUp:     4096,
			calls:      million,
			callers:    2,
			contenders: keyedContenders(plenty, lazyKeys(1024)),
		},
		{
			name:       "1M keys",
			warmUp:     million,
			calls:      million,
			contenders: keyedContenders(100, millionTwice),
		},
		{
			name:       "All keys new",
			calls:      million,
			contenders: keyedContenders(100, lazyKeys(million)),
		},
		{
			name:       "Floor: a clock read, a hash, a lock",
			calls:      million,
			contenders: []contender{keyedFloor(lazyKeys(1))},
		},
		{
			name:       "Floor at 1M keys: one cache miss too",
			warmUp:     million,
			calls:      million,
			contenders: []contender{keyedFloor(millionTwice)},
		},
	}
}

// keyedContenders times each keyed limiter on the keys in turn.
func keyedContenders(perHour int, getKeys func() []string) []contender {
	var contenders []contender
	for _, k := range keyedLimiters {
		setUp := func(r *round) func() call {
			allow := k.setUp(r, perHour)
			keys := getKeys()
			return func() call {
				return func(i int) bool { return allow(keys[i%len(keys)]) }
			}
		}
		contenders = append(contenders, contender{name: k.name, setUp: setUp})
	}
	return contenders
}

// A keyedLimiter is a library's way to decide for a key in memory.
type keyedLimiter struct {
	name  string
	setUp func(r *round, perHour int) allowFunc
}

type allowFunc func(key string) (allowed bool)

var keyedLimiters = []keyedLimiter{
	{name: "ratelimit", setUp: ourAllow},
	{name: "httprate", setUp: httprateAllow},
	{name: "go-limiter", setUp: goLimiterAllow},
	{name: "throttled", setUp: throttledAllow},
}

func ourAllow(_ *round, perHour int) allowFunc {
	l := ratelimit.InMemory(ratelimit.PerHour(perHour))
	return func(key string) bool {
		d, _ := l.Allow(background, ratelimit.Check{Key: key})
		return d.Allowed
	}
}

func httprateAllow(_ *round, perHour int) allowFunc {
	noHeaders := httprate.WithResponseHeaders(httprate.ResponseHeaders{})
	l := httprate.NewRateLimiter(perHour, time.Hour, noHeaders)
	w := &sink{}
	r := &http.Request{}
	return func(key string) bool { return !l.OnLimit(w, r, key) }
}

func goLimiterAllow(r *round, perHour int) allowFunc {
	l := newGoLimiter(r, perHour)
	return func(key string) bool {
		_, _, _, allowed, _ := l.Take(background, key)
		return allowed
	}
}

func throttledAllow(_ *round, perHour int) allowFunc {
	l := newThrottled(perHour)
	return func(key string) bool {
		// It gives up with an error when callers race, and an application would try again.
		for {
			limited, _, err := l.RateLimitCtx(background, key, 1)
			if err == nil {
				return !limited
			}
		}
	}
}

func newGoLimiter(r *round, perHour int) limiter.Store {
	store := must(memorystore.New(&memorystore.Config{Tokens: uint64(perHour), Interval: time.Hour}))
	r.Cleanup(func() { check(store.Close(background)) })
	return store
}

func newThrottled(perHour int) *throttled.GCRARateLimiterCtx {
	const noCapOnKeys = 0 // which is faster
	store := must(memstore.NewCtx(noCapOnKeys))
	quota := throttled.RateQuota{MaxRate: throttled.PerHour(perHour), MaxBurst: perHour - 1}
	return must(throttled.NewGCRARateLimiterCtx(store, quota))
}
